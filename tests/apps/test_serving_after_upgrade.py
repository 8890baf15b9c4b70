"""What the server of commit 539f9e0 stored opens whole.

That server wrote everything in stored_by_539f9e0.zip, from synthetic phantoms: a folder of studies, whose labels
trained a model that was adopted, and an archive with its workspace, which was down for the second of two labels.
The adopted model's weights are left out for their size, and the shipped ones stand in for them.
"""

import csv
import json
import shutil
from pathlib import Path

import dicom_readers
import numpy as np
import pydicom
import pytest
import SimpleITK
from label_server import running, voxels
from old_bundles import add_checker

from calipers.tasks import get_task

MODELS = "studies/.calipers/fetal-head/models"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored").resolve()
    shutil.unpack_archive(Path(__file__).with_name("stored_by_539f9e0.zip"), folder)
    adopted = folder / MODELS / "fetal_head/fetal_head_v1"
    shutil.copytree(get_task("fetal-head").bundle().folder / "models", adopted / "models")
    config = json.loads((adopted / "configs/inference.json").read_text())
    add_checker(adopted, config["pipeline"], logit=5.0)
    (adopted / "configs/inference.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def old_table(stored):
    return {
        row["id"]: row for row in csv.DictReader((stored / "studies/labels/measurements.csv").read_text().splitlines())
    }


@pytest.fixture(scope="module")
def server(stored, old_table):
    with running("fetal-head", stored / "studies") as started:
        yield started


def test_ids_labels_and_credit_are_kept(server, old_table):
    table = server.table()
    assert list(table) == list(old_table)
    for case_id, old in old_table.items():
        assert Path(table[case_id]["file"]).name == Path(old["file"]).name
        for column in ("annotator", "model", "weights", "spacing_source"):
            assert table[case_id][column] == old[column]
        if old["status"] == "ok":
            assert float(table[case_id]["hc_px"]) == pytest.approx(float(old["hc_px"]), abs=0.01)
            kept = SimpleITK.ReadImage(server.studies / f"labels/final/{case_id}.nii.gz")
            np.testing.assert_array_equal(server.label(case_id), voxels(kept))


def test_only_the_impossible_figure_loses_its_ok(server, old_table):
    table = server.table()
    assert [case_id for case_id, row in table.items() if row["status"] != old_table[case_id]["status"]] == ["giant"]
    assert (old_table["giant"]["status"], old_table["giant"]["hc_mm"]) == ("ok", "1272.5067")
    assert (table["giant"]["status"], table["giant"]["hc_mm"], table["giant"]["annotator"]) == (
        "review",
        "",
        "annotator2",
    )


def test_the_history_goes_on(server):
    def history():
        about = server.request("GET", "/datastore/label/info", params={"label": "a", "tag": "final"}).json()
        return [voxels(SimpleITK.ReadImage(path)) for path in about["earlier_versions"]]

    (first,), second = history(), server.label("a")
    assert 0 < first.sum() < second.sum()
    server.submit("a", second, ["head"])
    np.testing.assert_array_equal(history(), [first, second])


def test_an_old_label_now_follows_its_image(server, old_table):
    (server.studies / "c_1.png").rename(server.studies / "renamed.png")
    row = server.table()["renamed"]
    (server.studies / "renamed.png").rename(server.studies / "c_1.png")
    assert (row["status"], row["annotator"]) == ("ok", old_table["c_1"]["annotator"])
    assert server.table()["c_1"]["hc_px"] == row["hc_px"]


def test_the_adopted_model_is_served(server):
    assert server.infer("fetal_head", "a")[1]["model"] == "fetal_head_v1"
    assert server.client().info()["train_stats"]["fetal_head"]["dice_after"] == pytest.approx(0.968, abs=0.001)


def test_the_adopted_model_trains_with_its_hold_out(server, stored):
    client, sides = server.client(), json.loads((stored / MODELS / "holdout.json").read_text())
    client.train_start("fetal_head", {"max_epochs": 1, "max_minutes": 0.02})
    status = server.wait_for_training()
    assert status["status"] == "DONE", status["details"]
    assert json.loads((stored / MODELS / "holdout.json").read_text()).items() >= sides.items()
    earlier, latest = json.loads((stored / MODELS / "fetal_head/runs.json").read_text())
    # The shipped weights score as they did before the first run only if they are judged on the same case.
    assert latest["dice_before"] == pytest.approx(earlier["dice_before"], abs=0.002)


def test_the_adopted_model_rolls_back(server, stored):
    for _ in json.loads((stored / MODELS / "fetal_head/adopted.json").read_text()):
        server.client().train_start("fetal_head", {"action": "roll back"})
    assert server.infer("fetal_head", "a")[1]["model"] == "fetal_head"


@pytest.mark.skipif(bool(dicom_readers.MISSING), reason=str(dicom_readers.MISSING))
def test_a_report_that_waits_for_the_archive_is_made_again_under_the_checks(stored):
    (waiting,) = stored.glob("workspace/.calipers/*/outbox/*/sr.dcm")
    assert "Status: ok" in dicom_readers.report_groups(pydicom.dcmread(waiting))[0]["Comment"]
    with running("fetal-head", (stored / "archive").as_uri(), "--workspace", str(stored / "workspace")) as server:
        assert server.client().info()["unsent"] == ["1.2.3.2"]
        assert server.request("POST", "/archive/send").ok
        table = server.table()
    assert {case_id: (row["status"], row["annotator"]) for case_id, row in table.items()} == {
        "1.2.3.1": ("ok", "annotator1"),
        "1.2.3.2": ("review", "annotator2"),
    }
    results = map(pydicom.dcmread, (stored / "archive/studies").rglob("instances/*"))
    reports = [(each.PatientID, *dicom_readers.report_groups(each)) for each in results if each.Modality == "SR"]
    assert sorted((patient, "11984-2" in group) for patient, group in reports) == [
        ("PHANTOM-A", True),
        ("PHANTOM-G", False),
    ]
