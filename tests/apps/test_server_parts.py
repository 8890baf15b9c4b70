"""Submissions, case ids and the held-out set, without a running server."""

import json

import nibabel
import nrrd
import numpy as np
import pytest

from calipers.apps.label.holdout import held_out_patients
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.studies import Studies
from calipers.apps.store.workspace import Workspace, digest
from calipers.apps.submissions import Segment, read_submission
from calipers.datasets.patients import patients_of
from calipers.errors import CalipersError
from calipers.images import Image, find_inputs
from calipers.tasks import get_task

LABELS = {"lumen": 1, "wall": 2}
AFFINE = nibabel.affines.from_matvec(np.diag([-0.5, -0.6, 2.0]), (10, 20, 30))
TRUTH = np.zeros((5, 8, 9), np.uint8)
TRUTH[1:4, 2:7, 1:6], TRUTH[1:4, 3:5, 2:5] = 2, 1
IMAGE = Image.from_array(TRUTH, affine=AFFINE)


def nifti(folder, values, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(np.asarray(values, np.uint8).T, affine), folder / "label.nii.gz")
    return folder / "label.nii.gz"


@pytest.mark.parametrize(
    ("values", "segments"),
    [
        ((1, 2), []),
        ((2, 1), [("wall", 1), ("lumen", 2)]),
        ((1, 2), [("lumen", 2), ("wall", 3)]),  # Slicer left a background segment out
        ((3, 2), [("Segment_1", 1), (" Wall", 2), ("LUMEN", 3)]),
        ((1, 2), [("wall", 2), ("lumen", 1)]),
        ((7, 9), [("lumen", 7), ("wall", 9)]),
    ],
)
def test_segments_are_matched_by_name(tmp_path, values, segments):
    named = [Segment(name=name, idx=index) for name, index in segments]
    path = nifti(tmp_path, np.array([0, *values])[TRUTH])
    np.testing.assert_array_equal(read_submission(path, IMAGE, LABELS, named), TRUTH)


def test_a_layered_and_cropped_segmentation(tmp_path):
    layers = np.stack([(TRUTH > 0) * 5, TRUTH == 1], axis=-1).astype(np.uint8)[1:4, 2:7, 1:6]
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, [0.5, 0, 0], [0, 0.6, 0], [0, 0, 2]],
        "space origin": [-10 + 0.5, -20 + 1.2, 32],
    }
    for number, fields in enumerate([("wall", 0, 5), ("lumen", 1, 1), ("unused", 1, 2)]):
        header |= {
            f"Segment{number}_{key}": str(value)
            for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=True)
        }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers.T, header)
    np.testing.assert_array_equal(read_submission(tmp_path / "a.seg.nrrd", IMAGE, LABELS), TRUTH)


@pytest.mark.parametrize(
    ("values", "affine", "cause"),
    [
        (TRUTH[:, :, 1:], AFFINE, "size is 8 x 8 x 5, but the image's is 9 x 8 x 5"),
        (TRUTH, AFFINE * (2, 1, 1, 1), "another grid"),
        (TRUTH, np.eye(4), "another grid"),
        (TRUTH * 2, AFFINE, "the value 4"),
    ],
)
def test_a_wrong_label_is_refused_with_the_reason(tmp_path, values, affine, cause):
    with pytest.raises(CalipersError, match=cause):
        read_submission(nifti(tmp_path, values, affine), IMAGE, LABELS)


@pytest.mark.parametrize("diagonal", [(-1, -1, 1, 1), (1, 1, 1, 1), (0.2, 0.2, 1, 1)])
def test_a_plain_picture_takes_a_label_that_has_no_real_geometry(tmp_path, diagonal):
    picture = Image.from_array(TRUTH[1], 0.2)
    np.testing.assert_array_equal(
        read_submission(nifti(tmp_path, TRUTH[1:2], np.diag(diagonal)), picture, LABELS), TRUTH[1:2]
    )


def open_studies(folder, task_name="fetal-head"):
    workspace = Workspace.of(folder, task_name)
    studies = Studies(workspace, get_task(task_name), lambda image: image)
    studies.rescan(now=True)
    return studies, LabelStore(workspace.labels)


def test_an_id_stays_with_its_file_when_a_namesake_arrives(tmp_path):
    (tmp_path / "a.png").touch()
    open_studies(tmp_path)
    (tmp_path / "a.dcm").touch()
    assert {case.id: case.path.name for case in open_studies(tmp_path)[0].cases()} == {"a": "a.png", "a.dcm": "a.dcm"}


def test_labels_are_neither_inputs_nor_another_tasks(tmp_path):
    (tmp_path / "a.png").touch()
    studies, labels = open_studies(tmp_path)
    labels.save(studies.case("a"), "final", TRUTH, IMAGE)
    other_studies, other_labels = open_studies(tmp_path, "carotid-wall")
    assert labels.labelled(studies.cases()) == studies.cases()
    assert other_labels.labelled(other_studies.cases()) == []
    assert find_inputs(tmp_path) == [tmp_path / "a.png"]


def test_a_patient_never_changes_sides(tmp_path):
    earlier = set()
    for count in range(5, 60, 5):
        cases = [{"image": tmp_path / f"{number}.png", "patient": str(number)} for number in range(count)]
        held_out = held_out_patients(cases, tmp_path, tmp_path / "holdout.json")
        assert len(held_out) == count // 5
        assert {patient for patient in held_out if int(patient) < count - 5} == earlier
        earlier = held_out


def test_a_patient_on_record_under_the_names_of_its_files_keeps_its_side(tmp_path):
    stored = {"a/img_1": "val", "a/img_2": "train", "b/img_1": "val", "b/img_2": "val", "c/img_1": "train"}
    (tmp_path / "holdout.json").write_text(json.dumps({digest(name): side for name, side in stored.items()}))
    images = [tmp_path / f"{name}.png" for name in stored]
    cases = [{"image": path, "patient": name} for path, name in zip(images, patients_of(images, tmp_path), strict=True)]
    assert held_out_patients(cases, tmp_path, tmp_path / "holdout.json") == {"b"}
