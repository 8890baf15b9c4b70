"""Our dictionary transforms after MONAI's own readers, and on every kind of prediction."""

import cv2
import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
import torch
from monai.data import MetaTensor, decollate_batch, list_data_collate
from monai.transforms import Compose, EnsureChannelFirstd, LoadImage, LoadImaged, Resized

import calipers
from calipers.images.dicom_writing import write_ultrasound
from calipers.samples import sample_folder
from calipers.transforms import (
    CleanBoundaryd,
    ConvexHullMerged,
    FitEllipsed,
    KeypointTriangleFilterd,
    NestedContourLabelsd,
    ReadImaged,
    SquarePixelsd,
    TraceCavityd,
)

COLUMNS, ROWS = 140, 100
Y, X = np.mgrid[:ROWS, :COLUMNS]
RADIUS = np.hypot((X - 85.3) / 45, (Y - 40.2) / 30)  # 1 on an ellipse that is a circle of 9 mm in pixels of 0.2 x 0.3
HEAD = (RADIUS < 1).astype(np.uint8)
SPACING_MM = (0.2, 0.3)


def write(path, mask):
    """With `SPACING_MM` in the formats that hold a pixel size, and with a print resolution in the others."""
    if path.suffix in (".png", ".jpg"):
        picture = PIL.Image.fromarray(255 * mask)
        picture.convert("RGB" if "rgb" in path.name else "L").save(path, dpi=(96, 96), quality=100)
    elif path.suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(mask.T[..., None], np.diag([*SPACING_MM, 1, 1])), path)
    elif path.suffix == ".nrrd":
        image = SimpleITK.GetImageFromArray(mask)
        image.SetSpacing(SPACING_MM)
        SimpleITK.WriteImage(image, path)
    else:
        dataset = pydicom.dcmread(write_ultrasound(path, mask, 1.0))
        del dataset.SequenceOfUltrasoundRegions
        dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        dataset.PixelSpacing = list(SPACING_MM[::-1])
        dataset.save_as(path)
    return str(path)


every_reader = pytest.mark.parametrize(
    ("name", "reader"),
    [
        *[("a.png", "PILReader"), ("rgb.png", "PILReader"), ("a.png", "ITKReader"), ("a.jpg", "ITKReader")],
        *[("a.nii", "NibabelReader"), ("a.nii", "ITKReader"), ("a.nrrd", "ITKReader")],
        *[("a.dcm", "PydicomReader"), ("a.dcm", "ITKReader")],
    ],
)
with_and_without_channel = pytest.mark.parametrize("channel_first", [False, True])


@every_reader
@with_and_without_channel
def test_an_ellipse_has_x_first_and_its_millimetres_from_the_file(tmp_path, name, reader, channel_first):
    loaded = LoadImaged("mask", reader=reader, ensure_channel_first=channel_first)(
        {"mask": write(tmp_path / name, HEAD)}
    )
    fitted = FitEllipsed("mask")(loaded)
    assert fitted["mask_ellipse"][:4] == pytest.approx((85.3, 40.2, 45, 30), abs=0.15)
    expected_mm = np.nan if name.endswith((".png", ".jpg")) else 2 * np.pi * 9
    assert fitted["mask_ellipse_mm"].perimeter == pytest.approx(expected_mm, rel=0.003, nan_ok=True)
    assert np.mean(fitted["mask"].numpy().squeeze().T != HEAD) < 0.003


@every_reader
@with_and_without_channel
def test_keypoints_have_x_first_too(tmp_path, name, reader, channel_first):
    mask = np.zeros_like(HEAD)
    mask[10:30, 70:90] = mask[70:90, 10:30] = 1  # each is where the other would be if x and y were swapped
    loaded = LoadImaged("mask", reader=reader, ensure_channel_first=channel_first)(
        {"mask": write(tmp_path / name, mask)}
    )
    kept = KeypointTriangleFilterd("mask")({**loaded, "keypoints": [[80, 12], [72, 28], [88, 28]]})["mask"]
    assert kept.shape == loaded["mask"].shape
    inside = np.moveaxis(kept.numpy(), 0, -1) if channel_first else kept.numpy()
    assert (inside[80, 20].all(), inside[20, 80].any()) == (True, False)


