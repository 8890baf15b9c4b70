"""The default model on public data that is not part of the project."""

import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest

import calipers
from calipers.core.exam import Exam
from calipers.core.scores import dice
from calipers.datasets.manifest import files_of_split
from calipers.evaluation.scoring import held_out_cases, score_case
from calipers.images import find_inputs, read_image, read_mask
from calipers.runtime.model import Model
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle import TASK, measure_mask
from calipers.tasks.left_ventricle.cases import read_case

PORTABLE_CLIP = "examples_ybr_color.dcm"


def measure(image, **options):
    return calipers.measure("left-ventricle", image, **options)


@pytest.mark.parametrize(("model", "floor"), [("left_ventricle", 0.93), ("left_ventricle_fcn_keypoints", 0.89)])
def test_held_out_patients(real_data, model, floor):
    cases, _ = held_out_cases(cases_for("left-ventricle", real_data / "camus"))
    runner = Model(TASK, TASK.bundle(model))
    assert np.mean([score_case(runner, case).scores["dice"] for case in cases[::7]]) > floor


@pytest.mark.parametrize("view", ["2CH", "4CH"])
def test_a_half_cycle_and_its_first_third(real_data, view):
    stem = real_data / "camus" / "original" / "database_nifti" / "patient0001" / f"patient0001_{view}_half_sequence"
    image = read_image(f"{stem}.nii.gz")
    masks, result = read_mask(f"{stem}_gt.nii.gz", image), measure(image)
    first, *_, last = measure_mask(image, masks).cavities
    assert result.status == "ok"
    assert result.ef_percent == pytest.approx(100 * (1 - last.volume / first.volume), abs=7)
    assert dice(result.mask == 1, masks == 1) > 0.92
    assert measure(image.pixels[:7]).ef_percent is None


def test_labelled_half_cycles_give_their_fractions(real_data):
    errors = []
    for path in (real_data / "camus" / "clips").glob("*CH.nii.gz"):
        image = read_image(path)
        drawn = measure_mask(image, read_mask(str(path).replace(".nii", "_gt.nii"), image))
        errors.append(abs(measure(image).ef_percent - drawn.ef_percent))
    assert len(errors) == 13
    assert np.mean(errors) <= 3.5


def test_a_second_of_diastole_has_no_fraction(real_data):
    pixels = read_image(real_data / "dicom" / "pydicom" / PORTABLE_CLIP).pixels
    assert measure(pixels[9:18]).ef_percent is None


def test_a_heart_whose_beats_differ_is_for_review(real_data):
    """In tamponade the ventricle fills more on each breath out. One filling here is twice the next contractions."""
    result = measure(real_data / "echo_clips" / "cardiac-tamponade_a4c.mp4")
    assert result.status == "review"
    assert "the contractions and fillings give EFs from" in result.reason


@pytest.mark.parametrize("flip", [(), (1,), (2,)], ids=["as it is", "apex down", "mirrored"])
def test_a_portable_scanners_clip(real_data, flip):
    """It has no reference. The ventricle is seen to be smallest near frame 4, and largest near frame 20."""
    result = measure(np.flip(read_image(real_data / "dicom" / "pydicom" / PORTABLE_CLIP).pixels, flip))
    assert result.status == "review"
    assert result.reason == "the clip holds no whole contraction, so the EF is from the ventricle's filling"
    assert (result.es_frame, result.ed_frame) == pytest.approx((4, 20), abs=2)
    assert 50 < result.ef_percent < 75


def test_a_stale_calibration_gives_no_millilitres(real_data):
    result = measure(real_data / "dicom" / "pydicom" / PORTABLE_CLIP)
    assert (result.edv_ml, result.spacing_source[:4]) == (None, "none")


def test_other_anatomy_is_declined(real_data):
    paths = [path for path in find_inputs(real_data / "dicom") if path.name != PORTABLE_CLIP]
    assert {measure(path).status for path in paths} == {"declined"}
    fetal = files_of_split(real_data / "barcelona" / "not_heads.csv", "val") + find_inputs(real_data / "hc18" / "val")
    statuses = [measure(path).status for path in fetal[::2]]
    assert "ok" not in statuses
    assert statuses.count("review") <= 2


