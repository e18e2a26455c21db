"""Find the columns that a user names."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from bayesmlp.labels import quote, quote_some


class ColumnNames:
    """Looks a name up exactly, or else in any letter case and spacing if that leaves no doubt."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[_fold(name)].append(position)

    def find(self, name: object) -> int | None:
        """The column's position, if there is one."""
        alike = self._positions.get(_fold(str(name)), [])
        found = [position for position in alike if self.names[position] == str(name)] or alike
        if len(found) > 1:
            raise ValueError(
                f"Column names are repeated: {quote_some(self.names[i] for i in found)} could each "
                f"be {quote(name)}. Give each column its own name."
            )
        return found[0] if found else None

    def locate(self, names: Iterable[object]) -> list[int]:
        """The positions of columns that must exist."""
        positions = []
        for name in names:
            if (position := self.find(name)) is None:
                raise ValueError(f"There is no column {quote(name)}. {self.suggest(name)}")
            positions.append(position)
        return positions

    def suggest(self, name: object) -> str:
        """A sentence with the nearest names."""
        near = difflib.get_close_matches(_fold(str(name)), self._positions, n=3, cutoff=0.5)
        if near:
            return f"The nearest: {quote_some(self.names[self._positions[n][0]] for n in near)}."
        return f"The columns are {quote_some(self.names, 10)}."


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("# ").split())
