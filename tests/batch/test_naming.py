import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from batches import HEAD, HEARTS, arguments, exam_rows, files, measure, patient, rows

from calipers.batch.journal import JOURNAL_NAME, open_journal
from calipers.batch.naming import Naming
from calipers.outputs.saving import endings_by_kind
from calipers.tasks import get_task


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def stems(*paths, named=(), task="fetal-head", out="out"):
    for path in map(Path, paths):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(path))
    with open_journal(Path(out), task) as journal:
        naming = Naming(get_task(task), [*map(Path, paths)], [*map(Path, named)], Path(out), journal)
        naming.save()
    return list(naming.stems.values())


def test_twenty_patients_get_twenty_folders_and_another_shifts_none(capsys):
    for number in range(1, 21):
        patient(Path(f"export/p{number}/IMG_0001.jpg"), number)
    measure("out", "export")
    expected = [(f"masks/p{number}/IMG_0001.png", f"overlays/p{number}/IMG_0001.jpg") for number in range(21)]
    assert [(row["mask"], row["overlay"]) for row in rows(Path("out"))] == expected[1:]
    assert f"{Path('export/p2/IMG_0001.jpg')}: HC" in capsys.readouterr().out
    patient(Path("export/p0/IMG_0001.jpg"), 0)
    measure("out", "export")
    assert "20 were already done" in capsys.readouterr().out
    measure("fresh", *(f"export/p{number}" for number in range(21)))
    assert [(row["mask"], row["overlay"]) for row in rows(Path("out"))] == expected
    assert files(Path("out")) == files(Path("fresh"))


def test_an_exam_s_reason_names_the_path():
    Path("export/p1").mkdir(parents=True)
    Path("export/p1/a.png").write_text("text")
    measure("out", "export", "--exam-per-folder")
    assert exam_rows(Path("out"))[0]["reason"].startswith(f"{Path('export/p1/a.png')}: not an image")


def test_a_flat_folder_keeps_plain_names_even_after_another_one():
    assert stems("in/a.png", "in/1.2.840.dcm", named=["in"]) == ["a", "1.2.840"]
    assert stems("other/scans/b.png", named=["other/scans"]) == ["b"]


def test_a_new_argument_changes_no_name_and_takes_none():
    assert stems("p1/IMG.png", named=["p1"]) == ["IMG"]
    assert stems("p2/IMG.png", named=["p2"]) == ["p2/IMG"]
    assert stems("p0/IMG.png", "p1/IMG.png", "p2/IMG.png") == ["p0/IMG", "IMG", "p2/IMG"]


def test_a_part_of_a_known_folder_is_named_as_the_whole_was():
    assert stems("export/p1/a.png", named=["export"]) == ["p1/a"]
    assert stems("export/p2/a.png") == ["p2/a"]


def test_namesakes_that_come_together_are_named_in_any_order_alike():
    assert stems("in/a.jpg", "in/a.png") == stems("in/a.png", "in/a.jpg", out="other")[::-1] == ["a-jpg", "a"]


def test_a_mistyped_argument_moves_nothing():
    assert stems("in/a.png", named=["in", "elsewhere/typo.png"]) == ["a"]


@pytest.mark.parametrize(
    ("task", "first", "second"),
    [
        ("fetal-head", "a.png", "a.jpg"),
        ("fetal-head", "a.png", "A.bmp"),
        ("fetal-head", "a.png", "a.seg.png"),
        ("fetal-head", "a.png", ".a.png"),
        ("fetal-head", "\N{LATIN SMALL LETTER E WITH ACUTE}.png", "e\N{COMBINING ACUTE ACCENT}.bmp"),
        ("fetal-head", "p/a.png", "P/a.bmp"),
        ("fetal-head", "a.bmp", "a.png/b.png"),
        ("fetal-head", "x" * 240 + "1.png", "x" * 240 + "2.png"),
        ("fetal-head", f"{'y' * 230}/" * 3 + "a.png", f"{'y' * 230}/" * 2 + f"{'y' * 231}/a.png"),
        ("left-ventricle", "a.png", "a.volume.png"),
        ("carotid-wall", "a.nii", "a_thickness.nii"),
        ("carotid-wall", "a.nii", "a/b.nii"),
    ],
    ids=lambda text: ascii(text[-16:]),
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_sibling_changes_no_name_and_shares_no_file(task, first, second, order):
    first, second = [f"in/{first}", f"in/{second}"][::order]
    alone = stems(first, named=["in"], task=task)
    both = stems(second, first, named=["in"], task=task)
    assert (both[1:], both[:1]) == (alone, stems(second, named=["in"], task=task))
    for number, endings in enumerate(endings_by_kind(get_task(task))):
        for name in (stem + ending for stem in both for ending in endings):
            path = Path(str(number), name.casefold().replace("e\N{COMBINING ACUTE ACCENT}", "é"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
            assert len(os.fsencode(name)) < 700


def test_another_way_to_the_same_file_gives_the_same_name(monkeypatch):
    assert stems("export/p1/a.png", "export/p2/a.png") == ["p1/a", "p2/a"]
    Path("latest").symlink_to("export/p2")
    assert stems("latest/a.png", "export/p2/a.png") == ["p2/a"]
    monkeypatch.chdir("export/p2")
    assert stems("a.png", "../p1/a.png", out="../../out") == ["p2/a", "p1/a"]
    assert stems("a.png", "../p1/a.png", named=[".."], out="../../fresh") == ["p2/a", "p1/a"]


def test_a_link_that_now_leads_to_another_patient_does_not_pass_on_the_name():
    stems("export/p1/a.png", "export/p2/a.png", out="other")
    Path("latest").symlink_to("export/p1")
    assert stems("latest/a.png") == ["a"]
    Path("latest").unlink()
    Path("latest").symlink_to("export/p2")
    assert stems("latest/a.png") == ["latest/a"]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_any_name_can_be_printed(encoding):
    patient(Path("export/José 王/头.png"), 0)
    command = [sys.executable, "-m", "calipers", *arguments("résultats", "export")]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": encoding}, check=True)
    assert (b"\\u5934.png: HC" in run.stdout, run.stderr) == (True, b"")
    assert rows(Path("résultats"))[0]["mask"] == "masks/José 王/头.png"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a name that is not UTF-8")
def test_a_name_that_is_not_text_resumes(capsys):
    patient(Path(os.fsdecode(b"export/Jos\xe9/a.png")), 0)
    assert (measure("out", "export"), measure("out", "export")) == (0, 0)
    assert "1 were already done" in capsys.readouterr().out


@pytest.mark.parametrize("lost", [None, JOURNAL_NAME, "results.csv"])
def test_another_task_s_results_are_never_replaced(capsys, lost):
    out = Path("out")
    measure(out, HEAD, "--save", "none")
    if lost:
        (out / lost).unlink()
    before = files(out)
    assert (measure(out, HEARTS, task="left-ventricle"), files(out)) == (2, before)
    assert ("another task" if lost == JOURNAL_NAME else "holds results of fetal-head") in capsys.readouterr().err
    assert measure(out, shutil.copy(HEAD, ".")) == 0
