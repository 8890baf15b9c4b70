"""The server over a real Orthanc, called as 3D Slicer's module calls it. All images are synthetic."""

import io
import json
import os
import subprocess
import sys
import zipfile

import dicom_readers
import numpy as np
import orthanc
import pydicom
import pytest
from archived import socket_of_another_account
from dicom_readers import report_groups, stacked
from label_server import assert_trains, refused, running, voxels
from pydicom import uid

import calipers
from calipers.images import read_image
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.tasks import get_task

MISSING = orthanc.MISSING or dicom_readers.MISSING
pytestmark = pytest.mark.skipif(bool(MISSING), reason=str(MISSING))

SPACINGS_MM = {"1.2.3.1": 0.2, "1.2.3.2": 0.3, "1.2.3.3": 0.25, "1.2.3.4": 0.22}
FILLER_COUNT = 60


def still(folder, pixels, spacing_mm, instance, patient, series=None):
    dataset = pydicom.dcmread(write_ultrasound(folder / f"{instance}.dcm", pixels, spacing_mm))
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = instance
    dataset.SeriesInstanceUID = f"{series or instance}.1"
    dataset.StudyInstanceUID, dataset.PatientID = f"{series or instance}.2", patient
    dataset.save_as(folder / f"{instance}.dcm")
    return folder / f"{instance}.dcm"


@pytest.fixture(scope="module")
def archive(root, tmp_path_factory):
    """Four heads, of which the first two share a series; many blank stills; and an MR series."""
    folder = tmp_path_factory.mktemp("archive")
    head = read_image(root / "sample_data/fetal-head/synthetic_head_20_weeks.dcm").pixels[0]
    with orthanc.Orthanc(folder / "orthanc", LimitFindInstances=100, OverwriteInstances=False) as started:
        for index, (instance, spacing_mm) in enumerate(SPACINGS_MM.items()):
            series = "1.2.9" if index < 2 else None
            head = head.copy()
            head[0, index] += 1  # patients with the same picture would be kept on one side of the split
            started.add(still(folder, head, spacing_mm, instance, f"PATIENT-{max(index, 1)}", series))
        with zipfile.ZipFile(folder / "blank.zip", "w") as blanks:
            for index in range(FILLER_COUNT):
                blanks.write(still(folder, np.zeros((32, 32), np.uint8), 0.2, f"1.2.4.{index + 1}", "BLANK"))
        started.add(folder / "blank.zip", *write_mr_series(folder / "mr", np.ones((3, 8, 8)), np.eye(4)))
        yield started


