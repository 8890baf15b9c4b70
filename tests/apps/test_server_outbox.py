"""The archive's results follow the final labels, through repeats, withdrawals, outages and restarts."""

import random
from contextlib import suppress

import dicom_readers
import numpy as np
import pydicom
import pytest
from archived import head, project_on, still
from dicom_readers import report_groups, stacked, validator_errors
from stand_ins import StandIn

import calipers
from calipers.apps.pacs import web_archive
from calipers.apps.pacs.archive import ArchiveError
from calipers.cli import main
from calipers.core.annotation import mask_or_empty
from calipers.images import read_image

pytestmark = pytest.mark.skipif(bool(dicom_readers.MISSING), reason=str(dicom_readers.MISSING))

FIRST, SECOND = "1.1.1.1", "1.1.1.2"


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(web_archive._RETRY, "backoff_factor", 0)
    with StandIn("azure") as started:
        dates = {"StudyDate": "20260521", "LastMenstrualDate": "20260101"}
        started.add(still(tmp_path, FIRST, **dates), still(tmp_path, SECOND, **dates))
        yield started


@pytest.fixture
def project(archive, tmp_path):
    return project_on(archive.url, tmp_path / "workspace")


def submit(project, case_id, mask):
    return project.submit(project.studies.case(case_id), "final", mask, "annotator1", None)


def withdraw(project, case_id):
    case = project.studies.case(case_id)
    project.labels.remove(case, "final")
    return project.outbox.send(case)


def predecessor(report):
    for study in report.get("PredecessorDocumentsSequence", ()):
        return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    return None


def test_a_repeat_stores_nothing_new_unless_the_archive_has_lost_it(project, archive, tmp_path):
    assert submit(project, FIRST, head(30))["stored"] == ["seg", "sr"]
    held = set(archive.files)
    for again in (project, project_on(archive.url, tmp_path / "workspace")):
        assert (submit(again, FIRST, head(30))["stored"], set(archive.files)) == ([], held)
    archive.remove(archive.find("SR")[0].SOPInstanceUID)
    assert (submit(project, FIRST, head(30))["stored"], set(archive.files)) == (["sr"], held)


@pytest.mark.parametrize("by_an_empty_label", [False, True])
def test_a_withdrawal_succeeds_the_report_and_has_no_figures(project, archive, by_an_empty_label):
    submit(project, FIRST, head(30))
    stored = submit(project, FIRST, head(0))["stored"] if by_an_empty_label else withdraw(project, FIRST)
    measured, withdrawn = archive.find("SR")
    (group,) = report_groups(withdrawn)
    assert (stored, predecessor(withdrawn), validator_errors(withdrawn)) == (
        ["withdrawal"],
        measured.SOPInstanceUID,
        [],
    )
    assert (withdrawn.SeriesDescription, "11984-2" in group) == ("Calipers fetal-head (withdrawn)", False)
    assert group["Comment"].startswith("Status: withdrawn")
    assert project.stored_results.of(project.studies.case(FIRST)).mask is None
    assert project.outbox.send(project.studies.case(FIRST)) == []


def test_a_studys_exam_is_reported_once_it_has_two_labels(project, archive):
    def exams():
        return [each for each in archive.find("SR") if " exam" in each.SeriesDescription]

    first, second = submit(project, FIRST, head(30)), submit(project, SECOND, head(31))
    assert (first["stored"], second["stored"]) == (["seg", "sr"], ["seg", "sr", "exam"])
    ((group,),) = map(report_groups, exams())
    assert group["11984-2"][0] == pytest.approx((first["hc_mm"] + second["hc_mm"]) / 2, abs=0.001)
    assert (group["images"], group["125012"].inferred_from) == ([FIRST, SECOND], {"18185-9": (140, "d")})
    assert (validator_errors(*exams()), submit(project, SECOND, head(31))["stored"]) == ([], [])
    assert withdraw(project, FIRST) == ["withdrawal", "exam"]
    assert predecessor(exams()[1]) == exams()[0].SOPInstanceUID


