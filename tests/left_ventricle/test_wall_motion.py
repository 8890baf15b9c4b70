"""Beats follow the picture: speckle with a known stretch, and synthetic clips that freeze or are corrected."""

import cv2
import numpy as np
import pytest

import calipers
from calipers.images import Image
from calipers.phantoms.left_ventricle import Scanner, beating_clip
from calipers.tasks.left_ventricle import measure_mask
from calipers.tasks.left_ventricle.beats import find_strokes
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.cavity_outline import CavityOutline

KEYPOINTS = np.array([[128.0, 60], [98, 196], [158, 196]])
ED, ES = 3, 15


@pytest.fixture(scope="module")
def phantom():
    """One beat with an EF of 60%, and a little before and after it."""
    return beating_clip(np.arange(-ED, 22) / 30, 60, scanner=Scanner(shape=(240, 288), spacing_mm=0.7), seed=3)


def shrinking_speckle(across, along):
    speckle = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 300, (256, 256)), (0, 0), 3).clip(0, 255)
    turn = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    frames, outlines = [], []
    for scale in np.linspace((1, 1), (across, along), 15):
        matrix = np.column_stack([np.diag(scale), 128 * (1 - scale)])
        frames.append(cv2.warpAffine(speckle, matrix, (256, 256)).astype(np.uint8))
        outlines.append(CavityOutline(128 + np.column_stack([36 * np.cos(turn), 68 * np.sin(turn)]) * scale, KEYPOINTS))
    return np.array(frames), outlines


@pytest.mark.parametrize(("across", "along"), [(0.7, 0.85), (1, 0.8), (0.9, 1), (1.2, 1.1)])
def test_tracking_gives_the_volume_of_a_known_stretch(across, along):
    frames, outlines = shrinking_speckle(across, along)
    volumes = WallMotion(Image.from_array(frames), KEYPOINTS).relative_volumes(outlines)
    assert volumes[-1] == pytest.approx(across**2 * along, rel=0.03)


@pytest.mark.parametrize(
    ("shown", "runs"),
    [
        pytest.param([0, 0, 1, 1, 2, 2, 3, 3], [[0, 2, 4, 6]], id="twice the frame rate"),
        pytest.param([0, 1, 2, 2, 3, 4, 5, 5], [[0, 1, 2, 4, 5, 6]], id="a little faster"),
        pytest.param([0, 1, 2, 2, 2, 2, 6, 7, 8], [[0, 1, 2], [6, 7, 8]], id="stalled"),
        pytest.param([0, 1, 2, *[3] * 20], [[0, 1, 2, 3]], id="frozen"),
    ],
)
def test_repeats_are_left_out_and_a_freeze_ends_a_run(phantom, shown, runs):
    noise = np.random.default_rng(0).integers(0, 2, (len(shown), *phantom[0].shape[1:]), np.uint8)  # of compression
    motion = WallMotion(Image.from_array(phantom[0][shown] | noise), KEYPOINTS)
    assert [run.tolist() for run in motion.runs(np.ones(len(shown), bool), [])] == runs


@pytest.mark.parametrize("at", range(ED + 2, ES + 4, 2))
def test_a_clip_that_freezes_is_never_confidently_wrong(phantom, at):
    frames = np.arange(len(phantom[0]))
    for shown in (np.minimum(frames, at), np.r_[frames[:at], [at] * 7, frames[at + 7 :]]):
        result = calipers.measure("left-ventricle", phantom[0][shown])
        assert result.status == "review" or result.ef_percent == pytest.approx(60, abs=5)
        assert result.status == "ok" or at <= ES


def test_a_filling_is_measured_but_remarked_on():
    frames, _ = beating_clip(np.arange(8, 35) / 30, 60, scanner=Scanner(shape=(240, 288), spacing_mm=0.7))
    result = calipers.measure("left-ventricle", frames)
    assert (result.status, result.ef_percent) == ("review", pytest.approx(60, abs=3))
    assert "filling" in result.reason


def test_an_outline_that_shrinks_while_the_walls_rest_is_doubted():
    volumes = 100 - 50 * np.sin(np.linspace(0, np.pi, 30)) ** 2
    stroke, _ = find_strokes(volumes, None, volumes**0.1)
    assert "does not follow the walls" in stroke.doubt


@pytest.mark.parametrize(
    ("frame", "edit", "sign"), [(ES, cv2.dilate, -1), (ES, cv2.erode, 1), (ED, cv2.dilate, 1), (9, cv2.erode, 0)]
)
def test_a_corrected_frame_keeps_the_beat_and_moves_the_fraction_its_own_way(phantom, frame, edit, sign):
    image, masks = Image.from_array(phantom[0], 0.7), (phantom[1] == 1).astype(np.uint8)
    before = measure_mask(image, masks)
    masks[frame] = edit(masks[frame], np.ones((9, 9), np.uint8))
    after = measure_mask(image, masks)
    assert (after.status, after.beat_count) == ("ok", 1)
    assert (after.ed_frame, after.es_frame) == pytest.approx((ED, ES), abs=1)
    assert np.sign(after.ef_percent - before.ef_percent) == sign
