import nibabel
import numpy as np
import pytest
import SimpleITK
from label_server import assert_lies_on, assert_trains, dice, running, voxels
from scipy.spatial.transform import Rotation

import calipers
from calipers.images.dicom_writing import write_mr_series
from calipers.phantoms.carotid_wall import neck_phantom

NAMES = ["lumen", "wall"]
CASES = ("series", "ras", "left_handed", "oblique")
SEED = 3


@pytest.fixture(scope="module")
def scans():
    """One neck and its true mask, stored in several orientations."""
    phantom = neck_phantom(SEED, length_mm=30)
    pair = [nibabel.Nifti1Image(each.T, phantom.image.affine) for each in (phantom.image.pixels, phantom.mask)]
    ras = [nibabel.as_closest_canonical(each) for each in pair]
    tilt = nibabel.affines.from_matvec(Rotation.from_euler("xz", (12, 15), degrees=True).as_matrix())
    return {
        "series": pair,
        "ras": ras,
        "left_handed": [each.as_reoriented(np.array([[2, 1], [1, 1], [0, 1]])) for each in ras],
        "oblique": [nibabel.Nifti1Image(np.asarray(each.dataobj), tilt @ each.affine) for each in ras],
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory, scans):
    studies = tmp_path_factory.mktemp("necks")
    for name in CASES[1:]:
        nibabel.save(scans[name][0], studies / f"{name}.nii.gz")
    write_mr_series(studies / "series", np.asarray(scans["series"][0].dataobj).T, scans["series"][0].affine)
    with running("carotid-wall", studies) as server:
        yield server


def truth_on(image, scans, case_id, folder):
    nibabel.save(scans[case_id.partition("~")[0]][1], folder / "truth.nii")
    truth = SimpleITK.ReadImage(folder / "truth.nii")
    return voxels(SimpleITK.Resample(truth, image, interpolator=SimpleITK.sitkNearestNeighbor))


def lumen_points(image, truth):
    """Deep in each lumen, low in the neck, as (column, row, slice): the patient's right one, then the left."""
    depth = voxels(SimpleITK.SignedMaurerDistanceMap(SimpleITK.GetImageFromArray(truth * (truth == 1))))
    points = np.argwhere(truth == 1)[:, ::-1]
    lps = np.array([image.TransformIndexToPhysicalPoint(point) for point in points.tolist()])
    level = np.abs(lps[:, 2] - np.percentile(lps[:, 2], 30)) < 3
    sides = (points[level & (side * (lps[:, 0] - lps[:, 0].mean()) > 0)] for side in (-1, 1))
    return [side[depth[tuple(side.T[::-1])].argmin()].tolist() for side in sides]


def test_the_loop_on_every_orientation(server, scans, tmp_path):
    client, volumes = server.client(), []
    assert client.info()["labels"] == [*NAMES, "background"]
    while sample := client.next_sample("first", {}):
        image = SimpleITK.ReadImage(sample["path"])
        assert np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) > 0  # or Slicer would reverse it
        truth = truth_on(image, scans, sample["id"], tmp_path)
        mask, _ = server.infer("carotid_wall_dcaw", sample["id"])
        assert_lies_on(mask, image)
        assert dice(voxels(mask) == 1, truth == 1) > 0.85
        saved = server.submit(sample["id"], np.array([0, 2, 1])[truth], NAMES[::-1])
        volumes.append((saved["left_wall_volume_mm3"], saved["right_wall_volume_mm3"]))
    np.testing.assert_allclose(volumes, [volumes[0]] * len(CASES), rtol=0.01)
    np.testing.assert_array_equal(server.label("left_handed"), np.asarray(scans["left_handed"][1].dataobj).T)


def test_the_server_equals_the_library(server):
    expected = calipers.measure("carotid-wall", server.studies / "left_handed.nii.gz")
    np.testing.assert_array_equal(voxels(server.infer("carotid_wall_dcaw", "left_handed")[0]), expected.mask)


@pytest.mark.parametrize("case_id", [*CASES, "left_handed~reversed"])
def test_an_outside_click_removes_the_vessel_under_it(server, scans, tmp_path, case_id):
    image = server.opened(case_id)
    truth = truth_on(image, scans, case_id, tmp_path)
    right, left = lumen_points(image, truth)
    clicks = {"label": "lumen", "foreground": [right], "background": [left]}
    mask = voxels(server.infer("carotid_wall_dcaw_clicks", case_id, **clicks)[0])
    assert (mask[tuple(right[::-1])], mask[tuple(left[::-1])]) == (1, 0)
    kept = np.argwhere(mask)[:, ::-1]
    assert (np.linalg.norm(kept - right, axis=1) < np.linalg.norm(kept - left, axis=1)).mean() > 0.99


@pytest.mark.parametrize("way", ["next sample", "opened in the studies", "opened elsewhere"])
def test_in_slicer_clicks_act_where_they_are_made_and_are_stored(server, slicer, scans, tmp_path, way):
    path = server.studies / "left_handed.nii.gz"
    if way == "next sample":
        server.request("DELETE", "/datastore/label", params={"id": "left_handed", "tag": "final"})
        while not slicer.next_sample().startswith("left_handed"):
            pass
    else:
        if way == "opened elsewhere":
            scan, path = scans["left_handed"][0], tmp_path / "own.nii.gz"
            nibabel.save(nibabel.Nifti1Image(np.asarray(scan.dataobj) * 1.5, scan.affine), path)
        slicer.open(str(path), path.name.partition(".")[0])
        slicer.press("onClickSegmentation")
    start = slicer.submit(NAMES) and slicer.shown(NAMES)
    lumen = np.argwhere(start == 1)[:, ::-1]
    sideways = nibabel.affines.apply_affine(slicer.affine, lumen)[:, 0]
    on_left, on_right = lumen[sideways < sideways.mean()], lumen[sideways > sideways.mean()]
    point = on_left[np.linalg.norm(on_left - np.median(on_left, axis=0), axis=1).argmin()]

    slicer.click("background", point)
    shown = slicer.shown(NAMES)
    assert not shown[tuple(on_left.T[::-1])].any()
    assert shown[tuple(on_right.T[::-1])].all()
    details = slicer.submit(NAMES)
    assert ("left_wall_volume_mm3" in details, "right_wall_volume_mm3" in details) == (False, True)
    assert details["image"] == f"{path.name.partition('.')[0]}~reversed" or way == "opened elsewhere"


@pytest.mark.parametrize("settings", [{}, {"fileExtension": ".seg.nrrd", "allowOverlappingSegments": True}])
def test_in_slicer_an_oblique_neck_is_measured_and_stored(server, slicer, settings):
    slicer.connect(server.url, **settings)
    slicer.open(str(server.studies / "oblique.nii.gz"), "oblique")
    slicer.press("onClickSegmentation")
    slicer.press("onUpdateScribbles")
    assert [caption.split()[:2] for caption in slicer.captions()] == [["left", "wall"], ["right", "wall"]]
    assert slicer.submit(NAMES)["image"] == "oblique"
    np.testing.assert_array_equal(server.label("oblique"), voxels(server.infer("carotid_wall_dcaw", "oblique")[0]))


def test_training_takes_series_and_volumes(server, scans, tmp_path):
    for case_id in CASES:
        server.submit(case_id, truth_on(server.opened(case_id), scans, case_id, tmp_path), NAMES)
    assert_trains(server, "carotid_wall_dcaw", "ras")
