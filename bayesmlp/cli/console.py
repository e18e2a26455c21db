"""What the commands print, and where."""

import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from bayesmlp.estimators.base import BayesianMLP


def say(lines: Iterable[object]) -> None:
    """Print results."""
    for line in lines:
        print(line, flush=True)


def complain(message: str) -> None:
    """Print what must not mix with results in a pipe."""
    print(message, file=sys.stderr, flush=True)


def show(model: "BayesianMLP", table: "pd.DataFrame", title: str, prob: float) -> None:
    """Print an answer, with what it rests on."""
    from bayesmlp.evaluation.report.page import format_cell

    cells = table.rename_axis(columns=[None] * table.columns.nlevels).map(format_cell)
    say([f"{title}, with {100 * prob:g}% intervals:", cells.to_string()])
    say([table.attrs["basis"]] if "basis" in table.attrs else [])
    if model.convergence_.approximate:
        complain(model.convergence_.verdict)


def print_table(table: "pd.DataFrame") -> None:
    """As CSV, for a file or a pipe."""
    from bayesmlp.tables.writing import defuse_formulas

    table, notes = defuse_formulas(table)
    for note in notes:
        complain(note)
    print_exactly(table.to_csv(index=False, lineterminator="\n"))


def print_exactly(text: str) -> None:
    """Write UTF-8 whatever the console's encoding, since this output is meant for a file."""
    if not hasattr(sys.stdout, "buffer"):  # As in a notebook.
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def shows_progress() -> bool:
    """Progress bars belong on a terminal, and never in a pipe or a log."""
    return sys.stdout.isatty() and sys.stderr.isatty()


@contextmanager
def plain_output() -> Iterator[None]:
    """Show each warning once, as a sentence, and survive a console that lacks a character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            complain(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
