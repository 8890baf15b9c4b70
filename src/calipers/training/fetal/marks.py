"""What scanners and sonographers do to a picture, drawn at random on uint8 (rows, columns), in place."""

import cv2
import numpy as np

from calipers.transforms.ellipse import Ellipse

_WORDS = ("HC 17.52cm", "AC 152.1mm", "FL 3.31cm", "GA 20w3d", "BPD", "EFW 350g", "Measure", "Report", "Exit", "OB")


def draw_ellipse(picture: np.ndarray, ellipse: Ellipse, random: np.random.Generator) -> None:
    """A solid, dashed or dotted line, often with calipers at the ends of its axes."""
    ink = np.zeros_like(picture)
    thickness = int(random.choice([1, 2, 3, 4, 7], p=[0.35, 0.3, 0.18, 0.1, 0.07]))
    points = np.rint(ellipse.points(2 * int(random.integers(25, 90)))).astype(np.int32)
    style = random.random()
    if style < 0.55:
        cv2.polylines(ink, [points], True, (255,), thickness, cv2.LINE_AA)
    else:
        dashes = points.reshape(-1, 2, 2) if style < 0.7 else np.repeat(points[::2, None], 2, axis=1)
        cv2.polylines(ink, list(dashes), False, (255,), min(thickness + 1, 4), cv2.LINE_AA)
    np.maximum(picture, cv2.convertScaleAbs(ink, alpha=random.uniform(0.55, 1)), out=picture)
    for axis in ellipse.axes:
        if random.random() < 0.4:
            draw_calipers(picture, ellipse.center + np.array([-axis, axis]), random)


def draw_calipers(picture: np.ndarray, ends: np.ndarray, random: np.random.Generator) -> None:
    """Crosses at two (x, y) points, often joined by dots or a line."""
    level, size = (int(random.integers(170, 256)),), int(random.integers(5, 14))
    marker = cv2.MARKER_CROSS if random.random() < 0.7 else cv2.MARKER_TILTED_CROSS
    first, last = np.rint(ends).astype(int).tolist()
    for end in (first, last):
        cv2.drawMarker(picture, end, level, marker, size, int(random.integers(1, 3)))
    style = random.random()
    if style < 0.5:
        for dot in np.linspace(first, last, int(random.integers(10, 35))).astype(int).tolist():
            cv2.circle(picture, dot, int(style < 0.25), level, cv2.FILLED)
    elif style < 0.7:
        cv2.line(picture, first, last, level, 1, cv2.LINE_AA)


def draw_menu(picture: np.ndarray, corners: np.ndarray, random: np.random.Generator) -> None:
    """A panel between two (x, y) corners, usually with lines of text. A black one always has them."""
    (left, top), (right, bottom) = np.clip(np.sort(corners, axis=0), 0, picture.shape[::-1]).astype(int)
    panel = picture[top:bottom, left:right]
    if not panel.size:
        return
    level = int(255 * random.random() ** 2)
    opacity = 1.0 if random.random() < 0.8 else random.uniform(0.7, 1)
    menu = (opacity * level + (1 - opacity) * panel).astype(np.uint8)
    ink = (int(random.integers(170, 256)) if level < 130 else int(random.integers(0, 60)),)
    if level < 20 or random.random() < 0.7:
        size, font = random.uniform(0.25, 0.7), int(random.integers(0, 4))
        for y in range(14, len(menu), int(size * random.uniform(35, 70))):
            words = "  ".join(_WORDS[index] for index in random.integers(len(_WORDS), size=random.integers(1, 5)))
            cv2.putText(menu, words, (5, y), font, size, ink, 1, cv2.LINE_AA)
    if random.random() < 0.4:
        cv2.rectangle(menu, (0, 0), (menu.shape[1] - 1, len(menu) - 1), ink, 1)
    panel[:] = menu


def narrow_fan(picture: np.ndarray, random: np.random.Generator, is_pointed: bool = False) -> None:
    """Black out what a probe with a narrower field would not see. A heart's probe gives a pointed fan."""
    rows, columns = picture.shape
    above_px = rows * (random.uniform(-0.05, 0.02) if is_pointed else random.uniform(0.1, 0.8))
    apex = (int(columns * random.uniform(0.45, 0.55)), -int(above_px))
    half_degrees = np.degrees(np.arctan2(columns * random.uniform(0.36, 0.6), above_px + rows / 2))
    half_degrees = min(half_degrees, 45) if is_pointed else half_degrees
    reach_px = int(above_px + rows * random.uniform(0.92, 1.1))
    fan = np.zeros_like(picture)
    cv2.ellipse(fan, apex, (reach_px, reach_px), 90, -half_degrees, half_degrees, (255,), cv2.FILLED)
    cv2.circle(fan, apex, max(0, int(above_px + rows * random.uniform(0, 0.1))), (0,), cv2.FILLED)
    picture &= fan


def cheapen(picture: np.ndarray, random: np.random.Generator) -> None:
    """A simpler scanner's look: a wide beam, coarse speckle and a harsher or flatter grey curve."""
    rows, columns = picture.shape
    across_px, down_px = random.uniform(1, 6), random.uniform(1, 2.5)
    coarse = cv2.resize(picture, (int(columns / across_px), int(rows / down_px)), interpolation=cv2.INTER_AREA)
    speckle = 1 + random.uniform(0, 0.22) * random.standard_normal(coarse.shape, np.float32)
    coarse = cv2.convertScaleAbs(coarse * speckle)
    levels = np.linspace(0, 1, 256)
    curve = np.interp(
        levels, [0, 0.08, 0.25, 0.55, 1], np.sort([0, *random.uniform([0, 0.15, 0.5], [0.25, 0.55, 1]), 1])
    )
    picture[:] = cv2.resize(cv2.LUT(coarse, (255 * curve).astype(np.uint8)), (columns, rows))