@pytest.mark.parametrize(
    ("layout", "count", "spacing_mm"), [("database_nifti", 4, (0.308, 0.308)), ("mhd_2019", 2, (0.308, 0.154))]
)
def test_both_official_layouts(real_data, layout, count, spacing_mm):
    cases = cases_for("left-ventricle", real_data / "camus" / "original" / layout)
    assert [case["phase"] for case in cases] == ["ED", "ES"] * (count // 2)
    image, masks = read_case(cases[0])
    assert image.calibration.spacing_mm == pytest.approx(spacing_mm)
    same = {key: cases[0][key] for key in ("patient", "view", "phase")}
    (listed,) = [case for case in cases_for("left-ventricle", real_data / "camus") if same.items() <= case.items()]
    listed_image, listed_masks = read_case(listed)
    assert measure_mask(image, masks).volume_ml == pytest.approx(
        measure_mask(listed_image, listed_masks).volume_ml, rel=0.02
    )
    assert measure(image).volume_ml == pytest.approx(measure(listed_image).volume_ml, rel=0.05)


@pytest.fixture(scope="module")
def held_out(real_data):
    cases, _ = held_out_cases(cases_for("left-ventricle", real_data / "camus"))
    return [(case["view"], *read_case(case)) for case in cases[::25]]


def test_views_are_recognised_at_one_resolution_and_in_a_mirror(held_out):
    for view, image, _ in held_out:
        small = cv2.resize(image.pixels[0], (224, 224), interpolation=cv2.INTER_AREA)
        spacing_mm = np.multiply(image.calibration.spacing_mm, image.pixels.shape[:0:-1]) / 224
        assert measure(small[:, ::-1], spacing_mm=spacing_mm).view == view


def test_a_ventricle_that_the_sector_cuts_is_seldom_ok(held_out):
    """The aim is 3%, which is one of these 32."""
    statuses = []
    for (_, image, masks), turns in product(held_out, range(4)):
        frame, rows = np.rot90(image.pixels[0], turns).copy(), np.rot90(masks[0] == 1, turns).any(axis=1).nonzero()[0]
        frame[round(rows[-1] - 0.12 * len(rows)) :] = 0
        statuses.append(measure(np.rot90(frame, -turns), spacing_mm=image.calibration.spacing_mm).status)
    assert statuses.count("ok") <= 1
    assert {measure(image).status for _, image, _ in held_out} == {"ok"}


def test_a_study_gives_its_biplane_row_with_no_table(real_data, tmp_path):
    clips = [real_data / "camus" / "clips" / f"patient0005_{view}.nii.gz" for view in ("4CH", "2CH")]
    others = [
        real_data / "echo_clips" / "rv-dilation_psax-d-sign.mp4",
        real_data / "camus/train/patient0005_4CH_ED.jpg",
    ]
    for name, path in zip("abcd", [*clips, *others], strict=True):
        shutil.copy(path, tmp_path / f"{name}{''.join(path.suffixes)}")
    files, (exam,) = calipers.measure_exams("left-ventricle", tmp_path, exam_per_folder=True)
    assert [file.view for file in files] == ["4CH", "2CH", None, "4CH"]
    assert (exam.status, exam.planes, [Path(file).name for file in exam.files]) == ("ok", 2, ["a.nii.gz", "b.nii.gz"])
    labelled = []
    for path, view in zip(clips, ("4CH", "2CH"), strict=True):
        image = read_image(path)
        drawn = Model(TASK).measure_mask(image, read_mask(str(path).replace(".nii", "_gt.nii"), image))
        assert drawn.view == view
        labelled.append(TASK.exam_rule.file(drawn))
    assert exam.ef_percent == pytest.approx(TASK.exam_rule.measure(Exam("x", labelled)).ef_percent, abs=5)
