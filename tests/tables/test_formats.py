"""The field's other formats, workbooks as programs write them, and files that swell."""

import bz2
import gzip
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import xlsxwriter
import xlwt

from bayesmlp import limits, read_table
from bayesmlp.features import TableEncoder
from bayesmlp.tables import delimited, write_table

CODED = pd.DataFrame({"sex": [1.0, 2, 1], "dose": [0.5, 99, 2]})


def test_spss_labels_become_categories_and_declared_codes_missing(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "dose": {99: "refused"}}
    pyreadstat.write_sav(
        CODED, tmp_path / "t", variable_value_labels=labels, missing_ranges={"dose": [99]}
    )
    table = read_table(tmp_path / "t")
    assert table["sex"].tolist() == ["male", "female", "male"]
    np.testing.assert_array_equal(table["dose"], [0.5, np.nan, 2])


def test_a_code_that_the_user_declares_is_missing_under_its_label_too(tmp_path):
    labels = {"sex": {1: "male", 2: "refused"}}
    pyreadstat.write_sav(CODED, tmp_path / "t", variable_value_labels=labels)
    assert read_table(tmp_path / "t", missing=2)["sex"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("level", [1, 9])
def test_bzip2(tmp_path, level):
    (tmp_path / "t").write_bytes(bz2.compress(CODED.to_csv(index=False).encode(), level))
    assert read_table(tmp_path / "t").to_dict("list") == CODED.to_dict("list")


@pytest.mark.parametrize("version", [114, 118])
def test_stata(tmp_path, version):
    frame = CODED.assign(sex=pd.Categorical(["male", "female", "male"]))
    frame.to_stata(tmp_path / "t", write_index=False, version=version)
    assert read_table(tmp_path / "t").to_dict("list") == frame.to_dict("list")


def test_sas_transport_with_a_code_that_the_user_declares(tmp_path):
    pyreadstat.write_xport(CODED, tmp_path / "t")
    np.testing.assert_array_equal(read_table(tmp_path / "t", missing=99)["dose"], [0.5, np.nan, 2])


def test_rds(tmp_path):
    frame = CODED.assign(sex=pd.Categorical(["m", "f", "m"], pd.Index(["m", "f"], dtype=object)))
    rdata.write_rds(tmp_path / "t.rds", frame)
    assert read_table(tmp_path / "t.rds").to_dict("list") == frame.to_dict("list")
    rdata.write_rds(tmp_path / "t.rds", np.arange(3.0))
    with pytest.raises(ValueError, match="no data frame"):
        read_table(tmp_path / "t.rds")


def test_times_durations_and_havens_labels_in_a_file_that_r_wrote():
    """t is 10:00 in Berlin; h declares its 9 missing, and r its values from 90 to 99."""
    table = read_table(Path(__file__).with_name("from_r.rds"))
    assert table.loc[0, ["d", "t", "dt", "h", "k", "r"]].tolist() == [
        *(pd.Timestamp("2024-01-31"), pd.Timestamp("2024-01-31 09:00Z"), pd.Timedelta(days=1)),
        *("male", "no", 1.5),
    ]
    assert table.loc[1].dropna().to_dict() == {"f": "hi", "k": "yes"}


def test_xls_with_a_merged_label(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for (row, column), value in {(0, 0): "farm", (0, 1): "y", (1, 1): 1.5, (2, 1): 2}.items():
        sheet.write(row, column, value)
    sheet.write_merge(1, 2, 0, 0, "north")
    book.save(tmp_path / "t.xls")
    assert read_table(tmp_path / "t.xls").to_dict("list") == {"farm": ["north"] * 2, "y": [1.5, 2]}


def workbook(path, last):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["farm", "kind", "y"])
        sheet.merge_range(1, 0, 3, 0, "north")
        sheet.write_column(1, 1, ["a", "a\r", "b"])
        sheet.write_column(1, 2, [1, 0, last])
    return path


def test_xlsx_merged_labels_escapes_and_formulas_without_results(tmp_path):
    table = read_table(workbook(tmp_path / "t.xlsx", 3))
    assert table.to_dict("list") == {"farm": ["north"] * 3, "kind": list("aab"), "y": [1, 0, 3]}
    with pytest.raises(ValueError, match="C4 holds a formula"):
        read_table(workbook(tmp_path / "t.xlsx", "=1+2"))


def test_a_geo_series_matrix(tmp_path):
    lines = ['!Series_title\t"Liver"', "", '!Sample_title\t"a"\t"b"', "!series_matrix_table_begin"]
    lines += ['"ID_REF"\t"GSM1"\t"GSM2"', "7892501\t1.5\t2.5", "7892502\t3.5\t4.5"]
    (tmp_path / "t").write_bytes(
        gzip.compress("\n".join([*lines, "!series_matrix_table_end"]).encode())
    )
    table = read_table(tmp_path / "t", transpose=True)
    assert table.loc["GSM2"].to_dict() == {"7892501": 2.5, "7892502": 4.5}


def test_leading_zeros_declared_codes_and_detection_limits(tmp_path):
    (path := tmp_path / "t").write_text("zip;a\n00501;-999,0\n02134;1,5\n02134;-999\n")
    table = read_table(path, missing=[-999])
    assert list(table["zip"].cat.categories) == ["00501", "02134"]
    np.testing.assert_array_equal(table["a"], [np.nan, 1.5, np.nan])
    path.write_text("a,b\n0.3,1\n<0.05,2\n0.7,3\n")
    table = read_table(path)
    assert table["a"].astype(str).tolist() == ["0.3", "<0.05", "0.7"]
    with pytest.raises(ValueError, match="detection limit"):
        TableEncoder().fit(table)


@pytest.mark.parametrize("word", ["Müller", "é", "naïve café", "€5", "Ærø"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("rows", [2, 3, 400])
def test_each_encoding_is_told_apart(tmp_path, word, encoding, rows):
    (tmp_path / "t").write_bytes(("a,b\n" + "1,x\n" * (rows - 1) + f"2,{word}\n").encode(encoding))
    assert read_table(tmp_path / "t")["b"].iloc[-1] == word


@pytest.mark.parametrize("word", ["≥65", "≤ 3 µg", "α", "→"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, word):
    (tmp_path / "t").write_bytes(f"a,b\n1,x\n2,{word}\n".encode())
    assert read_table(tmp_path / "t")["b"].iloc[-1] == word


def test_a_workbook_that_is_calculated_only_by_hand_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.set_calc_mode("manual")
        book.add_worksheet().write_column(0, 0, ["y", 1, "=1+2"])
    with pytest.raises(ValueError, match="A3 holds a formula"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize("kind", ["xlsx", "gz", "xz", "parquet"])
def test_a_file_that_swells_is_refused_in_little_memory(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "SMALL_BYTES", 10**6)
    path, cell = tmp_path / "t", b"a" * 40_000_000
    if kind == "xlsx":
        with zipfile.ZipFile(workbook(path, 3), "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/more.xml", cell)
    elif kind == "parquet":
        pd.DataFrame({"a": ["a" * 40_000] * 1000}).to_parquet(path, compression="zstd")
    else:
        path.write_bytes(gzip.compress(cell) if kind == "gz" else lzma.compress(cell, preset=0))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="times its packed size"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < len(cell) / 2
    finally:
        tracemalloc.stop()


def test_a_csv_just_past_the_limit_is_refused_before_any_cell_is_kept(tmp_path, monkeypatch):
    for module in (limits, delimited):
        monkeypatch.setattr(module, "MAX_CELLS", 30)
    (tmp_path / "t").write_text("a,b,c\n" + "1,2,3\n" * 10)
    assert read_table(tmp_path / "t").shape == (10, 3)
    monkeypatch.delattr(delimited, "build_grid")
    (tmp_path / "t").write_text("a,b,c\n" + "1,2,3\n" * 11)
    with pytest.raises(ValueError, match="11 rows by 3 columns"):
        read_table(tmp_path / "t")


def test_a_result_is_kept_beside_a_file_that_a_spreadsheet_holds_open(tmp_path, monkeypatch):
    def held(self, target):
        raise PermissionError

    monkeypatch.setattr(Path, "replace", held)
    with pytest.raises(ValueError, match="may have open") as caught:
        write_table(CODED, tmp_path / "out.csv")
    (kept,) = tmp_path.iterdir()
    assert str(kept) in str(caught.value)
    assert read_table(kept).to_dict("list") == CODED.to_dict("list")
