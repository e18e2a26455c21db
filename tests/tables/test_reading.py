import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesmlp.features.encoder import TableWarning
from bayesmlp.tables import read_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1,234;1\n", {"decimal": ","}, {"a": [1.234], "b": [1]}),
        ("a;b\n1,234;1\n", {"thousands": ","}, {"a": [1234], "b": [1]}),
        ("a;b\n1.234;0,5\n", {}, {"a": [1234], "b": [0.5]}),
        ("a,b\n1.234,1\n", {}, {"a": [1.234], "b": [1]}),
        ("a\n1,5\n2\n", {}, {"a": [1.5, 2]}),
        ("a  b\n 1 2.5\n3\t 4 \n", {}, {"a": [1, 3], "b": [2.5, 4]}),
        ("a,\tb\n1.5,\t2\n3.5,\t4\n", {}, {"a": [1.5, 3.5], "b": [2, 4]}),
        ("a,b\t\n1,2\t\n3,4\t\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("a, kg\tb\n1,5\t2\n3,5\t4\n", {}, {"a, kg": [1.5, 3.5], "b": [2, 4]}),
        ("# a,b\n1,2\n3,4\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2,\n3,4,\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("Made by,me\n\na,b\n1,2\n3,4\n# end\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("1,2\na,b\n1,2\n", {"skip_rows": 1}, {"a": [1], "b": [2]}),
        ("a,b\n1,2\n3,4\nTotal,6\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ('a,b\n50%,"$1,200.50"\n', {}, {"a": [0.5], "b": [1200.5]}),
        ("a,b\n-,-\n(2.25),１．５\n1.5-,2\n", {}, {"a": [-2.25, -1.5], "b": [1.5, 2]}),
        ("a,b\ne\u0301,1\n", {}, {"a": ["é"], "b": [1]}),
        (
            "Export,today\nBy,me\n\na,b,c\n1,2,3\n4,5,6\n7,8,9\n",
            {"drop": ["b", "c"]},
            {"a": [1, 4, 7]},
        ),
        ("a,b\nNone,x\nNone,y\n", {}, {"a": ["None", "None"], "b": ["x", "y"]}),
        ("1,5\n3,4\n", {"header": False}, {"x0": [1, 3], "x1": [5, 4]}),
        ("2019,2020\n3,4\n", {"header": True}, {"2019": [3], "2020": [4]}),
        ("0,1\n0.5,4\n", {}, {"0": [0.5], "1": [4]}),
        ("a,b\n01,1\n02,x\n", {"categorical": "A", "drop": ["b"]}, {"a": ["01", "02"]}),
        ("a\n01/02/2024\n", {"dayfirst": True}, {"a": [pd.Timestamp("2024-02-01")]}),
        ("Two words\n\na\tb\n1\t2\n", {}, {"a": [1], "b": [2]}),
        ("ژن,b\n1,2\n".encode("cp1256"), {"encoding": "cp1256"}, {"ژن": [1], "b": [2]}),
    ],
)
def test_a_form_gives_its_values(read, content, options, expected):
    assert read(content, **options).to_dict("list") == expected


def test_one_date_settles_the_order_for_its_column(read):
    dates = read("a,b\n01/02/2024,01/02/2024\n13/02/2024,01/13/2024\n").iloc[0]
    assert [date.month for date in dates] == [2, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ('a,b\n"1,234",1\n"2,345",2\n', r"'1,234' on line 2.*decimal='\.'.*--decimal ','"),
        ("a;b\n1.234;1\n", "decimal mark or a thousands separator"),
        ("a;b\n1,5;1\n2,5;1\n3.5;2\n", "'3.5' on line 4.*another decimal mark"),
        ("a,b\n1.5,1\n\noops,2\n2.5,3\n", "'a' holds 'oops' on line 4"),
        ("a,b\n" + "".join(f"{i}.5,1\n" for i in range(200)) + "x,1\n", "'x' on line 202"),
        ("a,b\n\noops,x\n2.5,y\n4.5,x\n", "'oops' on line 3"),
        ("a,b\n5%,1\n7,1\n8,2\n", "'5%' on line 2"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cell,"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ("a,b\n1.5,2,3\n4.5,5,6\n", "Line 2 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 has a quotation mark"),
        ("a,a,b\n1,2,3\n", "repeated: 'a'"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "--no-header"),
        ("a,b\n01/02/2024,1\n", "--dayfirst"),
        ("a,b,c\nkg,m,s\n1,2,3\n4,5,6\n7,8,9\n", "'kg' on line 2.*second header"),
        ("gene,s1,s2\ng1,1.5,2.5\ng2,0.5,1\nclass,ill,well\n", "--transpose"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "cut short"),
        (b"PK\x03\x04 not a workbook", "damaged workbook"),
        (b"PAR1\x15 cut", "cut short"),
        (b"\xd0\xcf\x11\xe0", "damaged workbook"),
        (bytes(range(128)) * 9, "not a text table"),
        (",".join(f"g{i}" for i in range(100_002)) + "\n" + "1," * 100_001 + "1", "limit"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_refusal_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "wieght"}, "nearest: 'weight'"),
        ({"decimal": ","}, "does not suit decimal=','"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"encoding": "ascii"}, "not ascii"),
        ({"sep": "ab"}, "one character"),
        ({"header": 0}, "True or False"),
        ({"sheet": "one"}, "not a workbook"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read("weight,é\n1.5,2\n", **options)


@pytest.mark.parametrize(
    ("content", "name", "ids"),
    [
        (",a,b\n0,1,2\n1,3,4\n", None, [0, 1]),
        ('"","a","b"\n"1",1,2\n"2",3,4\n', None, [1, 2]),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', None, ["r1", "r2"]),
        ("a,Patient ID,b\n1,007,2\n3,012,4\n", "Patient ID", ["007", "012"]),
        ("id,a,b\n1.0,1,2\n2.0,3,4\n", "id", ["1.0", "2.0"]),
        ("id,a,b\n9007199254740993,1,2\n5,3,4\n", "id", [9007199254740993, 5]),
    ],
)
def test_identifiers_go_to_the_index_unaltered(read, content, name, ids):
    table = read(content)
    assert table.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert (table.index.name, table.index.tolist()) == (name, ids)
    assert "not features" in table.attrs["notes"][-1]


def test_identifiers_can_be_named_or_declined(read):
    assert read("code,a\n5,1\n5,2\n", id_column="code").index.tolist() == [5, 5]
    assert list(read("id,a\n5,1\n6,2\n", id_column=False)) == ["id", "a"]


def test_a_first_column_of_amounts_with_a_unit_is_not_an_identifier(read):
    table = read("weight,b\n" + "".join(f"{i}.5 kg,{i}\n" for i in range(12)))
    assert list(table) == ["weight", "b"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_empty_rows_that_shift_the_others_are_reported(tmp_path, ending, columns):
    table = pd.DataFrame(dict.fromkeys(columns, (np.nan, 1.5, np.nan, 2.5)))
    path = tmp_path / f"table.{ending}"
    (table.to_csv if ending == "csv" else table.to_excel)(path, index=False)
    found = read_table(path)
    assert found["a"].tolist() == [1.5, 2.5]
    assert found.attrs["notes"] == ["Left out 2 empty rows, from line 2."]


def test_genes_in_rows_get_a_hint_and_can_be_transposed(read):
    content = "gene,s1,s2\n" + "".join(f"g{i},{i}.5,{i}\n" for i in range(12))
    with pytest.warns(TableWarning, match="--transpose"):
        read(content)
    table = read(content + "class,ill,well\n", transpose=True)
    assert table.index.tolist() == ["s1", "s2"]
    assert table[["g3", "class"]].to_dict("list") == {"g3": [3.5, 3], "class": ["ill", "well"]}


def test_a_workbook_gives_the_first_sheet_that_holds_a_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in (["Title"], [], [None, "a", "b", "c"], [None, 1.234, "2,5"], [None, "0,5", 3, "x"]):
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path)
    assert table[["a", "b"]].to_dict("list") == {"a": [1.234, 0.5], "b": [2.5, 3]}
    assert "sheet 'data'" in table.attrs["notes"][0]
    with pytest.raises(ValueError, match=r"no sheet 'other'.*'data'"):
        read_table(path, sheet="other")
    sheet["B4"] = "=1+1"
    book.save(path)
    with pytest.raises(ValueError, match="B4 holds a formula"):
        read_table(path, sheet=1)


def test_parquet_keeps_its_index_and_types(tmp_path):
    table = pd.DataFrame({"a": [1.5, np.nan], "b": ["NA", "1"]}, pd.Index(["x", "y"], name="plot"))
    table.to_parquet(path := tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(read_table(path), table)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no such file"):
        read_table(tmp_path / "absent.csv")


def test_reading_imports_no_pymc(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    code = "import bayesmlp, sys; bayesmlp.read_table(sys.argv[1]); print('pymc' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"
