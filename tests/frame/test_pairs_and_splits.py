import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calipers import CalipersError
from calipers.datasets.pairs import find_pairs, patients_of
from calipers.datasets.split import split_by_patient
from calipers.images.dicom_writing import write_ultrasound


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
        ("images/p1/a.png", "masks/p1/a.png"),
        ("a.png", "labels/final/a.nii.gz", "labels/original/a.nii.gz"),
    ],
)
def test_the_usual_layouts_are_paired(tmp_path, names):
    image, mask, *_ = touch(tmp_path, *names, "._a.png", "notes.txt")
    assert find_pairs(tmp_path) == [(image, mask)]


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
    assert find_pairs(tmp_path) == [(tmp_path / series, tmp_path / mask)]


def test_two_masks_for_one_image_are_refused(tmp_path):
    touch(tmp_path, "a.png", "a_mask.png", "masks/a.png")
    with pytest.raises(CalipersError, match="which mask"):
        find_pairs(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("010_HC.png", "010_2HC.png", "011_HC.png"),
        ("hc18/010_HC.png", "hc18/010_2HC.png", "hc18/011_HC.png"),
        ("Patient07_Plane3_1.jpg", "Patient07_Plane3_2.jpg", "Patient08_Plane3_1.jpg"),
        ("batch1/patient7.png", "batch2/patient7.png", "batch1/patient8.png"),
        ("p1/1.png", "p1/2.png", "p2/1.png"),
    ],
)
def test_the_first_number_names_the_patient(tmp_path, names):
    first, second, third = patients_of(touch(tmp_path, *names), tmp_path)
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