def test_a_resized_picture_gains_no_millimetres_and_a_resized_scan_keeps_them(tmp_path):
    chain = Compose(
        [LoadImaged("a"), EnsureChannelFirstd("a"), Resized("a", 200, "longest", "nearest"), FitEllipsed("a")]
    )
    picture, scan = (chain({"a": write(tmp_path / name, HEAD)})["a_ellipse_mm"] for name in ("a.png", "a.nii"))
    assert np.isnan(picture.perimeter)
    assert scan.perimeter == pytest.approx(2 * np.pi * 9, rel=0.01)


@pytest.mark.parametrize(
    ("task", "name", "reader", "figure"),
    [
        ("fetal-head", "synthetic_head_16_weeks.png", "PILReader", "center_x_px"),
        ("fetal-head", "synthetic_head_20_weeks.dcm", "PydicomReader", "center_x_px"),
        ("fetal-head", "synthetic_head_20_weeks.dcm", "ITKReader", "center_x_px"),
        ("left-ventricle", "synthetic_heart_4ch.dcm", "PydicomReader", "ef_percent"),
        ("left-ventricle", "synthetic_heart_4ch.dcm", "ITKReader", "ef_percent"),
        ("carotid-wall", "neck.nii.gz", "NibabelReader", "right_wall_volume_mm3"),
    ],
)
@with_and_without_channel
def test_measure_takes_what_monai_loads(task, name, reader, figure, channel_first):
    path = sample_folder(task) / name
    ours, expected = (
        calipers.measure(task, each)
        for each in (LoadImage(reader=reader, ensure_channel_first=channel_first)(path), path)
    )
    assert getattr(ours, figure) == pytest.approx(getattr(expected, figure), rel=1e-3)
    assert (ours.spacing_mm is None) == (task != "carotid-wall")  # MONAI does not read ultrasound regions


def test_our_reader_finds_an_ultrasound_calibration_and_pixels_can_be_squared(tmp_path):
    path = write_ultrasound(tmp_path / "a.dcm", HEAD, SPACING_MM)
    squared = Compose([ReadImaged("a"), SquarePixelsd("a"), FitEllipsed("a")])({"a": path})
    assert squared["a"].shape == (1, COLUMNS, 1.5 * ROWS)
    assert squared["a_ellipse_mm"][2:4] == pytest.approx((9, 9), abs=0.1)


def channels_of(labels, count):
    return torch.nn.functional.one_hot(torch.tensor(labels.T).long(), count).permute(2, 0, 1).float()


# From a (rows, columns) label map and the number of classes. All but the last two suit any number.
KINDS = {
    "logits": lambda labels, count: 6 * channels_of(labels, count) - 3,
    "positive logits": lambda labels, count: 6 * channels_of(labels, count) + 0.5,
    "softmax": lambda labels, count: (4 * channels_of(labels, count)).softmax(0),
    "one-hot": channels_of,
    "label map": lambda labels, count: torch.tensor(labels.T[None]),
    "array": lambda labels, count: labels.T[None].copy(),
    "with z": lambda labels, count: MetaTensor(channels_of(labels, count)[..., None]),
    "one logit": lambda labels, count: 6 * torch.tensor(labels.T[None] == 1) - 3.0,
    "sigmoid": lambda labels, count: 0.8 * torch.tensor(labels.T[None] == 1) + 0.1,
}
every_kind = pytest.mark.parametrize("kind", KINDS)
every_kind_with_classes = pytest.mark.parametrize("kind", list(KINDS)[:-2])


def labels_of(prediction):
    values = np.asarray(prediction, float).reshape(-1, COLUMNS, ROWS)
    if len(values) > 1:
        return values.argmax(0).T
    return (values[0] if values.min() == 0 and values.max() >= 1 else values[0] > 0.5).T


@every_kind
def test_an_ellipse_is_fitted_to_any_kind_of_prediction(kind):
    prediction = KINDS[kind](HEAD, 2)
    fitted = FitEllipsed("pred")({"pred": prediction})
    assert fitted["pred_ellipse"][:4] == pytest.approx((85.3, 40.2, 45, 30), abs=0.15)
    assert (type(fitted["pred"]), fitted["pred"].shape) == (type(prediction), (1, *prediction.shape[1:]))


@every_kind
def test_a_line_of_any_kind_is_cleaned(kind):
    line = (abs(RADIUS - 1) < 0.04).astype(np.uint8)
    cluttered = cv2.line(line.copy(), (2, 95), (30, 90), 1, 2)
    cleaned = labels_of(CleanBoundaryd("pred")({"pred": KINDS[kind](cluttered, 2)})["pred"])
    assert not cleaned[line == 0].any()
    assert cleaned[line == 1].mean() > 0.95


