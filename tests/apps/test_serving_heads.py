"""One fetal-head server, called as annotators and their scripts call it."""

import csv
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK
from label_server import assert_lies_on, dice, refused, running, voxels

import calipers
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_head import head_phantom
from calipers.transforms.ellipse import Ellipse

ROWS, COLUMNS, PIXEL_MM = 300, 420, 0.25
HEAD = Ellipse(190.0, 160.0, 120.0, 95.0, 0.4)
TRUTH = HEAD.mask(ROWS, COLUMNS)[None]
FORMATS = ("picture", "photo", "scans/still", "flat", "größe =1")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    studies = tmp_path_factory.mktemp("my studies")
    picture = head_phantom(HEAD, ROWS, COLUMNS)
    for name in ("picture.png", "photo.jpeg", "=listed.png", *(f"spare{number}.png" for number in range(8))):
        cv2.imwrite(str(studies / name), picture)
    shutil.copy(studies / "picture.png", studies / "größe =1.png")
    write_ultrasound(studies / "scans/still.dcm", picture, PIXEL_MM)
    nibabel.save(nibabel.Nifti1Image(picture.T, np.diag([PIXEL_MM, PIXEL_MM, 1, 1])), studies / "flat.nii.gz")
    cv2.imwrite(str(studies / "blank.png"), picture * 0)
    (studies / "broken.png").write_bytes((studies / "picture.png").read_bytes()[:500])
    (studies / "sizes.csv").write_text("file,pixel_size_mm\n=listed.png,0.2\n")
    with running("fetal-head", studies, "--spacing-csv", str(studies / "sizes.csv")) as server:
        yield server


def test_the_loop_in_slicers_order(server):
    client = server.client()
    assert not client.auth_enabled()
    info = client.info()
    assert not client.train_status(check_if_running=True)
    assert (info["labels"], info.get("config")) == (["head"], None)
    assert list(info["strategies"]) == ["uncertainty", "random", "first"]
    assert [info["models"][name]["type"] for name in ("fetal_head", "fetal_head_clicks")] == [
        "segmentation",
        "deepgrow",
    ]

    sample = client.next_sample("first", {})
    assert sample["id"] == "=listed"
    image = SimpleITK.ReadImage(sample["path"])
    mask, reply = server.infer(next(iter(info["models"])), sample["id"])
    assert_lies_on(mask, image)
    assert reply["label_names"] == {"head": 1}

    saved = server.submit(sample["id"], voxels(mask), ["head"])
    assert saved["hc_mm"] == pytest.approx(reply["hc_mm"], abs=0.1)
    assert saved["hc_mm"] == pytest.approx(0.2 * HEAD.perimeter, rel=0.02)
    assert client.info()["datastore"]["completed"] == info["datastore"]["completed"] + 1
    assert server.table()["'=listed"]["annotator"] == "annotator1"
    assert "too few labels" in refused(client.train_start, "fetal_head", {})


@pytest.mark.parametrize("case_id", FORMATS)
def test_the_mask_lies_on_the_image_and_equals_the_librarys(server, case_id):
    source = server.client().datastore()["objects"][case_id]["image"]["info"]["source"]
    expected = calipers.measure("fetal-head", source)
    mask, reply = server.infer("fetal_head", case_id)
    assert mask.GetSize() == (COLUMNS, ROWS, 1)
    assert_lies_on(mask, server.opened(case_id))
    np.testing.assert_array_equal(voxels(mask), expected.mask)
    assert dice(voxels(mask), TRUTH) > 0.96
    assert (reply["weights"], reply.get("hc_mm")) == (expected.weights, expected.values(["hc_mm"])["hc_mm"])


def test_the_default_reply_is_nifti_of_width_height_one(server):
    path, _ = server.client().infer("fetal_head", "flat", {})
    assert nibabel.load(path).shape == (COLUMNS, ROWS, 1)


def test_a_blank_picture_is_declined_with_an_empty_mask(server):
    mask, reply = server.infer("fetal_head", "blank")
    assert (reply["status"], voxels(mask).any()) == ("declined", False)


