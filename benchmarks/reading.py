"""Two costs that must stay near what the job needs. Run `python -m benchmarks.reading`."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import xlsxwriter

from bayesmlp import read_table
from bayesmlp.evaluation.outcome_metrics import concordance


def far_empty_cells() -> dict[str, float]:
    """A workbook of 2,000 rows, without and with an empty cell in column XFD of each."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for far in (False, True):
            with xlsxwriter.Workbook(path := Path(folder, "table.xlsx")) as book:
                sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
                sheet.write_row(0, 0, ["x", "y"])
                for row in range(1, 2001):
                    sheet.write_row(row, 0, [row / 4, row % 7])
                    if far:
                        sheet.write_blank(row, 16383, None, bold)
            seconds.append(min(timeit.repeat(partial(read_table, path), number=1)))
    return {"plain, s": seconds[0], "far cells, s": seconds[1], "ratio": seconds[1] / seconds[0]}


def survival_score() -> dict[str, float]:
    """Harrell's concordance, which is a survival model's `score`, for ten times the rows."""
    rng, seconds = np.random.default_rng(0), []
    for rows in (3000, 30_000):
        y = np.column_stack([rng.exponential(size=rows), rng.random(rows) < 0.7])
        seconds.append(min(timeit.repeat(partial(concordance, y, rng.normal(size=rows)), number=1)))
    few, many = seconds
    return {"3,000 rows, s": few, "30,000 rows, s": many, "ratio": many / few}


if __name__ == "__main__":
    for case in (far_empty_cells, survival_score):
        print(case.__name__, {name: round(value, 4) for name, value in case().items()})
