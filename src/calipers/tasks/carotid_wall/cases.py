"""Labelled necks: the challenges' folders of contours, masks of scans, and 2D crops."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from calipers.core.dataset import Case, DataLayout
from calipers.datasets.cases import read_case_image
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, read_mask
from calipers.images.folders import image_files
from calipers.tasks.carotid_wall.cascade import is_artery_folder, read_cascade
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.labels import Contours, LabelledScan
from calipers.transforms.cross_sections import standardise
from calipers.transforms.vessel_sections import LUMEN, WALL, sections_in_mask

CROP_PX = 64


def _challenge_cases(folder: Path) -> list[Case]:
    """Each folder that has contour files is one patient's scan."""
    files = (path for path in folder.rglob("*.[qQ][vV][sSjJ]") if not path.name.startswith("."))
    folders = sorted({path.parent.parent if is_artery_folder(path.parent) else path.parent for path in files})
    images = [found[0] if len(found := image_files(case)) == 1 else case for case in folders]
    return [
        {"image": str(image), "label": str(case), "patient": case.resolve().name}
        for image, case in zip(images, folders, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class LabelledCrop:
    """A fully labelled 2D picture around one ring, with no scale. It can train and test the segmenter alone."""

    pixels: np.ndarray
    mask: np.ndarray

    def image(self, planes: int) -> np.ndarray:
        return crop_input(self.pixels, planes)

    @property
    def regions(self) -> np.ndarray:
        """(2, rows, columns): the lumen, and all that the outer wall encloses."""
        return np.stack([self.mask == LUMEN, self.mask > 0])


def crop_input(pixels: np.ndarray, planes: int) -> np.ndarray:
    """The segmenter's input, with the picture in every channel."""
    resized = cv2.resize(pixels.astype(np.float32), (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA)
    return standardise(resized[None]).repeat(planes, axis=0)


def read_case(case: Case) -> LabelledScan | LabelledCrop:
    with errors_about(case["image"]):
        return _read(read_case_image(case), Path(case["label"]))


def _read(image: Image, label_path: Path) -> LabelledScan | LabelledCrop:
    mask = None if label_path.is_dir() else read_mask(label_path, image, {"lumen": LUMEN, "wall": WALL})
    if mask is not None and len(mask) == 1:
        return LabelledCrop(image.pixels[0], mask[0])
    frame = AxialFrame.of(image)
    if not frame.calibrated:
        raise CalipersError("the scan has no voxel size, which training and scoring need")
    if mask is None:
        return LabelledScan(frame, read_cascade(label_path, frame))
    contours = [
        Contours(section.slice, section.lumen_points, section.outer_points if section.has_wall else None)
        for section in sections_in_mask(frame.axial(mask), frame.spacing_mm[1:])
    ]
    return LabelledScan(frame, contours, mask)


DATA = DataLayout(find=_challenge_cases, hint="give DICOM folders with QVS files", read=read_case)
