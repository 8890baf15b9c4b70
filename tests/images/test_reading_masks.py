"""Masks as 3D Slicer, CVAT, image editors and scripts save them."""

import cv2
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calipers.errors import CalipersError
from calipers.images import Image, read_mask
from calipers.images.masks import Segment

LABELS = {"lumen": 1, "wall": 2}
AFFINE = nibabel.affines.from_matvec(np.diag([-0.5, -0.6, 2.0]), (10, 20, 30))
TRUTH = np.zeros((5, 8, 9), np.uint8)
TRUTH[1:4, 2:7, 1:6], TRUTH[1:4, 3:5, 2:5] = 2, 1
IMAGE = Image.from_array(TRUTH, affine=AFFINE)


def nifti(folder, values, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(np.asarray(values, np.uint8).T, affine), folder / "label.nii.gz")
    return folder / "label.nii.gz"


@pytest.mark.parametrize(
    ("values", "segments"),
    [
        ((1, 2), []),
        ((2, 1), [("wall", 1), ("lumen", 2)]),
        ((1, 2), [("lumen", 2), ("wall", 3)]),  # Slicer left a background segment out
        ((3, 2), [("Segment_1", 1), (" Wall", 2), ("LUMEN", 3)]),
        ((1, 2), [("wall", 2), ("lumen", 1)]),
        ((7, 9), [("lumen", 7), ("wall", 9)]),
    ],
)
def test_segments_are_matched_by_name(tmp_path, values, segments):
    named = [Segment(name=name, idx=index) for name, index in segments]
    path = nifti(tmp_path, np.array([0, *values])[TRUTH])
    np.testing.assert_array_equal(read_mask(path, IMAGE, LABELS, named), TRUTH)


def test_a_layered_and_cropped_segmentation(tmp_path):
    layers = np.stack([(TRUTH > 0) * 5, TRUTH == 1], axis=-1).astype(np.uint8)[1:4, 2:7, 1:6]
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, [0.5, 0, 0], [0, 0.6, 0], [0, 0, 2]],
        "space origin": [-10 + 0.5, -20 + 1.2, 32],
    }
    for number, fields in enumerate([("wall", 0, 5), ("lumen", 1, 1), ("unused", 1, 2)]):
        header |= {
            f"Segment{number}_{key}": str(value)
            for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=True)
        }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers.T, header)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.seg.nrrd", IMAGE, LABELS), TRUTH)


@pytest.mark.parametrize(
    ("values", "affine", "cause"),
    [
        (TRUTH[:, :, 1:], AFFINE, "size is 8 x 8 x 5, but the image's is 9 x 8 x 5"),
        (TRUTH, AFFINE * (2, 1, 1, 1), "another grid"),
        (TRUTH, np.eye(4), "another grid"),
        (TRUTH * 2, AFFINE, "the value 4"),
    ],
)
def test_a_wrong_label_is_refused_with_the_reason(tmp_path, values, affine, cause):
    with pytest.raises(CalipersError, match=cause):
        read_mask(nifti(tmp_path, values, affine), IMAGE, LABELS)


@pytest.mark.parametrize("diagonal", [(-1, -1, 1, 1), (1, 1, 1, 1), (0.2, 0.2, 1, 1)])
def test_a_plain_picture_takes_a_label_that_has_no_real_geometry(tmp_path, diagonal):
    picture = Image.from_array(TRUTH[1], 0.2)
    np.testing.assert_array_equal(
        read_mask(nifti(tmp_path, TRUTH[1:2], np.diag(diagonal)), picture, LABELS), TRUTH[1:2]
    )


def segmentation(folder, values, affine, names):
    to_lps = np.diag([-1, -1, 1]) @ affine[:3]
    header = {"space": "left-posterior-superior", "space directions": to_lps[:, :3].T, "space origin": to_lps[:, 3]}
    for number, name in enumerate(names):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_Layer": "0"}
        header[f"Segment{number}_LabelValue"] = str(number + 1)
    nrrd.write(str(folder / "a.seg.nrrd"), np.asarray(values, np.uint8).T, header)
    return folder / "a.seg.nrrd"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.permutations([0, 1, 2]), st.tuples(*3 * [st.sampled_from([-1, 1])]), st.booleans(), st.booleans())
def test_order_cropping_and_orientation_change_no_segment(tmp_path_factory, axes, flips, swapped, cropped):
    saved = nibabel.Nifti1Image(np.array([0, 2, 1], np.uint8)[TRUTH].T if swapped else TRUTH.T, AFFINE)
    saved = (saved.slicer[1:6, 2:8, 1:4] if cropped else saved).as_reoriented(np.c_[axes, flips])
    names = ["Wall", "Lumen"] if swapped else ["lumen", "wall"]
    path = segmentation(tmp_path_factory.mktemp("mask"), np.asarray(saved.dataobj).T, saved.affine, names)
    np.testing.assert_array_equal(read_mask(path, IMAGE, LABELS), TRUTH)


def test_unnamed_segments_are_taken_only_where_they_can_be_nothing_else(tmp_path):
    path = segmentation(tmp_path, TRUTH > 0, AFFINE, ["Segment_1"])
    np.testing.assert_array_equal(read_mask(path, IMAGE, {"head": 1}), TRUTH > 0)
    with pytest.raises(CalipersError, match="'Segment_1' is not one of lumen, wall"):
        read_mask(path, IMAGE, LABELS)
    with pytest.raises(CalipersError, match="the task's labels"):
        read_mask(path, IMAGE)


