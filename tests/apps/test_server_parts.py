"""Case ids and the held-out set, without a running server."""

import json

import cv2
import nibabel
import numpy as np

from calipers.apps.label.holdout import held_out_patients
from calipers.apps.label.scoring import worth_labelling
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.studies import Studies
from calipers.apps.store.workspace import Workspace, digest
from calipers.datasets.patients import patients_of
from calipers.datasets.submitted import Record
from calipers.images import Image, find_inputs
from calipers.images.dicom_writing import write_mr_series
from calipers.phantoms.fetal_head import head_phantom
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.transforms.ellipse import Ellipse

AFFINE = nibabel.affines.from_matvec(np.diag([-0.5, -0.6, 2.0]), (10, 20, 30))
TRUTH = np.zeros((5, 8, 9), np.uint8)
TRUTH[1:4, 2:7, 1:6], TRUTH[1:4, 3:5, 2:5] = 2, 1
IMAGE = Image.from_array(TRUTH, affine=AFFINE)


def open_studies(folder, task_name="fetal-head"):
    workspace = Workspace.of(folder, task_name)
    studies = Studies(workspace, get_task(task_name), lambda image: image)
    studies.rescan(now=True)
    return studies, LabelStore(workspace.labels, studies)


def test_an_id_stays_with_its_file_when_a_namesake_arrives(tmp_path):
    (tmp_path / "a.png").touch()
    open_studies(tmp_path)
    (tmp_path / "a.dcm").touch()
    assert {case.id: case.path.name for case in open_studies(tmp_path)[0].cases()} == {"a": "a.png", "a.dcm": "a.dcm"}


def test_labels_are_neither_inputs_nor_another_tasks(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), TRUTH[2])
    studies, labels = open_studies(tmp_path)
    labels.save(studies.case("a"), "final", TRUTH, IMAGE, Record(studies.content_of(studies.case("a"))))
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


def test_a_renamed_patient_keeps_its_side(tmp_path):
    def held_out(prefix):
        names = {f"{prefix}{number}": str(number) for number in range(20)}
        cases = [{"image": tmp_path / f"{name}.png", "patient": name, "content": names[name]} for name in names]
        return {names[name] for name in held_out_patients(cases, tmp_path, tmp_path / "holdout.json")}

    assert held_out("scan") == held_out("anonymous")


def test_whole_exams_offer_unclear_heads_then_clear_ones_then_other_planes():
    model, ellipse = Model(get_task("fetal-head")), Ellipse(190.0, 160.0, 120.0, 95.0, 0.4)
    head = head_phantom(ellipse, 300, 420)
    pictures = cv2.GaussianBlur(head, (0, 0), 2.5), head, head_phantom(ellipse, 300, 420, skull=False)
    unclear, clear, other = (worth_labelling(Image.from_array(picture), model) for picture in pictures)
    assert unclear > clear > 0 > other


def test_each_series_of_a_folder_is_a_case(tmp_path):
    for echo in (1, 2):
        for path in write_mr_series(tmp_path / "scratch", TRUTH + echo, AFFINE):
            path.rename(tmp_path / f"{echo}{path.name}")
    studies, _ = open_studies(tmp_path, "carotid-wall")
    assert sorted(studies.image(case).pixels.min() for case in studies.cases()) == [1, 2]
    for path in tmp_path.glob("1I*"):
        path.unlink()
    studies.rescan(now=True)
    assert {studies.image(case).pixels.min() for case in studies.cases()} == {2}
    assert len(studies.cases()) == 1
