"""Makes glyphs.png, from which overlays take their letters: `python -m calipers.drawing.glyph_sheet`.

Loading a font library would take as long as measuring several pictures.
"""

from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from calipers.drawing.text import GLYPH_SHEET, LETTERS, LINE_EMS

_EM_PX = 40


def glyph_sheet() -> np.ndarray:
    """DejaVu Sans, side by side, under a row that is white where each letter starts."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", _EM_PX)
    glyphs = []
    for letter in LETTERS:
        glyph = Image.new("L", (round(font.getlength(letter)), 1 + round(_EM_PX * LINE_EMS)))
        ImageDraw.Draw(glyph).text((0, 1 + _EM_PX), letter, 255, font, anchor="ls")
        glyph.putpixel((0, 0), 255)
        glyphs.append(np.asarray(glyph))
    return np.hstack(glyphs)


if __name__ == "__main__":
    cv2.imwrite(str(GLYPH_SHEET), glyph_sheet(), [cv2.IMWRITE_PNG_COMPRESSION, 9])
