"""Telling where a scanner cut the ultrasound short from where echoes fade."""

import cv2
import numpy as np
import pytest

from calipers.transforms.borders import meets_border, straight_edge_share
from calipers.transforms.ellipse import Ellipse

ROWS = np.arange(40, 160, 4.0)
STARTS, STOPS = (np.column_stack([0 * ROWS + x, ROWS]) for x in (80, 120))
REGION = Ellipse(100, 100, 60, 50, 0.3)
seeded = pytest.mark.parametrize("seed", range(4))


def speckle(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((200, 200)), (0, 0), 1.5)
    return np.clip(110 + 25 * noise / noise.std(), 0, 255).astype(np.uint8)


@seeded
@pytest.mark.parametrize("level", [0, 35, 255])
def test_a_compressed_margin_is_a_border_and_a_straight_edge(seed, level):
    picture = speckle(seed)
    picture[:, 100 + seed :] = level
    picture = cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1], cv2.IMREAD_GRAYSCALE)
    assert meets_border(picture, STARTS, STOPS).mean() > 0.8
    assert straight_edge_share(picture, REGION) > 0.8
    assert straight_edge_share(picture.T, REGION) > 0.8


@seeded
def test_echoes_that_fade_into_black_fluid_are_neither(seed):
    picture = (speckle(seed) / (1 + np.exp((np.arange(200) - 100) / 2))).astype(np.uint8)
    assert meets_border(picture, STARTS, STOPS).mean() < 0.1
    assert straight_edge_share(picture, REGION) < 0.25


def test_the_frame_is_a_border_and_a_region_beyond_it_has_no_edge():
    assert meets_border(speckle(0)[:, :100], STARTS, STOPS).all()
    assert straight_edge_share(speckle(0), REGION.scaled(1.0, -300)) == 0
