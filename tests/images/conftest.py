import numpy as np
import pytest


@pytest.fixture
def picture():
    """A smooth 48 x 80 picture with no symmetry."""
    y, x = np.mgrid[:48, :80]
    return (20 + x + 120 * np.exp(-((x - 55) ** 2 + (y - 15) ** 2) / 150)).astype(np.uint8)


@pytest.fixture
def clip(picture):
    """Five frames, each brighter than the one before."""
    return np.stack([picture + np.uint8(12 * index) for index in range(5)])
