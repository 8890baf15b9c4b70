"""Submitted labels as DICOM: a segmentation and a report for each, and a report for their exam."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydicom import Dataset

from calipers.apps.store.measurements import LabelMeasurements, MeasuredLabel
from calipers.apps.store.studies import ServedCase
from calipers.batch.exam_facts import agreed_facts, header_facts
from calipers.core.exam import Exam, ExamFile, ExamResult
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images.dicom_sources import source_instances
from calipers.outputs.dicom_common import Author
from calipers.outputs.dicom_encoding import dataset_of
from calipers.outputs.dicom_seg import segmentation
from calipers.outputs.dicom_sr import ExamSource, measurement_report

_LEAST_IMAGES = 2  # one image's report says all that its exam's would


def dicom_results(
    label: MeasuredLabel, credit: Mapping[str, str], replaces: Dataset | None = None
) -> dict[str, Dataset]:
    """A label's "seg" and "sr", which succeed the report `replaces`. An empty label has neither."""
    task, image, mask, result = label
    if not mask.any():
        return {}
    author = Author(credit.get("model", ""), credit.get("weights", ""), by_person=True)
    revision = replaces.SOPInstanceUID if replaces else ""
    segments = dataset_of(segmentation(task, image, result, mask, author, revision))
    return {"seg": segments, "sr": dataset_of(measurement_report(task, image, result, author, replaces, segments))}


class _Member(NamedTuple):
    """What an exam needs of a label, for as long as the label has that `key`."""

    key: str
    file: ExamFile
    facts: Mapping[str, Any]
    patient: str = ""


class LabelledExams:
    """A study's exam, from those of its cases that have a final label."""

    def __init__(self, task: Task, measurements: LabelMeasurements) -> None:
        self._task, self._measurements = task, measurements
        self._members: dict[str, _Member] = {}

    def measure(self, cases: Sequence[ServedCase]) -> tuple[ExamResult, list[ExamSource]] | None:
        """The result, and the images that it came from. None if they are too few, or of several patients."""
        keys = {case: key for case in sorted(cases, key=lambda case: case.id) if (key := self._measurements.key(case))}
        members = [self._member(case, key) for case, key in keys.items()] if len(keys) >= _LEAST_IMAGES else []
        patients = [member.patient for member in members if member.file.result.measured]
        if len(patients) < _LEAST_IMAGES or len(set(patients)) > 1:
            return None
        facts, doubts = agreed_facts(self._task.exam_rule.facts, [member.facts for member in members])
        exam = Exam("", [member.file for member in members], **facts)
        result, paths = self._task.exam_rule.measure(exam).doubted(*doubts), {case.id: case.path for case in keys}
        used = exam.results_behind(result)
        return result, [ExamSource(each, source_instances(paths[each.file]), is_checked=True) for each in used]

    def _member(self, case: ServedCase, key: str) -> _Member:
        if (kept := self._members.get(case.id)) and kept.key == key:
            return kept
        task, rule = self._task, self._task.exam_rule
        try:
            label = self._measurements.measured(case)
        except CalipersError as error:  # the exam is then for review, and says why
            return _Member(key, ExamFile(task.result(status="error", reason=str(error), file=case.id)), {})
        facts, view = header_facts(label.image.study), ""
        facts |= {name: value for name in rule.facts if (value := getattr(label.result, name, None)) is not None}
        if rule.name_view:
            with suppress(CalipersError):  # a header may name a view that the task does not measure
                view = rule.name_view(facts.get("view", ""))
        credit = {name: self._measurements.of(case).get(name, "") for name in ("model", "weights")}
        row = task.result(**label.result.values(["status", "reason", *task.columns]), **credit)  # without its mask
        file = rule.file(label.result, view)._replace(
            result=replace(row, file=case.id, calibration=label.result.calibration)
        )
        self._members[case.id] = _Member(key, file, facts, label.image.patient)
        return self._members[case.id]
