import numpy as np
import pytest

from calipers.errors import CalipersError
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter, size_filter

TRIANGLE = np.array([[20, 5], [10, 40], [30, 40]])


@pytest.fixture
def pieces():
    """Two pieces of a ventricle, and a larger stray one."""
    mask = np.zeros((50, 90), np.uint8)
    mask[5:15, 12:28] = mask[30:42, 12:28] = mask[5:45, 55:85] = 1
    return mask


def test_the_triangle_drops_a_stray_piece_that_a_size_threshold_keeps(pieces):
    kept = keypoint_triangle_filter(pieces, TRIANGLE)
    assert np.array_equal(kept[:, :50], pieces[:, :50])
    assert not kept[:, 50:].any()
    assert np.array_equal(np.nonzero(size_filter(pieces, 500)), np.nonzero(pieces & ~kept))


def test_a_triangle_off_the_image_keeps_nothing(pieces):
    assert not keypoint_triangle_filter(pieces, TRIANGLE - 100).any()


@pytest.mark.parametrize("keypoints", [TRIANGLE[:2], TRIANGLE * np.nan])
def test_bad_keypoints_are_refused(pieces, keypoints):
    with pytest.raises(CalipersError, match="three finite"):
        keypoint_triangle_filter(pieces, keypoints)


def test_the_hull_of_nothing_is_nothing():
    assert not convex_hull_merge(np.zeros((8, 8))).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_hull_agrees_with_qhull_within_a_pixel(seed):
    from scipy.spatial import ConvexHull

    mask = np.random.default_rng(seed).random((60, 70)) < 0.004
    planes = ConvexHull(np.argwhere(mask)).equations
    outside_px = (np.moveaxis(np.indices(mask.shape), 0, -1) @ planes[:, :2].T + planes[:, 2]).max(axis=-1)
    hull = convex_hull_merge(mask)
    assert hull[outside_px <= 0].all()
    assert not hull[outside_px > 1].any()


def test_the_monai_transforms_compose_and_keep_metadata(pieces):
    import torch
    from monai.data import MetaTensor
    from monai.transforms import Compose

    from calipers.transforms.keypoint_hull_monai import ConvexHullMerged, KeypointTriangleFilterd

    mask = MetaTensor(pieces[None].astype(np.float32), affine=torch.diag(torch.tensor([2.0, 3, 1, 1])))
    steps = Compose([KeypointTriangleFilterd("pred"), ConvexHullMerged("pred")])
    merged = steps({"pred": mask, "keypoints": torch.tensor(TRIANGLE[:, ::-1].copy())})["pred"]
    expected = np.zeros_like(pieces)
    expected[5:42, 12:28] = 1
    assert np.array_equal(merged[0].numpy(), expected)
    assert torch.equal(merged.affine, mask.affine)
