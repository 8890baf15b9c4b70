"""Each way of opening a still in Slicer's stock module. Every synthetic head is another patient's."""

import itertools
import shutil

import cv2
import nibabel
import numpy as np
import pytest
from label_server import dice, running
from slicer_app import SlicerError

from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_head import random_head

ROWS, COLUMNS, PIXEL_MM = 200, 260, 0.3
HEAD = ["head"]
SEEDS = itertools.count()


def patient(path):
    """Write a new head, and return its ellipse and mask."""
    picture, ellipse = random_head(next(SEEDS), ROWS, COLUMNS)
    if path.suffix == ".dcm":
        write_ultrasound(path, picture, PIXEL_MM)
    elif path.suffix == ".png":
        cv2.imwrite(str(path), picture)
    else:
        nibabel.save(nibabel.Nifti1Image(picture.T[..., None], np.diag([PIXEL_MM, PIXEL_MM, 1, 1])), path)
    return ellipse, ellipse.mask(ROWS, COLUMNS)[None]


def next_sample(slicer, wanted):
    for _ in range(20):
        if (case_id := slicer.next_sample()).partition("~")[0] == wanted:
            return case_id
    raise AssertionError(f"{wanted} is not offered")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running("fetal-head", tmp_path_factory.mktemp("studies")) as server:
        yield server


@pytest.mark.parametrize("settings", [{}, {"fileExtension": ".seg.nrrd", "allowOverlappingSegments": True}])
def test_next_sample_outlines_and_clicks_and_brushwork_are_stored(server, slicer, settings):
    name = f"loop{len(settings)}"
    ellipse, truth = patient(server.studies / f"{name}.dcm")
    slicer.connect(server.url, **settings)
    next_sample(slicer, name)
    assert dice(slicer.shown(HEAD), truth) > 0.95
    x, y = np.rint(ellipse.center + 1.1 * ellipse.axes[1]).astype(int)
    slicer.click("head", (x, y, 0))
    assert slicer.shown(HEAD)[0, y, x]
    slicer.click("head", (*np.rint(ellipse.center + 0.9 * ellipse.axes[0]), 0), inside=False)
    slicer.brush("head", (x - 3, y - 3, 0), (x + 3, y + 3, 0))
    details = slicer.submit(HEAD)
    assert (details["image"], details["weights"]) == (name, server.infer("fetal_head", name)[1]["weights"])


def test_a_pre_label_with_an_identity_affine_lies_on_the_image(server, slicer):
    _, truth = patient(server.studies / "drafted.png")
    draft = np.roll(truth, 9, axis=2)
    (server.studies / "labels/original").mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(draft.T, np.eye(4)), server.studies / "labels/original/drafted.nii.gz")
    next_sample(slicer, "drafted")
    np.testing.assert_array_equal(slicer.shown(HEAD), draft)
    assert slicer.submit(HEAD)["weights"] == ""


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("by_hand", [False, True])
def test_two_volumes_of_one_name_keep_their_own_labels(server, slicer, tmp_path, renamed, by_hand):
    name = f"3: Unnamed {renamed} {by_hand}"
    _, first = patient(tmp_path / "a.nii.gz")
    _, second = patient(tmp_path / "b.nii.gz")
    slicer.open(str(tmp_path / "a.nii.gz"), name)
    slicer.press("onClickSegmentation")
    assert slicer.submit(HEAD)["image"] == name

    slicer.open(str(tmp_path / "b.nii.gz"), name)
    if by_hand:
        slicer.brush("head", (60, 60, 0), (180, 150, 0))
    else:
        slicer.press("onClickSegmentation")
    if renamed:
        slicer.rename(f"{name} B")
    details = slicer.submit(HEAD)
    assert (details["image"], bool(details["weights"])) == (f"{name} B" if renamed else f"{name}-2", not by_hand)
    slicer.press("onClickSegmentation")
    assert dice(slicer.shown(HEAD), second) > 0.95
    assert slicer.submit(HEAD)["image"] == details["image"]
    assert dice(server.label(name), first) > 0.95


def test_a_dicom_that_the_user_opened_keeps_its_calibration(server, slicer):
    ellipse, _ = patient(server.studies / "IM0001.dcm")
    count = len(server.table())
    slicer.open(str(server.studies / "IM0001.dcm"), "1: Synthetic phantom")
    slicer.press("onClickSegmentation")
    slicer.press("onUpdateScribbles")
    assert [caption.split()[::2] for caption in slicer.captions()] == [["OFD", "mm"], ["BPD", "mm"]]
    details = slicer.submit(HEAD)
    assert (details["image"], details["hc_mm"]) == ("IM0001", pytest.approx(PIXEL_MM * ellipse.perimeter, rel=0.03))
    assert len(server.table()) == count


@pytest.mark.parametrize(
    "name", ["pydicom/examples_ybr_color", "pydicom-data/gdcm-US-ALOKA-16", "dcm4che/YBR_FULL-RLE"]
)
def test_a_real_colour_dicom_is_recognised(server, slicer, real_data, name):
    path = shutil.copy(real_data / f"dicom/{name}.dcm", server.studies)
    slicer.open(path, "1: US")
    slicer.brush("head", (100, 60, 0), (140, 110, 0))
    assert slicer.submit(HEAD)["image"] == name.partition("/")[2]


def test_a_label_is_never_stored_on_the_file_that_took_its_images_place(server, slicer, tmp_path):
    path = server.studies / "moving.dcm"
    patient(path)
    next_sample(slicer, "moving")
    path.rename(tmp_path / "away.dcm")
    patient(path)
    assert server.client("user-xyz").next_sample("first", {})["id"].startswith("moving~")
    for handler in ("onClickSegmentation", "onSaveLabel"):
        with pytest.raises(SlicerError, match="was replaced or removed after you opened it"):
            slicer.press(handler)
    (tmp_path / "away.dcm").rename(server.studies / "back.dcm")
    details = slicer.submit(HEAD)
    assert (details["image"], details["model"]) == ("back", "fetal_head")
    assert server.table()["moving"]["status"] == "unlabelled"

    patient(server.studies / "back.dcm")
    slicer.press("onClickFetchInfo")
    assert "1 label(s) set aside" in slicer.app_name()
