import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calipers import CalipersError
from calipers.datasets.pairs import find_pairs
from calipers.datasets.patients import patients_of
from calipers.datasets.split import split_by_patient
from calipers.images import find_inputs
from calipers.images.dicom_writing import write_ultrasound
from calipers.tasks.cases import cases_for


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "names",
    [
        ("a.jpg", "a_Annotation.png"),
        ("a.png", "A_MASK.PNG"),
        ("images/a.jpg", "masks/a.png"),
        ("site/Images/a.png", "site/Labels/a_gt.nii.gz"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png"),
        ("images/p1/a.png", "masks/p1/a.png"),
        ("a.png", "labels/final/a.nii.gz", "labels/original/a.nii.gz"),
    ],
)
def test_the_usual_layouts_are_paired(tmp_path, names):
    image, mask, *_ = touch(tmp_path, *names, "._a.png", "notes.txt")
    assert find_pairs(tmp_path, "fetal-head") == [(image, mask)]


@pytest.mark.parametrize(
    ("series", "mask"),
    [
        ("neck", "labels/final/neck.nii.gz"),
        ("p1/1.2.840", "labels/final/p1/1.2.840.nii.gz"),
        ("images/neck", "labels/neck.nrrd"),
        ("neck", "neck_gt.nii.gz"),
    ],
)
def test_a_dicom_series_is_paired_as_one_image(tmp_path, series, mask):
    touch(tmp_path, f"{series}/I1.dcm", f"{series}/I2.dcm", mask)
    assert find_pairs(tmp_path, "fetal-head") == [(tmp_path / series, tmp_path / mask)]


def test_two_masks_for_one_image_are_refused(tmp_path):
    touch(tmp_path, "a.png", "a_mask.png", "masks/a.png")
    with pytest.raises(CalipersError, match="which mask"):
        find_pairs(tmp_path, "fetal-head")


@pytest.mark.parametrize(
    "names",
    [
        ("010_HC.png", "010_2HC.png", "011_HC.png"),
        ("hc18/010_HC.png", "hc18/010_2HC.png", "hc18/011_HC.png"),
        ("Patient07_Plane3_1.jpg", "Patient07_Plane3_2.jpg", "Patient08_Plane3_1.jpg"),
        ("batch1/patient7.png", "batch2/patient7.png", "batch1/patient8.png"),
        ("p1/1.png", "p1/2.png", "p2/1.png"),
        ("p1/monday/1.png", "p1/friday/1.png", "p2/monday/1.png"),
        ("smith/IMG_0001.png", "smith/IMG_0002.png", "jones/IMG_0001.png"),
        ("export/smith/images/2CH.png", "export/smith/images/4CH.png", "export/jones/images/2CH.png"),
        ("north/010_HC.png", "north/010_2HC.png", "north/011_HC.png", "south/012_HC.png"),
        ("train/scan1_a.png", "train/scan1_b.png", "train/scan2_a.png", "val/scan3_a.png"),
    ],
)
def test_a_path_names_the_patient(tmp_path, names):
    first, second, third, *_ = patients_of(touch(tmp_path, *names), tmp_path)
    assert first == second != third


def test_a_table_or_a_dicom_id_wins_over_the_name(tmp_path):
    import pydicom

    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "3.dcm", np.zeros((8, 8), np.uint8), 0.2))
    dataset.PatientID = "B"
    dataset.save_as(tmp_path / "3.dcm")
    (tmp_path / "patients.csv").write_text("File;Patient ID\n1.png;A\n2.PNG;A\n")
    assert patients_of([*touch(tmp_path, "1.png", "2.png"), tmp_path / "3.dcm"], tmp_path) == ["A", "A", "B"]


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from("abcdefghij"), min_size=2).filter(lambda names: len(set(names)) > 1), st.floats(0.01, 0.5)
)
def test_no_patient_is_on_both_sides(patients, fraction):
    train, validate = split_by_patient([{"patient": name} for name in patients], fraction)
    assert train and validate and len(train) + len(validate) == len(patients)
    assert not {case["patient"] for case in train} & {case["patient"] for case in validate}


def test_a_data_set_s_own_split_is_kept():
    cases = [{"patient": split, "split": split} for split in ("train", "val", "test")]
    assert split_by_patient(cases, 0) == ([cases[0]], [cases[1]])


def test_one_patient_is_too_few_to_hold_any_out():
    with pytest.raises(CalipersError, match="too few"):
        split_by_patient([{"patient": "a"}] * 5, 0.2)


