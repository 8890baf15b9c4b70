"""Whatever our own parsers are given, they answer or refuse in words, and they read back what was written."""

import csv
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calipers import CalipersError
from calipers.batch.exam_table import read_exam_table
from calipers.cli import build_parser
from calipers.datasets.manifest import files_of_split, read_manifest
from calipers.datasets.patients import patients_of
from calipers.images import Image, SpacingTable, image_stem
from calipers.images.folders import natural_key
from calipers.images.formats import SUFFIXES
from calipers.images.names import unique_stems
from calipers.tables.reading import read_table
from calipers.tasks.carotid_wall.cascade import read_cascade
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle.exam import EXAMS

seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
PARSER = build_parser(["fetal-head"])
SIZES_MM = st.floats(0.001, 10)
NAMES = st.text(st.characters(codec="utf-8", exclude_characters="/\\\0"), min_size=1, max_size=20).filter(
    lambda name: name.strip(".")
)


def jumble(*pieces, separator=""):
    """Text made mostly of a format's own pieces, which gets further into a parser than noise does."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=8).map(separator.join)


def option(name, text):
    parsed = PARSER.parse_args(["measure", "fetal-head", "a", "--out", "b", f"--{name}={text}"])
    return getattr(parsed, {"age": "task option age_days"}.get(name, name))


@seeded
@given(st.lists(SIZES_MM, min_size=1, max_size=3), st.sampled_from(".,"), st.sampled_from(["", "mm", " MM"]))
def test_a_typed_spacing_is_read_back(sizes, mark, unit):
    assert option("spacing", "x".join(map(repr, sizes)).replace(".", mark) + unit) == sizes


@seeded
@given(jumble("0", "1", ".", ",", "x", "mm", "-", "e", "999", "nan", "inf"))
def test_any_spacing_is_a_positive_size_or_is_refused(text):
    with suppress(SystemExit, CalipersError):
        image = Image.from_array(np.zeros((2, 5, 5)), option("spacing", text))
        assert all(0 < size < np.inf for size in (*image.calibration.spacing_mm, image.slice_spacing_mm or 1))


@seeded
@given(st.integers(8, 43), st.integers(0, 6), st.sampled_from(["{}+{}", "{}w{}d", " {} + {} ", "{}W+{}"]))
def test_a_typed_age_is_read_back(weeks, days, form):
    assert option("age", form.format(weeks, days)) == 7 * weeks + days


@seeded
@given(jumble("20", "3", "9", "+", "w", "d", ".", "-", "²", 400 * "9"))
def test_any_age_is_whole_days_or_is_refused(text):
    with suppress(SystemExit):
        assert option("age", text) % 1 == 0


@seeded
@given(
    st.lists(st.tuples(NAMES.map(lambda name: f"<{name}>".replace("\r", "")), SIZES_MM), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from([[], [["Scans of 2024"], []]]),
)
def test_a_written_table_is_read_back(tmp_path, rows, separator, encoding, quoting, title):
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([*title, ["File", "Size"], *rows, []])
    assert [
        (row["file"], row.number("size")) for row in read_table(tmp_path / "a.csv", {"file": (), "size": ()})
    ] == rows


@pytest.mark.parametrize(
    "reader",
    [
        SpacingTable,
        lambda path: read_exam_table(path, EXAMS, [path]),
        partial(cases_for, "left-ventricle"),
        files_of_split,
    ],
)
@seeded
@given(
    st.lists(st.tuples(st.integers(0, 7), jumble('"', ",", ";", "\n", "\r", "\0", "/", ".", "nan", "1", 300 * "a"))),
    st.binary(max_size=3),
)
def test_any_table_is_read_or_refused(tmp_path, reader, changes, ending):
    cells = ["a.csv", "a.csv", "P1", "E1", "4CH", "ED", "train", "0.2"]
    for index, text in changes[:2]:
        cells[index] = text
    table = "file,label,patient,exam,view,phase,split,spacing\n" + ",".join(cells)
    (tmp_path / "a.csv").write_bytes(table.encode() + ending)
    try:
        reader(tmp_path / "a.csv")
    except CalipersError as error:
        assert "a.csv" in str(error)


def test_a_damaged_workbook_is_named_as_the_cause(tmp_path):
    with zipfile.ZipFile(tmp_path / "sizes.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(CalipersError, match=r"damaged, or is not an .xlsx workbook"):
        SpacingTable(tmp_path / "sizes.xlsx")


def test_an_open_quote_does_not_swallow_the_rows_below(tmp_path):
    (tmp_path / "a.csv").write_text('file,spacing,note\na,0.1,"blurred\nb,0.2,\n')
    with pytest.raises(CalipersError, match="line 2: a quotation mark"):
        SpacingTable(tmp_path / "a.csv")


def test_a_manifest_s_words_and_names_may_be_typed_in_any_way(tmp_path):
    (tmp_path / "Zo\u00eb.png").touch()
    (tmp_path / "a.csv").write_text(
        "Subject;Scan;Mask;Set\nZO\u00cb  1;Zoe\u0308.png;a.csv;Training\nzoe\u0308 1;a.csv;a.csv;Validation\n", "utf-8"
    )
    first, second = read_manifest(tmp_path / "a.csv", {})
    assert (first["patient"], first["split"], second["split"]) == (second["patient"], "train", "val")
    assert Path(first["image"]).is_file()


def test_one_patient_in_two_spellings_stays_one(tmp_path):
    (tmp_path / "patients.csv").write_text("file,patient\n1.png,Ab\n2.png,AB\n")
    assert patients_of([tmp_path / "1.png", tmp_path / "2.png"], tmp_path) == ["Ab", "Ab"]
    with pytest.raises(CalipersError, match="lists none of the images"):
        patients_of([tmp_path / "3.png"], tmp_path)


FRAME = AxialFrame.of(Image.from_array(np.zeros((2, 64, 64), np.uint8), affine=np.diag([-0.5, -0.5, 1, 1])))


def contour_file(points):
    listed = "".join(f'<Point x="{x}" y="{y}"/>' for x, y in points)
    contour = f"<QVAS_Contour><Contour_Point>{listed}</Contour_Point><ContourType>Lumen</ContourType></QVAS_Contour>"
    return f"<QVAS_Series><QVAS_Image/><QVAS_Image>{contour}</QVAS_Image></QVAS_Series>"


@seeded
@given(st.lists(st.tuples(st.floats(8, 500), st.floats(8, 500)), min_size=3, max_size=9, unique=True))
def test_a_contour_s_points_are_read_back_in_millimetres(tmp_path, points):
    (tmp_path / "a.qvs").write_text(contour_file(points))
    (found,) = read_cascade(tmp_path, FRAME)
    assert found.slice == 1
    np.testing.assert_allclose(found.lumen, [complex(x, y) * 32 / 512 for x, y in points])


@settings(seeded, max_examples=300)
@given(
    st.data(), st.sampled_from(["a.qvs", "a.qvj"]), jumble("<", ">", "/", '"', "nan", "1e999", "-", "9", "&", "<a/>")
)
def test_any_cascade_file_is_read_or_refused(tmp_path, data, changed, text):
    files = {
        "a.qvs": contour_file([(100, 100), (200, 100), (150, 200)]),
        "a.qvj": '<QVAS_Project><QVASSeriesFileName>a.qvs</QVASSeriesFileName><BifurcationImageIndex ImageIndex="1"/>'
        '<Location_Property><Location Index="0"><IQ>3</IQ></Location></Location_Property></QVAS_Project>',
    }
    start = data.draw(st.sampled_from([at + 1 for at, letter in enumerate(files[changed]) if letter in '">']))
    files[changed] = files[changed][:start] + text + files[changed][start + data.draw(st.integers(0, 3)) :]
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    try:
        assert all(np.isfinite(contours.points).all() for contours in read_cascade(tmp_path, FRAME))
    except CalipersError as error:
        assert "a.qv" in str(error)


@seeded
@given(NAMES, st.sampled_from(sorted(SUFFIXES)), st.sampled_from([str.lower, str.upper]))
def test_any_file_name_gives_back_its_stem(stem, suffix, case):
    assert image_stem(Path(stem + case(suffix))) == stem


@seeded
@given(st.lists(jumble("a", "A", "-2", ".png", "10", 99 * "é").filter(lambda name: "\0" not in name), max_size=6))
def test_any_file_names_sort_and_get_outputs_of_their_own(names):
    stems = unique_stems([Path("scans", f"x{name}") for name in sorted(names, key=natural_key)])
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(stem and "/" not in stem and len(stem.encode()) < 240 for stem in stems)
