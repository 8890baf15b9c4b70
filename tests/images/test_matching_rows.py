"""Which input a table's row names."""

from pathlib import Path

import pytest

from calipers.errors import CalipersError
from calipers.images import SpacingTable
from calipers.images.matching import FileMatcher
from calipers.tables.reading import Row

NAMES = (
    "export/P1/visit/IMG_1.dcm",
    "export/P2/visit/IMG_1.png",
    "export/P2/visit/IMG_2.png",
    "export/P3/Zo\u00eb.jpg",
)


@pytest.fixture
def inputs(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name, "utf-8")
    return [tmp_path / name for name in NAMES]


def row(name, table):
    return Row({"file": name}, table, 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("export/P2/visit/IMG_1.png", [1]),
        ("P2\\visit\\img_1.PNG", [1]),
        ("./export/P1/../P2/visit/IMG_1", [1]),
        ("IMG_1.dcm", [0]),
        ("IMG_2", [2]),
        ("ZOE\u0308.png", [3]),
        ("D:\\old\\export\\P2\\visit\\IMG_1.png", [1]),
        ("export/P2", [1, 2]),
        ("p2/", [1, 2]),
        ("P1/visit", [0]),
        ("P9/visit/IMG_2.png", []),
        ("D:\\old\\export\\P9\\visit\\IMG_2.png", []),
        ("2/visit/IMG_2.png", []),
        ("IMG_2.dcm", []),
    ],
)
def test_the_inputs_that_a_row_names(tmp_path, inputs, name, expected):
    assert FileMatcher(inputs).files(row(name, tmp_path / "table.csv")) == [inputs[index] for index in expected]


@pytest.mark.parametrize("name", ["IMG_1", "visit/IMG_1", "visit"])
def test_a_row_that_fits_several_names_them(tmp_path, inputs, name):
    with pytest.raises(CalipersError, match=r"line 2: .*several inputs: .*P1.visit.*, .*P2.visit"):
        FileMatcher(inputs).files(row(name, tmp_path / "table.csv"))


def test_a_path_may_start_from_the_working_folder(tmp_path, inputs, monkeypatch):
    monkeypatch.chdir(tmp_path / "export/P1")
    matcher = FileMatcher([Path("visit/IMG_1.dcm"), *inputs[1:]])
    assert matcher.file(row("visit/IMG_1", tmp_path / "table.csv")) == Path("visit/IMG_1.dcm")
    assert matcher.file(row("../P2/visit/IMG_1.png", tmp_path / "table.csv")) == inputs[1]


@pytest.mark.parametrize("name", ["visit/IMG_1.png", "visit/img_1", "visit"])
def test_a_row_about_a_file_beside_the_table_names_no_other(tmp_path, inputs, name):
    namesake = inputs[0].rename(inputs[0].with_suffix(".png"))
    assert FileMatcher([namesake]).files(row(name, tmp_path / "export/P2/table.csv")) == []


def test_one_patient_s_pixel_size_is_not_lent_to_another(tmp_path, inputs):
    (tmp_path / "sizes.csv").write_text("file,spacing\nP2/visit/IMG_1.png,0.16\n")
    for known in (inputs, inputs[:1]):
        assert SpacingTable(tmp_path / "sizes.csv", known).lookup(inputs[0]) is None
    assert SpacingTable(tmp_path / "sizes.csv", inputs).lookup(inputs[1]) == (0.16, 0.16)


def test_an_ambiguous_pixel_size_is_an_error_for_the_files_that_it_fits(tmp_path, inputs):
    (tmp_path / "sizes.csv").write_text("file,spacing\nIMG_1,0.16\nIMG_2,0.2\n")
    table = SpacingTable(tmp_path / "sizes.csv", inputs)
    assert table.lookup(inputs[2]) == (0.2, 0.2)
    for path in (*inputs[:2], tmp_path / "arrived_later/IMG_2.png"):
        with pytest.raises(CalipersError, match="several inputs"):
            table.lookup(path)


@pytest.mark.parametrize("form", ["P{}/visit/IMG_1", "D:/old/export/P{}/visit/IMG_1.png"])
def test_many_patients_with_one_file_name_each_get_their_own_row(tmp_path, form):
    sizes = {tmp_path / f"export/P{number}/visit/IMG_1.png": (number / 1000,) * 2 for number in range(1, 301)}
    rows = [f"{form.format(number)},{number / 1000}" for number in range(600, 0, -1)]
    (tmp_path / "sizes.csv").write_text("\n".join(["file,spacing", *rows]))
    table = SpacingTable(tmp_path / "sizes.csv", sizes)
    assert {path: table.lookup(path) for path in sizes} == sizes
