"""A table with months and a censored target reads the same however a spreadsheet saves it."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.tables import read_table

MONTHS = pd.date_range("2016-01-01", periods=30, freq="MS")
LEAD = np.exp(np.random.default_rng(0).normal(0, 1.3, 30)).round(2)


def table(form, decimal=".", space=""):
    limits = [f"<{space}0.5", f">{space}5.5"]
    cells = np.select([LEAD < 0.5, LEAD > 5.5], limits, LEAD.astype(str))
    return pd.DataFrame(
        {"month": MONTHS.strftime(form), "lead": np.char.replace(cells, ".", decimal)}
    )


def check(path):
    found = read_table(path)
    assert found["month"].tolist() == MONTHS.tolist()
    values, sides = split_limits(found["lead"].to_numpy(object))
    np.testing.assert_array_equal(values.astype(float).ravel(), LEAD.clip(0.5, 5.5))
    np.testing.assert_array_equal(sides.ravel(), 1 * (LEAD > 5.5) - (LEAD < 0.5))


@pytest.mark.parametrize(
    ("form", "decimal", "space", "options"),
    [
        ("%Y-%m", ".", "", {}),
        ("%b-%y", ".", "", {"encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("%b %y", ",", " ", {"sep": ";", "encoding": "cp1252"}),
        ("%d.%m.%Y", ",", "", {"sep": ";"}),
        ("%m/%d/%y", ".", "\u00a0", {"sep": "\t", "encoding": "utf-16"}),
        ("%m/%Y", ",", "", {"quoting": 1}),
    ],
)
def test_as_text(form, decimal, space, options, tmp_path):
    table(form, decimal, space).to_csv(tmp_path / "lead.csv", index=False, **options)
    check(tmp_path / "lead.csv")


@pytest.mark.parametrize("months", [MONTHS, MONTHS.strftime("%b %Y")])
def test_as_a_workbook(months, tmp_path):
    cells = [cell if cell[0] in "<>" else float(cell) for cell in table("%Y-%m")["lead"]]
    pd.DataFrame({"month": months, "lead": cells}).to_excel(tmp_path / "lead.xlsx", index=False)
    check(tmp_path / "lead.xlsx")
