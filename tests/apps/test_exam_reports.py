"""An exam's DICOM report from `measure --save sr`, read back by DCMTK. All images are synthetic."""

import csv

import dicom_readers
import pydicom
import pytest
from dicom_readers import report_context, report_groups, validator_errors
from pydicom.sr._concepts_dict import concepts

from calipers.cli import main
from calipers.core.measurement import ByColumn, Code
from calipers.tasks import get_task, task_names

pytestmark = pytest.mark.skipif(bool(dicom_readers.MISSING), reason=str(dicom_readers.MISSING))


def measured(task, inputs, out, *options, save="sr", status=0):
    assert main(["measure", task, str(inputs), "--out", str(out), "--save", save, *map(str, options)]) == status
    return list(csv.DictReader((out / "exams.csv").read_text().splitlines()))


def report_of(row, out):
    report = pydicom.dcmread(out / row["sr"])
    assert validator_errors(report) == []
    return report


def heads(root, folder, **second):
    """Two pictures of one head, 140 days after the last period. `second` changes the second's header."""
    folder.mkdir(parents=True)
    head = pydicom.dcmread(root / "sample_data/fetal-head/synthetic_head_20_weeks.dcm")
    head.StudyDate, head.LastMenstrualDate = "20260521", "20260101"
    for number, changes in ((1, {}), (2, second)):
        head.update({"SOPInstanceUID": f"1.2.3.{number}", **changes})
        head.save_as(folder / f"{number}.dcm")
    return folder


def test_a_fetal_exam_names_its_subject_its_pictures_and_the_age_behind_its_centile(root, tmp_path):
    out = tmp_path / "out"
    (row,) = measured("fetal-head", heads(root, tmp_path / "visit"), out)
    report = report_of(row, out)
    (group,) = report_groups(report)
    assert (row["sr"], report_context(report)["Subject Class"]) == ("exam-sr/visit.dcm", "121026")
    assert (group["11984-2"], group["125012"]) == ((float(row["hc_mm"]), "mm"), (float(row["hc_centile"]), "%"))
    assert group["125012"].inferred_from == {"18185-9": (140, "d")}
    assert group["images"] == ["1.2.3.1", "1.2.3.2"]


def test_a_whole_fetal_exam_has_each_structure_on_its_own_picture_and_a_weight(root, tmp_path):
    visit = root / "sample_data/fetal-biometry/visit_1"
    (row,) = measured("fetal-biometry", visit, tmp_path, save="seg,sr")
    groups = {group["Finding Site"]: group for group in report_groups(report_of(row, tmp_path))}
    weight = groups["121026"]["11727-5"]
    assert (weight, weight.modifiers["Measurement Method"]) == ((float(row["efw_g"]), "g"), "11746-5")
    for name, code, column in (
        ("IM0003", "11984-2", "hc_mm"),
        ("IM0001", "11979-2", "ac_mm"),
        ("IM0004", "11963-6", "fl_mm"),
    ):
        seg, report = (pydicom.dcmread(tmp_path / kind / f"{name}.dcm") for kind in ("seg", "sr"))
        (own,) = report_groups(report)
        group, segment = groups[own["Finding Site"]], seg.SegmentSequence[own["Referenced Segment"][1] - 1]
        assert group[code] == own[code] == weight.inferred_from[code] == (float(row[column]), "mm")
        assert group["images"] == [pydicom.dcmread(visit / f"{name}.dcm").SOPInstanceUID]
        assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == own["Finding Site"]


def test_the_same_result_keeps_its_uid_and_an_outdated_report_goes(root, tmp_path):
    visit, out = heads(root, tmp_path / "visit"), tmp_path / "out"

    def uids(folder, *options):
        measured("fetal-head", visit, folder, *options, save="seg,sr")
        return {pydicom.dcmread(path).SOPInstanceUID for path in folder.rglob("*.dcm")}

    first = uids(out)
    assert (len(first), uids(tmp_path / "again")) == (5, first)
    written = (out / "exam-sr/visit.dcm").read_bytes()
    assert (uids(out), (out / "exam-sr/visit.dcm").read_bytes()) == (first, written)
    assert not uids(out, "--age", "21") & first
    measured("fetal-head", visit, out, save="none")
    assert not list((out / "exam-sr").iterdir())


def test_an_exam_of_two_patients_gets_no_report(root, tmp_path):
    visit = heads(root, tmp_path / "visit", PatientID="ANOTHER", StudyInstanceUID="1.2.4")
    (row,) = measured("fetal-head", visit, tmp_path / "out", "--exam-per-folder", status=1)
    assert (row["sr"], "sr not saved: its images have different patient IDs" in row["reason"]) == ("", True)


def test_an_exam_over_two_studies_lists_the_other_as_evidence(root, tmp_path):
    visit = heads(root, tmp_path / "visit", StudyInstanceUID="1.2.4")
    (row,) = measured("fetal-head", visit, tmp_path / "out", "--exam-per-folder")
    assert report_of(row, tmp_path / "out").PertinentOtherEvidenceSequence[0].StudyInstanceUID == "1.2.4"


@pytest.mark.parametrize(
    ("views", "method", "view"), [(("4CH", "2CH"), "125207", None), (("2CH",), "125208", "399232001")]
)
def test_a_hearts_exam_says_which_planes_its_discs_came_from(root, tmp_path, views, method, view):
    (visit := tmp_path / "visit").mkdir()
    for name in views:
        clip = pydicom.dcmread(root / f"sample_data/left-ventricle/synthetic_heart_{name.lower()}.dcm")
        clip.update({"StudyInstanceUID": "1.2.3", "PatientID": "A", "ViewName": name})
        clip.update({"PatientSize": 1.8, "PatientWeight": 80})
        clip.save_as(visit / f"{name}.dcm")
    (row,) = measured("left-ventricle", visit, tmp_path / "out")
    groups = {group["Finding Site"]: group for group in report_groups(report_of(row, tmp_path / "out"))}
    ventricle = groups["87878005"]
    assert (ventricle["18043-0"], len(ventricle["images"])) == ((float(row["ef_percent"]), "%"), len(views))
    modifiers = ventricle["18026-5"].modifiers
    assert (modifiers["Measurement Method"], modifiers.get("Image View")) == (method, view)
    assert ventricle["EDVI"].inferred_from == {"8277-6": (2, "m2")}
    assert groups["38266002"]["8302-2"] == (180, "cm")


def codes_in(value):
    if isinstance(value, Code):
        yield value
    elif isinstance(value, tuple):
        for each in value.codes.values() if isinstance(value, ByColumn) else value:
            yield from codes_in(each)


@pytest.mark.parametrize("name", task_names())
def test_each_standard_code_has_the_standards_meaning(name):
    """Against pydicom's copy of PS3.16. It lacks a few codes that only templates name."""
    meanings = {("LN", "8302-2"): {"patient height"}, ("LN", "29463-7"): {"patient weight"}}
    meanings["LN", "8277-6"] = {"body surface area"}
    for scheme, keywords in concepts.items():
        for value, (meaning, _) in (each for entries in keywords.values() for each in entries.items()):
            meanings.setdefault((scheme, value), set()).add(meaning.lower())
    task = get_task(name)
    declared = *task.result.declared().values(), *task.exam_rule.result.declared().values()
    for code in codes_in((task.procedure, task.site, task.subject, task.segments, declared)):
        assert (len(code.value) <= 16, len(code.meaning) <= 64) == (True, True), code
        assert code.scheme == "99CALIPERS" or code.meaning.lower() in meanings[code.scheme, code.value], code
    assert (task.subject is not None) == name.startswith("fetal")
