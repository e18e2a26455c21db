"""What the user may say about a file's form, and how messages name it."""

import codecs
from dataclasses import dataclass
from typing import Any

from bayesmlp.features.outliers import spelled_codes

_SEPARATOR_NAMES = {
    **{"comma": ",", "semicolon": ";", "pipe": "|", "tab": "\t", "space": " "},
    **{"\\t": "\t", "\\s+": " "},
}


@dataclass
class FileOptions:
    """The options of `read_table` that describe the file. None means: work it out."""

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    transpose: bool = False
    sheet: str | int | None = None
    dayfirst: bool | None = None
    missing: Any = None
    last_year: int | None = None

    def __post_init__(self) -> None:
        if self.missing is not None:  # An empty code says that the list is complete.
            self.missing = spelled_codes(self.missing) or [""]
        if self.sep is not None:
            self.sep = _SEPARATOR_NAMES.get(self.sep, self.sep)
            if len(self.sep) != 1 or self.sep in '"\r\n':
                raise ValueError(f"{option('sep')} must be one character, 'tab' or 'space'.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, ".", ",", " ", "'"):
            raise ValueError(
                f"{option('thousands')} must be a point, a comma, a space or an apostrophe."
            )
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"{option('decimal')} and {option('thousands')} must differ.")
        if self.decimal is None and self.thousands in (".", ","):
            self.decimal = "," if self.thousands == "." else "."
        # pandas' header=0 means the opposite of False, so a number cannot be accepted.
        if self.header is not None and not isinstance(self.header, bool):
            raise ValueError("header must be True or False. To start further down, set skip_rows.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"{option('skip_rows')} cannot be negative.")
        if self.last_year is not None and self.last_year not in range(1000, 10_000):
            raise ValueError(f"{option('last_year')} must be a year of four digits.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(
                    f"{option('encoding')} is {self.encoding!r}, which is not a known encoding. "
                    "Common ones are utf-8, utf-16, cp1252 and cp1256."
                ) from None

    @property
    def given(self) -> dict[str, Any]:
        """Those that the user set."""
        return {name: v for name, v in vars(self).items() if v != getattr(FileOptions(), name)}


def option(name: str, value: str | bool | None = None) -> str:
    """An option as both Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name} (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag} {value!r})"
