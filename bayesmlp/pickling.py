"""The one way in which a fitted object is pickled."""

from dataclasses import fields
from typing import Any


class Rebuilt:
    """A dataclass that pickles its fields alone. Models and machine code are built again."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
