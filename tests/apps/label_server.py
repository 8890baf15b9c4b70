"""Start the real server, and call it as 3D Slicer's MONAI Label module does. The benchmarks use this too."""

import csv
import io
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import requests
import SimpleITK
from monailabel.client.client import MONAILabelClient, MONAILabelClientException


class Server:
    def __init__(self, task, studies, *options, env=None):
        """With no studies, it is the demo."""
        self.studies = studies and Path(studies)
        command = ["serve", task, "--studies", str(studies)] if studies else ["demo", task]
        self._command = [sys.executable, "-m", "calipers", *command, *options]
        self._env, self._scratch = env, tempfile.TemporaryDirectory()
        self.scratch, self.port = Path(self._scratch.name), 0

    @classmethod
    def reviewing(cls, results):
        server = cls(None, None)
        server._command = [sys.executable, "-m", "calipers", "review", str(results), "--no-browser"]
        return server

    def start(self):
        """A restart keeps the port."""
        log = self.scratch / "server.log"
        with log.open("w") as file:
            command = [*self._command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT, env=self._env)
        while not (address := re.search(r"open http://\S+:(\d+)/viewer/", log.read_text())):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.1)
        self.port = int(address[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.request("GET", "/auth/")  # waits in the queue until the server is up
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._scratch.cleanup()

    def client(self, name="annotator1"):
        return MONAILabelClient(self.url, str(self.scratch), name)

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=120, **options)

    def infer(self, model, case_id, session_id=None, **params):
        """The mask as Slicer reads it, and the reply's parameters."""
        params = {"result_extension": ".nrrd", "result_dtype": "uint8", **params}
        path, reply = self.client().infer(model, case_id, params, session_id=session_id)
        mask = SimpleITK.ReadImage(path)
        Path(path).unlink()
        return mask, reply

    def opened(self, case_id):
        """The image as Slicer downloads it."""
        path = self.scratch / f"{uuid.uuid4().hex}.nrrd"
        path.write_bytes(self.request("GET", "/datastore/image", params={"image": case_id}).content)
        return SimpleITK.ReadImage(path)

    def label_file(self, values, like):
        label = SimpleITK.GetImageFromArray(np.asarray(values, np.uint8), isVector=False)
        label.CopyInformation(like)
        path = self.scratch / f"{uuid.uuid4().hex}.nii.gz"
        SimpleITK.WriteImage(label, path)
        return str(path)

    def submit(self, case_id, values, names, client="annotator1"):
        label_info = [{"name": name, "idx": index + 1} for index, name in enumerate(names)]
        path = self.label_file(values, self.opened(case_id))
        return self.client(client).save_label(case_id, path, params={"label_info": label_info})

    def label(self, case_id, tag="final"):
        return voxels(SimpleITK.ReadImage(self.client().download_label(case_id, tag)))

    def table(self):
        return {row["id"]: row for row in csv.DictReader(io.StringIO(self.request("GET", "/measurements.csv").text))}

    def wait_for_training(self, while_waiting=lambda: time.sleep(0.3)):
        while (status := self.client().train_status())["status"] == "RUNNING":
            while_waiting()
        return status


@contextmanager
def running(task, studies, *options, env=None):
    server = Server(task, studies, *options, env=env)
    try:
        yield server.start()
    finally:
        server.close()


def assert_trains(server, model, case_id):
    """A moment's training runs to its verdict, and the weights change only if they were better."""
    before = server.infer(model, case_id)[1]["weights"]
    server.client().train_start(model, {"max_epochs": 1, "max_minutes": 0.02})
    status = server.wait_for_training()
    assert status["status"] == "DONE", status["details"]
    stats = server.client().info()["train_stats"][model]
    changed = server.infer(model, case_id)[1]["weights"] != before
    assert changed == stats["adopted"] == (stats["dice_after"] - stats["dice_before"] > stats["gain_needed"])
    assert (stats["dice_before"] > 0.5, stats["left_out"]) == (True, {})


def refused(call, *arguments, **options):
    """The message with which the server refuses a call."""
    try:
        call(*arguments, **options)
    except MONAILabelClientException as error:
        return error.msg
    raise AssertionError("the call was not refused")


def voxels(image):
    return SimpleITK.GetArrayFromImage(image)


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def assert_lies_on(mask, image):
    assert mask.GetSize() == image.GetSize()
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, getter)(), getattr(image, getter)(), atol=1e-4)
