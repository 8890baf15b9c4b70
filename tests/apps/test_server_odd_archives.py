"""Archives that behave as Orthanc does not, played by a small server on loopback or by a folder."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pydicom
import pytest
from pydicom import uid

from calipers.apps.pacs.archive import Archive, ArchiveError
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.folder_archive import FolderArchive
from calipers.apps.store.workspace import Workspace
from calipers.images.dicom_writing import write_ultrasound
from calipers.tasks import get_task


@pytest.fixture
def played():
    """Gives every request the same `answer`, and keeps their headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(self.headers)
            status, kind, body = server.answer
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}/web", []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def match(instance, modality="US"):
    values = {"0020000D": "1.1", "0020000E": "1.2", "00080018": instance, "00080060": modality}
    return {tag: {"vr": "UI", "Value": [value]} for tag, value in values.items()}


def listed(played, folder):
    workspace = Workspace.of(played.url, "fetal-head", folder)
    studies = ArchiveStudies(workspace, get_task("fetal-head"), lambda image: image, Archive(played.url))
    studies.rescan(now=True)
    return studies


def test_one_that_ignores_filters_and_offsets_still_gives_the_right_cases(played, tmp_path, monkeypatch):
    monkeypatch.setenv("CALIPERS_DICOMWEB_TOKEN", "a-token\n")
    matches = [match("1.3"), match("1.4", "CT"), match("../../1.5"), match("1.6")]
    played.answer = 200, "application/dicom+json", json.dumps(matches)
    assert [case.id for case in listed(played, tmp_path).cases()] == ["1.3", "1.6"]
    assert [headers["Authorization"] for headers in played.seen] == ["Bearer a-token"] * 2


def test_a_login_page_in_place_of_a_list_is_named(played, tmp_path):
    played.answer = 200, "text/html", "<html>Please log in</html>"
    assert "did not answer in DICOMweb" in listed(played, tmp_path).fault


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((403, "text/plain", ""), r"refused the request \(403\); check"),
        ((409, "text/plain", ""), r"refused the request \(409\)"),
        ((404, "text/plain", ""), "does not store"),
        ((202, "application/dicom+json", '{"00081198": {"vr": "SQ", "Value": [{}]}}'), "refused it"),
        ((202, "application/dicom+json; charset=utf-8", '{"00081198": {"vr": "SQ", "Value": [{}]}}'), "refused it"),
        ((200, "text/html", "<html>Please log in</html>"), "did not answer in DICOMweb"),
    ],
)
def test_a_refusal_to_store_never_passes_for_success(played, tmp_path, answer, message):
    played.answer = answer
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "still.dcm", np.zeros((4, 4), np.uint8), 0.2))
    with pytest.raises(ArchiveError, match=message):
        Archive(played.url).store(dataset)


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless],
)
def test_a_folder_says_how_each_frame_is_compressed(tmp_path, syntax):
    pixels = np.random.default_rng(0).integers(256, size=(2, 40, 48), dtype=np.uint8)
    clip = pydicom.dcmread(write_ultrasound(tmp_path / "clip.dcm", pixels, 0.2))
    frame = pixels[1].tobytes()
    if syntax.is_compressed:
        clip.compress(syntax)
        frame = pydicom.encaps.get_frame(clip.PixelData, 1, number_of_frames=2)
    clip.file_meta.TransferSyntaxUID = syntax
    clip.save_as(tmp_path / "clip.dcm")
    path = f"studies/{clip.StudyInstanceUID}/series/{clip.SeriesInstanceUID}/instances/{clip.SOPInstanceUID}/frames/2"
    answer = FolderArchive(tmp_path.as_uri()).forward(path, "", "*/*")
    assert f"transfer-syntax={syntax}\r\n\r\n".encode() + frame + b"\r\n--" in answer.body
