"""Column names, levels and class labels: kept with their types in JSON, and shown in messages."""

import datetime
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def to_json_labels(values: Iterable[object]) -> dict[str, Any]:
    """Plain values for JSON. An array keeps its dtype; a list comes back as an object array."""
    if isinstance(values, pd.Index | pd.Series):
        values = values.to_numpy()
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufSUMm":
        items = values.astype(np.int64) if values.dtype.kind in "Mm" else values
        return {"dtype": values.dtype.str, "values": [_to_json(item) for item in items.tolist()]}
    return {"dtype": "object", "values": [_to_json(item) for item in values]}


def from_json_labels(state: dict[str, Any]) -> NDArray[Any]:
    """The one-dimensional array that gave this `to_json_labels`."""
    items = [_from_json(item) for item in state["values"]]
    if state["dtype"] == "object":
        return np.fromiter(items, dtype=object, count=len(items))
    return np.array(items, dtype=state["dtype"])


def quote(name: object) -> str:
    """A name or a cell as a message shows it: text in quotes, and never very long."""
    if not isinstance(name, str):
        return str(name)
    return repr(str(name) if len(name) <= 60 else f"{name[:57]}...")


def quote_some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    shown = ", ".join(quote(name) for name in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def counted(number: int, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def refuse(column: Any, wrong: np.ndarray, fault: str, remedy: str) -> None:
    """If any cell is `wrong`, raise an error that names the first such row of `column`."""
    if wrong.any():
        rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))
        first = column.index[rows[0]] if hasattr(column, "iloc") else rows[0]
        raise ValueError(
            f"{fault} in {len(rows):,} of {len(wrong):,} rows, first in row {quote(first)}. "
            f"{remedy}."
        )


def _to_json(value: Any) -> object:
    if isinstance(value, datetime.datetime | np.datetime64):
        return {"timestamp": pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, datetime.time):
        return {"time": value.isoformat()}
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"duration": str(pd.Timedelta(value))}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, Decimal | Fraction):
        return {"decimal" if isinstance(value, Decimal) else "fraction": str(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return {"tuple": [_to_json(part) for part in value]}
    if isinstance(value, list | np.ndarray):
        return {"list": [_to_json(part) for part in value]}
    if isinstance(value, dict):
        return {"dict": [_to_json(pair) for pair in value.items()]}
    if isinstance(value, pd.Interval):
        return {"interval": [_to_json(value.left), _to_json(value.right), value.closed]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return str(value)  # which is how a level of any other type is matched


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    readers: dict[str, Callable] = {
        "time": datetime.time.fromisoformat,
        "duration": pd.Timedelta,
        "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
        "decimal": Decimal,
        "fraction": Fraction,
        "timestamp": pd.Timestamp,
        "date": datetime.date.fromisoformat,
        "tuple": lambda parts: tuple(_from_json(part) for part in parts),
        "list": lambda parts: [_from_json(part) for part in parts],
        "dict": lambda pairs: dict(map(_from_json, pairs)),
        "float": float,
        "interval": lambda parts: pd.Interval(*map(_from_json, parts)),
        "bytes": bytes.fromhex,
    }
    ((kind, content),) = value.items()
    return readers[kind](content)
