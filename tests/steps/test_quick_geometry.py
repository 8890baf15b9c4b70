"""The quick ways to sample and to fill give just what the plain ways do."""

import numpy as np
import pytest
from matplotlib.path import Path

from calipers.transforms.contours import fill_contour
from calipers.transforms.windows import Window


@pytest.mark.parametrize("seed", range(30))
def test_frames_sampled_together_are_as_if_sampled_alone(seed):
    rng = np.random.default_rng(seed)
    frames = rng.integers(256, size=(rng.integers(1, 10), 90, 120), dtype=np.uint8)
    linear = rng.normal(size=(2, 2)) * rng.choice([0.4, 1, 3])
    window = Window.through(linear, (28, 20), np.array([10, 14]), rng.uniform(-40, 160, 2))
    np.testing.assert_array_equal(window.sample_each(frames), [window.sample(frame) for frame in frames])


@pytest.mark.parametrize("seed", range(20))
def test_a_star_that_runs_off_the_mask_fills_the_centres_inside_it(seed):
    rng = np.random.default_rng(seed)
    spokes = rng.uniform(3, 45, 25) * np.exp(2j * np.pi * np.arange(25) / 25)
    contour = spokes.view(float).reshape(-1, 2) + rng.uniform(-20, 80, 2)
    mask = np.ones((50, 70), np.uint8)
    fill_contour(mask, contour, 2)
    inside = Path(contour).contains_points(np.argwhere(mask)[:, ::-1])
    np.testing.assert_array_equal(mask.ravel(), 1 + inside)
