"""results_of_0.2.0.zip holds two output folders that Calipers 0.2.0 wrote from the synthetic samples."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import pytest
from batches import HEAD, HEAD_DICOM, HEARTS, exam_rows, files, measure, rows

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
    cv2.imwrite(str(mask), cv2.imread(str(mask), 0)[::-1, ::-1].copy() // 2)
    (out / "masks/notes.txt").write_text("mine")
    before = files(out)
    assert measure(out, HEAD) == 0
    after = files(out)
    assert [path.read_bytes() for path in out.glob(f"masks/edited_*/{HEAD.name}")] == [before[f"masks/{HEAD.name}"]]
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
        assert float(new[column]) == pytest.approx(float(old[column]), abs=0.05)
    assert Path(table).read_bytes() == (HEARTS / "exams.csv").read_bytes()


def test_a_newer_version_s_folder_is_left_alone(older, capsys):
    with closing(sqlite3.connect(older / "heads" / JOURNAL_NAME)) as journal:
        journal.execute("PRAGMA user_version = 99")
    before = files(older / "heads")
    assert (measure(older / "heads", HEAD), files(older / "heads")) == (2, before)
    assert "newer Calipers" in capsys.readouterr().err
