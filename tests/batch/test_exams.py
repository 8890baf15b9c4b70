"""Exams from the command line and from Python, on the synthetic samples."""

import json
import random
import shutil
from datetime import date, timedelta
from pathlib import Path
from statistics import NormalDist

import pydicom
import pytest
from batches import HEAD, HEAD_DICOM, HEADS, HEARTS, TRUNK, exam_rows, files, measure, rows

import calipers
from calipers.batch.exam_dates import parse_date
from calipers.batch.exam_groups import groups_by_study
from calipers.core.exam import Exam
from calipers.errors import CalipersError
from calipers.images import read_image
from calipers.tasks import get_task

LARGE_HEAD = HEADS / "synthetic_head_30_weeks.dcm"
# INTERGROWTH-21st's published table, by days: the median HC in mm, and its standard deviation.
PUBLISHED = {140: (172.5, 7.35), 147: (184.5, 7.58)}
NOTHING = ("--save", "none")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dicom(path, study, source=HEAD_DICOM, **tags):
    dataset = pydicom.dcmread(source)
    dataset.update({"StudyInstanceUID": f"1.2.826.77.{study}", **tags})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)


def picture(path, source=HEAD):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)


def run(*words, table=None, task="fetal-head"):
    if table:
        Path("visits.csv").write_text(table)
        words = (*words, "--exams", "visits.csv")
    status = measure("out", "in", *NOTHING, *words, task=task)
    return status, rows(Path("out")), exam_rows(Path("out"))


def column(table, name):
    return [row[name].replace("\\", "/") for row in table]


def test_dicom_is_grouped_by_study_and_named_by_path(capsys):
    secrets = {"PatientID": "QQ778899", "StudyDate": "20310719", "LastMenstrualDate": "20310301"}
    for path, study in {"a/1/x": 1, "a/2/x": 1, "b/IM10": 2, "b/IM2": 2, "b/IM3": 3}.items():
        dicom(f"in/{path}.dcm", study, **secrets)
    picture("in/b/IM2_copy.png")
    status, results, exams = run("--save", "report,json")
    assert column(results, "exam") == ["in/a", "in/a", "in/b/IM2.dcm", "", "in/b/IM3.dcm", "in/b/IM2.dcm"]
    assert (status, column(exams, "exam")) == (0, ["in/a", "in/b/IM2.dcm", "in/b/IM3.dcm"])
    assert column(exams, "files")[0] == "in/a/1/x.dcm; in/a/2/x.dcm"
    output = capsys.readouterr().out
    assert "3 exams: 3 ok" in output
    assert "1 in no exam" in output
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file()) + output.encode()
    assert not [text for text in (b"QQ778899", b"20310719", b"2031-0", b"1.2.826.77") if text in written]


@pytest.mark.parametrize("seed", range(20))
def test_names_are_distinct_whatever_the_layout_and_the_order(seed):
    draw = random.Random(seed)
    studies = [[] for _ in range(5)]
    for number in range(12):
        folders = draw.choices("ab", k=draw.randrange(3))
        studies[number % 5].append(str(Path(*folders, f"{number}.dcm")))
    shuffled = [draw.sample(study, len(study)) for study in draw.sample(studies, 5)]
    first, second = (
        {group.name: {member.file for member in group.members} for group in groups_by_study(each, False)}
        for each in (studies, shuffled)
    )
    assert (first, len(first)) == (second, 5)


def test_pictures_are_grouped_only_when_asked():
    for path in ("p1/a.png", "p1/b.png", "p2/a.png"):
        picture(f"in/{path}")
    picture("in/p3/a.png", TRUNK)
    assert run("--spacing", "0.16")[2] == []
    _, results, exams = run("--spacing", "0.16", "--exam-per-folder")
    assert column(results, "exam") == ["in/p1", "in/p1", "in/p2", "in/p3"]
    assert column(exams, "status") == ["ok", "ok", "declined"]
    assert float(exams[0]["hc_mm"]) == pytest.approx(float(results[0]["hc_mm"]))
    for text, count in (("false", 0), ("true", 3)):  # as `monai.bundle run` passes them
        assert len(calipers.measure_exams("fetal-head", "in", exam_per_folder=text).exams) == count
    assert "no millimetres" in run("--exam-per-folder")[2][0]["reason"]
    run()
    assert list(files(Path("out"))) == ["results.csv"]