def test_a_broken_file_is_explained(server):
    assert "truncated" in refused(server.infer, "fetal_head", "broken")


def test_clicks_end_up_on_their_side(server):
    inside, outside = np.rint(HEAD.center + [[1.12], [-0.85]] * HEAD.axes[0]).astype(int).tolist()
    clicks = {"label": "head", "foreground": [[*inside, 0]], "background": [[*outside, 0]], "slice": 0}
    mask = voxels(server.infer("fetal_head_clicks", "picture", **clicks)[0])
    assert (mask[0, inside[1], inside[0]], mask[0, outside[1], outside[0]]) == (1, 0)
    assert cv2.connectedComponents(mask[0])[0] == 2


def test_a_corrected_mask_is_measured_with_the_true_calibration(server):
    circle = Ellipse(200.0, 150.0, 100.0, 100.0, 0.0).mask(ROWS, COLUMNS)[None]
    label = server.label_file(circle + 2 * (circle == 0), server.opened("scans/still"))
    segments = [{"name": "head", "id": 1}, {"name": "background_scribbles", "id": 2}]
    path, reply = server.client().infer("measurements", "scans/still", {"label_info": segments, "roi": []}, label)
    assert reply["hc_mm"] == pytest.approx(200 * np.pi * PIXEL_MM, rel=0.002)
    curve, *diameters = json.loads(Path(path).read_text())["markups"]
    assert [line["name"] for line in diameters] == ["OFD 50.0 mm", "BPD 50.0 mm"]
    positions = np.array([point["position"] for point in curve["controlPoints"]])
    np.testing.assert_allclose(np.linalg.norm(positions - (200, 150, 0), axis=1), 100, atol=0.2)


def test_a_replaced_or_removed_label_stays_recoverable(server):
    versions = [np.roll(TRUTH, shift, axis=2) for shift in (0, 7)]
    for version in versions:
        server.submit("photo", version, ["head"])
    np.testing.assert_array_equal(server.label("photo"), versions[1])
    assert server.request("DELETE", "/datastore/label", params={"id": "photo", "tag": "final"}).ok
    assert server.table()["photo"]["status"] == "unlabelled"
    kept = sorted((server.studies / "labels/history/final/photo").iterdir())
    np.testing.assert_array_equal([voxels(SimpleITK.ReadImage(path)) for path in kept], versions)


def test_a_refused_label_leaves_the_saved_one(server):
    server.submit("flat", TRUTH, ["head"])
    shifted = server.opened("flat")
    shifted.SetOrigin((9, 0, 0))
    assert "another grid" in refused(server.client().save_label, "flat", server.label_file(TRUTH, shifted))
    assert "'skull' is not one of head" in refused(server.submit, "flat", TRUTH, ["skull"])
    np.testing.assert_array_equal(server.label("flat"), TRUTH)


def test_a_session_serves_an_image_that_the_annotator_opened(server, tmp_path):
    SimpleITK.WriteImage(server.opened("picture"), tmp_path / "own.nii.gz")
    client = server.client()
    session_id = client.create_session(str(tmp_path / "own.nii.gz"))["session_id"]
    assert client.get_session(session_id)
    mask, reply = server.infer("fetal_head", "own", session_id)
    assert dice(voxels(mask), TRUTH) > 0.96
    assert "hc_mm" not in reply
    client.remove_session(session_id)
    assert "expired" in refused(server.infer, "fetal_head", "own", session_id)


def test_an_upload_never_replaces_its_namesake(server, tmp_path):
    client, upload = server.client(), str(tmp_path / "a.nii.gz")
    SimpleITK.WriteImage(server.opened("picture"), upload)
    assert client.upload_image(upload, "3: Unnamed Series") == {"image": "3: Unnamed Series"}
    assert server.submit("3: Unnamed Series", TRUTH, ["head"])["status"] == "ok"
    assert client.upload_image(upload, "picture") == {"image": "picture"}
    assert "already named" in refused(client.upload_image, upload, "blank")
    assert not voxels(server.opened("blank")).any()


