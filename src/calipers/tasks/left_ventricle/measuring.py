"""From outlines, whether the networks' or a person's, to a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from isal import isal_zlib

from calipers.images import Image, Spacing
from calipers.tasks.left_ventricle.chambers import measure_chambers
from calipers.tasks.left_ventricle.ejection import Clip, GivenBeats
from calipers.tasks.left_ventricle.figures import volume_ml
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import measure_contour
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.ventricle_keypoints import trace_mask

_FRAMES_REMEMBERED = 2000


def measure_outline(image: Image, masks: np.ndarray, beats: GivenBeats | None = None) -> VentricleResult:
    """Measure labels that were drawn on `image`.

    If a clip has a cavity on just two frames, or on a few scattered ones, the largest is taken as end-diastole and
    the smallest as end-systole. A person's `beats` take the place of those that would be found.
    """
    traced = [
        _traced(isal_zlib.compress(np.ascontiguousarray(mask, np.uint8).data, 1), mask.shape, tuple(image.pixel_shape))
        for mask in masks
    ]
    if not any(traced):
        return VentricleResult(status="declined", reason="the mask has no cavity (label 1)")
    outlines = [CavityOutline(*each, mask=mask) if each else None for each, mask in zip(traced, masks, strict=True)]
    result = measure_frames(image, outlines)
    drawn = sorted((cavity.volume, frame) for frame, cavity in enumerate(result.cavities) if cavity)
    is_sparse = len(drawn) == 2 or (len(drawn) > 2 and not any(one and other for one, other in pairwise(traced)))
    if beats is None and is_sparse:
        beats = [(drawn[-1][1], drawn[0][1])]
    if beats is not None:
        return Clip(image, result).with_given_beats(beats)
    if len(masks) == 1:
        return result
    keypoints = np.median([outline.keypoints for outline in outlines if outline], axis=0)
    return Clip(image, result).with_found_beats(WallMotion(image, keypoints))


@lru_cache(_FRAMES_REMEMBERED)
def _traced(packed: bytes, shape: tuple[int, int], pixel_size: Spacing) -> tuple[np.ndarray, np.ndarray] | None:
    """`trace_mask` of compressed labels. The viewer measures a clip again at each edit, which changes one frame."""
    mask = np.frombuffer(isal_zlib.decompress(packed), np.uint8).reshape(shape)
    traced = trace_mask(mask, pixel_size) if mask.any() else None
    for points in traced or ():
        points.flags.writeable = False  # shared between results
    return traced


def measure_frames(image: Image, outlines: Sequence[CavityOutline | None]) -> VentricleResult:
    """The size of each frame's outline, of which there must be at least one."""
    first = next(outline for outline in outlines if outline)
    calibration = image.calibration_at(first.contour)
    cavities = [
        measure_contour(outline.contour, outline.keypoints, calibration.spacing_mm) if outline else None
        for outline in outlines
    ]
    result = VentricleResult(
        calibration=calibration,
        outlines=tuple(outlines),
        cavities=tuple(cavities),
        frame_times_ms=image.frame_times_ms,
        frame_shape=image.pixels.shape[1:],
    )
    if len(outlines) > 1:
        return result
    still = measure_chambers(first, image.pixels[0], calibration.spacing_mm)
    columns = measure_contour(first.contour, first.keypoints, None).columns() | still.cavity.columns()
    return replace(result, phases={"still": still}, la_volume_ml=volume_ml([still.atrium]), **columns)
