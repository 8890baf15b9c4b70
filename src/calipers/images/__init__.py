"""Images, their calibration and their masks. Importing this loads only NumPy and OpenCV."""

from calipers.images.calibration import Calibration, Region, Spacing, as_spacing
from calipers.images.finding import find_inputs, source_files
from calipers.images.formats import image_stem
from calipers.images.grey import to_uint8
from calipers.images.image import Image, voxel_sizes
from calipers.images.masks import mask_suffix, read_mask, write_mask
from calipers.images.reading import read_image
from calipers.images.spacing_table import SpacingTable

__all__ = [
    "Calibration",
    "Image",
    "Region",
    "Spacing",
    "SpacingTable",
    "as_spacing",
    "find_inputs",
    "image_stem",
    "mask_suffix",
    "read_image",
    "read_mask",
    "source_files",
    "to_uint8",
    "voxel_sizes",
    "write_mask",
]
