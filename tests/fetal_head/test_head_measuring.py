"""The shipped models on synthetic heads, whose true ellipse is known."""

import cv2
import nibabel
import numpy as np
import pytest

import calipers
from calipers.images import Image
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_head import head_phantom, random_head
from calipers.tasks import get_task
from calipers.transforms.ellipse import Ellipse

TRUE = Ellipse(281.3, 203.6, 152.0, 121.0, 0.2)
PICTURE = head_phantom(TRUE, 400, 560, seed=2)
every_model = pytest.mark.parametrize("model", get_task("fetal-head").bundles)


def measure(image, **options):
    return calipers.measure("fetal-head", image, **options)


@pytest.fixture(scope="module")
def bare():
    return measure(PICTURE, spacing_mm=0.2)


@every_model
@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_phantom_is_measured(model, seed):
    picture, truth = random_head(seed)
    result = measure(picture, spacing_mm=0.2, model=model)
    assert (result.status, result.model) == ("ok", model)
    expected = (0.2 * truth.perimeter, 0.4 * truth.semi_minor, 0.4 * truth.semi_major)
    assert (result.hc_mm, result.bpd_mm, result.ofd_mm) == pytest.approx(expected, rel=0.02)
    assert (result.center_x_px, result.center_y_px) == pytest.approx(tuple(truth.center), abs=2)
    assert np.mean(result.mask[0] == truth.mask(*picture.shape)) > 0.99


NOT_HEADS = {
    "black": np.zeros((400, 560), np.uint8),
    "white": np.full((400, 560), 255, np.uint8),
    "noise": np.random.default_rng(0).integers(0, 256, (400, 560), np.uint8),
    "trunk": head_phantom(TRUE, 400, 560, seed=3, skull=False),
    "text": cv2.putText(np.zeros((400, 560), np.uint8), "NO SIGNAL", (40, 220), 0, 2.5, 255, 6),
    "one pixel": np.ones((1, 1), np.uint8),
}


@every_model
@pytest.mark.parametrize("kind", NOT_HEADS)
def test_what_is_not_a_head_is_declined_without_numbers(model, kind):
    result = measure(NOT_HEADS[kind], spacing_mm=0.2, model=model)
    assert (result.status, result.hc_mm, result.hc_px, result.mask) == ("declined", None, None, None)


@every_model
@pytest.mark.parametrize("by", ["the frame", "a margin"])
def test_a_cut_off_head_needs_review(model, by):
    picture = PICTURE[:, :385] if by == "the frame" else PICTURE * (np.arange(560) < 385)
    result = measure(picture, model=model)
    assert result.status == "review"
    assert "cut off" in result.reason


def test_a_misshapen_skull_is_not_ok():
    y, x = np.mgrid[:400, :560].astype(np.float32)
    swell = 1 + 0.12 * np.cos(3 * np.arctan2(y - 200, x - 280))
    assert (
        measure(cv2.remap(PICTURE, 280 + (x - 280) * swell, 200 + (y - 200) * swell, cv2.INTER_LINEAR)).status != "ok"
    )


@pytest.mark.parametrize("spacing_mm", [0.02, 1.0])
def test_an_impossible_size_needs_review(spacing_mm):
    result = measure(PICTURE, spacing_mm=spacing_mm)
    assert result.status == "review"
    assert "pixel size" in result.reason


@pytest.mark.parametrize(
    "change",
    [np.fliplr, np.flipud, np.transpose, lambda picture: picture / 255, lambda picture: np.dstack([picture] * 3)],
    ids=["mirrored", "upside down", "transposed", "floats", "RGB"],
)
def test_storage_does_not_change_the_measurement(bare, change):
    assert measure(change(PICTURE), spacing_mm=0.2).hc_mm == pytest.approx(bare.hc_mm, rel=0.004)


@pytest.mark.parametrize(("x", "y"), [(0.5, 0.5), (4, 4), (1, 0.6), (0.55, 1.5)])
def test_the_pixel_grid_does_not_change_the_measurement(bare, x, y):
    resized = cv2.resize(PICTURE, None, fx=x, fy=y, interpolation=cv2.INTER_AREA if x * y < 1 else cv2.INTER_LINEAR)
    result = measure(resized, spacing_mm=(0.2 / x, 0.2 / y))
    assert (result.hc_mm, result.bpd_mm) == pytest.approx((bare.hc_mm, bare.bpd_mm), rel=0.007)
    assert (result.center_x_px + 0.5) / x - 0.5 == pytest.approx(bare.center_x_px, abs=0.7)


@pytest.mark.parametrize(("rows", "columns", "grey"), [(600, 800, 0), (1080, 1920, 0), (768, 1024, 70)])
def test_a_scanner_screen_measures_as_the_bare_picture(bare, rows, columns, grey):
    screen = np.full((rows, columns), grey, np.uint8)
    screen[150:550, 200:760] = PICTURE
    for line, text in enumerate(["GENERAL HOSPITAL  OB 2/3 TRIM  C5-1  MI 1.1", "Gn 62  DR 55", "Map 3", "FR 28Hz"]):
        cv2.putText(screen, text, (10, 40 + 45 * line), cv2.FONT_HERSHEY_DUPLEX, 0.9, 255, 2)
    result = measure(screen, spacing_mm=0.2)
    assert result.status == "ok"
    assert result.hc_mm == pytest.approx(bare.hc_mm, rel=0.003)
    assert (result.center_x_px - 200, result.center_y_px - 150) == pytest.approx(
        (bare.center_x_px, bare.center_y_px), abs=0.7
    )


def test_containers_give_one_answer(bare, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    nibabel.save(nibabel.Nifti1Image(PICTURE.T, np.diag([0.2, 0.2, 1, 1])), tmp_path / "a.nii.gz")
    write_ultrasound(tmp_path / "IM0001", PICTURE, 0.2)
    results = [
        measure(tmp_path / "a.png", spacing_mm=0.2),
        measure(tmp_path / "a.nii.gz"),
        measure(tmp_path / "IM0001"),
    ]
    assert [result.hc_mm for result in results] == pytest.approx([bare.hc_mm] * 3, rel=1e-6)


def test_another_modality_is_declined():
    result = measure(Image(PICTURE[None], modality="MR"))
    assert (result.status, result.hc_px) == ("declined", None)


def test_a_known_age_gives_the_centile():
    at_20_weeks = measure(PICTURE, spacing_mm=0.2, age_days=140)
    assert at_20_weeks.hc_z_score == pytest.approx((at_20_weeks.hc_mm - 172.5) / 7.45, abs=0.02)
    assert measure(PICTURE, spacing_mm=0.2, age_days=161).hc_centile < 1
    with pytest.raises(calipers.CalipersError, match="weeks"):
        measure(PICTURE, age_days=20)


def test_a_clip_gives_its_clearest_frame_for_review(bare):
    result = measure(np.stack([NOT_HEADS["trunk"], NOT_HEADS["black"], PICTURE, NOT_HEADS["noise"]]), spacing_mm=0.2)
    assert (result.status, result.frame, result.hc_mm) == ("review", 2, bare.hc_mm)
    assert result.mask.any(axis=(1, 2)).tolist() == [False, False, True, False]