@pytest.mark.parametrize(
    ("tags", "words", "cells", "days"),
    [
        ({"LastMenstrualDate": "20240101"}, [], None, 140),
        ({"LastMenstrualDate": "20240101"}, ["--age", "21"], None, 147),
        ({"LastMenstrualDate": "20240101"}, ["--age", "25"], {"age": "21+0"}, 147),
        ({"LastMenstrualDate": "20240101"}, [], {"age": "NA"}, 140),
        ({"LastMenstrualDate": "20240101"}, [], {"date": "27 May 2024"}, 147),
        ({}, ["--age", "21"], {"age": ""}, 147),
        ({}, [], {"lmp": "25/12/2023"}, 147),
        ({}, [], {"edd": "2024-10-07", "lmp": "2023-12-01"}, 140),
        ({}, [], {"lmp": "2022-01-01", "date": "5/28/2022"}, 147),
        ({}, [], {"Age": "33", "GA": "20w0d"}, 140),
    ],
)
def test_an_exam_and_its_files_have_their_centile_at_the_exam_s_age(tags, words, cells, days):
    dicom("in/1.dcm", 1, StudyDate="20240520", **tags)
    dicom("in/2.dcm", 1, StudyDate="20240520")
    table = cells and f"exam,file,{','.join(cells)}\nv,in,{','.join(cells.values())}\n"
    _, results, (exam,) = run(*words, table=table)
    assert (exam["status"], float(exam["age_days"])) == ("ok", days)
    expected = NormalDist(*PUBLISHED[days]).cdf(float(exam["hc_mm"]))
    assert [float(row["hc_centile"]) for row in (exam, *results)] == pytest.approx([100 * expected] * 3, abs=1)


@pytest.mark.parametrize(
    ("second", "table", "words", "has_hc"),
    [
        ({"source": LARGE_HEAD}, "", "pictures disagree", False),
        ({}, "age\nv,in,30", "z-score", True),
        ({}, "age\nv,in,12", "does not fit an age of 12w0d", True),
        ({}, "age\nv,in,41", "does not fit an age", True),
        ({}, "lmp\nv,in,2020-01-01", "dates do not fit", True),
        ({"LastMenstrualDate": "20240108"}, "", "disagree on age_days", True),
        (None, "", "2.dcm: ", True),
        ({}, "age\nv,in,\nv,lost.dcm,", "not among the inputs", True),
    ],
)
def test_an_exam_in_doubt_is_for_review(second, table, words, has_hc):
    dicom("in/1.dcm", 1, StudyDate="20240520", LastMenstrualDate="20240101")
    if second is None:  # cut short
        Path("in/2.dcm").write_bytes(Path("in/1.dcm").read_bytes()[:-20_000])
    else:
        dicom("in/2.dcm", 1, StudyDate="20240520", **second)
    (exam,) = run(table=table and f"exam,file,{table}\n")[2]
    assert (exam["status"], bool(exam["hc_mm"])) == ("review", has_hc)
    assert words in exam["reason"]


@pytest.mark.parametrize(
    ("sizes_mm", "doubtful_mm", "status", "hc_mm"),
    [
        ([170, 172, 179], [], "ok", 172),
        ([170, 186], [], "review", 178),
        ([170, 200], [], "review", None),
        ([170], [174], "ok", 170),
        ([170], [250], "review", 170),
        ([], [174], "review", 174),
    ],
)
def test_a_head_s_size_is_the_median_of_its_sound_pictures(sizes_mm, doubtful_mm, status, hc_mm):
    task = get_task("fetal-head")
    heads = [task.result(hc_mm=size, bpd_mm=size / 3.6, ofd_mm=size / 2.8) for size in (*sizes_mm, *doubtful_mm)]
    heads[len(sizes_mm) :] = [head.doubted("blurred") for head in heads[len(sizes_mm) :]]
    exam = task.exam_rule.measure(Exam("x", [task.exam_rule.file(head) for head in heads]))
    assert (exam.status, exam.hc_mm) == (status, hc_mm)


