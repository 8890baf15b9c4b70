"""What only looks like a head, and heads that cannot be trusted."""

import cv2
import numpy as np
import pytest

import calipers
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_head import random_head
from calipers.tasks import get_task


def outlined(picture, ellipse, width_px):
    return cv2.polylines(picture.copy(), [np.rint(ellipse.points()).astype(np.int32)], True, 255, width_px)


@pytest.mark.parametrize("width_px", [2, 6])
@pytest.mark.parametrize("seed", range(2))
def test_a_drawn_ellipse_makes_no_head_of_an_abdomen_or_of_nothing(seed, width_px):
    picture, ellipse = random_abdomen(seed)
    for ground in (picture, 0 * picture):
        assert calipers.measure("fetal-head", outlined(ground, ellipse, width_px)).status == "declined"


def test_a_head_under_a_drawn_ellipse_is_still_a_head():
    picture, ellipse = random_head(0)
    result = calipers.measure("fetal-head", outlined(picture, ellipse, 2))
    assert (result.status, result.hc_px) == ("ok", pytest.approx(ellipse.perimeter, rel=0.02))


@pytest.mark.parametrize("model", get_task("fetal-head").bundles)
def test_a_second_head_is_noticed(model):
    result = calipers.measure("fetal-head", np.hstack([random_head(seed, 400, 400)[0] for seed in (0, 1)]), model=model)
    assert "second head" in result.reason


@pytest.mark.parametrize("level", [40, 200])
def test_a_menu_over_a_head_is_noticed(level):
    picture, ellipse = random_head(0)
    menu = picture[:, round(ellipse.center_x + 0.4 * ellipse.semi_major) :]
    menu[:] = level
    for y in range(20, 400, 30):
        cv2.putText(menu, "Patient  Probe  Review", (6, y), 0, 0.6, 255 - level)
    assert "covers part of the head" in calipers.measure("fetal-head", picture).reason
