"""A task's samples as a small archive, with a study for each exam."""

from pathlib import Path

import pydicom

from calipers.batch.exam_table import read_exam_table
from calipers.core.task import Task
from calipers.images import find_inputs, image_stem, read_image
from calipers.images.dicom_writing import write_mr_series
from calipers.outputs.dicom_common import item_of, long_string, save_instance
from calipers.samples import sample_folder


def write_demo_archive(task: Task, folder: Path) -> None:
    """Copy the samples that are or can be DICOM. Each study and series is named after its file or its exam."""
    samples = sample_folder(task.name)
    inputs, table = find_inputs(samples), samples / "exams.csv"
    groups = read_exam_table(table, task.exam_rule, inputs) if table.exists() else []
    exams = {Path(member.file): group.name for group in groups for member in group.members}
    studies: dict[str, pydicom.Dataset] = {}
    for path in inputs:
        image, name = read_image(path), path.relative_to(samples)
        if image.format == "dicom":
            copies = {folder / name: path}
        else:
            slices = write_mr_series(folder / image_stem(path), image.pixels, image.affine) if image.oriented else []
            copies = dict(zip(slices, slices, strict=True))
        for copy, source in copies.items():
            dataset, title = pydicom.dcmread(source), _words(image_stem(path))
            exam = _words(exams[path]) if path in exams else _words(name.parent.name) or title
            study = {"StudyInstanceUID": dataset.StudyInstanceUID, "PatientID": dataset.PatientID}
            study |= {"StudyDescription": exam, "PatientName": f"Phantom^{exam.removeprefix('Synthetic ')}"}
            dataset.update(studies.setdefault(exam if path in exams else dataset.StudyInstanceUID, item_of(**study)))
            dataset.SeriesDescription = title
            save_instance(dataset, copy)


def _words(name: str) -> str:
    return long_string(name.replace("_", " ").capitalize())[:50]