def test_annotators_are_handed_different_readable_cases(server):
    def take_cases(name):
        strategies = ("uncertainty", "random", "first") * 3
        return {sample["id"] for strategy in strategies if (sample := server.client(name).next_sample(strategy, {}))}

    with ThreadPoolExecutor(3) as pool:
        handed = [case for cases in pool.map(take_cases, ("annotator2", "annotator3", "annotator4")) for case in cases]
    assert len(handed) == len(set(handed)) >= 9
    assert "broken" not in handed


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org"}, {"Sec-Fetch-Site": "cross-site"}],
)
def test_other_web_pages_are_refused(server, headers):
    reply = server.request("GET", "/info/", headers=headers)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers


def test_names_and_parameters_cannot_leave_the_studies(server, tmp_path):
    outside = tmp_path / "outside.png"
    shutil.copy(server.studies / "picture.png", outside)
    client = server.client()
    for name in (str(outside), f"../{tmp_path.name}/outside"):
        assert "404" in refused(client.infer, "fetal_head", name, {})
        assert server.request("GET", "/datastore/image", params={"image": name}).status_code == 404
        assert "no slash" in refused(client.upload_image, str(outside), name)
    _, reply = client.infer("fetal_head", "blank", {"image": str(outside), "model": "other", "device": "$1/0"})
    assert reply["status"] == "declined"
    assert "result_extension" in refused(client.infer, "fetal_head", "blank", {"result_extension": "/../x"})
    assert "max_epochs" in refused(client.train_start, "fetal_head", {"max_epochs": "$1/0"})
    label = server.label_file(TRUTH, server.opened("picture"))
    assert "plain word" in refused(client.save_label, "picture", label, tag="../..")


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_an_upload_cannot_point_at_another_file(server, tmp_path, suffix):
    SimpleITK.WriteImage(server.opened("picture"), tmp_path / f"a{suffix}")
    header = tmp_path / f"a{suffix}"
    header.write_text(header.read_text().replace("a.raw", str(tmp_path / "a.raw")))
    assert "in another file" in refused(server.client().upload_image, str(header), "detached")


@pytest.mark.parametrize(
    ("method", "path"),
    [("PUT", "/model/fetal_head"), ("DELETE", "/model/fetal_head"), ("DELETE", "/datastore/image?id=blank")],
)
def test_weights_and_images_cannot_be_replaced_or_removed(server, method, path):
    assert server.request(method, path).status_code == 405


@pytest.mark.parametrize("body", [b" " * 2**21, iter([b" " * 2**20] * 2)], ids=["declared", "chunked"])
def test_an_oversized_request_is_refused(server, body):
    headers = {"Content-Type": "application/json"}
    assert server.request("POST", "/activelearning/first", data=body, headers=headers).status_code == 413


def test_acknowledged_labels_survive_a_kill(server):
    image, acknowledged = server.opened("spare0"), {}

    def keep_submitting(case_id):
        for shift in range(10_000):
            try:
                server.client().save_label(case_id, server.label_file(np.roll(TRUTH, shift, axis=2), image))
            except Exception:
                return
            acknowledged[case_id] = shift

    with ThreadPoolExecutor(3) as pool:
        submitters = [pool.submit(keep_submitting, f"spare{number}") for number in range(3)]
        while len(acknowledged) < 3 and not any(submitter.done() for submitter in submitters):
            time.sleep(0.05)
        server.kill()
    server.start()
    assert len(acknowledged) == 3
    for case_id, shift in acknowledged.items():
        label = server.label(case_id)
        assert any(np.array_equal(label, np.roll(TRUTH, kept, axis=2)) for kept in (shift, shift + 1))
        assert server.table()[case_id]["status"] == "ok"
    with (server.studies / "labels/measurements.csv").open(encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == server.client().info()["datastore"]["total"]
