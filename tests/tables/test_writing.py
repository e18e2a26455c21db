import openpyxl
import pandas as pd
import pytest

from bayesmlp.features import TableEncoder
from bayesmlp.tables import read_table, write_table


@pytest.fixture
def formulas():
    return pd.DataFrame({"=name": ["=1+1", "@x", "-3", "<b>"], "n": [-1, 2, 3, 4]})


def test_csv_defuses_formulas_and_says_so(tmp_path, formulas):
    notes = write_table(formulas, path := tmp_path / "out.csv")
    assert path.read_text().split() == ["'=name,n", "'=1+1,-1", "'@x,2", "-3,3", "<b>,4"]
    assert "3 cells" in notes[0]
    assert formulas.iloc[0, 0] == "=1+1"


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "xlsx", "parquet"])
def test_what_is_written_reads_back_the_same(tmp_path, ending):
    levels = ["+S9", "-S9", "=1+1", "@x", "'+S9", "''=a", "'plain", "5'", "'-3"]
    table = pd.DataFrame({"x": 1.5, "+mix": levels, "'=name": 2})
    write_table(table, path := tmp_path / f"out.{ending}")
    assert read_table(path).to_dict("list") == table.to_dict("list")


def test_a_guard_that_another_program_kept_makes_no_new_level(tmp_path):
    table = pd.DataFrame({"mix": ["+S9", "-S9", "none"]})
    write_table(table, tmp_path / "out.csv")
    again = pd.read_csv(tmp_path / "out.csv")
    for training in (table, pd.concat([table, again])):
        encoder = TableEncoder().fit(training)
        assert encoder.transform(again).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_workbook_keeps_formulas_as_exact_text(tmp_path, formulas):
    path = tmp_path / "out.xlsx"
    assert write_table(formulas, path) == []
    column = openpyxl.load_workbook(path).active["A"]
    assert [cell.value for cell in column] == ["=name", *formulas["=name"]]
    assert {cell.data_type for cell in column} == {"s"}


def test_parquet_keeps_formulas_as_exact_text(tmp_path, formulas):
    path = tmp_path / "out.parquet"
    assert write_table(formulas, path) == []
    pd.testing.assert_frame_equal(pd.read_parquet(path), formulas)


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    (path := tmp_path / "out.xlsx").write_text("earlier")
    with pytest.raises(ValueError, match="cannot hold"):
        write_table(pd.DataFrame({"a": ["bell\a"]}), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_unknown_ending_is_refused(tmp_path, formulas):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv"):
        write_table(formulas, tmp_path / "out.json")
