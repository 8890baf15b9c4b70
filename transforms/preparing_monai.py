"""The dictionary transforms that prepare an image for our inferers."""

from collections.abc import Hashable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import cv2
import numpy as np

from calipers.images import Image, read_image, to_uint8
from calipers.transforms.raster import Raster
from calipers.transforms.step import Data, Step
from calipers.transforms.windows import Window


class ReadImaged(Step):
    """Read any of Calipers' formats as a grey `MetaTensor`, whose affine has the true pixel size.

    MONAI's readers miss an ultrasound file's calibration. An image that is already loaded is only made grey.

    Example:
        >>> ReadImaged("image")({"image": "head.dcm"})["image"].pixdim
    """

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        source = read_image(data[key]) if isinstance(data[key], (str, PathLike)) else data[key]
        if isinstance(source, Raster):
            return {}
        raster = Raster.of(source)
        grey = raster if isinstance(source, Image) else Raster.of(raster.image())
        return {key: grey.tensor}


class ScaleGreyLevelsd(Step):
    """Bring grey levels to 0 to 255. Eight-bit levels stay, and any other range is stretched over the whole clip.

    Example:
        >>> ScaleGreyLevelsd("image")({"image": sixteen_bit_picture})["image"].max()
    """

    def apply(self, raster: Raster, data: Data) -> Raster:
        return raster if raster.values.dtype == np.uint8 else raster.with_values(to_uint8(raster.grey)[:, None])


@dataclass
class SquarePixelsd(Step):
    """Stretch a picture whose pixels are not square, so that the anatomy has its true shape.

    Args:
        max_stretch: The most that an axis is stretched by.

    Example:
        >>> Compose([ReadImaged("image"), SquarePixelsd("image")])({"image": "head.dcm"})
    """

    max_stretch: float = 8.0

    def apply(self, raster: Raster, data: Data) -> Raster:
        shape, sizes = raster.values.shape[2:], raster.pixel_size[::-1]
        rows, columns = (
            round(count * min(size / min(sizes), self.max_stretch)) for count, size in zip(shape, sizes, strict=True)
        )
        if (rows, columns) == shape:
            return raster
        frames = [cv2.resize(frame, (columns, rows), interpolation=cv2.INTER_LINEAR) for frame in raster.grey]
        return raster.with_values(np.stack(frames)[:, None], Window(np.eye(2, 3), shape).resized((rows, columns)))