@pytest.fixture(scope="module")
def server(archive, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("served") / "workspace"
    with running("fetal-head", archive.url, "--workspace", str(workspace), env=orthanc.CREDENTIALS) as started:
        started.workspace = workspace
        yield started


def submit_prediction(server, case_id):
    mask = voxels(server.infer("fetal_head", case_id)[0])
    return mask, server.submit(case_id, mask, ["head"])


def results_of(archive, case_id, modality):
    return archive.find(StudyInstanceUID=f"{case_id}.2", Modality=modality)


def test_only_the_tasks_modality_is_listed_and_no_pixels_are_fetched(server):
    listed = server.request("GET", "/datastore/?output=all").json()["objects"]
    assert set(listed) == {*SPACINGS_MM, *(f"1.2.4.{index + 1}" for index in range(FILLER_COUNT))}
    assert listed["1.2.3.2"]["image"]["info"]["SeriesInstanceUID"] == "1.2.9.1"
    assert not list(server.workspace.glob("*.dcm"))
    assert server.workspace.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("page_size", [7, 63, 200])
def test_a_long_list_is_read_in_pages(archive, monkeypatch, page_size):
    from calipers.apps.pacs import web_archive as module
    from calipers.apps.pacs.scope import Scope

    monkeypatch.setattr(os, "environ", orthanc.CREDENTIALS)
    monkeypatch.setattr(module, "_PAGE_SIZE", page_size)
    studies = Scope(module.WebArchive(archive.url), get_task("fetal-head")).studies()
    assert len(studies) == FILLER_COUNT + len(SPACINGS_MM) - 1


def test_stills_of_one_series_keep_their_own_calibrations(server):
    first, second = (server.infer("fetal_head", case_id)[1] for case_id in ("1.2.3.1", "1.2.3.2"))
    assert first["hc_mm"] == pytest.approx(0.2 * first["hc_px"], abs=0.01)
    assert second["hc_mm"] == pytest.approx(0.3 * second["hc_px"], abs=0.01)


def test_a_correction_names_the_report_that_it_replaces(server, archive):
    mask, reply = submit_prediction(server, "1.2.3.3")
    assert reply["stored"] == ["seg", "sr"]
    server.submit("1.2.3.3", np.roll(mask, 9, axis=2), ["head"])
    first, second = results_of(archive, "1.2.3.3", "SR")
    (predecessor,) = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert predecessor.ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert report_groups(first)[0]["11984-2"] == (reply["hc_mm"], "mm")
    downloaded = server.request("GET", "/datastore/label/dicom", params={"label": "1.2.3.3"}).content
    for seg in (results_of(archive, "1.2.3.3", "SEG")[-1], pydicom.dcmread(io.BytesIO(downloaded))):
        np.testing.assert_array_equal(stacked(seg, [("1.2.3.3", None)]), np.roll(mask, 9, axis=2))


def test_submitting_again_stores_nothing_and_a_second_picture_makes_an_exam(server, archive):
    stored = [submit_prediction(server, case_id)[1]["stored"] for case_id in ("1.2.3.1", "1.2.3.1", "1.2.3.2")]
    assert stored == [["seg", "sr"], [], ["seg", "sr", "exam"]]
    *_, exam = reports = results_of(archive, "1.2.9", "SR")
    assert (len(reports), exam.SeriesDescription) == (3, "Calipers fetal-head exam (review)")
    assert "its pictures disagree" in report_groups(exam)[0]["Comment"]


def test_a_label_outlasts_an_archive_that_is_down_and_a_restart(server, archive):
    mask = voxels(server.infer("fetal_head", "1.2.3.4")[0])
    archive.stop()
    try:
        assert "the label is saved" in refused(server.submit, "1.2.3.4", mask, ["head"])
        assert "cannot be reached" in refused(server.infer, "fetal_head", "1.2.4.7")
        assert "cannot be reached" in server.request("POST", "/archive/send").json()["detail"]
        np.testing.assert_array_equal(server.label("1.2.3.4"), mask)
        server.kill()
    finally:
        archive.start()
    assert server.start().client().info()["unsent"] == ["1.2.3.4"]
    for _ in range(2):
        assert server.request("POST", "/archive/send").json() == {"unsent": []}
    (seg,), (_,) = results_of(archive, "1.2.3.4", "SEG"), results_of(archive, "1.2.3.4", "SR")
    np.testing.assert_array_equal(stacked(seg, [("1.2.3.4", None)]), mask)


def test_an_empty_label_is_kept_and_nothing_is_stored(server, archive):
    assert server.submit("1.2.4.9", np.zeros((1, 32, 32)), ["head"])["stored"] == []
    assert not results_of(archive, "1.2.4.9", "SEG")
    assert server.table()["1.2.4.9"]["status"] == "declined"
    server.request("DELETE", "/datastore/label", params={"id": "1.2.4.9", "tag": "final"}).raise_for_status()


def test_ranking_fetches_only_a_few_cases(server):
    before = len(list(server.workspace.glob("*.dcm")))
    chosen = server.client().next_sample("uncertainty", {})
    assert chosen["SOPInstanceUID"] == chosen["id"]
    assert 0 < len(list(server.workspace.glob("*.dcm"))) - before <= 20


def test_an_image_that_arrives_later_can_be_opened_at_once(server, archive, root, tmp_path):
    path = root / "sample_data/fetal-head/synthetic_head_30_weeks.dcm"
    archive.add(path)
    reply = server.infer("fetal_head", pydicom.dcmread(path).SOPInstanceUID)[1]
    assert reply["hc_mm"] == round(calipers.measure("fetal-head", path).hc_mm, 4)
    for unknown in ("1.2.3.999", "../1.2.3.1", "*"):
        assert "has no US case" in refused(server.infer, "fetal_head", unknown)


def test_the_archives_labels_train_and_no_secret_or_patient_is_shown(server):
    for case_id in SPACINGS_MM:
        submit_prediction(server, case_id)
    assert_trains(server, "fetal_head", "1.2.3.1")
    shown = [server.request("GET", path).text for path in ("/info/", "/train/", "/measurements.csv")]
    for text in [*shown, (server.scratch / "server.log").read_text()]:
        assert orthanc.PASSWORD not in text
        assert "PATIENT-" not in text


def test_the_viewer_may_search_and_read_but_nothing_else(server):
    studies = server.request("GET", "/proxy/dicom/studies", params={"00100020": "PATIENT-2"})
    assert [study["00100020"]["Value"] for study in studies.json()] == [["PATIENT-2"]]
    assert studies.headers["Content-Security-Policy"] == "sandbox"
    for path in ("servers", "studies/..%2F..%2Fsystem", "studies/%2E%2E/%2E%2E/system"):
        assert server.request("GET", f"/proxy/dicom/{path}").status_code == 404
    for method in ("POST", "DELETE"):
        assert server.request(method, "/proxy/dicom/studies").status_code == 405
    assert "<title>OHIF Viewer" in server.request("GET", "/ohif/mode/..%2Fapp.py").text
    linked = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    statuses = [server.request("GET", path, headers=linked).status_code for path in ("/ohif/", "/proxy/dicom/studies")]
    assert statuses == [200, 403]


@pytest.mark.parametrize("path", ["/proxy/dicom/studies", "/datastore/image?image=1.2.3.1"])
def test_another_account_of_this_machine_is_refused(server, path):
    with socket_of_another_account() as connection:
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n".encode())
        answer = connection.makefile().read()
    assert (answer.split()[1], "only the account that started it" in answer) == ("403", True)


def test_a_palette_image_reaches_the_viewer_in_grey(server, archive, tmp_path):
    indices = np.tile(np.arange(256, dtype=np.uint8), (4, 1))
    dataset = pydicom.dcmread(still(tmp_path, indices, 0.2, "1.2.5.1", "PALETTE"))
    dataset.PhotometricInterpretation, dataset.file_meta.TransferSyntaxUID = "PALETTE COLOR", uid.ExplicitVRLittleEndian
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (257 * np.arange(255, -1, -1)).astype("<u2").tobytes()
        )
    dataset.save_as(tmp_path / "palette.dcm")
    archive.add(tmp_path / "palette.dcm")
    series = "/proxy/dicom/studies/1.2.5.1.2/series/1.2.5.1.1"
    (tags,) = server.request("GET", f"{series}/metadata").json()
    assert tags["00280004"]["Value"] == ["MONOCHROME2"]
    assert archive.root not in json.dumps(tags)
    assert (255 - indices).tobytes() in server.request("GET", f"{series}/instances/1.2.5.1/frames/1").content


@pytest.mark.parametrize(
    ("address", "password", "message"),
    [
        ("{url}", "wrong", "refused the request (401); check MONAI_LABEL_DICOMWEB_USERNAME"),
        ("{root}/nothing", orthanc.PASSWORD, "is no DICOMweb address"),
    ],
)
def test_an_unusable_archive_is_named_with_the_cause(archive, monkeypatch, tmp_path, address, password, message):
    from calipers.apps.main import CalipersApp

    monkeypatch.setattr(os, "environ", orthanc.CREDENTIALS | {"MONAI_LABEL_DICOMWEB_PASSWORD": password})
    app = CalipersApp(str(tmp_path), address.format(**vars(archive)), {"task": "fetal-head", "workspace": tmp_path})
    with pytest.raises(calipers.CalipersError) as refusal:
        app.project.open()
    assert message in str(refusal.value)


def test_a_password_in_the_address_is_refused_without_repeating_it(archive):
    address = archive.url.replace("//", "//reader:hidden-word@")
    command = [sys.executable, "-m", "calipers", "serve", "fetal-head", "--studies", address]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, "cannot hold a password" in ended.stderr, "hidden-word" in ended.stderr) == (
        2,
        True,
        False,
    )
