"""What is known about one fit, as plain data, and the verdict that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmlp.evaluation import metrics, plots
from bayesmlp.evaluation.arguments import Target
from bayesmlp.evaluation.censoring import with_marks
from bayesmlp.evaluation.plots.explanations import first_outputs, split_outputs, standing_out
from bayesmlp.evaluation.report.page import (
    Block,
    Chart,
    Verdict,
    on_axes,
    supported,
    supported_ratios,
)
from bayesmlp.evaluation.validation import bootstrapped

# The verdict and the pictures cover this many outputs.
MOST_OUTPUTS = 4
# A page is shared, so it shows no level that fewer training rows have.
FEWEST_ROWS = 5


@dataclass(frozen=True)
class Trend:
    """The effect of one column: `mean`, `lower` and `upper` for each of its `contrasts`.

    A number's is its straight trend. It also has a `curve`, and words for where the two differ.
    `in_time` has each contrast whose hazard ratio clearly changes, with that ratio against time.
    """

    column: Hashable
    measure: str
    is_ratio: bool
    contrasts: pd.DataFrame
    curve: pd.DataFrame | None = None
    departure: str = ""
    in_time: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def directions(self) -> np.ndarray:
        ends = self.contrasts[["lower", "upper"]] - self.is_ratio
        return np.select([ends["lower"] > 0, ends["upper"] < 0], ["higher", "lower"], "unclear")

    @property
    def rounded(self) -> Callable[[Sequence[float], float, float], list[str]]:
        return supported_ratios if self.is_ratio else supported


class Subject(NamedTuple):
    """The column that a report is about: its `contrasts` and adjusted `means`, by its values.

    Where rows are repeated, it has both again by (value, `visit`), or else an `omission`.
    The visits are `is_in_order` if it is known which came first. The averages also run over so
    many visits that a group `missed`.
    """

    column: Hashable
    contrasts: pd.DataFrame
    means: pd.DataFrame
    visit: Hashable = None
    is_in_order: bool = False
    contrasts_by_visit: pd.DataFrame | None = None
    means_by_visit: pd.DataFrame | None = None
    missed: int = 0
    omission: str = ""


@dataclass(frozen=True)
class PredictedRows:
    """What was observed and predicted for n rows.

    `y` has a column for each target. For a regression `mean` is (n, p), `interval` (n, p, 2),
    and `log_density` (n,). For classes `mean` holds the probabilities, (n, k).
    """

    y: pd.DataFrame
    mean: np.ndarray
    interval: np.ndarray | None = None
    log_density: np.ndarray | None = None
    alive: np.ndarray | None = (
        None  # the chance of not having had the event by the parts' times, (n, times)
    )
    extra: np.ndarray | None = None  # each row's exposure, trials or entry
    sides: np.ndarray | None = None  # −1 or 1 where y holds only a limit, (n, p)

    @property
    def _arrays(self) -> list:
        return [self.mean, self.interval, self.log_density, self.alive, self.extra, self.sides]

    def __getitem__(self, rows: np.ndarray) -> "PredictedRows":
        arrays: list = [each if each is None else each[rows] for each in self._arrays]
        return PredictedRows(self.y.iloc[rows], *arrays)

    @staticmethod
    def joined(parts: Sequence["PredictedRows"]) -> "PredictedRows":
        fields = zip(*(part._arrays for part in parts), strict=True)
        arrays: list = [each[0] if each[0] is None else np.concatenate(each) for each in fields]
        return PredictedRows(pd.concat(part.y for part in parts), *arrays)

    def output_sides(self, i: int) -> np.ndarray:
        return np.zeros(len(self.y)) if self.sides is None else self.sides[:, i]

    def output_scores(self, i: int, prob: float) -> dict[str, float]:
        """The scores of output number `i` of a regression."""
        interval = None if self.interval is None else self.interval[:, i]
        cells = with_marks(self.y.iloc[:, i].to_numpy(), self.output_sides(i))
        return metrics.regression_scores(cells, self.mean[:, i], interval=interval, prob=prob)


@dataclass(frozen=True)
class Findings:
    """Everything that the report shows. Simulated targets are (chain, draw, row[, output])."""

    parts: "ReportParts"
    notes: Sequence[str]
    formulas: Sequence[str]
    kind: str
    """What the title calls the model."""
    sampling: Any  # an estimator's `convergence_`
    monitored: xr.DataTree
    training: PredictedRows
    choices: Sequence[str] = ()  # those of the notes that change what the numbers mean
    subject: Subject | None = None
    observed: pd.DataFrame | None = None  # the training targets, with any limits as text
    chain_means: xr.DataArray | None = None  # (chain, draw, row), if the chains disagree
    held_out: PredictedRows | None = None
    left_out: PredictedRows | None = None  # each training row, as predicted without it
    by_folds: bool = False  # whether that was by fitting again, or by weighting the draws
    trends: Sequence[Trend] = ()  # of the leading columns
    interactions: pd.DataFrame | None = None  # the clear ones among those
    basis: str = ""  # which columns those are, and which model they come from
    posterior_predictive: xr.DataArray | None = None
    prior_predictive: xr.DataArray | None = None
    importance: pd.DataFrame | None = None
    signals: pd.DataFrame | None = None  # under the sparse prior
    partial_dependence: Sequence[pd.DataFrame] = ()  # only where there are no trends
    dates: pd.Series | None = None  # of the judged rows, by their positions
    uncertainty: pd.DataFrame | None = None  # of the held-out rows, if there are any
    parameters: pd.DataFrame | None = None  # the posterior of each variable that is one number
    variances: pd.DataFrame | None = None  # the variance components, if there are groups
    pooled: pd.DataFrame | None = None  # the pooled mean, if there are only groups
    omissions: Sequence[str] = ()  # why any of the above is missing
    hints: Sequence[str] = ()  # further advice for the verdict

    @property
    def targets(self) -> list[Hashable]:
        return list(self.training.y.columns)

    def is_about(self, column: Hashable) -> bool:
        return self.subject is not None and self.subject.column == column

    @property
    def judged(self) -> tuple[str, PredictedRows]:
        """The rows that the pictures show, and the word for them."""
        return next((word, rows) for word, rows in self._sets.items() if rows is not None)

    @property
    def _sets(self) -> dict[str, PredictedRows | None]:
        return {"held-out": self.held_out, "left-out": self.left_out, "training": self.training}

    @property
    def row_sets(self) -> dict[str, PredictedRows]:
        return {f"{word} ({len(rows.y):,} rows)": rows for word, rows in self._sets.items() if rows}


class ReportParts(ABC):
    """What the report says and draws for one kind of outcome."""

    title: str
    prob = 0.9
    spread = "Predictive variance"
    classes: np.ndarray | None = None
    role: tuple[str, float] | None = None
    """Which value of a row is its `extra`, and what that is in a fit without it."""

    @property
    def percent(self) -> str:
        return f"{100 * self.prob:g}%"

    @property
    def tails(self) -> list[float]:
        return [(1 - self.prob) / 2, (1 + self.prob) / 2]

    def frame(self, y: Target, names: list) -> pd.DataFrame:
        """A user's target, with a column for each of `names`."""
        return pd.DataFrame(y).reset_index(drop=True)

    @abstractmethod
    def predicted(self, targets: list, output: Hashable = None) -> str:
        """What a prediction is of, in a few words."""

    @abstractmethod
    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        """The few scores that matter most, by their names in words."""

    @abstractmethod
    def uninformed(self, training: PredictedRows, rows: PredictedRows) -> PredictedRows:
        """The predictions of someone who ignores the inputs."""

    def residuals(self, rows: PredictedRows) -> pd.Series | None:
        """Observed less predicted, for the first target, if this kind of outcome has that."""
        return None

    def event(self, targets: list) -> str | None:
        """What the scores of a risk concern, if there are any."""
        return None

    def check(
        self,
        draws: xr.DataArray,
        y: pd.DataFrame,
        extra: np.ndarray | None,
        source: str,
        ax: Axes | None,
    ) -> Axes | np.ndarray:
        """Draw observed targets beside those simulated from the "prior" or the "posterior"."""
        plot = getattr(plots, f"plot_{source}_predictive")
        return plot(draws, y.iloc[:, : draws.sizes.get("output", 1)], classes=self.classes, ax=ax)

    @abstractmethod
    def summary(self, fit: Findings) -> pd.DataFrame:
        """The training target, in a few figures."""

    @abstractmethod
    def warnings(self, fit: Findings, rows: PredictedRows) -> list[str]:
        """What is wrong with the predictions for rows that the fit has not seen."""

    @abstractmethod
    def performance(self, fit: Findings) -> list[Block]:
        """The scores, and their pictures."""

    @abstractmethod
    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        """A frame of partial dependence and an axis label for each panel."""

    def traced(self, monitored: xr.DataTree) -> xr.DataTree:
        """The monitored draws, on a scale on which their traces can be read."""
        return monitored


