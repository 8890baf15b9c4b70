"""Smoothing a clip's logits in time."""

from types import SimpleNamespace

import numpy as np
import pytest

from calipers.tasks.left_ventricle.temporal_smoothing import Agreement, smoothed
from calipers.transforms.raster import Raster

FRAMES = 20


@pytest.mark.parametrize("stray", [5, 10, 15])
def test_one_stray_frame_does_not_switch_the_smoothing_off(stray):
    true_areas = 850 + 150 * np.cos(np.linspace(0, np.pi, FRAMES))
    areas = true_areas.copy()
    areas[stray] -= 180
    prediction = Raster(areas.reshape(FRAMES, 1, 1, 1), np.eye(4), {"keypoints": np.zeros((FRAMES, 3, 2))})
    motion = SimpleNamespace(is_repeat=np.zeros(FRAMES, bool), runs=lambda seen, cuts: [np.arange(FRAMES)])
    result = smoothed(prediction, Agreement(areas, np.ones(FRAMES - 1)), motion)
    assert abs(result.values.ravel() - true_areas).max() < 180 / 2
