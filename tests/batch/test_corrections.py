import json
import random
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pydicom
import pytest
import SimpleITK
from batches import (
    HEAD_DICOM,
    HEARTS,
    TRUNK,
    draw,
    draw_at_same_size,
    exam_rows,
    files,
    measure,
    oval,
    oval_px,
    patient,
    rows,
    written_at,
)

import calipers
from calipers.batch import jobs, run
from calipers.batch.journal import JOURNAL_NAME, Journal
from calipers.images import read_image, write_mask
from calipers.images.dicom_writing import write_mr_series
from calipers.runtime.model import Model

OUT, SCAN, MASK = Path("out"), Path("in/scan.png"), Path("out/masks/scan.png")


@pytest.fixture(autouse=True)
def _measured_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    measure(OUT, patient(SCAN, 0).parent)


def again(*words):
    measure(OUT, "in", *words)
    return rows(OUT)[0]


def assert_is_oval(row, width_px=200):
    assert (row["status"], row["outline_source"], row["model"]) == ("ok", "corrected", "")
    assert float(row["hc_px"]) == pytest.approx(oval_px(width_px), abs=2)


def edit_with_itk(path, edit):
    mask = SimpleITK.ReadImage(str(path))
    edited = SimpleITK.GetImageFromArray(edit(SimpleITK.GetArrayFromImage(mask)))
    edited.CopyInformation(mask)
    SimpleITK.WriteImage(edited, str(path))


def paint_with_a_soft_white_brush(path):
    stroke = PIL.Image.fromarray(255 * np.roll(oval(80), 90, axis=1)).filter(PIL.ImageFilter.GaussianBlur(2))
    PIL.Image.fromarray(np.maximum(PIL.Image.open(path), stroke)).save(path)


@pytest.mark.parametrize("edit", [draw, draw_at_same_size])
def test_a_correction_is_the_outline_until_it_is_deleted(edit, monkeypatch, capsys):
    modelled, drawn, stamp = files(OUT), edit(MASK), written_at(OUT, ["masks/scan.png"])
    assert_is_oval(again())
    assert files(OUT)["overlays/scan.jpg"] != modelled["overlays/scan.jpg"]
    assert_is_oval(again())
    assert "1 were already done" in capsys.readouterr().out
    assert (again("--save", "none")["mask"], again("--save", "json")["mask"]) == ("masks/scan.png",) * 2
    row = again("--spacing", "0.3", "--age", "20")
    assert (float(row["hc_mm"]), bool(row["hc_centile"])) == (pytest.approx(0.3 * oval_px(200), abs=0.6), True)
    monkeypatch.setattr(run, "__version__", "99")
    assert_is_oval(again())
    assert (MASK.read_bytes(), written_at(OUT, stamp)) == (drawn, stamp)
    MASK.unlink()
    assert (again()["outline_source"], files(OUT)) == ("model", modelled)


def test_a_mask_that_is_only_saved_again_or_put_back_is_the_model_s():
    modelled = files(OUT)
    PIL.Image.open(MASK).save(MASK, optimize=True)
    assert MASK.read_bytes() != modelled["masks/scan.png"]
    assert (again()["outline_source"], files(OUT)) == ("model", modelled)
    draw(MASK)
    assert_is_oval(again())
    MASK.write_bytes(modelled["masks/scan.png"])
    assert (again()["outline_source"], files(OUT)) == ("model", modelled)


def test_no_output_of_the_model_s_outline_outlasts_a_correction():
    again("--save", "json")
    draw(MASK)
    again("--save", "none")
    assert set(files(OUT)) == {"results.csv", "masks/scan.png"}


@pytest.mark.parametrize("name", ["scan.seg.nrrd", "scan.png.seg.nrrd", "scan.nrrd", "SCAN.nii.gz"])
def test_a_correction_in_another_format_counts(name):
    draw(MASK.with_name(name))
    assert_is_oval(row := again())
    assert (row["mask"], MASK.exists()) == (f"masks/{name}", False)
    draw(MASK)
    assert_is_oval(again())
    drawn = draw(MASK, 180)
    row = again()
    assert (row["status"], row["hc_px"], MASK.read_bytes()) == ("error", "", drawn)
    assert all(words in row["reason"] for words in (f"masks/{name}", "masks/scan.png", "different corrections"))