def test_a_fetal_exams_weight_in_the_archive_is_that_of_measure(archive, root, tmp_path):
    paths = sorted((root / "sample_data/fetal-biometry/visit_1").iterdir())
    archive.add(*paths)
    project = project_on(archive.url, tmp_path / "workspace", "fetal-biometry")
    for path in paths:
        result = calipers.measure("fetal-biometry", path)
        submit(project, pydicom.dcmread(path).SOPInstanceUID, mask_or_empty(result, read_image(path)))
    latest = [each for each in archive.find("SR") if " exam" in each.SeriesDescription][-1]
    (fetus,) = (group for group in report_groups(latest) if group["Finding Site"] == "121026")
    (expected,) = calipers.measure_exams("fetal-biometry", paths).exams
    assert fetus["11727-5"][0] == pytest.approx(expected.efw_g, rel=0.01)
    assert fetus["125012"].inferred_from["18185-9"] == (expected.age_days, "d")


def test_a_result_that_measure_saved_shows_once_it_is_in_the_archive(archive, root, tmp_path):
    source = root / "sample_data/left-ventricle/synthetic_heart_4ch.dcm"
    main(["measure", "left-ventricle", str(source), "--out", str(tmp_path / "out"), "--save", "seg,sr"])
    archive.add(source, *(tmp_path / "out").rglob("*.dcm"))
    project, (seg,) = project_on(archive.url, tmp_path / "workspace", "left-ventricle"), archive.find("SEG")
    uid = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0].ReferencedSOPInstanceUID
    stored = project.stored_results.of(project.studies.case(uid))
    np.testing.assert_array_equal(stored.mask, stacked(seg, [(uid, 1 + frame) for frame in range(len(stored.mask))]))
    ef_percent = report_groups(archive.find("SR")[0])[0]["18043-0"][0]
    assert stored.lines[1].endswith(f"(Method of Disks, Single Plane): {ef_percent:.1f} %")
    assert project.stored_results.of(project.studies.case(FIRST)) is None


@pytest.mark.parametrize("seed", range(2))
def test_whatever_fails_each_case_ends_with_one_line_of_reports_and_its_label_on_top(archive, tmp_path, seed):
    chance, radii = random.Random(seed), {}
    project = project_on(archive.url, tmp_path / "workspace")
    for case in project.studies.cases():
        project.studies.image(case)
    for _ in range(20):
        failing = chance.choice([0, 0.5, 0.8])
        archive.mishap = lambda *_, failing=failing: chance.choice([500, "lose"]) if chance.random() < failing else None
        case_id, radius = chance.choice([FIRST, SECOND]), chance.choice([None, 0, 30, 30, 31])
        with suppress(ArchiveError):
            if radius is not None:
                radii[case_id] = radius
                submit(project, case_id, head(radius))
            elif radii.pop(case_id, None) is not None:
                withdraw(project, case_id)
        if chance.random() < 0.2:
            archive.mishap = lambda *_: None
            project = project_on(archive.url, tmp_path / "workspace")
    archive.mishap = lambda *_: None
    assert (project.outbox.send_unsent(), project.outbox.unsent()) == ({}, [])

    reports = archive.find("SR")
    replaced = [uid for uid in map(predecessor, reports) if uid]
    assert len(set(replaced)) == len(replaced)
    assert set(replaced) <= set(archive.files)
    standing = [
        each for each in reports if each.SOPInstanceUID not in replaced and "withdrawn" not in each.SeriesDescription
    ]
    labelled = [case_id for case_id, radius in radii.items() if radius]
    assert len(standing) == len(labelled) + (len(labelled) == 2)
    assert len(archive.find("SEG")) == len(
        [each for each in reports if each.SeriesDescription == "Calipers fetal-head"]
    )
    for case_id in labelled:
        np.testing.assert_array_equal(
            project.stored_results.of(project.studies.case(case_id)).mask, head(radii[case_id])
        )
