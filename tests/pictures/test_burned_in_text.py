import base64
import json

import cv2
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
from screens import fan, screen

from calipers.cli import main
from calipers.drawing.scan_area import ScanArea
from calipers.images import Region, read_image
from calipers.images.dicom_writing import write_ultrasound
from calipers.samples import sample_folder

HEADS = sample_folder("fetal-head")
STYLES = {
    "white on black": {},
    "dim": {"ink_level": 70},
    "on grey": {"background": 40},
    "a banner, compressed": {"banner": 70, "jpeg_quality": 60},
    "black on white": {"background": 255, "ink_level": 0},
    "on paper, compressed": {"background": 220, "ink_level": 30, "jpeg_quality": 75},
    "heavily compressed": {"ink_level": 180, "jpeg_quality": 40},
    "from a noisy cable": {"background": 16, "noise": 3},
}
MARGINS = ((60, 40), (120, 120))


def texture(seed, shape=(400, 560)):
    """Speckle that fills a picture."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((*shape, 2)), (0, 0), 2.0, sigmaY=1.0)
    speckle = np.hypot(noise[..., 0], noise[..., 1]) ** 0.5
    return (speckle * 80 / speckle.mean()).clip(0, 255)


def layouts(shape):
    half = fan((shape[0], shape[1] // 2), convex=False)[: shape[0]] & fan((shape[0], shape[1] // 2), convex=True)
    notched = np.ones(shape, bool)
    notched[-shape[0] // 3 :, -shape[1] // 2 :] = False
    return [fan(shape, convex=False), fan(shape, convex=True), np.ones(shape, bool), np.hstack([half, half]), notched]


@pytest.mark.parametrize("style", STYLES)
def test_names_around_any_shape_of_scan_are_hidden_and_the_scan_is_not(style):
    for seed, layout in enumerate(layouts((400, 560))):
        in_scan = np.pad(layout, MARGINS)
        picture, ink = screen(np.pad(texture(seed), MARGINS), in_scan, seed, **STYLES[style])
        shown = ScanArea([picture]).shown(picture)
        assert ink.sum() > 2000
        assert shown[ink].astype(bool).mean() < 0.005, seed  # a letter is about 0.5% of the ink
        assert (shown == picture)[in_scan].mean() > 0.9, seed


@pytest.mark.parametrize("zoom", [0.5, 2.4])
def test_the_screen_may_have_been_resized(zoom):
    in_scan = np.pad(fan((400, 560), convex=True), MARGINS)
    drawn = screen(np.pad(texture(0), MARGINS), in_scan, 5)
    picture, ink = (cv2.resize(each.astype(np.uint8), None, fx=zoom, fy=zoom, interpolation=3) for each in drawn)
    assert ScanArea([picture]).shown(picture)[ink > 0].astype(bool).mean() < 0.005


@pytest.mark.parametrize("style", STYLES)
def test_a_screen_of_the_patient_s_details_shows_none_of_them(style):
    picture, ink = screen(np.zeros((480, 640)), np.zeros((480, 640), bool), 0, **STYLES[style])
    assert ScanArea([picture]).shown(picture)[ink].astype(bool).mean() < 0.005


def test_a_wrong_outline_over_the_names_does_not_bring_them_back():
    in_scan = np.pad(fan((400, 560), convex=False), MARGINS)
    picture, ink = screen(np.pad(texture(0), MARGINS), in_scan, 1)
    area = ScanArea([picture], outlined=np.array([[0, 0], [799, 0], [799, 499], [0, 499]]))
    assert area.shown(picture)[ink].astype(bool).mean() < 0.005


def test_a_name_that_appears_in_mid_clip_is_hidden():
    in_scan = np.pad(layouts((400, 560))[3], MARGINS)
    plain = (np.pad(texture(0), MARGINS) * in_scan).astype(np.uint8)
    named, ink = screen(plain, in_scan, 2)
    assert ScanArea([plain]).shown(named)[ink].astype(bool).mean() < 0.005


def test_nothing_is_shown_outside_the_regions_that_the_file_declares():
    picture = texture(0).astype(np.uint8)
    region = Region(min_x=100, min_y=50, max_x=299, max_y=249, spacing_mm=(0.2, 0.2))
    assert cv2.boundingRect(ScanArea([picture], [region]).shown(picture)) == (100, 50, 200, 200)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (3, 5), (9, 4000)])
def test_a_picture_of_any_shape_is_taken(shape):
    picture = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    assert ScanArea([picture]).shown(picture).shape == shape


def saved_pictures(out):
    """Every picture in an output folder, as arrays by name."""
    found = {}
    for path in sorted((out / "overlays").iterdir()):
        with PIL.Image.open(path) as picture:
            found[path.name] = np.array([frame.convert("RGB") for frame in PIL.ImageSequence.Iterator(picture)])
    for path in sorted((out / "report-figures").iterdir()):
        jpegs = [base64.b64decode(figure["jpeg"]) for figure in json.loads(path.read_bytes()) if "jpeg" in figure]
        found[path.name] = np.array([cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1) for jpeg in jpegs])
    return found


@pytest.mark.parametrize(
    ("task", "source", "status", "count"),
    [
        ("fetal-head", HEADS / "synthetic_head_16_weeks.png", "HC", 2),
        ("fetal-head", HEADS / "synthetic_trunk.png", "declined", 2),
        ("fetal-femur", sample_folder("fetal-femur") / "synthetic_femur_30_weeks.png", "FL", 2),
        ("left-ventricle", sample_folder("left-ventricle") / "synthetic_heart_4ch.dcm", "EF", 3),
    ],
)
def test_no_saved_picture_has_the_names(tmp_path, capsys, task, source, status, count):
    """The scan is darkened, so all that is near white is the scanner's ink or our own marks."""
    frames = read_image(source).pixels[:30]
    in_scan = np.pad(cv2.morphologyEx(frames[0], cv2.MORPH_OPEN, np.ones((5, 5))) > 3, MARGINS)
    in_scan = cv2.fillConvexPoly(np.zeros(in_scan.shape), cv2.convexHull(cv2.findNonZero(in_scan * np.uint8(1))), 1) > 0
    _, ink = screen(np.zeros(in_scan.shape), in_scan, 3)
    screens = np.where(ink, 255, np.pad(frames * 0.6, ((0, 0), *MARGINS)) * in_scan).astype(np.uint8)
    timing = {"frame_time_ms": 33} if len(screens) > 1 else {}
    write_ultrasound(tmp_path / "scan.dcm", screens if timing else screens[0], 0.3, **timing)
    main(["measure", task, str(tmp_path / "scan.dcm"), "--out", str(tmp_path / "out"), "--save", "overlay,report"])
    assert status in capsys.readouterr().out
    pictures = saved_pictures(tmp_path / "out")
    assert len(pictures) == count
    for name, frames in pictures.items():
        rows = frames.shape[1] if name.endswith(".json") else {".jpg": 300}.get(name[-4:], 230)  # above the caption
        scan = frames[:, 24 * (task == "left-ventricle") : rows]  # below a frame's number
        if task == "left-ventricle":  # whose long axis is white, and lies in the middle
            scan = np.delete(scan, np.s_[scan.shape[2] // 3 : -scan.shape[2] // 3], axis=2)
            scan = scan[:, :, : 90 if name.endswith(".png") else None]
        assert scan.min(axis=-1).max() < 215, name
    assert ink[24:230].sum() > 1500
