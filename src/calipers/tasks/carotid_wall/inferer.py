"""The carotid bundle's inferer."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from calipers.runtime.inferer import Inferer
from calipers.runtime.networks import Predict
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.lumen_map import LumenMap
from calipers.transforms.cross_sections import AxialVolume, View
from calipers.transforms.raster import Raster

_VESSEL_FROM = 0.2  # low enough to keep a wall's soft edge


class CarotidInferer(Inferer):
    """Give the `segmenter`'s probabilities of lumen and whole vessel, wherever the `locator` sees a carotid.

    Args:
        locator: With `segmenter`, what that network sees: the attributes of `View`.
    """

    def __init__(self, locator: Mapping[str, Any], segmenter: Mapping[str, Any]) -> None:
        self.locator, self.segmenter = View(**locator), View(**segmenter)

    def infer(self, image: Raster, predict: Predict, around: tuple[int, complex] | None = None) -> Raster:
        """With `around`, a slice and a place in an `AxialVolume.raster`, only that one cross-section is segmented."""
        if around:
            return self._section(AxialVolume.of(image), predict, *around)
        frame = AxialFrame.of(image.image())
        volume = frame.volume
        probabilities = np.zeros((len(image.values), 2, *image.values.shape[2:]), np.float32)
        for index, place in LumenMap(volume, predict, self.locator).centres(len(volume.voxels)):
            section = self._section(volume, predict, index, place)
            pasting = volume.raster.window_on(section.affine)
            for channel, values in enumerate(_middle_vessel(section.values[0])):
                plane = frame.axial(probabilities[:, channel])[index]
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                np.maximum(plane, cv2.warpAffine(values, pasting.matrix, plane.shape[::-1], flags=flags), out=plane)
        return image.with_values(probabilities)

    def _section(self, volume: AxialVolume, predict: Predict, index: int, centre: complex) -> Raster:
        view = self.segmenter
        z_mm = index * volume.spacing_mm[0]
        probabilities = predict("segmenter", view.cut(volume, z_mm, centre)[None])[0]
        affine = np.diag([-view.pixel_mm, -view.pixel_mm, volume.spacing_mm[0], 1])
        affine[:3, 3] = -view.axis(centre.real)[0], -view.axis(centre.imag)[0], z_mm
        return Raster(probabilities, affine, {"calibrated": True})


def _middle_vessel(probabilities: np.ndarray) -> np.ndarray:
    """The segmenter outlines any artery in its view, and only the one in the middle is the locator's."""
    _, vessels = cv2.connectedComponents((probabilities[1] > _VESSEL_FROM).view(np.uint8))
    return probabilities * (vessels == vessels[len(vessels) // 2, len(vessels) // 2])
