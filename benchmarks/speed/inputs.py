"""Synthetic inputs for each task: a small one and one ten times as large, from seeds that nothing was tuned on."""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import nibabel
import numpy as np

from calipers.images import find_inputs
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.phantoms import neck_scanner
from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.phantoms.fetal_head import random_head
from calipers.phantoms.left_ventricle import Scanner, beating_clip, on_screen

HEAD_SPACING_MM = 0.15
_DISTINCT_HEADS = 20
_FRAMES_A_BEAT = 40
_NECK_SCANNER = neck_scanner.Scanner((0.35, 0.35, 0.35), blur_mm=0.3, noise=0.08, fall_off=0.2, texture=0.1)


@dataclass(frozen=True)
class Input:
    """A folder to measure. A unit is what the stock network takes in one pass: an image, a frame or an axial slice."""

    name: str
    folder: Path
    units: int


@dataclass(frozen=True)
class Inputs:
    """`sizes` and `slow_sizes` are each (small, large). `others` go through the command line alone."""

    sizes: tuple[Input, Input]
    slow_sizes: tuple[Input, Input]  # for the papers' larger networks
    dicom: Input  # for the kinds of output
    others: tuple[Input, ...]
    options: tuple[str, ...] = ()


def repeated_folder(folder, files, count):
    folder.mkdir()
    for number, path in zip(range(count), itertools.cycle(files), strict=False):
        shutil.copyfile(path, folder / f"{number}_{path.name}")
    return folder


def fetal_head(work, seed, real_heads, draw=random_head):
    pictures, dicoms = work / "pictures", work / "dicoms"
    pictures.mkdir(parents=True)
    for index in range(_DISTINCT_HEADS):
        pixels = draw(seed + index, 540, 800)[0]
        cv2.imwrite(str(pictures / f"{index}.png"), pixels, (cv2.IMWRITE_PNG_COMPRESSION, 6))
        write_ultrasound(dicoms / f"{index}.dcm", pixels, HEAD_SPACING_MM)

    def repeated(source, count, kind):
        return Input(f"{count:,} {kind}", repeated_folder(work / f"{kind}-{count}", find_inputs(source), count), count)

    one, ten, hundred, thousand, cohort = (repeated(real_heads or pictures, 10**power, "PNG") for power in range(5))
    spacing = "--spacing", str(HEAD_SPACING_MM)
    return Inputs((hundred, thousand), (ten, hundred), repeated(dicoms, 500, "DICOM"), (one, cohort), spacing)


def fetal_abdomen(work, seed, real_heads):
    return fetal_head(work, seed, None, random_abdomen)


def fetal_femur(work, seed, real_heads):
    return fetal_head(work, seed, None, random_femur)


def left_ventricle(work, seed, real_heads):
    phases, scanner = np.arange(_FRAMES_A_BEAT) / _FRAMES_A_BEAT, Scanner(shape=(520, 600), spacing_mm=170 / 520)
    beat = on_screen(beating_clip(phases, 60, scanner=scanner, seed=seed)[0], phases, (100, 40))

    def clip(count, kind):
        folder, frames = work / f"{kind}-{count}", beat[np.arange(count) % len(beat)]
        folder.mkdir(parents=True)
        if kind == "MP4":
            video = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 50, (800, 600), False)
            for frame in frames:
                video.write(frame)
            video.release()
        elif kind == "NIfTI":
            nibabel.Nifti1Image(frames.T, np.diag([*[scanner.spacing_mm] * 2, 1, 1])).to_filename(
                folder / "clip.nii.gz"
            )
        else:
            quality = 80 if kind == "JPEG DICOM" else None
            write_ultrasound(folder / "clip.dcm", frames, scanner.spacing_mm, frame_time_ms=20, jpeg_quality=quality)
        return Input(f"{count:,} frames, {kind}", folder, count)

    sizes = clip(40, "JPEG DICOM"), clip(400, "JPEG DICOM")
    return Inputs(sizes, sizes, sizes[1], (clip(400, "NIfTI"), clip(400, "MP4"), clip(1000, "raw DICOM")))


def carotid_wall(work, seed, real_heads):
    """Coronal scans of 100 slices, 720 pixels wide. The small one is the middle tenth of the large one's length."""
    image = neck_phantom(seed, scanner=_NECK_SCANNER, shape_zyx=(720, 100, 720)).image
    write_mr_series(work / "small/neck", image.pixels[:, 324:396], image.affine)
    write_mr_series(work / "large/neck", image.pixels, image.affine)
    (work / "nifti").mkdir()
    nibabel.Nifti1Image(image.pixels.T, image.affine).to_filename(work / "nifti/neck.nii.gz")
    sizes = Input("720×72×100 DICOM", work / "small", 72), Input("720×720×100 DICOM", work / "large", 720)
    return Inputs(sizes, sizes, sizes[1], (Input("720×720×100 NIfTI", work / "nifti", 720),))


def write_inputs(task_name, work, seed, real_heads):
    return globals()[task_name.replace("-", "_")](work, seed, real_heads)
