import pytest

from calipers.errors import CalipersError
from calipers.images import SpacingTable
from calipers.tables.reading import spreadsheet_text


@pytest.fixture
def table(tmp_path):
    def save_and_read(content):
        (tmp_path / "sizes.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return SpacingTable(tmp_path / "sizes.csv")

    return save_and_read


@pytest.mark.parametrize(
    "content",
    [
        "filename,pixel size(mm),head circumference (mm)\na.png,0.125,59.4\n",
        "\ufeffFile Name;Pixel Size (mm)\r\nA.PNG;0,125\r\n;\r\n",
        "Pixel sizes, March\n\nimage\tspacing\n a.png \t1.25E-01\n",
        'sep=,\n"file", "mm/px"\n"a", "0,125 mm"\n',
        "pixel_size_mm|path\r0.125|C:\\data\\a.png\rNA|b.png\r",
        "file,spacing_mm,,\na.jpg,0.125,,\nfile,spacing_mm,,\na.jpg,0.125,,\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, table, content):
    sizes = table(content)
    assert sizes.lookup(tmp_path / "data/a.png") == (0.125, 0.125)
    assert sizes.lookup(tmp_path / "data/b.png") is None


def test_separate_sizes_for_x_and_y(table):
    assert table("image,spacing_y_mm,spacing_x_mm\na.nii.gz,0.5,0.7\n").lookup("a.nii.gz") == (0.7, 0.5)


def test_folders_tell_namesakes_apart(table):
    sizes = table("file,spacing\nmonday/a.png,0.1\nfriday/a.png,0.2\n")
    assert sizes.lookup("scans/friday/a.png") == (0.2, 0.2)
    assert sizes.lookup("scans/a.png") is None


def test_two_sizes_for_one_file_are_an_error(table):
    with pytest.raises(CalipersError, match="lines 2 and 3"):
        table("file,spacing\nmonday/a.png,0.1\na.png,0.2\n").lookup("monday/a.png")


def test_a_namesake_of_a_listed_file_does_not_borrow_its_size(tmp_path, table):
    for day, content in (("monday", "first"), ("friday", "second"), ("copies", "first")):
        (tmp_path / day).mkdir()
        (tmp_path / day / "a.png").write_text(content)
    sizes = table("file,spacing\nmonday/a.png,0.1\n")
    assert sizes.lookup(tmp_path / "friday/a.png") is None
    assert sizes.lookup(tmp_path / "copies/a.png") == (0.1, 0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no column named 'file'"),
        ("scan,size\na.png,0.1\n", "Its header is: scan, size"),
        ("file,pixel size (cm)\na.png,0.01\n", "in millimetres"),
        ("file,spacing\na.png,wide\n", "line 2: .*'wide'"),
        ("file,spacing\na.png,-0.1\n", "line 2: .*above 0"),
        ("file,spacing\na.png,125\n", "at most 10 mm"),
        ("file,spacing\na.png,1,25\n", "more cells than headings"),
        ("file,spacing,Spacing\na.png,0.1,0.2\n", "two columns"),
        (b"PK\3\4\0\0", "not a table of text"),
    ],
)
def test_a_bad_table_names_its_cause(table, content, cause):
    with pytest.raises(CalipersError, match=cause):
        table(content)


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("hc18/val/training_set_pixel_size_and_HC.csv", "hc18/val/training_set/012_HC.png", (0.08346045,) * 2),
        ("barcelona/heads.csv", "barcelona/heads/Patient00216_Plane3_5_of_5.jpg", (0.179211,) * 2),
        ("camus/manifest.csv", "camus/train/patient0001_2CH_ED.jpg", (0.75688, 0.53589)),
    ],
)
def test_published_tables(real_data, name, file, expected):
    assert SpacingTable(real_data / name).lookup(real_data / file) == expected


@pytest.mark.parametrize(
    ("cell", "expected"), [("=1+1", "'=1+1"), ("@a.png", "'@a.png"), ("a.png", "a.png"), (-2.5, -2.5)]
)
def test_text_is_not_a_formula(cell, expected):
    assert spreadsheet_text(cell) == expected
