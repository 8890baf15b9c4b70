import cv2
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest

from calipers.drawing import text
from calipers.drawing.animation import thinned, write_animation
from calipers.drawing.glyph_sheet import glyph_sheet
from calipers.drawing.marks import Mark
from calipers.drawing.overlays import with_caption, write_overlay
from calipers.drawing.views import View
from calipers.images import Image

HEADLINE = "EF 60% (42 to 78), EDV 115 mL, ESV 46 mL, 2 beats, 4CH, strain -19%, atrium 48 mL, mass 128 g"


def test_the_shipped_glyphs_are_those_that_their_script_makes():
    shipped, made = cv2.imread(str(text.GLYPH_SHEET), cv2.IMREAD_GRAYSCALE), glyph_sheet()
    assert np.count_nonzero(shipped[0]) == np.count_nonzero(made[0]) == len(text.LETTERS)
    assert shipped.mean() == pytest.approx(made.mean(), rel=0.05)  # FreeType's releases differ a little


@pytest.mark.parametrize("width_px", range(160, 800, 53))
def test_a_line_fits_and_never_breaks_inside_a_figure(width_px):
    lines = text.wrapped(HEADLINE, 16, width_px)
    assert " ".join(lines) == HEADLINE
    assert all(line.endswith((",", "EF 60%")) for line in lines[:-1])
    for line in lines:
        canvas = np.zeros((30, 1000, 3), np.uint8)
        text.draw_text(canvas, line, 0, 0, 16)
        assert 0 < sum(cv2.boundingRect(canvas[..., 0])[::2]) <= width_px


def test_a_caption_takes_any_letters_and_leaves_the_picture_as_it_is():
    picture = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
    drawn = with_caption(picture, [(f"头  {'x' * 300} \n", text.WHITE)], {"lumen": (10, 20, 250)})
    assert np.array_equal(drawn[:40, :50], picture)
    assert (drawn[40:] == (10, 20, 250)).all(axis=2).any()


@pytest.mark.parametrize("times_the_marks", [None, 2.0])
def test_marks_stay_on_their_anatomy_in_true_proportions(times_the_marks):
    """A disc of 20 mm on pixels that are twice as high as they are wide."""
    y, x = np.mgrid[:200, :500]
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 20, x.shape), (0, 0), 2)
    pixels = (60 + noise + 140 * (np.hypot(0.2 * (x - 330), 0.4 * (y - 80)) < 10)) * (x > 100)
    angles = np.linspace(0, 2 * np.pi, 90)
    marks = [Mark("disc", np.column_stack([330 + 50 * np.cos(angles), 80 + 25 * np.sin(angles)]), (0, 0, 255))]
    image = Image.from_array(pixels.astype(np.uint8), (0.2, 0.4))
    drawn = View(image, [0], marks).fit(300, times_the_marks).draw(0, marks)
    disc, mark = (cv2.boundingRect(part.view(np.uint8)) for part in (drawn[..., 0] > 130, drawn[..., 2] > 240))
    assert disc == pytest.approx(mark, abs=3)
    assert mark[2:] == pytest.approx([150 if times_the_marks else 73] * 2, abs=3)


def test_an_animation_keeps_its_greys_its_colours_and_the_caption_of_its_first_frame(tmp_path):
    greys = cv2.cvtColor(np.tile(np.arange(256, dtype=np.uint8), (20, 1)), cv2.COLOR_GRAY2BGR)
    first = np.vstack([greys, np.full((10, 256, 3), (70, 150, 255), np.uint8)])
    write_animation([first, greys[:, ::-1].copy(), greys], 40, tmp_path / "clip.gif")
    with PIL.Image.open(tmp_path / "clip.gif") as animation:
        frames = np.array([frame.convert("RGB") for frame in PIL.ImageSequence.Iterator(animation)], int)[..., ::-1]
        assert (len(frames), animation.info["duration"], animation.info["loop"]) == (3, 40, 0)
    assert abs(frames[:, :20] - [greys, greys[:, ::-1], greys]).max() <= 3
    assert abs(frames[:, 20:] - (70, 150, 255)).max() <= 12


@pytest.mark.parametrize(
    ("count", "frame_ms", "shown"), [(60, 20, 60), (400, 20, 134), (400, 50, 400), (4000, 20, 400)]
)
def test_a_thinned_clip_plays_for_as_long_as_it_lasted(count, frame_ms, shown):
    frames, each_ms = thinned(count, np.arange(count) * frame_ms)
    assert (len(frames), len(frames) * each_ms) == (shown, pytest.approx(count * frame_ms, rel=0.01))


@pytest.mark.parametrize("shape", [(200, 500), (201, 433), (37, 61)])
def test_a_jpeg_overlay_is_the_same_picture_as_a_png_one(tmp_path, shape):
    grey = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 200, shape, np.uint8), (0, 0), 3)
    marks = [Mark("box", np.array([[10, 10], [50, 10], [50, 30], [10, 30]]), (255, 120, 0))]
    view, lines = View(Image(grey[None]), [0], marks), [(HEADLINE, (0, 180, 255))]
    png, jpeg = (cv2.imread(str(write_overlay(view, 0, marks, lines, tmp_path / name))) for name in ("a.png", "a.jpg"))
    assert np.array_equal(png, with_caption(view.draw(0, marks), lines, {"box": (255, 120, 0)}))
    jpeg = np.delete(jpeg, np.s_[shape[0] : shape[0] + shape[0] % 2], axis=0)
    assert cv2.absdiff(cv2.blur(png, (5, 5)), cv2.blur(jpeg, (5, 5))).mean() < 3
    assert jpeg[10, 15:45].mean(axis=0) == pytest.approx([255, 120, 0], abs=45)
