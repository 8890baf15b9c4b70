import numpy as np
import pytest

from calipers.transforms.ventricle_keypoints import close_window
from calipers.transforms.windows import Window


@pytest.mark.parametrize("seed", range(6))
def test_a_close_view_shows_any_ventricle_upright_and_centred(seed):
    random = np.random.default_rng(seed)
    keypoints, pixel_size = random.uniform(0, 500, (3, 2)), tuple(random.uniform(0.2, 1, 2))
    apex, *roots = close_window(keypoints, pixel_size, (200, 100)).from_frame(keypoints)
    assert apex == pytest.approx([49.5, 23.5])
    assert np.mean(roots, axis=0) == pytest.approx([49.5, 115.5])


def test_a_shrunk_spot_maps_back_to_where_it_was():
    rows, columns = np.indices((700, 500))
    frame = np.exp(-((columns - 310.3) ** 2 + (rows - 120.6) ** 2) / 200).astype(np.float32)
    view = Window.whole(frame.shape, (96, 96), (0.3, 0.15))
    pixels = view.sample(frame)
    centre = (np.indices(pixels.shape)[::-1] * pixels).sum(axis=(1, 2)) / pixels.sum()
    assert view.to_frame(centre) == pytest.approx([310.3, 120.6], abs=0.1)