def decision_chart(word: str, risks: Sequence[np.ndarray], event: str) -> Chart:
    caption = (
        f"Suppose that a row is treated if its risk of {event} reaches a threshold. The net "
        "benefit counts those rightly treated, less the others at the odds of that threshold. The "
        "model is of use where its curve lies above both others."
    )
    draw = on_axes(plots.plot_decision_curve, *risks, event)
    return Chart(f"Decision curve, {word} rows", caption, draw, size=(6.0, 3.4))


def score_table(fit: Findings) -> pd.DataFrame:
    """The headline scores, with intervals from resampling the rows, beside uninformed ones."""
    rows, parts, every = fit.judged[1], fit.parts, np.arange(len(fit.judged[1].y))
    count = int(np.clip(100_000 // len(every), 40, 200))
    table = bootstrapped(
        lambda some: parts.headline(fit.training, rows[some]), every, every, parts.prob, count
    )
    with np.errstate(all="ignore"):
        plain = parts.headline(fit.training, parts.uninformed(fit.training, rows))
    return table.assign(**{"ignoring the inputs": pd.Series(plain)})


def judge(fit: Findings, scores: pd.DataFrame) -> Verdict:
    """What was found, how well the model predicts, and whether the run converged."""
    run, (word, rows) = fit.sampling, fit.judged
    name, first = scores.index[0], scores.iloc[0]
    value, low, high, plain = supported(first.tolist(), first["lower"], first["upper"])
    where = {
        "held-out": f"On {len(rows.y):,} held-out rows",
        "left-out": f"Leaving each {'fifth of the rows' if fit.by_folds else 'row'} out in turn,",
    }
    if word == "training":
        findings, warnings = (
            [
                "The scores below come from the training rows, so they flatter the model. To see "
                "how well it predicts, give the report test rows, or cross-validate with evaluate."
            ],
            [],
        )
    else:
        findings = [
            f"{where[word]} the {name} is {value} ({fit.parts.percent} interval {low} to {high}); "
            f"ignoring the inputs gives {plain}."
        ]
        warnings = fit.parts.warnings(fit, rows)
        if len(rows.y) < 30:
            findings.append("So few rows give only a rough idea of these scores.")
    headline, effects = _found(fit) if fit.signals is None else _signalled(fit, fit.signals)
    answers: list[str] = []
    if fit.subject:
        effects = [headline, *effects]
        headline, answers = _answered(fit, fit.subject)
    if not (run.converged or run.approximate):
        headline = f"Provisional, since the chains have not converged. {headline}"
    found, trust = [*effects, *findings, *warnings], [run.verdict, *run.advice]
    lines = [
        *fit.choices,
        *answers,
        *(found + trust if run.converged else trust + found),
        *fit.hints,
    ]
    verdict = Verdict(run.verdict, lines, "caution", headline)
    if run.converged and not warnings:
        return replace(verdict, tone="good")
    return verdict if run.converged or run.approximate else replace(verdict, tone="bad")


def _answered(fit: Findings, about: Subject) -> tuple[str, list[str]]:
    """A headline on the report's own column, clear or not, and the further sentences on it."""
    meaning = about.contrasts.attrs["meaning"].partition(". ")[0]

    def sentences(contrasts: pd.DataFrame, where: str) -> list[str]:
        found = []
        for output, table in split_outputs(first_outputs(contrasts, MOST_OUTPUTS)).items():
            what = meaning if output is None else f"{meaning}, for {output},"
            for contrast, ends in table[["mean", "lower", "upper"]].dropna().iterrows():
                size, low, high = supported(ends.tolist(), ends["lower"], ends["upper"])
                is_clear = ends["lower"] > 0 or ends["upper"] < 0
                doubt = "" if is_clear else ", so its direction is unclear"
                found.append(
                    f"{about.column}, {contrast}{where}: the {what} is {size} ({fit.parts.percent} "
                    f"interval {low} to {high}){doubt}."
                )
        return found[:4] + [f"The first section has {len(found) - 4} more."] * (len(found) > 4)

    by_visit = about.contrasts_by_visit
    lines = sentences(about.contrasts, "" if by_visit is None else f", over every {about.visit}")
    if by_visit is not None and about.is_in_order and len(by_visit):
        last = by_visit.index[-1][1]
        lines += sentences(by_visit.xs(last, level=1), f", at {about.visit} {last}")
    for trend in fit.trends:
        if fit.is_about(trend.column) and trend.is_ratio:
            lines += _trend_lines(fit, trend, np.arange(len(trend.contrasts)) < 4)
    return next(iter(lines), f"The fit gives no interval for {about.column}."), lines[1:]


def _trend_lines(fit: Findings, trend: Trend, shown: np.ndarray) -> list[str]:
    how, lines = "" if trend.curve is None else "on a straight trend, ", []
    for contrast, row in trend.contrasts[shown].iterrows():
        size, low, high = trend.rounded(row.tolist(), row["lower"], row["upper"])
        lines.append(
            f"{trend.column}, {contrast}: {how}the {trend.measure} is {size} "
            f"({fit.parts.percent} interval {low} to {high})."
        )
    return lines


def _found(fit: Findings) -> tuple[str, list[str]]:
    """A headline, and a sentence on each of the first few clear effects."""
    if fit.pooled is not None:
        return "The table has only groups: see their pooled mean and their variances.", []
    if not fit.trends:
        return "The report has no effects to show.", []
    clear = [trend for trend in fit.trends if (trend.directions != "unclear").any()]
    bent, lines = [trend for trend in fit.trends if trend.departure], []
    for trend in clear:
        if not fit.is_about(trend.column):  # which has been answered
            lines += _trend_lines(fit, trend, trend.directions != "unclear")
    lines[4:] = [f"The table below has {len(lines) - 4} more."] if lines[4:] else []
    lines += [
        f"The curve of {trend.column} clearly departs from its straight trend: it lies "
        f"{trend.departure}."
        for trend in bent
    ]
    effects, curves = (", ".join(str(trend.column) for trend in own) for own in (clear, bent))
    headline = f"Clear effects: {effects}." if clear else "No column has a clear trend."
    headline += f" Not a straight trend: {curves}." * bool(bent)
    if changing := [trend for trend in fit.trends if trend.in_time]:
        names = ", ".join(str(trend.column) for trend in changing)
        headline += f" The hazard ratio changes with time: {names}."
        lines += [line for trend in changing for line in _changes_in_time(trend)]
    if fit.interactions is not None and len(fit.interactions):
        pairs = ", ".join(f"{first} × {second}" for first, second in fit.interactions.index)
        headline += f" Clear interactions: {pairs}."
        lines.append("Where two columns interact, the effect of each is an average over the other.")
    return headline, lines


def _changes_in_time(trend: Trend) -> list[str]:
    lines = []
    for contrast, curve in trend.in_time.items():
        first, last = (
            f"{curve['mean'].iloc[end]:.2g} at {curve.index.name} = {curve.index[end]:.3g}"
            for end in (0, -1)
        )
        lines.append(
            f"{trend.column}, {contrast}: the hazard ratio goes from about {first} to about "
            f"{last}. The table gives its average over the events."
        )
    return lines


def _signalled(fit: Findings, signals: pd.DataFrame) -> tuple[str, list[str]]:
    """The same for a wide table's signals."""
    shares, sets, alone = standing_out(cast(pd.DataFrame, fit.importance), signals)
    lines = []
    for own in sets:
        names = ", ".join(map(str, own.index[:5])) + f" and {len(own) - 5} more" * (len(own) > 5)
        sure = f"With probability {fit.parts.percent} or more"
        lines.append(f"{sure}, a strong column is {'among ' * (len(own) > 1)}{names}.")
    lines += [f"{name} is a strong column with probability {p:.0%}." for name, p in alone.items()]
    if sets:
        leaders = "; ".join(
            f"{own.index[0]}" + f" (the likeliest of {len(own):,} columns)" * (len(own) > 1)
            for own in sets
        )
        return f"Signals that stand out: {leaders}.", lines
    if lines:
        return "No signal is sure, but some columns are likely to matter.", lines
    return "No column stands out.", [
        f"None of the {len(shares):,} columns is likelier than {shares.max():.0%} to be a strong "
        "one, so none is ranked. Whatever the model predicts rests on many columns together."
    ]
