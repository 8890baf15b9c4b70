"""Synthetic scanner's screens, with a name burned in wherever there is room beside the scan."""

from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"
_NAMES = ["DOE^JANE 1987-03-14", "Mustermann, Erika", "ID 00482913", "LI WEI", "St Elsewhere Hospital"]


def fan(shape, convex):
    """Where a sector probe, or a convex one, has its scan."""
    rows, columns = shape
    y, x = np.mgrid[:rows, :columns]
    apex = -0.45 * rows if convex else -0.08 * rows
    depth, bearing = np.hypot(x - columns / 2, y - apex), np.arctan2(x - columns / 2, y - apex)
    return (abs(bearing) < (0.45 if convex else 0.7)) & (depth > 0.1 * rows - apex) & (depth < rows - apex)


def lettering(shape, in_scan, seed):
    """From 0 to 1, the ink of names in many fonts and sizes. None comes within 3 pixels of the scan."""
    random, ink = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    taken = cv2.dilate(in_scan.astype(np.uint8), np.ones((7, 7), np.uint8))
    for _ in range(150):
        font = random.choice(["DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono.ttf", "DejaVuSerif.ttf"])
        mask = ImageFont.truetype(_FONTS / font, round(shape[1] * random.uniform(0.013, 0.032)))
        name = str(random.choice(_NAMES))
        word = Image.new("L", mask.getbbox(name)[2:])
        ImageDraw.Draw(word).text((0, 0), name, 255, mask)
        top, left = random.integers(0, shape[0] - word.height), random.integers(0, shape[1] - word.width)
        box = np.s_[top : top + word.height, left : left + word.width]
        if not taken[box].any():
            ink[box], taken[box] = word, 1
    return ink / 255


def screen(scan, in_scan, seed, background=0, banner=None, ink_level=255, noise=0.0, jpeg_quality=None):
    """The screen, and where its ink is. A banner is the level of the rows above the scan."""
    behind = np.full(scan.shape, float(background))
    if banner is not None:
        behind[: in_scan.any(axis=1).argmax()] = banner
    ink = lettering(scan.shape, in_scan, seed)
    picture = np.where(in_scan, scan, behind + (ink_level - behind) * ink)
    picture = np.rint(picture + np.random.default_rng(seed).normal(0, noise, scan.shape)).clip(0, 255).astype(np.uint8)
    if jpeg_quality:
        picture = cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1], 0)
    return picture, ink > 0.5
