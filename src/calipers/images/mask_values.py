"""From a mask's pixels to whole numbers: palettes, colours, transparency and soft edges."""

from __future__ import annotations

import re
from pathlib import Path

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images.formats import PICTURE_FORMATS
from calipers.images.image import Image

_COLOUR_KEY = "labelmap.txt"
_COLOUR_KEY_LINE = re.compile(r"^([^#:\n]+):(\d+),(\d+),(\d+)", re.MULTILINE)
_COLOUR_MODES = ("P", "PA", "LA", "RGB", "RGBA", "CMYK")
_EDGE_HEIGHTS = (0.15, 0.85)
_MIN_HUE_COSINE = 0.95


def mask_values(mask: Image, only_one_label: bool) -> tuple[np.ndarray, dict[int, str] | None]:
    """The uint8 values of a mask that was read as an image, with their names if a key to its colours gives them."""
    pixels = mask.pixels
    if mask.path and mask.format in PICTURE_FORMATS and len(pixels) == 1:
        import PIL.Image
        import PIL.ImageOps

        with PIL.Image.open(mask.path) as picture:
            if mask.turned:
                PIL.ImageOps.exif_transpose(picture, in_place=True)
            if picture.mode in _COLOUR_MODES:
                indices = np.asarray(picture)[None] if picture.mode == "P" else None
                colours = _visible_colours(np.asarray(picture.convert("RGBA")))
                is_grey = (colours == colours[..., :1]).all()
                grey = colours[None, ..., 0]
                if not is_grey and (key := _colour_key(mask.path)):
                    return _by_colour_key(colours, key)
                if indices is not None and not _fills_border(indices) and not (is_grey and _is_one_shape(grey)):
                    return indices, None
                if not is_grey:
                    pixels = _one_colour(colours, only_one_label)
                elif pixels.dtype == np.uint8:  # Pillow cuts 16-bit colour to 8
                    pixels = grey
    return _whole_numbers(pixels, mask.format == "jpeg", only_one_label), None


def _whole_numbers(pixels: np.ndarray, lossy: bool, only_one_label: bool) -> np.ndarray:
    low, high = pixels.min(), pixels.max()
    fractional = pixels.dtype.kind == "f" and np.abs(pixels - np.rint(pixels)).max() > 1e-3
    if fractional and low >= 0 and high <= 1:
        return (pixels > 0.5).astype(np.uint8)  # probabilities
    is_white = high in (255, 65535) or (high > 127 and (lossy or only_one_label))
    if low >= 0 and is_white and _is_one_shape(pixels, lossy):
        inside = pixels > high / 2
        if _fills_border(inside):
            raise CalipersError("its background is not black or transparent; invert it")
        if not lossy and _has_dark_labels(pixels):
            raise CalipersError(
                "white was painted over label values such as 1, which look black; use only one of the two"
            )
        return inside.astype(np.uint8)
    if lossy and high:
        raise CalipersError("JPEG has blurred its label values; save it as PNG, or as one white shape on black")
    if low < 0 or high > 255 or fractional:
        raise CalipersError(f"labels must be whole numbers from 0 to 255, but these run from {low:g} to {high:g}")
    return (np.rint(pixels) if pixels.dtype.kind == "f" else pixels).astype(np.uint8)


def _fills_border(frames: np.ndarray) -> bool:
    return bool(frames[:, [0, -1]].all() and frames[:, :, [0, -1]].all())


def _has_dark_labels(frames: np.ndarray) -> bool:
    """Whether the levels 1 to 3 cover far more than the end of a soft edge would, and are not the background."""
    dark, next_darkest = (frames > 0) & (frames <= 3), (frames > 3) & (frames <= 6)
    return np.count_nonzero(dark) > 10 * (np.count_nonzero(next_darkest) + 10) and not _fills_border(dark)


def _is_one_shape(frames: np.ndarray, lossy: bool = False) -> bool:
    """Whether the levels between black and the brightest are only its soft edge, and not labels or a photograph."""
    high = frames.max()
    if high <= 127 or ((frames == 0) | (frames == high)).all():
        return high > 127
    heights = frames.reshape(-1, frames.shape[2]).astype(np.float32) / high
    edge = (heights > _EDGE_HEIGHTS[0]) & (heights < _EDGE_HEIGHTS[1])
    flat = cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 0.02
    is_ramp = (lossy or len(np.unique(heights[edge])) > 2) and flat[edge].sum() <= 0.05 * edge.sum()
    return is_ramp and edge.sum() <= 3 * np.count_nonzero(heights >= _EDGE_HEIGHTS[1])


def _visible_colours(rgba: np.ndarray) -> np.ndarray:
    """RGB, black where the picture is more transparent than not. A shape that is drawn in black becomes white."""
    colours, alpha = rgba[..., :3], rgba[..., 3:]
    if alpha.min() == alpha.max():
        return colours
    shown = alpha > alpha.max() / 2
    return (colours if (colours * shown).any() else np.full_like(colours, 255)) * shown


def _colour_key(path: Path) -> dict[tuple[int, ...], str]:
    """CVAT's names for its colours, from beside the mask or beside its folder."""
    for folder in path.absolute().parents[:2]:
        if (folder / _COLOUR_KEY).is_file():
            lines = _COLOUR_KEY_LINE.findall((folder / _COLOUR_KEY).read_text("utf-8-sig", errors="replace"))
            key = {tuple(map(int, colour)): name for name, *colour in lines[:255]}
            if len(key) < len(lines):
                raise CalipersError(f"{_COLOUR_KEY} must give each label a colour of its own")
            return key
    return {}


def _by_colour_key(colours: np.ndarray, key: dict[tuple[int, ...], str]) -> tuple[np.ndarray, dict[int, str]]:
    values = np.zeros(colours.shape[:2], np.uint8)
    for value, colour in enumerate(key, start=1):
        values[(colours == colour).all(axis=2)] = value
    if len(unknown := colours[colours.any(axis=2) & (values == 0)]):
        raise CalipersError(f"it has the colour {tuple(unknown[0].tolist())}, which {_COLOUR_KEY} does not list")
    return values[None], dict(enumerate(key.values(), start=1))


def _one_colour(colours: np.ndarray, only_one_label: bool) -> np.ndarray:
    """A shape in one colour, as a white one."""
    brightness = colours.max(axis=2)
    hues = colours[brightness > brightness.max() / 4].astype(np.float32)
    hues /= np.linalg.norm(hues, axis=1, keepdims=True)
    if not only_one_label or np.percentile(hues @ np.median(hues, axis=0), 2) < _MIN_HUE_COSINE:
        raise CalipersError(f"nothing says which label each colour is; put CVAT's {_COLOUR_KEY} beside it")
    return np.rint(brightness[None] * (255 / brightness.max()))
