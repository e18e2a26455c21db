"""The largest tables that are accepted."""

MAX_ROWS = 1_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 50_000_000
MAX_CLASSES = 200
MAX_WEIGHTS = 5_000_000
MAX_BYTES, SMALL_BYTES, MAX_SWELLING = 2_000_000_000, 50_000_000, 200
SMALL_SHEET = 5_000_000


def check_size(
    n_rows: int,
    n_columns: int,
    n_classes: int | None = None,
    *,
    partial: bool = False,
    transposed: bool = False,
) -> None:
    """Refuse a table past a limit. A column of categories counts once for each indicator.

    `partial` says that only a part of the table has been counted, and `transposed` that its rows
    will become columns.
    """
    if transposed:
        n_rows, n_columns = n_columns, n_rows
    has = "The table has at least" if partial else "The table has"
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"{has} {n_rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "Use a sample of the rows, or predict in parts."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{has} {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Leave some columns out."
        )
    if int(n_rows) * int(n_columns) > MAX_CELLS:
        raise ValueError(
            f"{has} {n_rows:,} rows by {n_columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use fewer rows or columns."
        )
    if n_classes is not None and n_classes > MAX_CLASSES:
        raise ValueError(
            f"The target has {n_classes:,} classes, and the limit is {MAX_CLASSES}. "
            "Merge rare classes, or use regression if the target is a quantity."
        )


def check_weights(count: int) -> None:
    """Refuse a model past the limit."""
    if count > MAX_WEIGHTS:
        raise ValueError(
            f"The model has {count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use narrower layers or fewer columns."
        )


def check_unpacked(packed: int, unpacked: int, swelling: int = MAX_SWELLING) -> None:
    """Refuse a file that is too large, or that swells as few tables do."""
    if unpacked > MAX_BYTES:
        raise ValueError(
            f"The file holds more than the limit of {MAX_BYTES // 10**6:,} MB. "
            "Use fewer rows or columns."
        )
    if unpacked > max(SMALL_BYTES, swelling * packed):
        raise ValueError(
            f"The file unpacks to more than the limit of {swelling:,} times its packed size. "
            "If it is a real table, unpack it or save it as plain CSV."
        )


def check_extent(n_rows: int, n_columns: int, filled: int) -> None:
    """Refuse a sheet whose `filled` cells span a rectangle that is too large to hold."""
    limit = min(MAX_CELLS + MAX_ROWS, max(SMALL_SHEET, MAX_SWELLING * filled))
    if n_rows * n_columns > limit:
        raise ValueError(
            f"The sheet's {filled:,} cells reach to row {n_rows:,} and column {n_columns:,}, and "
            f"the limit for such a sheet is an area of {limit:,} cells. Delete any that lie far "
            "from the table, or use fewer rows or columns."
        )