def test_a_table_overrides_studies_and_folders_and_changing_it_measures_nothing(capsys):
    for path in ("a/1", "a/2", "a/later/3", "b/4"):
        dicom(f"in/{path}.dcm", 1)
    run("--age", "20", table="exam,file,age\nall,in,19\n")
    table = "exam,file,age\n=first,in/a,20\nlater,in\\a\\later,21\nlater,2.dcm,\n"
    _, results, exams = run("--age", "20", "--exam-per-folder", table=table)
    assert "4 were already done" in capsys.readouterr().out
    assert column(results, "exam") == ["'=first", "later", "later", ""]
    assert column(exams, "age_days") == ["140.0", "147.0"]
    assert results[0]["hc_centile"] == results[3]["hc_centile"] != results[1]["hc_centile"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("lmp\nv,in,01/02/2024", "line 2: the date '01/02/2024' is ambiguous: it reads as 2 January 2024 or as 1 Feb"),
        ("lmp\nv,in,45321", "not a whole date"),
        ("lmp,date\nv,in,2024-05-01,2024-01-01", "line 2: check the dates"),
        ("age\nv,in,20.3", "weeks+days"),
        ("age\nv,in,20\nV,in,21", "line 3: exam V already has 140"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(table, words, capsys):
    picture("in/a.png")
    assert run(table=f"exam,file,{table}\n") == (2, [], [])
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%d 00:00:00", "%Y-%m-%dT09:30:00Z", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"],
)
def test_dates_that_read_one_way(spelling):
    days = [date(2023, 1, 1) + timedelta(step) for step in range(0, 700, 11)]
    assert [parse_date(day.strftime(spelling)) for day in days] == days


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%y-%m-%d"])
def test_a_date_in_figures_is_right_or_refused(spelling):
    for day in (date(2023, 1, 1) + timedelta(step) for step in range(0, 700, 11)):
        try:
            assert parse_date(day.strftime(spelling)) == day
        except CalipersError as error:
            assert "ambiguous" in str(error)
            assert day.day <= 12 or "%y" in spelling


@pytest.mark.parametrize("text", ["March 2024", "25 March", "2024", "soon", "2024-13-01", "31/02/2024"])
def test_part_of_a_date_is_refused(text):
    with pytest.raises(CalipersError, match="not a whole date"):
        parse_date(text)


def test_no_table_of_the_user_s_is_overwritten(capsys):
    dicom("in/1.dcm", 1)
    run()
    ours = Path("out/exams.csv").read_text().replace(",files,", ",file,")
    Path("out/exams.csv").write_text(ours)
    for _ in range(2):
        assert run("--exams", "out/exams.csv")[0] == 0
    assert "exams-2.csv, since" in capsys.readouterr().out
    assert (Path("out/exams.csv").read_text(), len(exam_rows(Path("out"), "exams-2.csv"))) == (ours, 1)
    before = files(Path("out"))
    assert sorted(before) == ["exams-2.csv", "exams.csv", "results.csv"]
    assert (run("--exams", "out/results.csv")[0], files(Path("out"))) == (2, before)


def test_a_heart_s_views_and_size_come_from_the_header_and_else_its_views_from_the_pictures():
    code = pydicom.Dataset()
    code.CodeMeaning = "Apical four chamber"
    for study, stated in ((1, [{"ViewCodeSequence": [code]}, {"ViewName": "A2C"}]), (2, [{}, {}])):
        for view, tags in zip("42", stated, strict=True):
            source = HEARTS / f"synthetic_heart_{view}ch.dcm"
            dicom(f"in/{study}/{view}ch.dcm", study, source, PatientSize=1.7, PatientWeight=0, **tags)
    named, unnamed = run(task="left-ventricle")[2]
    assert (named["status"], named["planes"], named["height_cm"], named["weight_kg"]) == ("ok", "2", "170.0", "")
    assert float(named["ef_percent"]) == pytest.approx(60, abs=3)
    assert (unnamed["status"], unnamed["ef_percent"]) == ("ok", named["ef_percent"])

    # A ventricle's table may have columns of its own by the names that a head's has.
    table = "patient,file,view,age,date,weight_kg\nx,2/4ch.dcm,4CH,67,1/2/24,80 kg\nx,2/2ch.dcm,2CH,67,,\n"
    (listed,) = run(table=table, task="left-ventricle")[2]
    assert (listed["ef_percent"], listed["height_cm"], listed["weight_kg"]) == (named["ef_percent"], "170.0", "80.0")


def test_a_task_without_a_rule_has_its_one_file_s_figures():
    task = get_task("carotid-wall")
    rule = task.exam_rule
    doubtful, sure = (
        rule.file(task.result(file=name, left_mean_nwi=nwi).doubted(reason))
        for name, nwi, reason in (("a", 0.4, "blurred"), ("b", 0.5, ""))
    )
    empty = rule.file(task.result(file="c", status="declined", reason="no artery"))
    results = [rule.measure(Exam("x", files)) for files in ([empty, sure], [doubtful], [doubtful, sure], [empty])]
    assert [(each.status, each.left_mean_nwi, each.files) for each in results] == [
        ("ok", 0.5, ("b",)),
        ("review", 0.4, ("a",)),
        ("review", 0.5, ("b",)),
        ("declined", None, ()),
    ]