def heart():
    """A cavity in two pieces, in its myocardium and above its atrium; and a stray piece."""
    labels = np.zeros_like(HEAD)
    labels[5:70, 45:95], labels[70:95, 50:90] = 2, 3
    labels[15:40, 55:85] = labels[44:70, 55:85] = 1
    stray = np.zeros_like(HEAD)
    stray[10:20, 5:15] = 1
    return labels, stray


@every_kind
def test_the_triangle_drops_a_stray_piece_and_nothing_else(kind):
    labels, stray = heart()
    given, expected = KINDS[kind](labels + stray, 4), KINDS[kind](labels, 4)
    filtered = KeypointTriangleFilterd("pred")(
        {"pred": given, "keypoints": torch.tensor([[70, 16], [56, 68], [84, 68]])}
    )
    np.testing.assert_array_equal(labels_of(filtered["pred"]), labels_of(expected))
    np.testing.assert_array_equal(np.asarray(filtered["pred"])[:, 20:], np.asarray(given)[:, 20:])


@every_kind
def test_the_hull_joins_the_cavity_and_keeps_the_other_labels(kind):
    labels, _ = heart()
    merged = labels_of(ConvexHullMerged("pred")({"pred": KINDS[kind](labels, 4)})["pred"])
    labels[40:44, 55:85] = 1
    np.testing.assert_array_equal(merged, labels_of(KINDS[kind](labels, 4)))


def test_separate_masks_are_each_merged_alone():
    masks = torch.zeros(2, 20, 20)
    masks[0, 2, 2] = masks[0, 2, 8] = masks[1, 10, 5] = masks[1, 15, 5] = 1
    assert ConvexHullMerged("pred")({"pred": masks})["pred"].sum((1, 2)).tolist() == [7, 6]


@every_kind_with_classes
def test_tracing_keeps_the_largest_of_each_label(kind):
    labels, stray = heart()
    labels[40:44, 55:85] = 1
    traced = labels_of(TraceCavityd("pred")({"pred": KINDS[kind](labels + stray, 4)})["pred"])
    assert not traced[stray > 0].any()
    assert np.mean(traced != labels) < 0.005


@every_kind_with_classes
def test_a_wall_is_closed_round_its_lumen(kind):
    ring = np.select([RADIUS < 0.5, RADIUS < 0.7], [1, 2]).astype(np.uint8)
    traced = labels_of(NestedContourLabelsd("pred")({"pred": KINDS[kind](ring, 3)})["pred"])
    assert np.mean(traced != ring) < 0.005


@pytest.mark.parametrize(
    ("step", "prediction", "message"),
    [
        (FitEllipsed, torch.rand(2, 9, 9), "FitEllipsed: the prediction is separate masks"),
        (FitEllipsed, torch.rand(1, 1, 9, 9, 9), "decollate a batch"),
        (FitEllipsed, torch.zeros(90, 80, 5), "EnsureChannelFirstd"),
        (FitEllipsed, torch.full((1, 9, 9), torch.nan), "not numbers"),
        (ConvexHullMerged, torch.linspace(0, 3, 81).view(1, 9, 9), "blurred or interpolated"),
        (ConvexHullMerged, torch.arange(243).view(3, 9, 9), "a colour picture"),
        (KeypointTriangleFilterd, torch.ones(1, 9, 9), "there is no 'keypoints'"),
        (NestedContourLabelsd, torch.rand(2, 9, 9).softmax(0), "not a lumen and a wall"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(step, prediction, message):
    with pytest.raises(calipers.CalipersError, match=message):
        step("pred")({"pred": prediction})


def test_results_collate_even_where_nothing_was_found(tmp_path):
    chain = Compose([LoadImaged("a", ensure_channel_first=True), ConvexHullMerged("a"), FitEllipsed("a")])
    batch = list_data_collate([chain({"a": write(tmp_path / "a.nii", mask)}) for mask in (HEAD, 0 * HEAD)])
    assert batch["a"].shape == (2, 1, COLUMNS, ROWS, 1)
    assert batch["a_ellipse_mm"].semi_major.tolist() == pytest.approx([9, np.nan], abs=0.1, nan_ok=True)
    assert decollate_batch(batch)[0]["a"].pixdim[:2] == pytest.approx(SPACING_MM)