def test_a_segmentation_that_reaches_past_its_image_is_refused(tmp_path):
    shifted = AFFINE @ nibabel.affines.from_matvec(np.eye(3), (5, 0, 0))
    with pytest.raises(CalipersError, match="another grid"):
        read_mask(segmentation(tmp_path, TRUTH[:, :, :6], shifted, ["lumen", "wall"]), IMAGE, LABELS)


RADII = np.hypot(*np.ogrid[-40:40, -50:50])
DISC, RINGS = RADII < 25.5, (RADII < 30) * 2 - (RADII < 18)
SOFT = np.rint(255 * cv2.GaussianBlur(DISC.astype(float), (0, 0), 2))
RED, BLUE, BLACK, WHITE = np.array([(250, 50, 83), (51, 221, 255), (0, 0, 0), (255, 255, 255)])
CVAT_KEY = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nwall:51,221,255::\nLumen:250,50,83::\nplaque:1,2,3::\n"


def picture(path, pixels, palette=False):
    path.parent.mkdir(exist_ok=True)
    saved = PIL.Image.fromarray(np.asarray(pixels).astype(np.uint8))
    (saved.quantize() if palette else saved).save(path)
    return path


def with_alpha(colours, alpha):
    return np.dstack([np.broadcast_to(colours, (*alpha.shape, 3)), alpha])


@pytest.mark.parametrize(
    ("name", "pixels", "palette"),
    [
        ("soft.png", SOFT, False),
        ("soft.gif", SOFT, True),
        ("soft.jpg", SOFT, False),
        ("hard.jpg", DISC * 255, False),
        ("dim.png", DISC * 200, False),
        ("red.png", DISC[..., None] * RED, False),
        ("red.jpg", DISC[..., None] * RED, False),
        ("soft_blue.png", SOFT[..., None] * BLUE / 255, False),
        ("black_on_clear.png", with_alpha(BLACK, SOFT), False),
        ("white_on_clear.png", with_alpha(WHITE, DISC * 255), False),
        ("translucent.png", with_alpha(RED, DISC * 90), False),
        ("opaque.png", with_alpha(DISC[..., None] * WHITE, np.full_like(SOFT, 255)), False),
        ("grey_and_alpha.png", np.dstack([np.full_like(SOFT, 255), SOFT]), False),
    ],
)
def test_one_shape_is_cut_at_half_height(tmp_path, name, pixels, palette):
    (mask,) = read_mask(picture(tmp_path / name, pixels, palette), labels={"head": 1})
    assert (np.abs(RADII[mask != DISC] - 25.5) < 1).all()
    assert mask.sum() == pytest.approx(DISC.sum(), rel=0.015)


def test_probabilities_are_cut_at_one_half(tmp_path):
    nibabel.save(nibabel.Nifti1Image(SOFT.T[..., None] / 255, np.eye(4)), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.nii")[0], SOFT > 127)


@pytest.mark.parametrize("name", ["a.png", "SegmentationClass/a.png"])
@pytest.mark.parametrize("palette", [False, True])
def test_cvat_s_colours_are_matched_by_name(tmp_path, name, palette):
    (tmp_path / "labelmap.txt").write_text(CVAT_KEY)
    path = picture(tmp_path / name, np.array([BLACK, RED, BLUE])[RINGS], palette)
    np.testing.assert_array_equal(read_mask(path, labels=LABELS)[0], RINGS)


@pytest.mark.parametrize(
    ("name", "pixels", "key", "cause"),
    [
        ("a.png", np.array([BLACK, RED, BLUE])[RINGS], "", "which label each colour is"),
        ("a.png", np.array([BLACK, RED, (9, 9, 200)])[RINGS], CVAT_KEY, r"colour \(9, 9, 200\), which labelmap"),
        ("a.png", np.array([BLACK, RED, (1, 2, 3)])[RINGS], CVAT_KEY, "'plaque' is not one of|'wall'|'Lumen'"),
        ("a.png", np.array([0, 128, 255])[RINGS], "", "the value 128"),
        ("a.png", np.array([0, 1, 255])[RINGS], "", "the value 255"),
        ("a.png", cv2.GaussianBlur(np.array([0, 128.0, 255])[RINGS], (0, 0), 1), "", "the value"),
        ("a.jpg", np.array([0, 128, 255])[RINGS], "", "JPEG has blurred"),
        ("a.jpg", RINGS, "", "JPEG has blurred"),
        ("a.png", ~DISC * 255, "", "background is not black"),
        ("a.png", DISC * np.random.default_rng(0).integers(256, size=DISC.shape), "", "the value"),
    ],
)
@pytest.mark.parametrize("labels", [LABELS, {"head": 1}])
def test_what_cannot_be_matched_is_refused(tmp_path, name, pixels, key, cause, labels):
    if key:
        (tmp_path / "labelmap.txt").write_text(key)
    with pytest.raises(CalipersError, match=f"mask {name}: .*({cause})"):
        read_mask(picture(tmp_path / name, pixels), labels=labels)
