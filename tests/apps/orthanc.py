"""A real Orthanc with its DICOMweb plugin, on loopback. The benchmarks use this too."""

import io
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pydicom
import requests

PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
MISSING = (
    not (PROGRAM and PLUGIN.exists() and shutil.which("cc")) and "needs Debian's orthanc, orthanc-dicomweb and gcc"
)
USER, PASSWORD = "reader", "pass-of-the-test-archive"
CREDENTIALS = os.environ | {"MONAI_LABEL_DICOMWEB_USERNAME": USER, "MONAI_LABEL_DICOMWEB_PASSWORD": PASSWORD}

# This Orthanc has no setting for its address, and would listen on all of them.
_BIND_TO_LOOPBACK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
int bind(int socket, const struct sockaddr *address, socklen_t length) {
    if (address->sa_family == AF_INET) ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return ((int (*)(int, const struct sockaddr *, socklen_t))dlsym(RTLD_NEXT, "bind"))(socket, address, length);
}
"""


class Orthanc:
    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.root = f"http://127.0.0.1:{port}"
        self.url = f"{self.root}/dicom-web"
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, (USER, PASSWORD)
        configuration = {
            "HttpPort": port,
            "DicomServerEnabled": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER: PASSWORD},
            "StorageDirectory": str(self.folder / "files"),
            "IndexDirectory": str(self.folder / "files"),
            "SyncStorageArea": False,
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
        }
        (self.folder / "orthanc.json").write_text(json.dumps(configuration | settings))
        compile_shim = ["cc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", self.folder / "loopback.so", "-ldl"]
        subprocess.run(compile_shim, input=_BIND_TO_LOOPBACK.encode(), check=True)

    def start(self):
        log = self.folder / "orthanc.log"
        with log.open("w") as file:
            environment = os.environ | {"LD_PRELOAD": str(self.folder / "loopback.so")}
            self.process = subprocess.Popen(
                [PROGRAM, self.folder / "orthanc.json"], stdout=file, stderr=file, env=environment
            )
        while "Orthanc has started" not in log.read_text():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *error):
        self.stop()

    def add(self, *paths):
        for path in paths:
            self.session.post(f"{self.root}/instances", Path(path).read_bytes()).raise_for_status()

    def find(self, **query):
        """Whole instances, oldest first, through Orthanc's own API rather than DICOMweb."""
        found = self.session.post(f"{self.root}/tools/find", json={"Level": "Instance", "Query": query}).json()
        files = (self.session.get(f"{self.root}/instances/{each}/file").content for each in found)
        datasets = [pydicom.dcmread(io.BytesIO(file)) for file in files]
        return sorted(datasets, key=lambda each: (each.get("ContentDate", ""), each.get("ContentTime", "")))
