"""One self-contained HTML page from plain text, tables and pictures."""

import base64
import html
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import jinja2
import numpy as np
import pandas as pd

from bayesmlp.evaluation.plots.canvas import new_panels


def format_cell(value: object) -> str:
    """A table's cell: four significant digits, and a dash where there is no value."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        if np.isnan(number):
            return "–"
        return f"{number:,.0f}" if 1000 <= abs(number) < 1e9 else f"{number:.4g}"
    return str(value)


def supported(values: Sequence[float], low: float, high: float) -> list[str]:
    """Numbers to the second digit of half their interval's width, and never with an exponent."""
    if not 0 < high - low < np.inf:
        return [format_cell(value) for value in values]
    places = 1 - int(np.floor(np.log10((high - low) / 2)))
    return [
        f"{round(value, places) + 0.0:,.{max(places, 0)}f}"
        if np.isfinite(value)
        else format_cell(value)
        for value in map(float, values)
    ]


def supported_ratios(values: Sequence[float], low: float, high: float) -> list[str]:
    """The same for ratios. Where the ends are far apart, each number keeps two digits."""
    if not high > 4 * low:
        return supported(values, low, high)
    return [
        supported([value], -value, value)[0] if 1e-4 <= value < 1e6 else f"{value:.1e}"
        for value in values
    ]


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    kind: ClassVar[str] = "text"
    text: str


@dataclass(frozen=True)
class Items:
    """A list of sentences, or of formulas whose spacing is kept."""

    kind: ClassVar[str] = "items"
    lines: Sequence[str]
    formulas: bool = False


@dataclass(frozen=True)
class Table:
    """A frame, with its index as the first column.

    If it has the columns `lower` and `upper`, they set the digits of each row's numbers, and
    are shown as one interval of probability `prob`.
    """

    kind: ClassVar[str] = "table"
    frame: pd.DataFrame
    caption: str
    prob: float = 0.9
    rounded: Callable[[Sequence[float], float, float], list[str]] = supported

    @property
    def columns(self) -> list[object]:
        interval = f"{100 * self.prob:g}% interval"
        return [interval if name == "lower" else name for name in self.frame if name != "upper"]

    def rows(self) -> list[tuple[str, list[str]]]:
        return [
            (str(label), self._cells(dict(zip(self.frame, cells, strict=True))))
            for label, *cells in self.frame.itertuples(name=None)
        ]

    def _cells(self, row: dict[Any, Any]) -> list[str]:
        texts = {name: format_cell(cell) for name, cell in row.items()}
        if {"lower", "upper"} <= row.keys():
            numbers = {name: cell for name, cell in row.items() if isinstance(cell, float)}
            shown = self.rounded(list(numbers.values()), row["lower"], row["upper"])
            texts |= dict(zip(numbers, shown, strict=True))
            ends = texts["lower"], texts.pop("upper")
            texts["lower"] = "–" if "–" in ends else " to ".join(ends)
        return list(texts.values())


@dataclass(frozen=True)
class Chart:
    """A picture. `draw` gets an array of `panels` axes, each of `size` inches."""

    kind: ClassVar[str] = "chart"
    title: str
    caption: str
    draw: Callable[[np.ndarray], object]
    panels: int = 1
    size: tuple[float, float] | None = None
    columns: int = 2

    def image(self) -> tuple[str, int]:
        """The picture as a data URI, and its width on the page in pixels."""
        axes = new_panels(self.panels, columns=self.columns, size=self.size)
        self.draw(axes)
        figure, png = axes[0].figure, io.BytesIO()
        figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
        uri = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode("ascii")
        return uri, round(92 * figure.get_figwidth())


def on_axes(plot: Callable[..., object], *data: Any, **options: Any) -> Callable[..., object]:
    """A `Chart`'s `draw`, from a function of `bayesmlp.evaluation.plots`."""
    return lambda axes: plot(*data, ax=axes, **options)


Block = Text | Items | Table | Chart


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Verdict:
    """What the page opens with: a finding in plain words, and what to do about it."""

    text: str
    advice: Sequence[str] = ()
    tone: Literal["good", "caution", "bad", "neutral"] = "neutral"
    headline: str = ""
    """What stands first on the page, if that is not `text`."""


@dataclass(frozen=True, repr=False)
class Report:
    """A finished page. `html` is its text, and a notebook displays it."""

    html: str
    verdict: str

    def __repr__(self) -> str:
        return f"<Report: {self.verdict}>"

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles cannot reach the notebook.
        return (
            f'<iframe title="Report" sandbox="" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 50rem; border: 1px solid #ccc"></iframe>'
        )


def render(title: str, verdict: Verdict, sections: Sequence[Section]) -> Report:
    """Lay out the page. All text is escaped, and the page loads nothing from anywhere."""
    folder = files("bayesmlp.evaluation.report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((folder / "page.html").read_text(encoding="utf-8"))
    content: dict[str, Any] = {
        "title": title,
        "verdict": verdict,
        "sections": [section for section in sections if section.blocks],
        "footer": f"Made by bayesmlp {version('bayesmlp')}.",
        "style": (folder / "page.css").read_text(encoding="utf-8"),
    }
    return Report(template.render(content), verdict.text)
