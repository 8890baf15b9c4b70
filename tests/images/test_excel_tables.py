from datetime import date, datetime

import openpyxl
import pytest

from calipers.datasets.patients import patients_of
from calipers.errors import CalipersError
from calipers.images import SpacingTable
from calipers.tables.reading import read_table


def save_workbook(path, hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("encoding", "separator", "ending"),
    [
        pytest.param("utf-8-sig", ",", "\r\n", id="CSV UTF-8"),
        pytest.param("cp1252", ";", "\r\n", id="CSV"),
        pytest.param("cp1252", "\t", "\r\n", id="Text (tab delimited)"),
        pytest.param("utf-16", "\t", "\r\n", id="Unicode Text"),
        pytest.param("mac_roman", ",", "\r", id="CSV (Macintosh)"),
    ],
)
def test_text_as_excel_saves_it(tmp_path, encoding, separator, ending):
    rows = [["file", '"pixel size\n(mm)"'.replace("\n", ending[-1]), "note"], ["größe_Zoë.png", "0.16", "tilted 20°"]]
    (tmp_path / "a.csv").write_bytes("".join(separator.join(row) + ending for row in rows).encode(encoding))
    assert SpacingTable(tmp_path / "a.csv").lookup("größe_Zoë.png") == (0.16, 0.16)


@pytest.mark.parametrize(("note", "encoding"), [("голова", "cp1251"), ("胎児、頭", "cp932"), ("größe ü", "cp850")])
def test_a_note_in_another_code_page_does_no_harm(tmp_path, note, encoding):
    (tmp_path / "a.csv").write_bytes(f"file,spacing,note\r\na.png,0.16,{note}\r\n".encode(encoding))
    assert SpacingTable(tmp_path / "a.csv").lookup("a.png") == (0.16, 0.16)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (17, "General", "17"),
        (17.0, "0.00", "17"),
        (7, "0000", "0007"),
        (0.1 + 0.2, "0.0", "0.3"),
        (123456789012, "General", "123456789012"),
        (date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), "mm-dd-yy", "2024-02-01 09:30:00"),
        (" 20+3 ", "@", "20+3"),
    ],
)
def test_a_workbook_s_cells_read_as_they_would_be_typed(tmp_path, value, number_format, text):
    workbook = openpyxl.Workbook()
    workbook.active["B1"], workbook.active["B3"], workbook.active["B4"] = "A title", "value", value
    workbook.active["B4"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    (row,) = read_table(tmp_path / "a.xlsx", {"value": ()})
    assert (row["value"], row.line) == (text, 4)


def test_the_visible_sheet_with_the_columns_is_read(tmp_path):
    sheets = {
        "Notes": [["file"], ["read me"]],
        "Old": [["file", "spacing"], ["a.png", 0.3]],
        "New": [["file", "spacing"], ["a.png", 0.2, "a remark"]],
    }
    assert SpacingTable(save_workbook(tmp_path / "a.xlsx", ["Old"], **sheets)).lookup("a.png") == (0.2, 0.2)
    with pytest.raises(CalipersError, match="sheets 'Old' and 'New'"):
        SpacingTable(save_workbook(tmp_path / "a.xlsx", **sheets))


def test_a_workbook_stands_for_a_table_that_is_found_by_name(tmp_path):
    save_workbook(tmp_path / "patients.xlsx", Sheet1=[["file", "patient"], ["1.png", 7], ["2.png", "7"]])
    images = [tmp_path / "1.png", tmp_path / "2.png"]
    assert patients_of(images, tmp_path) == ["7", "7"]
    (tmp_path / "patients.csv").touch()
    with pytest.raises(CalipersError, match=r"both patients.csv and patients.xlsx"):
        patients_of(images, tmp_path)
