"""Conversions to grey."""

from __future__ import annotations

import cv2
import numpy as np

from calipers.errors import CalipersError

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_GREY_AS_STORED = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_SATURATED_LEVELS = [2**bits - 1 for bits in range(10, 17)]


def decode_grey(data: bytes, format_name: str) -> np.ndarray:
    """A PNG's or a JPEG's (rows, columns)."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _GREY_AS_STORED)
    if pixels is None:
        raise CalipersError(f"the {format_name} data is damaged or truncated")
    return pixels


def rgb_to_grey(pixels: np.ndarray) -> np.ndarray:
    """BT.601 luma of (..., columns, 3 or 4) RGB(A) pixels, the same grey that a YBR or JPEG file stores."""
    if pixels.dtype not in (np.uint8, np.uint16):
        return pixels[..., :3].astype(np.float32) @ _LUMA_WEIGHTS
    rows = np.ascontiguousarray(pixels).reshape(-1, *pixels.shape[-2:])
    return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(pixels.shape[:-1])


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Grey levels from 0 to 255, in the same shape.

    uint8 comes back as it is, and 8-bit levels held in a wider type keep their values. Any other
    range is stretched over the whole array, so the frames of a clip stay comparable. Burned-in
    text that is far brighter than the picture is left out of that range.
    """
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if high in _SATURATED_LEVELS:
        high = _brightest_beside_text(pixels, low, high)
    if low >= 0 and 32 <= high <= 255.5:
        low, high = 0.0, 255.0
    gain = 255.0 / (high - low) if high > low else 0.0
    result = np.empty(pixels.shape, np.uint8)
    for index in np.ndindex(pixels.shape[:-2]):  # a frame at a time, to bound memory
        result[index] = np.clip((pixels[index].astype(np.float32) - low) * gain + 0.5, 0, 255)
    return result


def _brightest_beside_text(pixels: np.ndarray, low: float, white: float) -> float:
    """The picture's highest level if text at `white` would squeeze it into less than half the range."""
    frames = pixels.reshape(-1, *pixels.shape[-2:])
    levels = []
    for frame in frames[:: 1 + len(frames) // 4]:
        near_text = cv2.dilate((frame == white).view(np.uint8), np.ones((5, 5), np.uint8))  # letters have soft edges
        levels.append(frame[(near_text == 0) & (frame > low)])
    if not (picture := np.concatenate(levels)).size:
        return white
    ceiling = low + 2 * (np.percentile(picture, 99.5) - low)
    high = float(picture[picture <= ceiling].max())
    return high if high - low < (white - low) / 2 else white