TASKS = ("fetal-head", "left-ventricle", "carotid-wall")
FORTY = [{"patient": f"p{number % 20}"} for number in range(40)]


def patients(cases):
    return {case["patient"] for case in cases}


def test_the_seed_chooses_who_is_held_out():
    held_out = [frozenset(patients(split_by_patient(FORTY, 0.25, seed).validate)) for seed in (0, 1, 2, 2)]
    assert len(set(held_out)) == 3 and {len(each) for each in held_out} == {5}


@pytest.mark.parametrize("folds", [2, 3, 20])
def test_folds_partition_the_patients_and_leave_a_data_set_s_own_out(folds):
    own = [{"patient": split, "split": split} for split in ("val", "test")]
    splits = [split_by_patient([*FORTY, *own], 0.2, 7, folds, fold) for fold in range(folds)]
    assert sorted(name for split in splits for name in patients(split.validate)) == sorted(patients(FORTY))
    for train, validate in splits:
        assert patients(train) == patients(FORTY) - patients(validate)
        assert abs(len(patients(validate)) - 20 / folds) < 1


@pytest.mark.parametrize(("folds", "fold"), [(1, 0), (21, 0), (5, 5), (5, -1), (None, 1)])
def test_impossible_folds_are_refused(folds, fold):
    with pytest.raises(CalipersError, match="fold"):
        split_by_patient(FORTY, 0.2, 0, folds, fold)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("with_manifest", [True, False])
def test_no_task_trains_on_validation_or_test_images(tmp_path, task, with_manifest):
    folders = ("a", "b", "c") if with_manifest else ("train", "val", "test")
    touch(tmp_path, *(f"{folder}/x{ending}.png" for folder in folders for ending in ("", "_mask")))
    if with_manifest:
        rows = ["a/x.png,a/x_mask.png,1,train", "b/x.png,b/x_mask.png,2,val", "c/x.png,c/x_mask.png,3,test"]
        (tmp_path / "manifest.csv").write_text("\n".join(["image,label,patient,split", *rows]))
    (train,), (validate,) = split_by_patient(cases_for(task, tmp_path), 0.5)
    assert [train["image"], validate["image"]] == [str(tmp_path / folder / "x.png") for folder in folders[:2]]


@pytest.mark.parametrize("heads", ["labels/final/a.nii.gz", "labels/a.png", "a_mask.png"])
def test_each_task_gets_its_own_labels(tmp_path, heads):
    hearts = "labels-left-ventricle/final/b.nii.gz"
    touch(tmp_path, "a.png", "b.png", heads, hearts, "labels-left-ventricle/history/final/a/1.nii.gz")
    for task, label in (("fetal-head", heads), ("left-ventricle", hearts)):
        assert [case["label"] for case in cases_for(task, tmp_path)] == [str(tmp_path / label)]
    assert find_inputs(tmp_path) == [tmp_path / "a.png", tmp_path / "b.png"]


def test_labels_that_the_server_keeps_for_another_task_are_not_taken(tmp_path):
    touch(tmp_path, "a.png", "labels/final/a.nii.gz")
    (tmp_path / "labels/.calipers-labels.json").write_text(json.dumps({"task": "fetal-head"}))
    assert len(cases_for("fetal-head", tmp_path)) == 1
    with pytest.raises(CalipersError, match="no labelled images for left-ventricle"):
        cases_for("left-ventricle", tmp_path)


def test_each_spacing_table_covers_its_own_folder(tmp_path):
    touch(tmp_path, *(f"{folder}/x{ending}.png" for folder in "abc" for ending in ("", "_mask")))
    (tmp_path / "a/spacing.csv").write_text("file,spacing\nx,0.1\n")
    (tmp_path / "b_pixel_size.csv").write_text("file,spacing\nx.png,0.2\n")
    assert [case["spacing_mm"] for case in cases_for("fetal-head", tmp_path)] == [(0.1, 0.1), (0.2, 0.2), None]


def test_a_folder_that_is_reached_through_links_too_is_searched_once(tmp_path):
    images = touch(tmp_path / "scans", "run1/a.png", "run2/a.png", "../elsewhere/b.png")
    for link, target in (("latest", "run2"), ("run1/next", "../run2"), ("run2/up", ".."), ("z", "../elsewhere")):
        (tmp_path / "scans" / link).symlink_to(target)
    assert find_inputs(tmp_path / "scans") == [*images[:2], tmp_path / "scans/z/b.png"]
