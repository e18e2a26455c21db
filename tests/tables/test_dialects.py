"""Generated tables, written in every dialect, read back as the clean file does."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from bayesmlp.tables import read_table, write_table

WORDS = ["red", "None", "café", "a, b", "x;y", 'say "hi"', "two words", "p|q", "<b>", "l1\nl2"]
NAMES = ["dose", "größe", "weight, kg", "a;b", "$x$", "fat %", "two words", "y"]
TEXT = pd.StringDtype(na_value=np.nan)
PERSIAN = str.maketrans("0123456789.,", "۰۱۲۳۴۵۶۷۸۹٫٬")
CELLS = {
    "float64": st.integers(-(10**9), 10**9).map(lambda cents: cents / 100) | st.none(),
    "int64": st.integers(-(10**7), 10**7),
    "str": st.sampled_from(WORDS) | st.none(),
    "bool": st.booleans(),
    "datetime64[us]": st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2050").date()),
}
seeded = settings(derandomize=True, database=None, deadline=None)


@st.composite
def tables(draw):
    n_rows = draw(st.integers(1, 9))
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    # One column that shows the decimal mark, so that no file is truly ambiguous.
    columns = {"level": np.arange(n_rows) + 0.25}
    for name in names:
        dtype = draw(st.sampled_from(list(CELLS)))
        values = [draw(CELLS[dtype].filter(lambda value: value is not None))]
        values += draw(st.lists(CELLS[dtype], min_size=n_rows - 1, max_size=n_rows - 1))
        columns[name] = pd.Series(values, dtype=TEXT if dtype == "str" else dtype)
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


dialects = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t|"),
        "marks": st.sampled_from([".", ",", ".,", ",.", ", ", ",\u00a0", ".'"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "missing": st.sampled_from(["", "NA", "N/A", "NaN", "null", "?", ".", "#N/A"]),
        "above": st.sampled_from(["", "title", "padded title", "comments", "sep line"]),
        **dict.fromkeys(["persian", "spaces", "empty rows", "empty column", "gzip"], st.booleans()),
    }
)


def spell(value, dialect):
    if pd.isna(value):
        return dialect["missing"]
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).removesuffix(" 00:00:00")
    decimal, thousands = dialect["marks"][0], dialect["marks"][1:]
    text = format(value, ("," if thousands else "") + (".2f" if isinstance(value, float) else ""))
    if dialect["persian"] and dialect["encoding"] != "cp1252":
        return text.translate(PERSIAN).replace("-", "−")
    return text.translate(str.maketrans({".": decimal, ",": thousands}))


def write(table, dialect, path):
    rows = [list(table.columns)]
    rows += [[spell(value, dialect) for value in row] for row in table.astype(object).to_numpy()]
    if dialect["spaces"]:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if dialect["empty column"]:
        rows = [["", *row, ""] for row in rows]
    blank = [""] * len(rows[0])
    if dialect["empty rows"]:
        rows = [*rows[:2], [], *rows[2:], blank]
    if dialect["above"] == "padded title":
        rows = [["Trial results", *blank[1:]], blank, *rows]
    text = io.StringIO()
    above = {
        "title": "Trial results\n\n",
        "comments": "# Exported, by hand\n# Units: SI\n",
        "sep line": f"sep={dialect['sep']}\n",
    }
    text.write(above.get(dialect["above"], ""))
    writer = csv.writer(
        text, delimiter=dialect["sep"], quoting=dialect["quoting"], lineterminator="\n"
    )
    writer.writerows(rows)
    content = text.getvalue().replace("\n", dialect["newline"]).encode(dialect["encoding"])
    path.write_bytes(gzip.compress(content) if dialect["gzip"] else content)


@settings(seeded, max_examples=120)
@given(table=tables(), dialect=dialects)
def test_every_dialect_reads_as_the_clean_table(tmp_path_factory, table, dialect):
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    write(table, dialect, path)
    if dialect["quoting"] == csv.QUOTE_ALL and dialect["missing"].isalpha():
        words = [name for name in table if table[name].dtype == TEXT]
        table = table.fillna(dict.fromkeys(words, dialect["missing"]))
    assert_frame_equal(read_table(path), table, check_exact=True)


@settings(seeded, max_examples=50)
@given(table=tables(), ending=st.sampled_from(["csv", "tsv", "csv.gz", "xlsx", "parquet"]))
def test_every_written_format_reads_back(tmp_path_factory, table, ending):
    path = tmp_path_factory.getbasetemp() / f"written.{ending}"
    table.index = pd.Index([f"{row:03}" for row in range(len(table))], name="sample_id", dtype=TEXT)
    write_table(table, path, overwrite=True)
    found = read_table(path)
    if ending == "parquet":  # pandas 2 gives its text as objects
        found = found.astype({name: TEXT for name in found if found[name].dtype == object})
        found.index = found.index.astype(TEXT)
    # A workbook does not tell 3.0 from 3.
    assert_frame_equal(found, table, check_dtype=ending != "xlsx")