def test_an_edit_to_a_header_s_data_counts():
    for width_px in (200, 180):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(oval(width_px)), str(MASK.with_suffix(".mhd")))
        assert_is_oval(again(), width_px)


def test_a_mask_under_no_input_s_name_is_pointed_out(capsys):
    draw(MASK.with_name("Segmentation.seg.nrrd"))
    assert again()["outline_source"] == "model"
    assert "1 in masks/ with no input's name, such as masks/Segmentation.seg.nrrd" in capsys.readouterr().out


def test_a_declined_case_can_be_drawn_and_a_measured_one_emptied():
    shutil.copy(TRUNK, "in/trunk.png")
    again()
    draw(MASK.with_name("trunk.png"))
    PIL.Image.new("L", (560, 400)).save(MASK)
    row = again()
    assert (row["status"], row["reason"], row["outline_source"]) == ("declined", "the mask is empty", "corrected")
    assert_is_oval(rows(OUT)[1])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: MASK.write_bytes(MASK.read_bytes()[:200]), "truncated"),
        (lambda: PIL.Image.open(MASK).resize((280, 200)).save(MASK), "its size is 280 x 200"),
        (lambda: PIL.Image.open(MASK).point(lambda value: 3 * value).save(MASK), "the value 3"),
        (lambda: paint_with_a_soft_white_brush(MASK), "white was painted over label values"),
        (lambda: patient(SCAN, 1), "the input has changed"),
    ],
)
def test_a_correction_that_does_not_fit_is_kept_and_never_measured(spoil, cause):
    draw(MASK)
    again()
    spoil()
    kept = MASK.read_bytes()
    for words in ([], ["--save", "none"], []):
        row = again(*words)
        assert (row["status"], row["hc_px"], MASK.read_bytes()) == ("error", "", kept)
        assert "masks/scan.png" in row["reason"] and cause in row["reason"]


def test_the_advice_for_a_changed_input_works():
    draw(MASK)
    patient(SCAN, 1)
    assert "Move it away" in again()["reason"]
    MASK.rename("away.png")
    assert again()["outline_source"] == "model"
    Path("away.png").replace(MASK)
    assert_is_oval(again())


def test_a_stray_mask_is_not_given_to_a_new_input():
    drawn = draw(MASK.with_name("second.png"))
    patient(Path("in/second.png"), 2)
    again()
    assert "nothing says that it was drawn on this input" in rows(OUT)[1]["reason"]
    assert MASK.with_name("second.png").read_bytes() == drawn


def test_a_correction_outlasts_an_input_that_is_away_or_damaged():
    drawn, picture = draw(MASK), SCAN.read_bytes()
    SCAN.unlink()
    assert measure(OUT, SCAN) == 1
    SCAN.write_text("text")
    assert again()["status"] == "error"
    SCAN.write_bytes(picture)
    assert_is_oval(again())
    assert MASK.read_bytes() == drawn


def test_a_case_that_kills_its_worker_can_be_drawn_and_keeps_its_drawing(monkeypatch):
    def with_a_dying_worker(*words):
        with monkeypatch.context() as patch:
            patch.setattr("calipers.batch.local.measure_job", lambda plan, _, job: jobs.failed(plan, job, "died"))
            assert again(*words)["reason"] == "died"

    patient(SCAN, 1)
    with_a_dying_worker()
    draw(MASK)
    with_a_dying_worker("--spacing", "0.2")
    assert_is_oval(again())


