"""What makes the pipeline quick must not change what it measures."""

import numpy as np
import pytest
from tubes import Pipe, tube_scan

from calipers.runtime.model import Model
from calipers.tasks.carotid_wall import TASK
from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.pipeline import find_and_measure
from calipers.transforms.cross_sections import AxialVolume, View, standardise


def follow_middle(pipe):
    """The sections of a 60 mm pipe, and how many the network was asked for."""
    volume = AxialFrame.of(tube_scan([pipe], size_mm=(60, 32, 32), noise=0.02)[0]).volume
    model, calls = Model(TASK, TASK.bundle()), []

    def counted(network, batch, predict=model.predict):
        calls.append(network)
        return predict(network, batch)

    model.predict = counted
    (chain,) = Follower(volume, model).follow(5, volume.middle)
    return chain, len(calls)


def test_a_steady_vessel_needs_few_sections_and_none_is_called_interpolated():
    chain, calls = follow_middle(Pipe(0))
    assert [section.slice for section in chain] == list(range(120))
    assert not any(section.interpolated for section in chain)
    assert calls < 28  # There are 41 levels.


def test_a_short_stenosis_is_not_leapt_over():
    chain, _ = follow_middle(Pipe(0, narrowing=0.5))
    heights = (np.arange(120) + 0.5) * 0.5 - 30
    expected = 3 * (1 - 0.5 * np.exp(-((heights / 4) ** 2)))
    assert [section.lumen.mean() for section in chain] == pytest.approx(expected, abs=0.2)


def test_results_do_not_depend_on_the_number_of_cores():
    image, _ = tube_scan([Pipe(18, forks=True), Pipe(-19, narrowing=0.4)], size_mm=(36, 32, 72))
    one, many = (find_and_measure(image, Model(TASK, TASK.bundle(), cores=cores)) for cores in (1, 8))
    assert one.slice_rows() == many.slice_rows()


@pytest.mark.parametrize("seed", range(8))
def test_a_view_of_a_ramp_is_that_ramp_whatever_the_voxels(seed):
    random = np.random.default_rng(seed)
    spacing, slopes = tuple(random.uniform(0.25, 1.5, 3)), random.uniform(0.5, 1, 3)
    view = View(pixel_mm=0.8, size=16, planes=3, plane_step_mm=4, slab_mm=1.3)

    def ramp(z, y, x):
        return slopes[0] * z[:, None, None] + slopes[1] * y[:, None] + slopes[2] * x

    volume = AxialVolume(ramp(*(np.arange(0, 30, step) for step in spacing)), spacing)
    expected = standardise(ramp(np.array([10, 14, 18]), view.axis(16), view.axis(13)))
    assert view.cut(volume, 14, 13 + 16j) == pytest.approx(expected, abs=0.03)
