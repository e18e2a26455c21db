"""Check a target as the user gave it, and turn it into arrays."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target, unmasked
from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.features.codings import Category
from bayesmlp.features.outliers import check_cells, without_codes
from bayesmlp.labels import quote, quote_some, refuse

MOST_CAUSES = 8
_TIME = re.compile(r"time|surv|days|weeks|months|years|duration|follow", re.IGNORECASE)
_EVENT = re.compile(
    r"^(status|fustat|dead|died|death)$|(?<![a-z])(event|cens(?!us))", re.IGNORECASE
)


def target_names(y: Target, count: int) -> list:
    """The names of y's `count` columns."""
    if isinstance(y, pd.DataFrame):
        if y.columns.has_duplicates:
            raise ValueError("The targets' names are repeated. Give each its own.")
        return y.columns.tolist()
    if isinstance(y, pd.Series) and y.name is not None:
        return [y.name]
    return ["y"] if count == 1 else [f"y{i}" for i in range(count)]


def present(y: Target) -> np.ndarray:
    """y as an array, in which nothing is missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "toarray"):
        raise ValueError("The target is a sparse matrix. Pass y.toarray().")
    y = unmasked(y)
    values = np.asarray(y)
    as_given = np.array(y, dtype=object) if isinstance(y, list | tuple) else values
    if values.dtype.kind == "U" and not all(isinstance(label, str) for label in as_given.flat):
        values = as_given  # or NaN would become the word "nan"
    if not values.ndim:
        raise ValueError("The target needs one value for each row. Pass the column, not its name.")
    refuse(y, pd.isna(values), "The target is missing (NaN or masked)", "Leave those rows out")
    return values


def numbers(y: Target) -> np.ndarray:
    """y as an array of finite floats."""
    from sklearn.utils import check_array

    values = present(y)
    if values.dtype.kind in "mM" or pd.api.types.infer_dtype(values.ravel()[:99]).startswith(
        ("date", "time", "period")
    ):
        raise ValueError(
            "The target holds dates or durations. Convert it to a number in a unit of your "
            "choice, as y / pandas.Timedelta(days=1) does for durations."
        )
    try:
        values = values if values.dtype.kind == "c" else values.astype(float)
    except (TypeError, ValueError) as error:
        fault = "The target holds a limit, which only a regression of plain numbers takes"
        refuse(y, split_limits(y)[1] != 0, fault, "Give the value, or leave those rows out")
        raise ValueError(
            f"The target must be numbers ({error}). Write a value below a detection limit with "
            "that limit, as <0.05. For classes, use BayesianMLPClassifier."
        ) from None
    if values.dtype.kind == "f":
        refuse(y, np.isinf(values), "The target is infinite", "Replace infinity with a number")
    return check_array(values, ensure_2d=False, order="C", input_name="y")


def checked_bounds(bounds: Any, y: Target, values: np.ndarray) -> np.ndarray | None:
    """The user's two ends, for each output, with ∓∞ for None; or None if neither is given."""
    if bounds is None:
        return None
    try:
        low, high = bounds
        ends = np.array([-np.inf if low is None else low, np.inf if high is None else high], float)
    except (TypeError, ValueError):
        ends = np.zeros(0)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(
            f"bounds={bounds!r} must be a lower end and a higher one, such as (0, 100). Either may "
            "be None."
        )
    fault = f"The target lies outside bounds={bounds!r}"
    refuse(y, (values < ends[0]) | (values > ends[1]), fault, "Correct it, or widen the bounds")
    return np.add.outer(ends, np.zeros(values.shape[1:])) if np.isfinite(ends).any() else None