def test_a_mask_that_a_crash_left_unrecorded_is_nobody_s_correction(monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", crash)
        assert measure(OUT, patient(SCAN, 1)) == 130
    assert (again()["outline_source"], rows(OUT)[0]["status"]) == ("model", "ok")


def test_a_mask_that_is_saved_during_the_run_is_kept(monkeypatch):
    original = Model.measure
    with monkeypatch.context() as patch:
        patch.setattr(Model, "measure", lambda *given, **options: draw(MASK) and original(*given, **options))
        assert "masks/scan.png was saved by someone else during the run" in again("--spacing", "0.2")["reason"]
    assert_is_oval(again("--spacing", "0.2"))


@pytest.mark.parametrize("what", ["project", "in", "out"])
@pytest.mark.parametrize("carry", [shutil.move, lambda *paths: shutil.copytree(*paths, copy_function=shutil.copy)])
def test_a_moved_or_copied_folder_keeps_its_corrections_and_gains_none(tmp_path, monkeypatch, what, carry):
    patient(Path("in/scan.bmp"), 1)
    again()
    draw(OUT / "masks/scan-bmp.png")
    monkeypatch.chdir(tmp_path)
    places = {"in": Path("project/in"), "out": Path("project/out")}
    carry(places.get(what, what), target := Path("far/away", what))
    places |= {name: target / name for name in places} if what == "project" else {what: target}
    assert measure(places["out"], places["in"]) == 0
    corrected, modelled = rows(places["out"])
    assert_is_oval(corrected)
    assert (modelled["outline_source"], modelled["mask"]) == ("model", "masks/scan.png")


@pytest.mark.parametrize("damage", [Path.unlink, Path.touch, lambda path: path.write_text("text " * 1000)])
def test_the_advice_for_a_lost_journal_works(capsys, damage):
    draw(MASK)
    (OUT / JOURNAL_NAME).write_bytes(b"")
    damage(OUT / JOURNAL_NAME)
    before = files(OUT)
    assert (measure(OUT, "in"), files(OUT)) == (2, before)
    assert "measure into another folder. To keep a corrected mask, then copy it" in capsys.readouterr().err
    measure("new", "in")
    shutil.copy(MASK, Path("new", rows(Path("new"))[0]["mask"]))
    measure("new", "in")
    assert_is_oval(rows(Path("new"))[0])


def test_every_output_is_the_person_s():
    out, words = Path("dicom"), (HEAD_DICOM, "--save", "mask,json,seg,sr,report")
    measure(out, *words)
    (before,) = rows(out)
    edit_with_itk(out / before["mask"], lambda mask: mask | np.roll(mask, 10, axis=2))
    assert measure(out, *words) == 0
    (row,), saved = rows(out), json.loads((out / f"json/{HEAD_DICOM.stem}.json").read_text())
    assert float(row["hc_px"]) == pytest.approx(float(before["hc_px"]) + 20, abs=2)  # Cauchy's formula
    assert (saved["hc_mm"], saved["outline_source"]) == (float(row["hc_mm"]), "corrected")
    assert exam_rows(out)[0]["hc_mm"] == row["hc_mm"]
    seg = pydicom.dcmread(out / "seg" / HEAD_DICOM.name)
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "MANUAL"
    assert np.array_equal(seg.pixel_array, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(out / row["mask"])))[0])
    assert b"Outline submitted by a person" in (out / "sr" / HEAD_DICOM.name).read_bytes()
    assert "from a corrected mask" in (out / "report.html").read_text("utf-8")
    assert calipers.measure_exams("fetal-head", HEAD_DICOM, out=out).files[0].outline_source == "corrected"


def test_a_corrected_clip_changes_its_tables_and_its_exam():
    out, words = Path("hearts"), (HEARTS, "--exams", HEARTS / "exams.csv", "--save", "mask")
    measure(out, *words, task="left-ventricle")
    tables, (exam,) = files(out / "tables"), exam_rows(out)
    edit_with_itk(
        out / rows(out)[0]["mask"], lambda mask: np.where(np.roll(mask, 6, axis=2) == 1, mask, mask * (mask != 1))
    )
    measure(out, *words, task="left-ventricle")
    assert [row["outline_source"] for row in rows(out)] == ["corrected", "model"]
    assert [content != tables[name] for name, content in sorted(files(out / "tables").items())] == [1, 1, 0, 0]
    assert 0.75 < float(exam_rows(out)[0]["edv_ml"]) / float(exam["edv_ml"]) < 0.97


