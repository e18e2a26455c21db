"""From a table as the user keeps it to an array of numbers with nothing missing."""

import warnings
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmlp.evaluation.arguments import Table, unmasked
from bayesmlp.features.codings import (
    CODINGS,
    Category,
    Coding,
    Date,
    Empty,
    Number,
    TableWarning,
    Time,
    choose_coding,
    factorize,
)
from bayesmlp.features.identifiers import is_distinct_text, is_id_name, is_named_id
from bayesmlp.features.outliers import (
    check_cells,
    check_dates,
    check_new_cells,
    spelled_codes,
    without_codes,
)
from bayesmlp.features.roles import RoleColumns
from bayesmlp.features.rows import MISSING, UNSEEN
from bayesmlp.labels import counted, from_json_labels, quote, quote_some, to_json_labels
from bayesmlp.limits import check_size

_MANY_LEVELS = 50
_NUMBER = Number()


class TableEncoder:
    """Encode arrays, lists and DataFrames as unscaled numbers, each row as it would be alone.

    Numbers stay numbers, dates become days, and words, categories and booleans become
    indicators. A missing cell or an unseen category gets the mean of the training rows, and is
    marked among the gaps. `missing` lists the codes that stand for a missing cell.

    Attributes
    ----------
    input_names_ : list
        Every column seen in training; x0, x1, ... for an array.
    by_name_ : bool
        Whether those names are the user's, so that DataFrames are matched by them.
    columns_, id_columns_ : list
        The columns that are features, and those that only name rows.
    whole_ : list
        The columns of an integer type.
    index_names_ : list of str
        The names of the training frame's index, which identify new rows too.
    kinds_ : list of str
        For each of `columns_`: "number", "date", "category" or "empty".
    groups_ : list of integer arrays
        For each of `columns_`, its positions in the encoded array.
    owners_ : integer array of shape (n_encoded,)
        For each position, the place of its column in `columns_`.
    indicators_ : boolean array of shape (n_encoded,)
        The positions that encode categories.
    roles_ : RoleColumns
        The columns that the arguments name, such as `exposure`, which are not features.
    notes_ : list of str
        How the table was read.
    """

    def __init__(self, missing: object = None, **roles: object) -> None:
        self.asked = roles
        self.missing = None if missing is None else list(filter(None, spelled_codes(missing)))

    def fit(self, X: Table) -> Self:
        """Learn each column's kind, levels and fill value."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Table) -> NDArray[np.float64]:
        """`fit` and `transform` in one pass."""
        table, self.by_name_ = _as_frame(X, min_rows=2)
        check_size(*table.shape)
        if not self.by_name_:
            table = table.set_axis([f"x{i}" for i in range(table.shape[1])], axis=1)
        _refuse_repeats(table.columns)
        self.input_names_ = table.columns.tolist()
        self.whole_ = [name for name, dtype in table.dtypes.items() if dtype.kind in "iu"]
        self.index_names_ = [str(name) for name in table.index.names if name is not None]
        if self.missing is None and "missing" in (reading := table.attrs.get("reading", {})):
            self.missing = list(filter(None, reading["missing"]))
        table = self._without_codes(table)
        self.roles_ = RoleColumns.learn(table, self.asked)
        codings = self._choose_codings(table)
        self._lay_out(codings)
        self._check_width(len(table))

        features = table.iloc[:, list(codings)]
        encoded = self._encode(features)
        gaps = np.isnan(encoded)
        numbers = np.flatnonzero(np.array(self.kinds_) == Number.kind)
        numeric = [self.columns_[place] for place in numbers]
        check_cells(encoded[:, self._starts[numbers]], numeric, features.index, self.missing == [])
        for place in np.flatnonzero(np.array(self.kinds_) == Date.kind):
            days = encoded[:, self._starts[place]]
            check_dates(days, features.iloc[:, place], self.missing == [])
        self._fill = _column_means(encoded, gaps)
        np.copyto(encoded, self._fill, where=gaps)
        n_missing = gaps.sum(axis=0)[self._starts]
        for place in np.flatnonzero(n_missing == len(table)):
            self._codings[place], self.kinds_[place] = Empty(), Empty.kind
            n_missing[place] = 0
        self.had_gaps_ = n_missing > 0
        self.learn_ranges(encoded)
        self.notes_ = self._describe(encoded, n_missing)
        others = features.iloc[:, numbers].select_dtypes(exclude=["number", "timedelta"])
        if spelled := [name for name, column in others.items() if _holds_text(column)]:
            self.notes_.append(
                f"Text, read as numbers: {quote_some(spelled)}. Give codes the dtype 'category'."
            )
        return encoded

    def learn_ranges(self, encoded: NDArray[np.float64]) -> None:
        """Note each column's range, by which a code for missing is recognised in new rows."""
        self._ranges = np.array([encoded.min(axis=0), encoded.max(axis=0)])[:, self._starts]

    def _without_codes(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.missing:
            return table
        columns = [without_codes(column, self.missing) for _, column in table.items()]
        return pd.concat(columns, axis=1).set_axis(table.columns, axis=1)

    def guessed_ids(self, X: Table) -> pd.DataFrame:
        """The columns that were taken to name the rows, here or when the table was read."""
        if not self.by_name_:
            return pd.DataFrame()
        table = _as_frame(X, min_rows=1)[0]
        moved = [name for name in table.index.names if name in table.attrs.get("guessed_ids", ())]
        return table[self.id_columns_].assign(**{n: table.index.get_level_values(n) for n in moved})

    def mark_gaps(self, columns: np.ndarray | bool = True) -> None:
        """From now on, add an indicator to each column of this mask that had missing cells."""
        marked = self.had_gaps_ & columns
        ends = [self.groups_[place][-1] + 1 for place in np.flatnonzero(marked)]
        self._fill = np.insert(self._fill, np.array(ends, dtype=int), 0.0)
        self._lay_out(dict(zip(self._positions, self._codings, strict=True)), marked)
        if ends:
            self.notes_.append(f"The model sees where cells are missing, in {self._named(marked)}.")

    @property
    def featureless(self) -> bool:
        """Whether the table has only groups. One grouping then stands in as an empty feature."""
        return self.kinds_ == [Empty.kind] and self.columns_[0] in self.roles_.groups

    def check_has_features(self) -> None:
        if self.featureless:
            raise ValueError(
                "The table has groups and no feature. coefficients() gives their pooled mean, and "
                "variance_components() how much they differ."
            )

    def place(self, column: Hashable) -> int:
        """A feature's position in `columns_`."""
        if column in self.roles_.columns:
            raise ValueError(
                f"{quote(column)} is an exposure, a grouping or the like, and not a feature. Name "
                f"one of {quote_some(self.columns_)}. Only effect's `by` takes such a column."
            )
        if column not in self.columns_:
            raise ValueError(
                f"{quote(column)} is not a feature. The features are {quote_some(self.columns_)}."
            )
        return self.columns_.index(column)

    def values(
        self, column: Hashable, encoded: NDArray[np.float64], gaps: np.ndarray | None = None
    ) -> pd.Series:
        """One column of encoded rows, as the user gave it. Filled cells are missing again."""
        place = self.place(column)
        coding, own = self._codings[place], encoded[:, self.groups_[place]]
        filled = np.isclose(own, self._fill[self.groups_[place]], 1e-9, 0)[:, : coding.width].all(
            axis=1
        )
        if isinstance(coding, Category):
            codes = (
                own[:, 0].round()
                if len(coding.levels) == 2
                else own[:, : coding.width].argmax(axis=1)
            )
            values = pd.Series(
                pd.Categorical.from_codes(codes.astype(int), _flat_index(coding.levels))
            )
        elif isinstance(coding, Date):
            values = pd.Series(coding.decode(own[:, 0]))
        else:  # without the rounding error of scaling them and back
            values = pd.Series(
                own[:, 0].round(11 - int(np.log10(np.abs(own[:, 0]).max() or 1))) + 0.0
            )
        filled = (
            filled & self.had_gaps_[place] if gaps is None else gaps[:, self._starts[place]] > 0
        )
        return values.mask(filled).rename(column)

    def setting(self, column: Hashable, values: pd.Series) -> NDArray[np.float64]:
        """The encodings (n_values, n_group) of some values of one column."""
        place = self.place(column)
        coding = self._codings[place]
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            try:
                encoded = coding.encode(values.rename(column))
            except ValueError:  # whose advice is on cells of a table
                remedy = " Write each as 2024-01-31, with a time zone only if training had one."
                raise ValueError(
                    f"{quote(column)} is a {coding.kind}, and cannot be {quote_some(values)}."
                    + (remedy if isinstance(coding, Date) else "")
                ) from None
        if (wrong := ~np.isfinite(encoded).all(axis=1)).any():
            known = (
                f" It has {quote_some(coding.levels, 12)}." if isinstance(coding, Category) else ""
            )
            raise ValueError(f"{quote(column)} cannot be {quote_some(values[wrong])}.{known}")
        return np.pad(encoded, [(0, 0), (0, int(self._marked[place]))])

    def transform(self, X: Table) -> NDArray[np.float64]:
        """A C-ordered (n_rows, n_encoded) array of float64."""
        return self.with_gaps(X)[0]

    def with_gaps(self, X: Table) -> tuple[NDArray[np.float64], NDArray[np.int8] | None]:
        """The same, and which cells are `MISSING` or `UNSEEN`, if any are.

        Warns of unseen categories, and of missing cells in columns that had none in training.
        """
        features = self._select(X)
        encoded = self._encode(features)
        if self.missing != []:
            numbers = np.flatnonzero(np.array(self.kinds_) == Number.kind)
            names, values = [self.columns_[i] for i in numbers], encoded[:, self._starts[numbers]]
            check_new_cells(values, self._ranges[:, numbers], names, features.index)
        if not (empty := np.isnan(encoded)).any():
            return encoded, None
        np.copyto(encoded, self._fill, where=empty)
        gaps = np.int8(MISSING) * empty
        for place in np.flatnonzero(empty.any(axis=0)[self._starts]):
            if isinstance(coding := self._codings[place], Category):
                codes, levels = factorize(features.iloc[:, place])
                unseen = np.isin(codes, coding.unseen(levels))
                gaps[np.ix_(unseen, self.groups_[place][: coding.width])] = UNSEEN
        if (n_missing := (gaps == MISSING).sum(axis=0)[self._starts] * ~self.had_gaps_).any():
            message = f"{self._describe_gaps(n_missing)} Training had none there."
            warnings.warn(message, TableWarning, stacklevel=3)
        return encoded, gaps

    @property
    def input_labels(self) -> list[Hashable]:
        """A name for each position: its column's, with the level if there are more than two."""
        labels: list[Hashable] = []
        for name, coding, marked in zip(self.columns_, self._codings, self._marked, strict=True):
            levels = coding.levels if isinstance(coding, Category) and coding.width > 1 else []
            labels += [f"{name}: {level}" for level in levels] or [name]
            labels += [f"{name}: missing"] if marked else []
        return labels

    @property
    def marked_(self) -> NDArray[np.bool_]:
        """The positions whose column has an indicator of its missing cells."""
        return self._marked[self.owners_]

    def grid(
        self, column: Hashable, encoded_training_rows: NDArray[np.float64], n_points: int = 20
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Values of one column for partial dependence, and their encodings (n_values, n_group).

        These are all its levels, or its distinct values if there are at most `n_points`, or else
        even steps between its 2.5th and 97.5th percentiles.
        """
        if n_points < 2:
            raise ValueError(f"n_points must be at least 2, not {n_points}.")
        place = self.place(column)
        coding = self._codings[place]
        if isinstance(coding, Category):
            levels = np.fromiter(coding.levels, dtype=object, count=len(coding.levels))
            return levels, self.setting(column, pd.Series(levels))
        seen = encoded_training_rows[:, self._starts[place]]
        seen = seen.round(11 - int(np.log10(np.abs(seen).max() or 1)))
        values = np.unique(seen)
        if len(values) > n_points:
            low, high = np.quantile(seen, [0.025, 0.975])
            if low == high:
                low, high = values[0], values[-1]
            values = np.linspace(low, high, n_points)
        shown = coding.decode(values) if isinstance(coding, Date) else values
        return shown, self.setting(column, pd.Series(shown))

    def to_state(self) -> dict[str, Any]:
        """What was learned, as plain values for JSON.

        Positions count along `names`. A column that is in neither `ids` nor `codings` is a number.
        `fill` has one value for each encoded position.
        """
        places = zip(self._positions, self._codings, strict=True)
        return {
            "names": to_json_labels(self.input_names_),
            "whole": to_json_labels(self.whole_),
            "by_name": self.by_name_,
            "index_names": list(self.index_names_),
            "ids": sorted(set(range(len(self.input_names_))) - set(self._positions)),
            "codings": [
                {"position": position, "kind": coding.kind, **coding.to_state()}
                for position, coding in places
                if coding.kind != Number.kind
            ],
            "fill": self._fill.tolist(),
            "ranges": self._ranges.tolist(),
            "missing": self.missing,
            "had_gaps": [self._positions[place] for place in np.flatnonzero(self.had_gaps_)],
            "roles": self.roles_.to_state(self.input_names_),
            "marks_gaps": bool(self._marked.any()),
            "unmarked": np.array(self._positions)[self.had_gaps_ & ~self._marked].tolist(),
            "notes": list(self.notes_),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The fitted encoder that gave this `to_state()`."""
        encoder = cls(state["missing"])
        encoder._ranges = np.array(state["ranges"])
        encoder.input_names_ = list(from_json_labels(state["names"]))
        encoder.whole_ = list(from_json_labels(state["whole"])) if "whole" in state else []
        encoder.by_name_ = state["by_name"]
        encoder.roles_ = RoleColumns.from_state(state["roles"], encoder.input_names_)
        encoder.index_names_ = list(state["index_names"])
        codings: dict[int, Coding] = dict.fromkeys(range(len(encoder.input_names_)), _NUMBER)
        for entry in state["codings"]:
            codings[entry["position"]] = CODINGS[entry["kind"]].from_state(entry)
        for position in state["ids"]:
            del codings[position]
        encoder.had_gaps_ = np.isin(list(codings), state["had_gaps"])
        marked = encoder.had_gaps_ & ~np.isin(list(codings), state.get("unmarked", []))
        encoder._lay_out(codings, marked & state["marks_gaps"])
        encoder._fill = np.array(state["fill"], dtype=np.float64)
        encoder.notes_ = list(state["notes"])
        return encoder

    def _choose_codings(self, table: pd.DataFrame) -> dict[int, Coding]:
        """A coding for the position of each feature. Identifiers get none."""
        codings: dict[int, Coding] = {}
        whole = table.select_dtypes("integer", exclude="timedelta")
        long = set(whole.columns[(whole > 2**53).any().to_numpy(bool)])  # Floats may merge these.
        for position, (name, dtype) in enumerate(zip(self.input_names_, table.dtypes, strict=True)):
            if name in self.roles_.columns:
                continue
            leading = position == 0 and table.shape[1] > 2
            plain = dtype.kind in "iuf" and name not in long
            if plain and not leading and not is_id_name(name):
                codings[position] = _NUMBER
                continue
            column = table.iloc[:, position]
            if self.by_name_ and is_named_id(name, column, leading=leading):
                continue
            coding = choose_coding(column)
            if isinstance(coding, Category):
                if self.by_name_ and is_distinct_text(column):
                    _warn_of_levels(name, coding, "one for each row, so it is not used")
                    continue
                if len(coding.levels) > min(_MANY_LEVELS, max(10, len(table) / 2)):
                    _warn_of_levels(name, coding, "each with its own weights. Merge or drop them")
                if alike := coding.lookalikes():
                    _warn_of_levels(name, coding, f"among them {quote_some(alike)}, kept apart")
            codings[position] = coding
        if not codings and self.roles_.groups:
            name = next(iter(self.roles_.groups))
            self.roles_.features.append(name)
            codings[self.input_names_.index(name)] = Empty()
        if not codings and len(self.roles_.columns) == table.shape[1]:
            raise ValueError(f"The table needs a feature besides {quote_some(self.input_names_)}.")
        if not codings:
            raise ValueError(
                f"The table has no features: {quote_some(self.input_names_)} only name its rows. "
                "If such a column is a measurement, give it another name."
            )
        return codings

    def _lay_out(self, codings: dict[int, Coding], marked: np.ndarray | bool = False) -> None:
        self._marked = np.broadcast_to(marked, len(codings))
        self._positions, self._codings = list(codings), list(codings.values())
        self.columns_ = [self.input_names_[position] for position in codings]
        unused = (name for i, name in enumerate(self.input_names_) if i not in codings)
        self.id_columns_ = [name for name in unused if name not in self.roles_.columns]
        self.kinds_ = [coding.kind for coding in self._codings]
        widths = np.array([coding.width for coding in self._codings]) + self._marked
        self._starts = np.cumsum(widths) - widths
        self.groups_ = [np.arange(a, a + w) for a, w in zip(self._starts, widths, strict=True)]
        self.owners_ = np.repeat(np.arange(len(widths)), widths)
        self.indicators_ = np.repeat(np.array(self.kinds_) == Category.kind, widths)
        self._marks = (self._starts + widths - 1)[self._marked]
        self.indicators_[self._marks] = True

    def _check_width(self, n_rows: int) -> None:
        try:
            check_size(n_rows, len(self.indicators_))
        except ValueError as error:
            widest = int(np.argmax([len(group) for group in self.groups_]))
            if len(self.groups_[widest]) == 1:
                raise
            raise ValueError(
                f"{error} Each category counts as a column, and {quote(self.columns_[widest])} "
                f"has {len(self.groups_[widest]):,}."
            ) from None

    def extras(self, X: Table) -> dict[str, np.ndarray]:
        """What the columns that have roles say of each row."""
        if not self.roles_.names:
            return {}
        columns = self.roles_.named
        if self.by_name_ and hasattr(X, "columns"):
            lacking = set(map(str, self.roles_.optional)) - set(map(str, X.columns))
            columns = [name for name in columns if str(name) not in lacking]
        table = self._select(X, columns)
        found = {name: table.iloc[:, place] for place, name in enumerate(columns)}
        return self.roles_.encode(found, len(table))

    def _select(self, X: Table, columns: list[Hashable] | None = None) -> pd.DataFrame:
        """These columns of new rows, by default the features in the order of training."""
        if columns is None:
            columns, positions = self.columns_, self._positions
        else:
            positions = list(map(self.input_names_.index, columns))
        table, named = _as_frame(X, min_rows=1)
        self._check_width(len(table))
        if not (named and self.by_name_):
            if table.shape[1] != len(self.input_names_):
                raise ValueError(
                    f"X has {table.shape[1]} features, but bayesmlp is expecting "
                    f"{len(self.input_names_)} features as input."
                )
            return self._without_codes(
                table.iloc[:, positions].set_axis(_flat_index(columns), axis=1)
            )
        # By spelling, so that a column 3 is found in a table read from a file as "3".
        given = pd.Index([str(name) for name in table.columns.tolist()])
        wanted = pd.Index([str(name) for name in columns])
        needed = np.flatnonzero(given.isin(wanted))
        _refuse_repeats(given[needed])
        found = given[needed].get_indexer(wanted)
        if (found < 0).any():
            absent = [columns[place] for place in np.flatnonzero(found < 0)]
            raise ValueError(
                f"The table lacks {counted(len(absent), 'column')} that the model was fitted "
                f"with: {quote_some(absent)}. It has {quote_some(table.columns)}."
            )
        return self._without_codes(table.iloc[:, needed[found]])

    def _encode(self, features: pd.DataFrame) -> NDArray[np.float64]:
        """The encoded rows, with NaN where a cell is missing."""
        numeric = np.array([dtype.kind in "biuf" for dtype in features.dtypes])
        block = numeric & (np.array(self.kinds_) == Number.kind)
        encoded = np.empty((len(features), len(self.indicators_)))
        numbers = features if block.all() else features.iloc[:, block]
        encoded[:, self._starts[block]] = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
        for place in np.flatnonzero(~block):
            coding = self._codings[place]
            encoded[:, self.groups_[place][: coding.width]] = coding.encode(features.iloc[:, place])
        encoded[:, self._marks] = np.isnan(encoded[:, self._starts[self._marked]])
        if (infinite := np.isinf(encoded)).any():
            row, position = np.unravel_index(np.argmax(infinite), infinite.shape)
            name = self.columns_[np.searchsorted(self._starts, position)]
            raise ValueError(
                f"Column {quote(name)} holds infinity in row {quote(features.index[row])}. "
                "Replace it with a number, or leave it missing."
            )
        return encoded

    def _named(self, mask: NDArray[np.bool_]) -> str:
        return quote_some(self.columns_[place] for place in np.flatnonzero(mask))

    def _describe_gaps(self, n_missing: NDArray[np.intp]) -> str:
        return (
            f"Filled {counted(int(n_missing.sum()), 'missing cell')} from the training rows, "
            f"in {self._named(n_missing > 0)}."
        )

    def _describe(self, encoded: NDArray[np.float64], n_missing: NDArray[np.intp]) -> list[str]:
        if self.featureless:
            return [f"{counted(len(encoded), 'row')} and no feature.", *self.roles_.notes]
        kinds = np.array(self.kinds_)
        empty = kinds == Empty.kind
        constant = (encoded == encoded[0]).all(axis=0)[self._starts] & ~empty
        size = f"{counted(len(encoded), 'row')} and {counted(len(kinds), 'feature')}"
        if encoded.shape[1] != len(kinds):
            size += f", which make {encoded.shape[1]:,} inputs"
        notes = [f"{size}.", *self.roles_.notes]
        if self.id_columns_:
            notes.append(f"Row names, not features: {quote_some(self.id_columns_)}.")
        for title, mask in {
            "Categories": kinds == Category.kind,
            "Dates, counted in days": kinds == Date.kind,
            "Times, counted in hours": kinds == Time.kind,
            "Constant": constant,
            "Empty, so ignored": empty,
        }.items():
            if mask.any():
                notes.append(f"{title}: {self._named(mask)}.")
        if n_missing.any():
            notes.append(self._describe_gaps(n_missing))
        return notes


def _as_frame(X: Table, *, min_rows: int) -> tuple[pd.DataFrame, bool]:
    """The input as a DataFrame, and whether it came with column names."""
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):  # Polars and Arrow
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        if len(X) < min_rows or not X.shape[1]:
            raise ValueError(
                f"The table has {counted(len(X), 'sample')} (rows) and "
                f"{counted(X.shape[1], 'feature')}, and needs at least {counted(min_rows, 'row')} "
                "and 1 feature."
            )
        return X, True
    from sklearn.utils import check_array  # slow to import, and a DataFrame does not need it

    if len(shape := getattr(X, "shape", ())) == 2:
        check_size(*shape)
    X = unmasked(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        if len({len(row) for row in X if hasattr(row, "__len__")}) > 1:
            raise ValueError("The rows of X differ in length. Give each one value a column.")
        X = np.array(X, dtype=object)  # Or one word would turn every number into text.
    array = check_array(
        X, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows, input_name="X"
    )
    if array.dtype.kind == "S":
        array = np.char.decode(array)
    table = pd.DataFrame(array, copy=False)
    return (table.infer_objects() if array.dtype.kind == "O" else table), False


def _holds_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _flat_index(names: list[Hashable]) -> pd.Index:
    return pd.Index(names, dtype=object, tupleize_cols=False)


def _refuse_repeats(names: pd.Index) -> None:
    spelled = pd.Index([str(name) for name in names.tolist()])
    if spelled.has_duplicates:
        repeated = quote_some(spelled[spelled.duplicated()].unique())
        raise ValueError(f"Column names are repeated: {repeated}. Give each column its own name.")


def _warn_of_levels(name: Hashable, coding: Category, outcome: str) -> None:
    message = f"Column {quote(name)} has {len(coding.levels):,} levels, {outcome}."
    warnings.warn(message, TableWarning, stacklevel=2)


def _column_means(values: NDArray[np.float64], gaps: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Means of the cells that are present, or 0. A constant column gives exactly its value."""
    first = np.nan_to_num(values[gaps.argmin(axis=0), np.arange(values.shape[1])])
    present = ~gaps
    return first + (values - first).sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