def times_and_status(y: Target) -> tuple[np.ndarray, pd.DataFrame]:
    """The times, checked; and y as a frame of the times and of how each follow-up ended."""
    if isinstance(y, np.ndarray) and (fields := y.dtype.names):
        # scikit-survival puts its boolean event first.
        kinds = y.dtype
        y = pd.DataFrame(y)[sorted(fields, key=lambda name: kinds[name].kind == "b")]
    y = y.to_pandas() if hasattr(y, "to_pandas") else unmasked(y)
    if np.ndim(y) != 2 or np.shape(y)[1] != 2:
        raise ValueError("y needs two columns: the time, and then whether the event occurred.")
    if not isinstance(y, pd.DataFrame):
        y = pd.DataFrame(np.asarray(y), columns=["time", "event"]).infer_objects()
    time, event = y.iloc[:, 0], y.iloc[:, 1]
    remedy = "Give 0 where follow-up ended without the event"
    refuse(y, event.isna().to_numpy(), f"The event {quote(event.name)} is missing", remedy)
    remedy = "Give each row the time of its event, or else of the end of its follow-up"
    refuse(y, time.isna().to_numpy(), f"The time {quote(time.name)} is missing", remedy)
    if time.dtype.kind == "b":
        raise ValueError("Give the time first, and then whether the event occurred.")
    times = numbers(time)
    refuse(y, times < 0, f"The time {quote(time.name)} is negative", "Correct those times")
    return times, y


def event_marks(event: pd.Series) -> np.ndarray:
    """1 for an event, and 0 for censoring, from a column that says so."""
    values = set(event.unique().tolist())
    if values in ({1, 2}, {2}):
        raise ValueError(
            f"The event {quote(event.name)} is coded 1 and 2. In R's survival package 2 is the "
            f"event, and elsewhere 1 is. Say which: pass `column == 2`, or --event {event.name}=2."
        )
    fault = f"The event {quote(event.name)} holds {quote_some(event.unique())}, and is not 0 or 1"
    remedy = "Give the time first, and then 1 or True for an event and 0 or False for censoring"
    if 2 < len(values) <= MOST_CAUSES + 1:
        remedy = (
            "If these are competing events, set `cause` and `censored` (--cause, --censored). "
            "To count another event as censoring would overstate the risk"
        )
    refuse(event, ~event.astype(object).isin([0, 1]).to_numpy(), fault, remedy)
    return event.to_numpy(dtype=float)


def find_status(status: pd.Series, value: object, option: str) -> Hashable:
    """The value of a column that the user means, though they may have typed it as text."""
    levels = status.unique().tolist()
    found = Category(levels).find([value])[0] if np.isscalar(value) else -1
    if found < 0:
        raise ValueError(
            f"{option}={value!r} never occurs in {quote(status.name)}, which holds "
            f"{quote_some(levels)}."
        )
    return levels[found]


def check_target_codes(y: Target, missing: list[str] | None, numbers: bool) -> None:
    """Refuse a target that holds a code for missing: a declared one, or among `numbers` a usual."""
    if not isinstance(y, pd.Series | pd.DataFrame):
        values = present(y)
        y = values if values.dtype.names else values.reshape(len(values), -1)
    table = pd.DataFrame(y)
    if not isinstance(y, pd.DataFrame | pd.Series) or (isinstance(y, pd.Series) and y.name is None):
        table.columns = pd.Index(target_names(y, table.shape[1]))
    for name, column in table.items():
        coded = without_codes(column, missing or []).isna() & column.notna()
        fault = f"The target {quote(name)} holds a code for missing"
        refuse(column, coded.to_numpy(), fault, "Leave those rows out")
        if numbers and column.dtype.kind in "iuf" and len(column):
            values = column.to_numpy(float, na_value=np.nan)[:, None]
            check_cells(
                np.where(np.isinf(values), np.nan, values), [name], table.index, missing == []
            )


def check_not_censored(
    y: Target, columns: list[Hashable], values: Callable[[Hashable], pd.Series]
) -> None:
    """Refuse a regression of what looks like a time, beside what looks like its event."""
    if not isinstance(y, pd.Series | pd.DataFrame):  # which alone have names
        return
    targets = pd.DataFrame(y)
    if not _TIME.search(str(targets.columns[0])) or numbers(split_limits(y)[0]).min() < 0:
        return
    for name in filter(lambda name: _EVENT.search(str(name)), [*targets.columns[1:], *columns]):
        if (values(name) if name in columns else targets[name]).nunique() in (2, 3):
            raise ValueError(
                f"{quote(targets.columns[0])} looks like a time that is censored where "
                f"{quote(name)} says so, and a regression would take every time for an event. "
                f"Use BayesianMLPSurvival (--event {name}). If no time is censored, set "
                "likelihood='learned' (--task regression)."
            )