def test_a_series_folder_is_in_its_study():
    for folder, study in (("a/t1", 1), ("a/t2", 1), ("b", 2)):
        for number in range(4):
            place = {"ImagePositionPatient": [0, 0, number], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
            dicom(f"in/{folder}/{number}.dcm", study, Modality="CT", SOPInstanceUID=f"1.2.{number}", **place)
    _, results, exams = run(task="carotid-wall")
    assert (column(results, "exam"), column(exams, "status")) == (["in/a", "in/a", "in/b"], ["declined"] * 2)
    assert column(run("--exam-per-folder", task="carotid-wall")[2], "exam") == ["in/a/t1", "in/a/t2", "in/b"]
    assert column(run(table="exam,file\nx,a\ny,in/b\n", task="carotid-wall")[1], "exam") == ["x", "x", "y"]


def test_python_gives_the_command_s_rows_and_leaves_nothing():
    dicom("in/1.dcm", 1)
    Path("in/2.png").write_text("text")
    results, (exam,) = calipers.measure_exams("fetal-head", "in", age_days=140)
    assert [path.name for path in Path().iterdir()] == ["in"]
    _, (row, _), (exam_row,) = run("--age", "20")
    assert [(each.status, each.exam) for each in results] == [("ok", "in"), ("error", "")]
    assert (results[0].hc_centile, results[0].spacing_mm) == (
        float(row["hc_centile"]),
        read_image("in/1.dcm").pixel_shape,
    )
    assert (exam.exam, exam.hc_centile) == ("in", pytest.approx(float(exam_row["hc_centile"]), abs=1e-4))


@pytest.mark.parametrize(
    ("tags", "table", "days"),
    [
        ({"LastMenstrualDate": "20240101"}, None, 140),
        ({"LastMenstrualDate": "20240101"}, "age\nv,in,21", 147),
        ({}, "lmp\nv,in,2023-12-25", 147),
    ],
)
def test_a_saved_file_has_its_centile_at_the_exam_s_age(tags, table, days):
    dicom("in/1.dcm", 1, StudyDate="20240520", **tags)
    run("--save", "json", table="exam,file,age\nv,in,30\n")
    _, (row,), _ = run("--save", "json", table=table and f"exam,file,{table}\n")
    (saved,) = (json.loads(path.read_text()) for path in Path("out").rglob("1*.json"))
    expected = 100 * NormalDist(*PUBLISHED[days]).cdf(saved["hc_mm"])
    assert [saved["hc_centile"], float(row["hc_centile"])] == pytest.approx([expected] * 2, abs=1)
    assert saved["status"] == row["status"] == "ok"


@pytest.mark.parametrize(
    ("second", "table", "is_joined"),
    [
        ({}, None, True),
        ({"PatientID": "B"}, None, False),
        ({"StudyDate": "20260729", "LastMenstrualDate": "20260101"}, None, False),  # her next pregnancy
        ({"PatientID": "B"}, "exam,file,patient\nv,1.dcm,Ann\nw,2.dcm,ann\n", True),
        ({}, "exam,file,patient\nv,1.dcm,Ann\nw,2.dcm,Bea\n", False),
    ],
)
def test_the_growth_chart_joins_the_visits_of_one_pregnancy(second, table, is_joined):
    first = {"PatientID": "QQ778899", "StudyDate": "20240520", "LastMenstrualDate": "20240101"}
    dicom("in/1.dcm", 1, **first)
    dicom("in/2.dcm", 2, source=LARGE_HEAD, **first | {"StudyDate": "20240729"} | second)
    run("--save", "report", table=table)
    page = Path("out/report.html").read_text()
    assert ('class="line" stroke="#8250df"' in page) == ("Lines join a patient" in page) == is_joined
    assert "QQ778899" not in page


def test_an_exam_s_row_does_not_depend_on_what_is_saved():
    dicom("in/1.dcm", 1)
    dicom("in/2.dcm", 1, source=LARGE_HEAD)
    plain, saved = (run("--save", kind, table="exam,file,age\nv,in,20\n")[2] for kind in ("none", "json"))
    assert plain == saved
    assert (plain[0]["status"], plain[0]["hc_mm"]) == ("review", "")
