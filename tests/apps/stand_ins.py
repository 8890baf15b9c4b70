"""Loopback stand-ins for archives that the tests cannot run, with the limits that their makers document.

Azure's follows its DICOM conformance statement, version 2; Google's, that of the Cloud Healthcare API; AWS's, the
HealthImaging developer guide before relational queries; dcm4chee's, its issue on pagination. Where a document was
silent or not at hand, the stand-in does the least helpful thing that the standard allows.
"""

import io
import json
import random
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pydicom
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

KEYS = {"studies": "StudyInstanceUID", "series": "SeriesInstanceUID", "instances": "SOPInstanceUID"}
DEFAULTS = {"studies": ["StudyDate", "PatientID", "PatientName"], "series": ["Modality"], "instances": []}
OF_A_STUDY = {"StudyInstanceUID", "PatientName", "PatientID", "AccessionNumber", "StudyDate", "ModalitiesInStudy"}
SEARCHABLE = {"studies": OF_A_STUDY, "series": {"SeriesInstanceUID", "Modality"}, "instances": {"SOPInstanceUID"}}


@dataclass(frozen=True)
class Maker:
    max_limit: int = 1000  # above which it refuses
    page_size: int = 1000  # above which it cuts short
    shuffles: bool = False
    counts: bool = True  # only when asked, by includefield
    refuses_repeats: bool = False
    answers_in_xml: bool = False
    multipart: bool = True
    expired_status: int = 401


MAKERS = {
    "azure": Maker(max_limit=200, refuses_repeats=True),
    "google": Maker(max_limit=5000, counts=False, refuses_repeats=True, answers_in_xml=True),
    "aws": Maker(multipart=False, expired_status=403),
    "dcm4chee": Maker(page_size=5, shuffles=True),
}


class StandIn(ThreadingHTTPServer):
    """`mishap(method, path)` may answer in its place: a status, "drop", or "lose" to act and then drop."""

    def __init__(self, maker="azure"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.maker, self.url = MAKERS[maker], f"http://127.0.0.1:{self.server_port}/v2"
        self.files, self.headers_of, self.requests = {}, {}, []
        self.token, self.mishap, self.chance = None, lambda method, path: None, random.Random(0)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add(self, *contents):
        for content in contents:
            content = content if isinstance(content, bytes) else content.read_bytes()
            header = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True)
            self.files[header.SOPInstanceUID], self.headers_of[header.SOPInstanceUID] = content, header

    def remove(self, uid):
        del self.files[uid], self.headers_of[uid]

    def find(self, modality):
        """Whole instances, in the order of their arrival."""
        uids = [uid for uid, header in self.headers_of.items() if header.Modality == modality]
        return [pydicom.dcmread(io.BytesIO(self.files[uid])) for uid in uids]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body, address = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
        path, server = address.path.removeprefix("/v2/"), self.server
        server.requests.append((self.command, path, len(body)))
        mishap = server.mishap(self.command, path)
        if server.token and self.headers.get("Authorization") != f"Bearer {server.token}":
            answer = (server.maker.expired_status,)
        elif mishap not in (None, "lose"):
            answer = mishap if isinstance(mishap, tuple) else (mishap,)
        else:
            answer = self.store(body) if self.command == "POST" else self.read(path.split("/"), parse_qs(address.query))
        if mishap in ("drop", "lose"):
            self.close_connection = True
        else:
            self.answer(*answer)

    do_POST = do_GET

    def answer(self, status, content=b"", kind="application/dicom+json"):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def store(self, body):
        if not body:
            return (204,)
        boundary = self.headers.get_param("boundary").encode()
        content = body.split(b"\r\n\r\n", 1)[1].rsplit(b"\r\n--" + boundary, 1)[0]
        item, reply = Dataset(), Dataset()
        item.ReferencedSOPInstanceUID = pydicom.dcmread(io.BytesIO(content)).SOPInstanceUID
        if item.ReferencedSOPInstanceUID in self.server.files and self.server.maker.refuses_repeats:
            status, item.FailureReason, reply.FailedSOPSequence = 409, 45070, [item]
        else:
            self.server.add(content)
            status, reply.ReferencedSOPSequence = 200, [item]
        if self.server.maker.answers_in_xml:
            return status, b"<NativeDicomModel/>", "application/dicom+xml"
        return status, reply.to_json_dict()

    def read(self, parts, query):
        if parts[0] != "studies" or parts[2:3] not in ([], ["series"], ["metadata"]):
            return (404,)  # no relational queries
        above = dict(zip(KEYS.values(), parts[1:6:2], strict=False))
        held = [
            each for each in [*self.server.headers_of.values()] if all(each.get(key) == above[key] for key in above)
        ]
        if parts[-1] in KEYS:
            return self.search(parts[-1], held, query)
        if parts[-1] == "metadata":
            return 200, [each.to_json_dict() for each in held]
        if len(parts) != 6 or not held:
            return (404,)
        content = self.server.files[parts[5]]
        if self.headers["Accept"].startswith("multipart") != self.server.maker.multipart:
            return (406,)
        if not self.server.maker.multipart:
            return 200, content, "application/dicom"
        part = b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + content + b"\r\n--edge--\r\n"
        return 200, part, 'multipart/related; type="application/dicom"; boundary="edge"'

    def search(self, level, held, query):
        maker = self.server.maker
        limit, offset = int(query.pop("limit", [100])[0]), int(query.pop("offset", [0])[0])
        fields = [keyword_for_tag(tag) for tag in query.pop("includefield", [])]
        filters = {keyword_for_tag(tag): text for tag, (text,) in query.items()}
        if limit > maker.max_limit or filters.keys() - SEARCHABLE[level]:
            return (400,)
        groups = {}
        for each in held:
            groups.setdefault(each.get(KEYS[level]), []).append(each)
        found = [group for group in groups.values() if any(fits(each, filters) for each in group)]
        if maker.shuffles:
            self.server.chance.shuffle(found)
        page = [self.described(level, group, fields) for group in found[offset:][: min(limit, maker.page_size)]]
        return (200, page) if page else (204,)

    def described(self, level, group, fields):
        match = Dataset()
        for keyword in (KEYS[level], *DEFAULTS[level], *fields):
            if keyword in group[0]:
                match.add(group[0][keyword])
            elif keyword.endswith("RelatedInstances") and self.server.maker.counts:
                setattr(match, keyword, len(group))
        return match.to_json_dict()

    def log_message(self, *message):
        pass


def fits(header, filters):
    """Exactly, with no wildcards, or within a range of dates."""
    for keyword, wanted in filters.items():
        value = str(header.get("Modality" if keyword == "ModalitiesInStudy" else keyword))
        first, dash, last = wanted.partition("-") if keyword == "StudyDate" else (wanted, "", "")
        if not (first <= value <= (last or "9") if dash else value == wanted):
            return False
    return True
