"""A synthetic export of two visits in one pregnancy, each with a head, an abdomen and a femur."""

from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np

from calipers.fetal.estimates import hadlock_weight_g
from calipers.fetal.growth import CHARTS
from calipers.phantoms.fetal_abdomen import abdomen_phantom
from calipers.phantoms.fetal_femur import femur_phantom
from calipers.phantoms.fetal_head import head_phantom
from calipers.phantoms.ultrasound import Scanner, mark_as_synthetic
from calipers.tables.writing import write_table
from calipers.transforms.ellipse import Ellipse

_SHAPE = (400, 560)
_LMP = date(2024, 1, 8)
_HEAD, _ABDOMEN = Ellipse(279.0, 201.5, 160.0, 127.0, 0.15), Ellipse(281.6, 203.2, 142.0, 131.0, 2.8)
_FEMUR_ENDS = np.array([[158.0, 170.5], [404.5, 186.0]])
_JPEG_QUALITY = 90


def exam_pictures(age_days: float, z_score: float = 0.0, seed: int = 0) -> dict[str, tuple[np.ndarray, float, float]]:
    """By "hc_mm", "ac_mm" and "fl_mm": a uint8 picture, its pixel size, and the size that it shows at that z-score."""
    drawn = {
        "hc_mm": (head_phantom(_HEAD, *_SHAPE, seed), _HEAD.perimeter),
        "ac_mm": (abdomen_phantom(_ABDOMEN, *_SHAPE, seed), _ABDOMEN.perimeter),
        "fl_mm": (femur_phantom(_FEMUR_ENDS, *_SHAPE, seed), float(np.linalg.norm(np.diff(_FEMUR_ENDS, axis=0)))),
    }
    sizes_mm = {column: CHARTS[column].at_weeks(age_days / 7).size_at(z_score) for column in drawn}
    return {name: (picture, sizes_mm[name] / size_px, sizes_mm[name]) for name, (picture, size_px) in drawn.items()}


def write_samples(folder: Path) -> None:
    """Each visit is a DICOM study with its dates, and has a picture of none of the three. answers.csv is by exam."""
    from pydicom.uid import generate_uid

    from calipers.images.dicom_writing import write_ultrasound

    answers = []
    for number, (age_days, z_score, seed) in enumerate([(7 * 23 + 2, 0.3, 2), (7 * 31 + 4, -0.2, 4)], start=1):
        visit = folder / f"visit_{number}"
        visit.mkdir(parents=True, exist_ok=True)
        head, abdomen, femur = (pictures := exam_pictures(age_days, z_score, seed)).values()
        header = {
            "StudyInstanceUID": generate_uid(entropy_srcs=["synthetic fetal exam", str(number)]),
            "PatientID": "PHANTOM-FETUS",
            "StudyDate": f"{_LMP + timedelta(age_days):%Y%m%d}",
            "LastMenstrualDate": f"{_LMP:%Y%m%d}",
        }
        for index, (picture, spacing_mm, _) in enumerate([abdomen, (_placenta(seed), 0.25, 0.0), head, femur], start=1):
            path = visit / f"IM{index:04}.dcm"
            write_ultrasound(path, mark_as_synthetic(picture), spacing_mm, jpeg_quality=_JPEG_QUALITY, header=header)
        sizes_mm = {name: size_mm for name, (_, _, size_mm) in pictures.items()}
        answers.append({"exam": visit.name, "age_days": age_days, **sizes_mm, "efw_g": hadlock_weight_g(**sizes_mm)})
    write_table(folder / "answers.csv", answers)


def _placenta(seed: int) -> np.ndarray:
    """A band of tissue above fluid."""
    scanner = Scanner(*_SHAPE, seed)
    in_fluid = np.abs(scanner.y + 25 * scanner.patches(200) - 270) < 75
    echo = np.where(in_fluid, 0.03, 0.38 * np.exp(0.2 * scanner.patches(40)))
    return scanner.picture(cv2.GaussianBlur(echo, (0, 0), 2), np.zeros(_SHAPE, bool))
