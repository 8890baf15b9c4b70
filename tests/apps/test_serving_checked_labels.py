"""A person's label is measured once, under the same checks as a model's outline. All images are synthetic."""

import dicom_readers
import numpy as np
import orthanc
import pydicom
import pytest
from label_server import running

from calipers.apps.label.project import Project
from calipers.core.task import Task
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.left_ventricle import Heart, Scanner, draw_heart
from calipers.transforms.ellipse import Ellipse

MISSING = orthanc.MISSING or dicom_readers.MISSING
CIRCLE = Ellipse(130, 110, 100, 100, 0).mask(220, 260)[None]


def giant_head():
    return CIRCLE, 1275 / (200 * np.pi), ["head"]


def still_heart():
    labels = np.stack([draw_heart(Heart().ejected(share), Scanner())[1] for share in (0, 0.016)])
    return labels, Scanner().spacing_mm, ["cavity", "myocardium", "atrium"]


@pytest.mark.skipif(bool(MISSING), reason=str(MISSING))
@pytest.mark.parametrize(
    ("task", "drawn", "figure", "value", "code"),
    [
        ("fetal-head", giant_head, "hc_mm", pytest.approx(1275, abs=2), "11984-2"),
        ("left-ventricle", still_heart, "ef_percent", pytest.approx(1.6, abs=0.5), "18043-0"),
    ],
)
def test_an_impossible_figure_is_ok_nowhere(tmp_path, task, drawn, figure, value, code):
    labels, spacing_mm, names = drawn()
    path = write_ultrasound(tmp_path / "scan.dcm", np.squeeze(labels * 60).astype(np.uint8), spacing_mm)
    case_id, workspace = pydicom.dcmread(path).SOPInstanceUID, str(tmp_path / "workspace")
    with orthanc.Orthanc(tmp_path / "orthanc") as archive:
        archive.add(path)
        with running(task, archive.url, "--workspace", workspace, env=orthanc.CREDENTIALS) as server:
            reply, row = server.submit(case_id, labels, names), server.table()[case_id]
        (report,) = archive.find(Modality="SR")

    assert float(reply["reason"].partition(f"{figure} would be ")[2].partition(",")[0]) == value
    assert (reply["status"], figure in reply) == ("review", False)
    assert (row["status"], row["reason"], row[figure]) == ("review", reply["reason"], "")
    groups = dicom_readers.report_groups(report)
    assert not [group for group in groups if code in group]
    assert f"Status: review. {reply['reason']}" in groups[0]["Comment"]
    assert dicom_readers.validator_errors(report) == []


def test_a_submission_is_measured_once_and_never_read_back(tmp_path, monkeypatch):
    write_ultrasound(tmp_path / "archive/scan.dcm", CIRCLE[0], 0.3)
    project = Project((tmp_path / "archive").as_uri(), {"task": "fetal-head", "workspace": tmp_path / "workspace"})
    project.open()
    masks, measure_mask = [], Task.measure_mask

    def noting_the_mask(task, image, mask):
        masks.append(mask)
        return measure_mask(task, image, mask)

    monkeypatch.setattr(Task, "measure_mask", noting_the_mask)
    reply = project.submit(*project.studies.cases(), "final", CIRCLE, "annotator1", None)
    assert (reply["hc_mm"], reply["stored"]) == (pytest.approx(60 * np.pi, rel=0.002), ["seg", "sr"])
    assert [mask is CIRCLE for mask in masks] == [True]