def test_a_series_keeps_its_correction_as_others_come_and_go_in_its_folder():
    def add_series(name, seed):
        voxels = np.random.default_rng(seed).integers(90, 110, (6, 48, 48), np.uint16)
        slices = write_mr_series(Path(name), voxels, np.diag([0.5, 0.5, 1, 1]))
        return [Path(shutil.move(path, f"necks/p1/{name}{path.name}")) for path in slices]

    def corrected_areas():
        measure(out, "necks", "--save", "mask", task="carotid-wall")
        corrected = [row for row in rows(out) if row["outline_source"] == "corrected"]
        return [float(row["left_mean_lumen_area_mm2"] or row["right_mean_lumen_area_mm2"]) for row in corrected]

    out, radius_px = Path("walls"), np.hypot(*np.mgrid[-24:24, -24:24])
    Path("necks/p1").mkdir(parents=True)
    add_series("first", 0)
    assert corrected_areas() == []
    write_mask(np.tile(2 * (radius_px < 11) - (radius_px < 7), (6, 1, 1)), read_image("necks/p1"), out / "masks/p1")
    expected = [pytest.approx(np.pi * 3.5**2, rel=0.1)]
    assert corrected_areas() == expected
    second = add_series("second", 1)
    assert (corrected_areas(), len(rows(out))) == (expected, 2)
    for path in second:
        path.unlink()
    assert (corrected_areas(), len(rows(out))) == (expected, 1)


@pytest.mark.parametrize("seed", range(4))
def test_random_work_against_a_simple_model(tmp_path, monkeypatch, seed):
    """An input keeps one name. A drawing keeps its bytes, and is measured on the picture that it was made for."""
    rng = random.Random(seed)
    possible = [f"in/{folder}{name}" for folder in ("", "p1/", "p2/") for name in ("scan.png", "scan.bmp", "b.png")]
    pictures, seen, names, drawings = {"in/scan.png": 0}, {"in/scan.png": 0}, {}, {}

    def run_and_check(file):
        named = rng.choice([["in"], [Path("in").absolute()], rng.sample(sorted(pictures), len(pictures)), [file]])
        save = rng.choice(["mask,overlay", "overlay"])
        measure(OUT, *named, "--save", save, *rng.choice([[], ["--spacing", "0.2"]]))
        for row in rows(OUT):
            file = Path(row["file"]).absolute().relative_to(Path.cwd()).as_posix()
            path, _, width_px, drawn_on = drawings.get(file, [None] * 4)
            if path and drawn_on != pictures[file]:
                assert (row["status"], row["hc_px"]) == ("error", "")
                continue
            seen[file], stem = pictures[file], row["overlay"].removeprefix("overlays/").removesuffix(".jpg")
            assert names.setdefault(file, stem) == stem
            if path:
                assert_is_oval(row, width_px)
            else:
                assert row["outline_source"] == "model"
                assert float(row["hc_px"]) == pytest.approx(763 * (1 - 0.02 * (pictures[file] % 12)), rel=0.01)
        assert len(set(names.values())) == len(names)
        assert all(path.read_bytes() == content for path, content, *_ in drawings.values())

    for step in range(1, 60):
        action, file = (
            rng.choice(["run", "run", "add", "add", "draw", "draw", "undo", "remove", "copy"]),
            rng.choice(sorted(pictures)),
        )
        if action == "run":
            run_and_check(file)
        elif action == "add":
            pictures[file := rng.choice(possible)] = step
            patient(Path(file), step)
        elif action == "remove" and len(pictures) > 1:
            Path(file).unlink()
            del pictures[file]
        elif action == "draw" and file in names:
            path = (
                drawings[file][0]
                if file in drawings
                else OUT / f"masks/{names[file]}{rng.choice(['.png', '.seg.nrrd'])}"
            )
            drawings[file] = path, draw(path, 120 + 2 * step), 120 + 2 * step, seen[file]
        elif action == "undo" and file in drawings:
            drawings.pop(file)[0].unlink()
        elif action == "copy":
            monkeypatch.chdir(shutil.copytree(".", tmp_path / str(step), copy_function=shutil.copy))
    assert drawings or len(names) > 2
