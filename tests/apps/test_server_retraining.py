"""The Train button. The annotators' heads are a tenth larger than the model's, so there is something to learn.

The server runs with the network blocked, in a folder with a space in its name.
"""

import hashlib
import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil
import pydicom
import pytest
from label_server import refused, running

import calipers
from calipers.apps.label import jobs
from calipers.apps.label.project import Project
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_head import random_head
from calipers.tasks import get_task

ROWS, COLUMNS = 200, 260
# Python runs this as it starts, in the server and in its training jobs.
NO_NETWORK = """
import sys
def refuse(event, arguments):
    address = arguments[1] if event == "socket.connect" else arguments if event == "socket.getaddrinfo" else None
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
        with open(__file__ + ".refused", "a") as record:
            print(address, file=record)
        raise OSError("the network is blocked")
sys.addaudithook(refuse)
"""


def shipped_digest():
    folder = get_task("fetal-head").bundle().folder
    return [hashlib.sha256(path.read_bytes()).digest() for path in sorted(folder.rglob("*")) if path.is_file()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    studies, ellipses, before = tmp_path_factory.mktemp("my studies"), [], shipped_digest()
    for number in range(10):
        picture, ellipse = random_head(number, ROWS, COLUMNS)
        dataset = pydicom.dcmread(write_ultrasound(studies / f"head{number}.dcm", picture, 0.3))
        dataset.PatientID = f"$1/0 #{max(number, 1)}"  # text that MONAI's config parser would run
        dataset.save_as(studies / f"head{number}.dcm")
        ellipses.append(ellipse._replace(semi_major=1.1 * ellipse.semi_major, semi_minor=1.1 * ellipse.semi_minor))
    blocker = tmp_path_factory.mktemp("offline")
    (blocker / "sitecustomize.py").write_text(NO_NETWORK)
    with running("fetal-head", studies, env=os.environ | {"PYTHONPATH": str(blocker)}) as server:
        for number, ellipse in enumerate(ellipses[:9]):
            server.submit(f"head{number}", ellipse.mask(ROWS, COLUMNS)[None], ["head"])
        yield server
    assert shipped_digest() == before
    assert not (blocker / "sitecustomize.py.refused").exists()


def weights(server):
    return server.infer("fetal_head", "head9")[1]["weights"]


def test_better_weights_are_adopted_named_and_can_be_rolled_back(server):
    client, original, answers = server.client(), weights(server), []
    assert client.train_start("fetal_head", {"action": "train", "max_epochs": "25"})["status"] == "RUNNING"
    assert "429" in refused(client.train_start, "fetal_head", {})

    def keep_working():
        answers.append((weights(server), next(iter(client.info()["train_stats"].values()))["epoch"]))
        time.sleep(0.3)

    status = server.wait_for_training(keep_working)
    assert status["status"] == "DONE", status["details"]
    assert answers[0] == (original, 0)
    assert answers[-1][1] == 25
    stats = client.info()["train_stats"]["fetal_head"]
    assert (stats["adopted"], stats["train_cases"] + stats["held_out_cases"]) == (True, 9)
    assert "Dice on 2 held-out patient(s)" in stats["message"]
    assert stats["dice_after"] - stats["dice_before"] > stats["gain_needed"] > 0.01
    assert stats["bundle"] in status["details"][-1]

    _, reply = server.infer("fetal_head", "head9")
    result = calipers.measure("fetal-head", server.studies / "head9.dcm", model=stats["bundle"])
    assert (reply["model"], reply["weights"]) == ("fetal_head_v1", result.weights)
    assert reply["weights"] != original
    assert reply["hc_mm"] == pytest.approx(result.hc_mm, abs=1e-3)

    state = server.request("GET", "/train/state").json()
    assert state == jobs.state(Project(str(server.studies), {"task": "fetal-head"}))  # as after a restart
    assert (state["running"], state["can_roll_back"], state["weights"]) == (False, True, reply["weights"])
    assert state["message"] == status["details"][-1]
    shutil.copy(Path(stats["bundle"]).with_name("adopted.json"), server.scratch)

    assert client.train_start("fetal_head", {"action": "roll back"})["status"] == "DONE"
    assert weights(server) == original
    assert Path(stats["bundle"]).is_dir()
    assert "nothing to roll back" in refused(client.train_start, "fetal_head", {"action": "roll back"})


def test_slicer_shows_the_verdict_and_trains_again_after_rolling_back(server, slicer):
    shutil.copy(server.scratch / "adopted.json", server.studies / ".calipers/fetal-head/models/fetal_head")
    slicer.choose_training_action("roll back from fetal_head_v1")
    for outcome in ("rolled back to fetal_head,", "training was stopped"):
        slicer.press("onTraining")
        if server.request("GET", "/train/state").json()["running"]:
            slicer.press("onStopTraining")
        while slicer.tick():
            time.sleep(0.3)
        assert outcome in slicer.app_name()


@pytest.mark.parametrize("ending", ["STOPPED", "ERROR"])
def test_a_stopped_or_killed_job_leaves_the_model(server, ending):
    client, original = server.client(), weights(server)
    client.train_start("fetal_head", {"max_epochs": 10_000})
    assert client.train_status(check_if_running=True)
    if ending == "STOPPED":
        client.train_stop()
    else:
        (job,) = psutil.Process(server.process.pid).children()
        job.kill()
    status = server.wait_for_training()
    assert status["status"] == ending
    assert "The model is unchanged" in status["details"][-1]
    assert weights(server) == original


def test_a_run_with_nothing_to_learn_from_ends_as_an_error_with_its_reason(server):
    for number in range(9):
        server.submit(f"head{number}", np.zeros((1, ROWS, COLUMNS)), ["head"])
    server.client().train_start("fetal_head", {})
    status = server.wait_for_training()
    assert status["status"] == "ERROR"
    assert "too few labels" in status["details"][-1]
