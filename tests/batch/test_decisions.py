"""Decisions on a finished run. The heads are synthetic, and a corrected one is an oval whose size is known."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batches import HEAD_DICOM, HEARTS, TRUNK, draw, exam_rows, files, measure, oval, oval_px, patient, rows

from calipers.batch import run
from calipers.batch.review import Review
from calipers.datasets.cases import labelled_cases, read_labelled
from calipers.errors import CalipersError
from calipers.images import read_image
from calipers.tasks import get_task

OPTIONS = "--spacing", "0.3", "--exam-per-folder", "--save", "mask,overlay,report"


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["visit1/a", "visit1/b", "visit2/c"]):
        patient(tmp_path / f"scans/{name}.png", number)
    shutil.copy(TRUNK, "scans/visit2/trunk.png")
    measure("results", "scans", *OPTIONS)
    return tmp_path / "results"


def opened(out):
    return Review(out, Review.record_in(out))


def decide(review, stem, verdict, mask=None, by="first reader", options=None, **more):
    image, content = review.read(stem)
    if mask is None:
        mask = review.model.measure(image).mask if verdict == "accepted" else None
    mask = np.zeros_like(image.pixels) if mask is None else mask.reshape(image.pixels.shape)
    drawn_by = {"model": review.plan.bundle.name, "weights": review.model.weights_id}
    review.decide(stem, content, mask, verdict=verdict, by=by, options=options or {}, **drawn_by, **more)


def decide_three(out):
    review = opened(out)
    decide(review, "visit1/a", "corrected", oval(300))
    decide(review, "visit1/b", "rejected", by="=second reader", note="oblique")
    decide(review, "visit2/c", "accepted")
    return review


def test_the_tables_and_the_report_follow_each_decision(out):
    before = rows(out)
    decide_three(out)
    a, b, c, trunk = rows(out)
    assert float(a["hc_mm"]) == pytest.approx(0.3 * oval_px(300), rel=0.002)
    assert [a[name] for name in ("status", "decision", "decided_by", "outline_source")] == [
        "ok", "corrected", "first reader", "corrected",
    ]  # fmt: skip
    assert (b["status"], b["reason"], b["hc_mm"]) == ("declined", "rejected in review: oblique", "")
    assert not b["decided_by"].startswith("=")
    assert (c, trunk) == ({**before[2], "decision": "accepted", "decided_by": "first reader"}, before[3])
    first, second = exam_rows(out)
    assert (first["hc_mm"], first["decision"]) == (a["hc_mm"], "1 corrected, 1 rejected")
    assert (second["hc_mm"], second["decided_by"]) == (c["hc_mm"], "first reader")
    assert f"HC {float(a['hc_mm']):.1f} mm" in (page := (out / "report.html").read_text(encoding="utf-8"))
    assert "corrected by first reader" in page and "rejected by =second reader" in page


def test_a_later_run_writes_what_the_review_wrote(out):
    decide_three(out)
    written = files(out)
    for path in out.parent.glob("scans/*/*"):
        path.touch()  # so that each is measured again
    measure("results", "scans", *OPTIONS)
    assert files(out) == written


def test_decisions_outlast_another_model_and_pixel_size(out, tmp_path):
    review = decide_three(out)
    before = rows(out)
    shutil.copytree(review.plan.bundle.folder, tmp_path / "mine")
    measure("results", "scans", "--spacing", "0.15", "--model", tmp_path / "mine", "--save", "none")
    for old, new in zip(before[:3], rows(out), strict=False):
        assert [new[name] for name in ("decision", "decided_by", "model")] == [
            old["decision"],
            old["decided_by"],
            "fetal_head",
        ]
        assert float(new["hc_mm"] or 0) == pytest.approx(float(old["hc_mm"] or 0) / 2, rel=0.002)
    with pytest.raises(CalipersError, match="has been measured again"):
        decide(review, "visit1/a", "accepted")


def test_the_reviewed_cases_can_be_trained_on_from_anywhere(out, monkeypatch):
    task = decide_three(out).task
    monkeypatch.chdir(out)
    corrected, accepted = labelled_cases(task, out)
    image, mask = read_labelled(corrected, task.labels)
    np.testing.assert_array_equal(mask[0], oval(300))
    assert (image.path.name, image.calibration.spacing_mm) == ("a.png", (0.3, 0.3))
    assert accepted["image"].endswith("c.png") and accepted["patient"] != corrected["patient"]
    with pytest.raises(CalipersError, match="labels for fetal-head, not for fetal-abdomen"):
        labelled_cases(get_task("fetal-abdomen"), out)


def test_a_replaced_or_withdrawn_mask_is_kept(out):
    before, review = rows(out), opened(out)
    draw(out / "masks/visit1/a.seg.nrrd", 260)
    decide(review, "visit1/a", "corrected", oval(300))
    review.withdraw("visit1/a")
    areas = sorted(read_image(path).pixels.sum() for path in (out / "earlier-masks/visit1").iterdir())
    assert (areas, rows(out)) == ([oval(260).sum(), oval(300).sum()], before)
    assert not (out / "reviewed.csv").exists()


def test_a_mask_that_is_changed_or_deleted_afterwards_is_no_longer_that_persons(out):
    before = rows(out)
    decide_three(out)
    draw(out / "masks/visit1/a.png", 260)
    (out / "masks/visit2/c.png").unlink()
    for _ in range(2):  # the model's mask is back after the first
        measure("results", "scans", *OPTIONS)
        a, _, c, _ = rows(out)
        assert (a["decided_by"], a["outline_source"], c) == ("", "corrected", before[2])
        assert float(a["hc_px"]) == pytest.approx(oval_px(260), rel=0.002)


@pytest.mark.parametrize("verdict", ["accepted", "rejected"])
def test_a_decision_never_passes_to_another_picture(out, verdict):
    review = opened(out)
    _, content = review.read("visit1/a")
    decide(review, "visit1/a", verdict)
    patient(out.parent / "scans/visit1/a.png", 7)
    with pytest.raises(CalipersError, match="changed since it was opened"):
        review.decide("visit1/a", content, oval(300)[None], verdict="corrected", by="a reader", options={})
    assert review.kept("visit1/a", *review.read("visit1/a")) is None
    measure("results", "scans", *OPTIONS)
    assert (rows(out)[0]["status"], rows(out)[0]["decision"]) == ("error", "")
    decide(opened(out), "visit1/a", "corrected", oval(300))
    assert rows(out)[0]["status"] == "ok"


def test_accepting_leaves_an_impossible_size_in_doubt(tmp_path):
    measure(tmp_path, HEAD_DICOM, "--spacing", "2")
    decide(opened(tmp_path), HEAD_DICOM.stem, "accepted")
    assert [(row["status"], row["decision"], row["hc_mm"]) for row in rows(tmp_path)] == [("review", "accepted", "")]


def test_a_decision_that_a_locked_table_held_up_is_written_later(out, monkeypatch):
    def locked(*arguments):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patched, pytest.raises((CalipersError, OSError)):
        patched.setattr(run, "write_table", locked)
        decide(opened(out), "visit1/a", "corrected", oval(300))
    opened(out)
    assert rows(out)[0]["decision"] == "corrected"


def test_results_that_moved_with_their_inputs_are_found(out, tmp_path):
    for name in ("scans", "results"):
        shutil.move(name, (tmp_path / "laptop").mkdir(exist_ok=True) or tmp_path / "laptop")
    os.chdir(Review.record_in(moved := tmp_path / "laptop/results").working_folder)
    decide(opened(moved), "visit1/a", "corrected", oval(300))
    assert [row["status"] for row in rows(moved)] == ["ok", "ok", "ok", "declined"]


def test_a_persons_beats_are_kept_with_the_decision(tmp_path):
    clip = shutil.copy(HEARTS / "synthetic_heart_4ch.dcm", tmp_path)
    measure(tmp_path / "out", clip, task="left-ventricle")
    review = opened(tmp_path / "out")
    found = review.model.measure(read_image(clip))
    ed, es = found.ed_frame, found.es_frame - 4
    decide(review, "synthetic_heart_4ch", "corrected", found.mask, options={"beats": [[ed, es]]})
    os.utime(clip)
    measure(tmp_path / "out", clip, task="left-ventricle")
    (row,) = rows(tmp_path / "out")
    expected = 100 * (1 - found.cavities[es].volume / found.cavities[ed].volume)
    assert (row["es_frame"], row["beat_count"], float(row["ef_percent"])) == (
        str(es),
        "1",
        pytest.approx(expected, abs=1),
    )
    assert expected < found.ef_percent - 5


def test_a_folder_with_no_finished_run_is_refused_untouched(tmp_path):
    with pytest.raises(CalipersError, match="not a folder of results"):
        Review.record_in(tmp_path)
    assert not list(tmp_path.iterdir())


def test_results_of_an_earlier_version_are_left_for_measure_to_upgrade(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results_of_0.2.0.zip"), tmp_path)
    journal = next(tmp_path.rglob(".calipers-journal"))
    before = journal.read_bytes()
    with pytest.raises(CalipersError, match="an earlier version; give the same `calipers measure` command again"):
        Review.record_in(journal.parent)
    assert journal.read_bytes() == before
