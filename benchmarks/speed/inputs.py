"""Synthetic inputs for each task: a small one and one ten times as large, from seeds that nothing was tuned on."""

import itertools
import os
import shutil
from dataclasses import dataclass
from functools import cache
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
HEAD_SPACING = "--spacing", str(HEAD_SPACING_MM)
_CLIP_SCANNER = Scanner(shape=(520, 600), spacing_mm=170 / 520)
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
    """Hard links to one copy of each file, which are separate inputs and yet take no room."""
    folder.mkdir(parents=True)
    names = [folder / f"{number}_{path.name}" for number, path in zip(range(count), itertools.cycle(files))]
    for number, name in enumerate(names):
        if number < len(files):
            shutil.copyfile(files[number], name)
        else:
            os.link(names[number % len(files)], name)
    return folder


def stills(work, seed, count, kind, real=None, draw=random_head):
    """So many "PNG" or "DICOM" files: those in the folder `real`, or else synthetic ones, over and over."""
    source = real or work / kind
    if not real and not source.exists():
        source.mkdir(parents=True)
        for index in range(_DISTINCT_HEADS):
            pixels = draw(seed + index, 540, 800)[0]
            if kind == "PNG":
                cv2.imwrite(str(source / f"{index}.png"), pixels, (cv2.IMWRITE_PNG_COMPRESSION, 6))
            else:
                write_ultrasound(source / f"{index}.dcm", pixels, HEAD_SPACING_MM)
    return Input(f"{count:,} {kind}", repeated_folder(work / f"{kind}-{count}", find_inputs(source), count), count)


def fetal_head(work, seed, real_heads, draw=random_head):
    one, ten, hundred, thousand, cohort = (stills(work, seed, 10**power, "PNG", real_heads, draw) for power in range(5))
    dicoms = stills(work, seed, 500, "DICOM", draw=draw)
    return Inputs((hundred, thousand), (ten, hundred), dicoms, (one, cohort), HEAD_SPACING)


def fetal_abdomen(work, seed, real_heads):
    return fetal_head(work, seed, None, random_abdomen)


def fetal_femur(work, seed, real_heads):
    return fetal_head(work, seed, None, random_femur)


@cache
def _beat(seed):
    phases = np.arange(_FRAMES_A_BEAT) / _FRAMES_A_BEAT
    return on_screen(beating_clip(phases, 60, scanner=_CLIP_SCANNER, seed=seed)[0], phases, (100, 40))


def clip(work, seed, count, kind="JPEG DICOM"):
    """One beat of 800 x 600 pixels, repeated for `count` frames."""
    folder, frames = work / f"{kind}-{count}", _beat(seed)[np.arange(count) % _FRAMES_A_BEAT]
    folder.mkdir(parents=True)
    if kind == "MP4":
        video = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 50, (800, 600), False)
        for frame in frames:
            video.write(frame)
        video.release()
    elif kind == "NIfTI":
        affine = np.diag([_CLIP_SCANNER.spacing_mm, _CLIP_SCANNER.spacing_mm, 1, 1])
        nibabel.Nifti1Image(frames.T, affine).to_filename(folder / "clip.nii.gz")
    else:
        quality = 80 if kind == "JPEG DICOM" else None
        write_ultrasound(folder / "clip.dcm", frames, _CLIP_SCANNER.spacing_mm, frame_time_ms=20, jpeg_quality=quality)
    return Input(f"{count:,} frames, {kind}", folder, count)


def left_ventricle(work, seed, real_heads):
    sizes = clip(work, seed, 40), clip(work, seed, 400)
    others = clip(work, seed, 400, "NIfTI"), clip(work, seed, 400, "MP4"), clip(work, seed, 1000, "raw DICOM")
    return Inputs(sizes, sizes, sizes[1], others)


@cache
def _neck_image(seed):
    return neck_phantom(seed, scanner=_NECK_SCANNER, shape_zyx=(720, 100, 720)).image


def neck(work, seed, rows=720):
    """A coronal series of 100 slices, 720 pixels wide, cut to its middle `rows`."""
    image, folder, top = _neck_image(seed), work / f"neck-{rows}", (720 - rows) // 2
    write_mr_series(folder / "neck", image.pixels[:, top : top + rows], image.affine)
    return Input(f"720×{rows}×100 DICOM", folder, rows)


def carotid_wall(work, seed, real_heads):
    sizes, image = (neck(work, seed, 72), neck(work, seed)), _neck_image(seed)
    (work / "nifti").mkdir()
    nibabel.Nifti1Image(image.pixels.T, image.affine).to_filename(work / "nifti/neck.nii.gz")
    return Inputs(sizes, sizes, sizes[1], (Input("720×720×100 NIfTI", work / "nifti", 720),))


def write_inputs(task_name, work, seed, real_heads):
    return globals()[task_name.replace("-", "_")](work, seed, real_heads)
