"""`calipers compare`, against published worked examples and on tables as people keep them."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from calipers.cli import main
from calipers.errors import CalipersError
from calipers.evaluation.agreement import agreement, intraclass_correlation
from calipers.evaluation.pairing import pair_up
from calipers.evaluation.saved_results import read_results
from calipers.outputs.saving import table_columns
from calipers.tables.writing import open_table
from calipers.tasks import get_task, task_names

# Bland and Altman 1986, Lancet 327:307, the table of peak flows: each meter's first reading.
WRIGHT = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
# Shrout and Fleiss 1979, Psychol Bull 86:420, table 2.
JUDGES = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
HEADS = {"export/p1/a.png": 171.0, "export/p1/b.png": 175.0, "export/p2/c.png": 250.0}


def saved(path, columns, rows):
    with open_table(path, columns) as add_row:
        for row in rows:
            add_row({"status": "ok", **row})


def results(folder, task, files, exams=(), exams_name="exams.csv"):
    saved(folder / "results.csv", table_columns(get_task(task)), files)
    if exams:
        figures = get_task(task).exam_rule.result.measurements()
        saved(folder / exams_name, ["exam", "status", "reason", *figures, "files", "weights"], exams)
    return folder


def paired(folder, text, **columns):
    (folder / "theirs.csv").write_text(text, encoding="utf-8")
    return pair_up(read_results(folder)[1], folder / "theirs.csv", columns)


def theirs(pairing, column):
    return [pair.theirs for pair in pairing.pairs[column]]


@pytest.fixture
def heads(tmp_path):
    files = [{"file": file, "hc_mm": size, "ga_days": 140} for file, size in HEADS.items()]
    exams = [{"exam": "export/p1", "hc_mm": 173.0}, {"exam": "export/p2", "hc_mm": 250.0}]
    return results(tmp_path, "fetal-head", files, exams)


def test_bland_and_altmans_peak_flows():
    found = agreement(WRIGHT, MINI)
    assert (round(found.bias.value, 1), round(found.sd, 1)) == (-2.1, 38.8)
    assert np.round(found.bias[1:], 1).tolist() == [-22.0, 17.8]
    # The paper rounds 1.96 to 2, and gives -79.7 and 75.5, each within 34.5 or so.
    assert found.lower_limit.value - 0.04 * found.sd == pytest.approx(-79.7, abs=0.1)
    assert found.upper_limit.value + 0.04 * found.sd == pytest.approx(75.5, abs=0.1)
    assert found.upper_limit.high - found.upper_limit.value == pytest.approx(34.5, abs=0.3)


def test_shrout_and_fleisss_judges():
    """The paper gives 0.29. The interval is that of R's psych::ICC, whose example this is."""
    assert intraclass_correlation(np.array(JUDGES, float)) == pytest.approx((0.29, 0.019, 0.761), abs=0.001)


def test_the_intervals_cover_the_truth_19_times_in_20():
    chance, covered = np.random.default_rng(0), []
    for _ in range(1000):
        truth = chance.normal(200, 8, 30)
        found = agreement(truth + chance.normal(0, 3, 30), truth + chance.normal(0, 3, 30))
        expected = (found.bias, 0), (found.upper_limit, 1.96 * 18**0.5), (found.icc, 64 / 73)
        covered.append([estimate.low < value < estimate.high for estimate, value in expected])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)


def test_a_constant_offset_lowers_the_icc_and_equal_numbers_do_not():
    assert agreement([1, 2, 3], [1, 2, 3]).icc == (1, 1, 1)
    assert agreement([1, 2, 3], [3, 4, 5]).icc.value == pytest.approx(1 / 3)
    assert np.isnan(agreement([2, 2, 2], [2, 2, 2]).icc.value)


def test_the_command_counts_what_it_leaves_out(tmp_path, capsys):
    files = [{"file": f"{number}.dcm", "edv_ml": volume} for number, volume in enumerate(WRIGHT)]
    files[0]["status"] = "review"
    results(tmp_path, "left-ventricle", [*files, {"file": "17.dcm", "status": "declined"}])
    book = openpyxl.Workbook()
    for row in (["Core lab"], ["Image", "LVEDV (mL)"], *enumerate([*MINI, 100, 120])):
        book.active.append(row)
    book.save(tmp_path / "lab.xlsx")
    assert main(["compare", str(tmp_path), str(tmp_path / "lab.xlsx")]) == 0
    printed = capsys.readouterr().out
    assert "edv_ml: 17 with both numbers, 1 without ours\n  all 17: bias -2.1 (-22.0 to 17.8)" in printed
    assert "Not among the results: 1, such as 18" in printed
    every, passed = csv.DictReader((tmp_path / "agreement/agreement.csv").read_text().splitlines())
    assert (every["bias"], every["left_out"], passed["cases"], passed["bias"]) == ("-2.1176", "1", "ok", "-1.125")
    assert "0.dcm,review,edv_ml,494.0,512.0,-18.0" in (tmp_path / "agreement/pairs.csv").read_text()
    assert (np.array(Image.open(tmp_path / "agreement/bland_altman.png")) == (0x4C, 0x78, 0xA8, 255)).all(-1).any()


