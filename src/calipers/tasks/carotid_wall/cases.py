"""Finding and reading labelled data: the challenges' layouts, image and mask pairs, or a manifest of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from calipers.datasets.manifest import MANIFEST_NAME, read_manifest
from calipers.datasets.pairs import paired_cases
from calipers.errors import CalipersError, errors_about
from calipers.images import read_image, read_mask
from calipers.images.finding import image_files
from calipers.tasks.carotid_wall.cascade import is_artery_folder, read_cascade
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.labels import Contours, LabelledScan
from calipers.transforms.cross_sections import standardise
from calipers.transforms.vessel_sections import LUMEN, WALL, sections_in_mask

Case = Mapping[str, Any]

CROP_PX = 64


def labelled_cases(folder: str | Path) -> list[Case]:
    """Each has an `image`, a `label` and a `patient`, and from a manifest perhaps a `split`."""
    folder = Path(folder)
    if not folder.is_dir():
        raise CalipersError(f"{folder} is not a folder")
    if (folder / MANIFEST_NAME).exists():
        found: Sequence[Case] = [case for case, _ in read_manifest(folder / MANIFEST_NAME)]
    else:
        found = _challenge_cases(folder) or paired_cases(folder)
    cases = [case for case in found if case["label"]]
    if not cases:
        raise CalipersError(
            f"{folder} has no labelled cases. Expected DICOM folders with QVS files, NAME.nii.gz beside "
            "NAME_gt.nii.gz, folders images/ and labels/, or a manifest.csv with the columns patient, image and label"
        )
    return cases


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
        """The segmenter's input, with the picture in every channel."""
        pixels = cv2.resize(self.pixels.astype(np.float32), (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA)
        return standardise(pixels[None]).repeat(planes, axis=0)

    @property
    def regions(self) -> np.ndarray:
        """(2, rows, columns): the lumen, and all that the outer wall encloses."""
        return np.stack([self.mask == LUMEN, self.mask > 0])


def read_case(case: Case) -> LabelledScan | LabelledCrop:
    with errors_about(case["image"]):
        return _read(Path(case["image"]), Path(case["label"]), case.get("spacing_mm"))


def _read(image_path: Path, label_path: Path, spacing_mm: Sequence[float] | None) -> LabelledScan | LabelledCrop:
    image = read_image(image_path)
    mask = None if label_path.is_dir() else read_mask(label_path, image)
    if mask is not None and mask.max() > WALL:
        raise CalipersError(
            f"{label_path.name} holds the value {mask.max()}; the labels are 1 for lumen and 2 for wall"
        )
    if mask is not None and len(mask) == 1:
        return LabelledCrop(image.pixels[0], mask[0])
    frame = AxialFrame.of(image if spacing_mm is None else image.with_spacing(spacing_mm, "given"))
    if not frame.calibrated:
        raise CalipersError("the scan has no voxel size, which training and scoring need")
    if mask is None:
        return LabelledScan(frame, read_cascade(label_path, frame))
    contours = [
        Contours(section.slice, section.lumen_points, section.outer_points if section.has_wall else None)
        for section in sections_in_mask(frame.axial(mask), frame.spacing_mm[1:])
    ]
    return LabelledScan(frame, contours, mask)
