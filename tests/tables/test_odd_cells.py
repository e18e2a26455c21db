"""Summary rows, codes, workbooks' odd cells, and the messages about limits."""

import datetime
import gzip
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from bayesmlp import limits, read_table
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.tables import write_table


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "t").write_text("\n".join(lines), "utf-8")
        return read_table(tmp_path / "t", **options)

    return read


@pytest.mark.parametrize(
    "footer",
    [
        ["Mean,2,9", "SD,1,9", "N,3,9"],
        ["", "n,3,9", "Mean (kg):,2,9", "Std. dev.,1,9", "Total,6,9"],
        ["Min,1,9", "Max,3,9"],
        ["AVERAGE,2,9"],
        [",Median,9"],
    ],
)
def test_summary_rows_under_the_table_are_left_out(read, footer):
    table = read("plot,x,y", "a,1,4", "b,2,5", "c,3,6", *footer)
    assert table[["x", "y"]].to_dict("list") == {"x": [1, 2, 3], "y": [4, 5, 6]}
    assert "Left out the summary" in table.attrs["notes"][-1]


@pytest.mark.parametrize(
    "labels",
    [["P", "K", "N"], ["ND", "OH", "SD"], ["mean", "sd", "mean", "sd"], ["Al", "Bo", "Max"]],
)
@pytest.mark.parametrize("total", [[], ["Total,9"]])
def test_rows_of_data_with_such_names_stay(read, labels, total):
    assert read("kind,y", *(f"{label},1" for label in labels), *total)["kind"].tolist() == labels


@pytest.mark.parametrize(
    "codes",
    [
        [str(123456789012345600 + clinic) for clinic in range(20)],
        [str(89310410106543789300 + clinic) for clinic in range(20)],
        ["5", "123456789012345601", "123456789012345602"],
        ["1.1", "1.10"],
        ["1.1", "1.2", "1.10", "2.1"],
    ],
)
def test_codes_that_the_file_tells_apart_stay_apart(read, codes):
    table = read("y,clinic", *(f"0.5,{code}" for code in codes * 3))
    assert table["clinic"].astype(str).tolist() == codes * 3
    assert len(np.unique(TableEncoder().fit_transform(table), axis=0)) == len(codes)


def test_a_long_code_alone_keeps_its_digits(read):
    assert read("y,clinic", "1,123456789012345601")["clinic"].tolist() == [123456789012345601]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.10", "2.35", "3.7"],
        ["0.5", "0.50", "1.5"] * 3,
        ["1.1", "1.10", "2"] * 3,
        ["1.10", "1.20", "1.15"] * 3,
        ["25000000000000000", "31000000000000000"],
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_measurements_stay_numbers(read, cells, mark):
    column = read("y;dose", *(f"1;{cell.replace('.', mark)}" for cell in cells))["dose"]
    assert (column.dtype, column.tolist()) == (float, list(map(float, cells)))


def test_a_code_for_missing_follows_the_decimal_mark_of_its_column(read):
    assert read("a,b", "9.999,1", "0.5,2", missing=9999)["a"].tolist() == [9.999, 0.5]
    assert read("a;b", "9.999;1", "5;0,5", missing=9999)["a"].isna().tolist() == [True, False]


@pytest.mark.parametrize("marks", [".,", ",."])
def test_a_mark_that_could_group_digits_or_be_a_slip_is_refused(read, marks):
    def column(*cells, **options):
        lines = (f"1;{cell.translate(str.maketrans('.,', marks))}" for cell in cells)
        return read("y;a", *lines, **options)["a"].tolist()

    with pytest.raises(ValueError, match=rf"'4.125' on line 3.*--thousands '[{marks[0]}]'"):
        column("2,5", "4.125", "3,25")
    assert column("2,5", "4.125", thousands=marks[0]) == [2.5, 4125]
    assert column("2,5", "4.125", "1.300,5") == [2.5, 4125, 1300.5]
    assert column("2,5", "4.125", "1.300.000") == [2.5, 4125, 1_300_000]
    assert column("2,5", "4,125") == [2.5, 4.125]


@pytest.mark.parametrize("mark", ".,")
def test_items_keep_their_codes_under_either_mark(read, mark):
    items = [f"{part}{mark}{item}" for part in (1, 2) for item in range(1, 13)]
    table = read("y;item", *(f"1;{item}" for item in items * 2))
    assert table["item"].tolist() == items * 2
    encoder = TableEncoder().fit(table)
    alone = encoder.transform(read("y;item", f"1;{items[1]}"))
    assert alone.tolist() == encoder.transform(table)[[1]].tolist()
    with pytest.raises(ValueError, match="more than one of its codes"):
        encoder.transform(read("y;item", f"1;{items[9]}"))


