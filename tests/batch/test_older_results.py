"""results_of_0.2.0.zip holds output folders that Calipers 0.2.0 wrote from the synthetic samples.

`patients` is from `measure fetal-head export --save mask`, on the files that the fixture of that name makes.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from batches import (
    HEAD,
    HEAD_DICOM,
    HEARTS,
    TRUNK,
    draw,
    draw_at_same_size,
    exam_rows,
    files,
    measure,
    oval_px,
    patient,
    rows,
)

from calipers.batch.journal import JOURNAL_NAME


@pytest.fixture
def older(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results_of_0.2.0.zip"), tmp_path)
    return tmp_path


def test_the_same_command_ends_like_one_into_a_new_folder(older, capsys):
    for out in ("heads", "fresh"):
        assert measure(older / out, HEAD, HEAD_DICOM, "--save", "mask,json,markups") == 0
    assert files(older / "heads") == files(older / "fresh")
    measure(older / "heads", HEAD, HEAD_DICOM, "--save", "mask,json,markups")
    assert "2 were already done" in capsys.readouterr().out


def test_the_user_s_files_and_the_cases_that_are_not_named_stay(older):
    out = older / "heads"
    mask = out / "masks" / HEAD.name
    drawn = draw(mask)
    (out / "masks/notes.txt").write_text("mine")
    before = files(out)
    assert measure(out, HEAD) == 0
    after = files(out)
    assert (after[f"masks/{HEAD.name}"], rows(out)[0]["outline_source"]) == (drawn, "corrected")
    kept = [name for name in before if HEAD_DICOM.stem in name or name.endswith("notes.txt")]
    assert len(kept) == 4
    assert all(after[name] == before[name] for name in kept)
    assert f"json/{HEAD.stem}.json" not in after  # ours, and of the earlier result


def test_an_exam_s_row_moves_with_its_numbers_and_its_table_stays(older):
    out = older / "hearts"
    old = rows(out)[-1]
    table = shutil.copy(HEARTS / "exams.csv", out)
    assert measure(out, HEARTS, "--exams", table, "--save", "none", task="left-ventricle") == 0
    (new,) = exam_rows(out, "exams-2.csv")
    assert (new["exam"], new["status"], len(rows(out))) == (old["file"], old["status"], 2)
    for column in ("ef_percent", "edv_ml", "esv_ml", "stroke_volume_ml", "planes"):
        assert float(new[column]) == pytest.approx(float(old[column]), rel=0.035)  # the weights are new
    assert Path(table).read_bytes() == (HEARTS / "exams.csv").read_bytes()


@pytest.fixture
def patients(older):
    for number in (1, 2, 3):
        patient(older / f"export/p{number}/IMG.png", 2 * number)
    shutil.copy(TRUNK, older / "export/p3/trunk.png")
    return older / "export", older / "patients"


@pytest.mark.parametrize("edit", [draw, draw_at_same_size, lambda path: draw(path.with_suffix(".seg.nrrd"))])
@pytest.mark.parametrize("from_the_same_folder", [True, False])
def test_a_correction_stays_with_its_patient_when_another_is_added(patients, monkeypatch, edit, from_the_same_folder):
    export, out = patients
    monkeypatch.chdir(export.parent if from_the_same_folder else export / "p1")
    drawn = edit(out / "masks/IMG-2.png"), draw(out / "masks/trunk.png", 150)
    patient(export / "p0/IMG.png", 0)
    for words in (["--save", "none"], []):
        assert measure(out, export, *words) == 0
        assert [row["outline_source"] for row in rows(out)] == ["model", "model", "corrected", "model", "corrected"]
        assert [float(row["hc_px"]) for row in rows(out)[2::2]] == pytest.approx([oval_px(200), oval_px(150)], abs=2)
        assert tuple((out / row["mask"]).read_bytes() for row in rows(out)[2::2]) == drawn
    assert [rows(out)[index]["mask"] for index in (0, 1, 3)] == ["masks/p0/IMG.png", "masks/IMG.png", "masks/IMG-3.png"]


def test_a_correction_is_not_measured_on_an_input_that_was_replaced(patients):
    export, out = patients
    drawn = draw(out / "masks/IMG-2.png")
    patient(export / "p2/IMG.png", 9)
    for _ in range(2):
        assert measure(out, export) == 1
        assert "masks/IMG-2.png was not measured, because the input has changed" in rows(out)[1]["reason"]
    assert (out / "masks/IMG-2.png").read_bytes() == drawn


def test_a_mask_that_looks_unedited_is_kept_if_the_model_now_draws_another(patients, capsys):
    export, out = patients
    before = (out / "masks/IMG.png").read_bytes()
    patient(export / "p1/IMG.png", 9)
    assert (measure(out, export), rows(out)[0]["outline_source"]) == (0, "model")
    assert (out / "masks-0.2.0/IMG.png").read_bytes() == before != (out / "masks/IMG.png").read_bytes()
    assert "masks-0.2.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("folder", "owner", "task"), [("heads", "fetal-head", "left-ventricle"), ("hearts", "left-ventricle", "fetal-head")]
)
def test_another_task_is_refused_before_the_journal_is_upgraded(older, capsys, folder, owner, task):
    before = files(older / folder), (older / folder / JOURNAL_NAME).read_bytes()
    assert measure(older / folder, HEAD, task=task) == 2
    assert (files(older / folder), (older / folder / JOURNAL_NAME).read_bytes()) == before
    assert f"holds results of {owner}" in capsys.readouterr().err


def test_a_newer_version_s_folder_is_left_alone(older, capsys):
    with closing(sqlite3.connect(older / "heads" / JOURNAL_NAME)) as journal:
        journal.execute("PRAGMA user_version = 99")
    before = files(older / "heads")
    assert (measure(older / "heads", HEAD), files(older / "heads")) == (2, before)
    assert "newer Calipers" in capsys.readouterr().err