@pytest.mark.parametrize("name", task_names())
def test_every_task_and_figure_is_known_by_its_own_heading(tmp_path, name):
    task = get_task(name)
    results(tmp_path, name, [{"file": "a", **dict.fromkeys(task.columns, 7)}])
    found, (table,) = read_results(tmp_path)
    pairing = paired(tmp_path, f"file,{','.join(table.figures)}\na{',8' * len(table.figures)}")
    assert (found.name, [*pairing.pairs]) == (name, table.figures)
    assert {(pair.ours, pair.theirs) for (pair,) in pairing.pairs.values()} == {(7, 8)}


@pytest.mark.parametrize(
    "text",
    [
        "file,hc_mm\na.png,170\nb.png,176.5\nc.png,251",
        "Filename;Head circumference (mm)\nA;170\nB;176,5\nC;251\n;199",
        "image\tHC (cm)\np1\\a.jpg\t17\np1\\b.jpg\t17.65\nD:\\scans\\export\\p2\\c.png\t25.1",
        "id,HC,GA\na,170 mm,20+3\nb,17.65cm,x\nc,251,\nc,251.0,\na,NA,",
        "patient,file,hc\np1,a,170\np1,b,176.5\np1,lost,180\np2,c,251",
    ],
)
def test_files_numbers_are_read_as_people_write_them(heads, text):
    pairing = paired(heads, text)
    assert (pairing.key, [*pairing.pairs], theirs(pairing, "hc_mm")) == ("file", ["hc_mm"], [170, 176.5, 251])


@pytest.mark.parametrize(
    "text",
    [
        "exam,hc\np1,170\nP2,251",
        "folder,hc\nexport/p1/,170\nexport/p2,251",
        "file,hc\np1,170\np2,251",
        "exam,file,hc\np1,a,170\np1,b,170\np2,c,251",
        "exam,file,hc\np1,a,170\np1,b,\np2,c,251",
    ],
)
def test_a_table_of_exams_is_compared_with_the_exams(heads, text):
    pairing = paired(heads, text)
    assert (pairing.key, [pair[2:] for pair in pairing.pairs["hc_mm"]]) == ("exam", [(173, 170), (250, 251)])


def test_the_users_own_exams_csv_is_not_taken_for_the_runs(tmp_path):
    (tmp_path / "exams.csv").write_text("exam,file,hc_mm\nv1,a.png,1")
    results(tmp_path, "fetal-head", [{"file": "a.png"}], [{"exam": "v1", "hc_mm": 173.0}], "exams-2.csv")
    assert paired(tmp_path, "exam,hc\nv1,170").pairs["hc_mm"][0].ours == 173


def test_a_named_column_keeps_the_unit_in_its_heading(heads):
    pairing = paired(heads, "file,hc,Reader 2 (cm),GA\na,1,17,20+3", hc_mm="Reader 2 (cm)", ga_days="GA")
    assert (theirs(pairing, "hc_mm"), theirs(pairing, "ga_days")) == ([170], [143])


@pytest.mark.parametrize("cell", ["1234", '"1,234"', "1.234", "1 234", '"1,234.0"', '"1.234,0"', "1.234 cm3"])
def test_thousands_are_not_taken_for_decimals(tmp_path, cell):
    results(tmp_path, "carotid-wall", [{"file": "neck", "left_wall_volume_mm3": 1200, "left_mean_thickness_mm": 1.2}])
    pairing = paired(tmp_path, f"file,Left wall volume (mm³),left mean thickness\nneck,{cell},1.234")
    assert theirs(pairing, "left_wall_volume_mm3") + theirs(pairing, "left_mean_thickness_mm") == [1234, 1.234]


def test_namesakes_are_told_apart_by_where_the_table_lies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for site in ("north", "south"):
        Path(site).mkdir()
        Path(site, "a.png").touch()
    results(tmp_path, "fetal-head", [{"file": "north/a.png", "hc_mm": 170}, {"file": "south/a.png", "hc_mm": 250}])
    Path("south/theirs.csv").write_text("file,hc\na.png,251")
    assert pair_up(read_results(tmp_path)[1], Path("south/theirs.csv"), {}).pairs["hc_mm"][0].ours == 250
    with pytest.raises(CalipersError, match=r"line 2: a\.png fits 2 files"):
        paired(tmp_path, "file,hc\na.png,251")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,hc\na,17\nb,17.6", "has 17 for hc where hc_mm is 171, and so throughout; put its unit"),
        ("file,hc\na,-170", "give its numbers our sign"),
        ("file,hc\na,170\nA.png,172", "line 3: A.png already has 170 for hc, on line 2"),
        ("file,hc\na,about 170", "line 2: hc must be a number or empty"),
        ("file,size\na,170", "no numbers under hc_mm .* --column hc_mm="),
        ("who,hc\na,170", "a column named 'file' or 'exam'"),
        ("file,hc\nz,170", "no name in theirs.csv, such as z, is among the results"),
    ],
)
def test_a_table_that_could_mislead_is_refused_with_the_cause(heads, text, message):
    with pytest.raises(CalipersError, match=message):
        paired(heads, text)