def test_a_column_of_times_with_and_without_a_zone_is_refused(read):
    with pytest.raises(ValueError, match=r"line 3.*without the time zone"):
        read("t,y", "2024-01-13 10:00+02:00,1", "2024-01-13 10:00,2")


@pytest.mark.parametrize("form", ["%H:%M", "%I:%M %p", "xlsx", "parquet"])
def test_times_of_day_in_a_first_column_become_hours(tmp_path, form):
    times = [datetime.time(hour, 30) for hour in range(24)]
    path = tmp_path / f"t.{'csv' if '%' in form else form}"
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in [("start", "y"), *((time, 1) for time in times)]:
            book.active.append(row)
        book.save(path)
    else:
        spelled = [time.strftime(form) for time in times] if "%" in form else times
        write_table(pd.DataFrame({"start": spelled, "y": 1}), path)
    assert TableEncoder().fit_transform(read_table(path))[:, 0].tolist() == [*np.arange(24) + 0.5]


@pytest.mark.parametrize("text", ["Q1_x0041_", "a_x000D_b", "_x005F_", "_x0041_x0042_"])
def test_text_that_looks_like_an_escape_survives_a_workbook(tmp_path, text):
    write_table(pd.DataFrame({text: [text]}), path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == {text: [text]}


def test_such_text_survives_among_shared_strings_as_excel_saves_them(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["Q1_x0041_", "a_x000D_b"])
    assert read_table(path).to_dict("list") == {"Q1_x0041_": ["a_x000D_b"]}


def test_early_dates_survive_a_workbook(tmp_path):
    days = pd.to_datetime(["1850-01-02", "1900-01-05", "2024-01-31"]).tolist()
    write_table(pd.DataFrame({"day": days, "y": -1.5}), path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == {"day": days, "y": [-1.5] * 3}


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!"])
def test_of_a_workbooks_errors_only_not_available_is_missing(tmp_path, error):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["y", 1.5, 2.5])
        sheet.write_formula(3, 0, "=1/0", None, error)
    if error == "#N/A":
        assert read_table(path)["y"].isna().tolist() == [False, False, True]
    else:
        with pytest.raises(ValueError, match="'#DIV/0!' on line 4"):
            read_table(path)


def far_cells(path, value):
    with xlsxwriter.Workbook(path) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.write_column(0, 0, ["y", *range(400)])
        for row in range(401):
            sheet.write(row, 16383, value, bold)
    return path


def test_empty_cells_in_the_last_column_take_no_room(tmp_path):
    read_table(path := far_cells(tmp_path / "t.xlsx", None))
    tracemalloc.start()
    try:
        assert read_table(path).to_dict("list") == {"y": list(range(400))}
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_values_far_from_the_table_are_refused_before_room_is_taken(tmp_path):
    with pytest.raises(ValueError, match=r"row 401 and column 16,384.*Delete any"):
        read_table(far_cells(tmp_path / "t.xlsx", 1))


def test_a_count_of_rows_that_stopped_early_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    (tmp_path / "t").write_bytes(gzip.compress(b"a,b,c,d\n" + b"1,2,3,4\n" * 80_000))
    with pytest.raises(ValueError, match=r"at least 50,000 rows, and the limit is 1,000\. Use"):
        read_table(tmp_path / "t")


def test_a_file_past_the_limit_of_bytes_is_not_blamed_on_packing(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    with pytest.raises(ValueError, match=r"limit of 1 MB\. Use fewer"):
        read("a,b", *["1,2"] * 300_000)


def test_a_long_cell_is_not_blamed_on_a_quote(read):
    with pytest.raises(ValueError, match=r"Line 3 has a cell past .* 131,072 characters\. Shorten"):
        read("a,b", "1,x", "2," + "x" * 140_000)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["é", "€5", "°C", "±"])
def test_a_column_full_of_signs_keeps_them(tmp_path, word, encoding):
    (tmp_path / "t").write_bytes(("a,b\n" + f"{word},1\n" * 200).encode(encoding))
    assert set(read_table(tmp_path / "t", categorical="a")["a"]) == {word}
