"""What the text of a cell means: nothing, a number or a time of day. Dates are in dates/.

Files and DataFrames share these rules. They work on Arrow arrays, so that a whole table can be
judged in one call however many columns it has.
"""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "Null", "?", "."),
    *("#N/A", "#NA", "<NA>", "NaT", "\\N"),
)
# These are also names and codes: North America, the null genotype.
WORDLIKE = tuple(filter(str.isalpha, MISSING))
# Among words these can be meant ("None", "Na"); among numbers or dates they cannot.
_MISSING_AMONG_NUMBERS = ("none", "na", "n/a", "n.a.", "nan", "null", "-", "--", "–", "—")
_BLANKS = " \t\r\n\u00a0\u2007\u2009\u202f\u3000\u200b\u200e\u200f\u061c\ufeff"
SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f", " "))
WORDS = pd.StringDtype("pyarrow", na_value=np.nan)
CODE = r"^(\d+|[1-9]\d*[.,][1-9]\d*)$"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^[+-]?(?i:inf|infinity)$"
_SIGNS = {
    **dict.fromkeys("\u2212\u2013\u2010\u2011\uff0d", "-"),
    **dict.fromkeys("\u2019\u066c", "'"),
    **dict.fromkeys("\u200e\u200f\u061c", ""),
    "\uff0e": ".",
    "\uff0c": ",",
    "\u221e": "inf",
    "\u066a": "%",
}
_ARABIC_DECIMAL = "\u066b"
_FORMULA = re.compile(r"\s*(=|[-+@].)|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_text(values: Iterable[str]) -> pa.Array:
    """An Arrow array of the cells, trimmed, with plain spaces and with composed accents."""
    text = pc.utf8_trim(pa.array(list(values), pa.large_string()), _BLANKS)
    foreign = pc.invert(pc.string_is_ascii(text))
    joined = [
        unicodedata.normalize("NFC", cell).translate(SPACES)
        for cell in text.filter(foreign).to_pylist()
    ]
    return pc.replace_with_mask(text, foreign, pa.array(joined, text.type)) if joined else text


def guarded(cell: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run the cell as a formula.

    A cell that only looks guarded gets one too, which lets `unguarded` restore every cell.
    """
    bare = cell.lstrip("'")
    return f"'{cell}" if _FORMULA.match(bare) and not _SIGNED_NUMBER.fullmatch(bare) else cell


def unguarded(cell: str) -> str:
    """The inverse of `guarded`."""
    return cell[1:] if cell.startswith("'") and guarded(cell[1:]) == cell else cell


def as_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """Arrow's booleans as NumPy's."""
    return np.array(flags.to_numpy(zero_copy_only=False), dtype=bool)


def blanked(text: pa.Array, missing: NDArray[np.bool_]) -> pa.Array:
    """With nulls where cells are `missing`. Arrow's `if_else` has misread sliced text (49410)."""
    return text.take(pa.array(np.arange(len(text)), mask=missing))


def with_points(text: pa.Array) -> pa.Array:
    """Codes such as 1,10 respelled as 1.10."""
    return pc.replace_substring_regex(text, r"^([1-9]\d*),([1-9]\d*)$", r"\1.\2")


def are_codes(text: pa.Array) -> bool:
    """Whether cells that spell numbers are codes, which reading them as numbers would alter."""
    present = text.filter(pa.array(~is_missing(text, among_numbers=True)))
    distinct = pc.unique(present)

    def match(form: str) -> NDArray[np.bool_]:
        return as_mask(pc.match_substring_regex(distinct, form))

    if not len(distinct) or not match(CODE).all() or (match(",").any() and match(r"\.").any()):
        return False
    distinct = with_points(distinct)
    merged = len(np.unique(_parse_plain(distinct))) < len(distinct)
    if not match(r"\.").any():
        # A float keeps 15 digits. Long codes have one length, and quantities seldom do.
        long = match(r"^\d{15,}[1-9]").any() and len(pc.unique(pc.utf8_length(distinct))) == 1
        return bool(match(r"^0\d").any() or long or merged)
    if not merged or not match(r"\.").all():
        return False
    # Codes such as 1.1 and 1.10 count up after the point, or recur. Measurements do neither.
    parts = {int(cell.partition(".")[2]) for cell in distinct.to_pylist()}
    return max(parts) <= 10 + 2 * len(parts) or 2 * len(distinct) <= len(present)


def are_among(text: pa.Array, codes: pa.Array) -> NDArray[np.bool_]:
    """Which cells spell one of the `codes`, or the same number with either decimal mark."""
    found = as_mask(pc.is_in(text, codes))
    for decimal in ".,":
        found |= np.isin(parse_numbers(text, decimal), parse_numbers(codes))
    return found


def remedy_for(cell: str) -> str:
    """What to do about a cell that stands among values, and is none."""
    if re.match(r"(?i)[<>≤≥]|(n\.?d\.?|b[dq]l|l?lo[dq])$", cell):
        return (
            "It looks like a detection limit. Only a target can have one, written as <0.05. In a "
            "feature, put a number in its place, and mark those rows in a further column"
        )
    return "Correct it or leave it empty"


def are_wordlike(text: pa.Array) -> NDArray[np.bool_]:
    """Which cells stand for a missing value, unless they are meant as words."""
    return as_mask(pc.is_in(text, pa.array(WORDLIKE, text.type)))


def is_missing(text: pa.Array, *, among_numbers: bool = False) -> NDArray[np.bool_]:
    """Which cells stand for a missing value."""
    missing = as_mask(pc.is_in(text, pa.array(MISSING, text.type)))
    if among_numbers:
        spellings = pa.array(_MISSING_AMONG_NUMBERS, text.type)
        missing |= as_mask(pc.is_in(pc.ascii_lower(text), spellings))
    return missing


def to_ascii(text: pa.Array) -> pa.Array:
    """Write the digits, minus signs and spaces of any script in ASCII."""
    foreign = pc.invert(pc.string_is_ascii(text))
    cells = text.filter(foreign).to_pylist()
    if not cells:
        return text
    digits = {c: str(unicodedata.decimal(c)) for c in set("".join(cells)) if c.isdecimal()}
    table = str.maketrans({**digits, **_SIGNS})
    plain = pa.array([cell.translate(table) for cell in cells], text.type)
    return pc.replace_with_mask(text, foreign, plain)


def parse_numbers(text: pa.Array, decimal: str = ".", thousands: str = "") -> NDArray[np.float64]:
    """The number in each cell, or NaN. Spaces and apostrophes may always group digits."""
    text = to_ascii(text)
    if decimal != "." or thousands:
        return _parse_marked(text, decimal, thousands)
    numbers = _parse_plain(text)
    rest = np.isnan(numbers)
    numbers[rest] = _parse_marked(text.filter(pa.array(rest)), decimal, thousands)
    return numbers


def _parse_plain(text: pa.Array) -> NDArray[np.float64]:
    plain = pc.match_substring_regex(text, _PLAIN_NUMBER)
    numbers = np.full(len(text), np.nan)
    numbers[as_mask(plain)] = pc.cast(text.filter(plain), pa.float64()).to_numpy()
    return numbers


def _parse_marked(text: pa.Array, decimal: str, thousands: str) -> NDArray[np.float64]:
    group, point = f"[ '{re.escape(thousands)}]", f"[{re.escape(decimal)}{_ARABIC_DECIMAL}]"
    # Groups of three, or the Indian 12,34,567.
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    pattern = rf"^[+-]?(({whole}({point}\d*)?|{point}\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    # Accountants' (2.25) and 2.25-. Without a fraction, these could as well be labels.
    negative = pc.or_(pc.ends_with(text, ")"), pc.ends_with(text, "-"))
    if pc.any(negative).as_py():
        amount = r"(\d[\d ']*[.,][\d.,]+)"
        text = pc.replace_substring_regex(text, rf"^\({amount}\)$|^{amount}-$", r"-\1\2")
    valid = pc.match_substring_regex(text, pattern)
    digits = text.filter(valid)
    for mark in f" '{thousands}":
        digits = pc.replace_substring(digits, mark, "")
    for mark in (decimal, _ARABIC_DECIMAL):
        digits = pc.replace_substring(digits, mark, ".")
    numbers = np.full(len(text), np.nan)
    numbers[as_mask(valid)] = pc.cast(digits, pa.float64()).to_numpy()
    return numbers


def look_like_values(text: pa.Array) -> NDArray[np.bool_]:
    """Which cells look like numbers in any dialect, or like dates written in digits."""
    pattern = r"^[-+($€£ ]*[.,٫]?\d[\d.,'٫ /:-]*([eE][-+]?\d+)?[%)$€£ ]*$"
    return as_mask(pc.match_substring_regex(to_ascii(text), pattern))


def words_are_strays(text: pa.Array, parsed: NDArray[np.bool_], words: NDArray[np.bool_]) -> bool:
    """Whether a column holds values with a few mistakes, and not categories like 1, 2 and 3+."""
    n_parsed, n_words = int(parsed.sum()), int(words.sum())
    if not n_parsed or not n_words:
        return False
    values = pc.unique(text.filter(pa.array(parsed)))
    if len(values) > max(10, len(pc.unique(text.filter(pa.array(words))))):
        return True
    measured = pc.any(pc.match_substring_regex(values, r"[.,/]\d")).as_py()
    return n_parsed > n_words and (measured or n_words <= max(1, 0.05 * n_parsed))


_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([AP])\.?M\.?)?",
    re.IGNORECASE,
)


def parse_times(text: pa.Array) -> NDArray[np.float64]:
    """The hours in each time of day or duration, such as 13:45, 1:45 PM or 26:00:00; or NaN."""
    codes, cells = pd.factorize(to_ascii(text).to_numpy(zero_copy_only=False))
    return np.array([_parse_time(cell) for cell in cells], dtype=float)[codes]


def _parse_time(cell: str) -> float:
    if not (found := _CLOCK.fullmatch(cell)):
        return np.nan
    days, hours, minutes, seconds = (float(n.replace(",", ".")) for n in found.groups("0")[:4])
    if half := found[5]:
        hours = hours % 12 + 12 * (half.upper() == "P")
    return 24 * days + hours + minutes / 60 + seconds / 3600
