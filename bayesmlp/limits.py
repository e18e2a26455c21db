"""The largest tables that are accepted."""

MAX_ROWS = 1_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 50_000_000
MAX_CLASSES = 200
MAX_WEIGHTS = 5_000_000
MAX_BYTES, SMALL_BYTES, MAX_SWELLING = 2_000_000_000, 50_000_000, 200


def check_size(n_rows: int, n_columns: int, n_classes: int | None = None) -> None:
    """Refuse a table past a limit. A column of categories counts once for each indicator."""
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The table has {n_rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "Use a sample of the rows, or predict in parts."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Leave some columns out."
        )
    if int(n_rows) * int(n_columns) > MAX_CELLS:
        raise ValueError(
            f"The table has {n_rows:,} rows by {n_columns:,} columns, and the limit is "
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


def check_unpacked(packed: int, unpacked: int) -> None:
    """Refuse a file that is too large, or that swells as no table does."""
    if unpacked > min(MAX_BYTES, max(SMALL_BYTES, MAX_SWELLING * packed)):
        raise ValueError(
            f"The file holds over {unpacked // 10**6:,} MB. The limit is {MAX_BYTES // 10**6:,} "
            f"MB, and {MAX_SWELLING} times its packed size. If it is a real table, save it as CSV."
        )
