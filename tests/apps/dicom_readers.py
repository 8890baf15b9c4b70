"""Read our DICOM results without the library that wrote them: plain pydicom, DCMTK and dicom3tools."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

MISSING = not (shutil.which("dciodvfy") and shutil.which("dsr2xml")) and "needs Debian's dicom3tools and dcmtk"


def _run(program, dataset):
    with tempfile.TemporaryDirectory() as folder:
        dataset.save_as(Path(folder, "object.dcm"))
        return subprocess.run([program, Path(folder, "object.dcm")], capture_output=True, text=True, errors="replace")


def validator_errors(dataset):
    lines = _run("dciodvfy", dataset).stderr.splitlines()
    assert {"Segmentation", "ComprehensiveSR"} & set(lines), lines
    return [line for line in lines if "Error" in line]


def labels_by_source(segmentation):
    """Label values by (source instance, frame from one, or None where the source has only one)."""
    planes = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    labels = {}
    for plane, group in zip(planes, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        key = source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber")
        labels[key] = labels.get(key, 0) + plane * group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return labels


def stacked(segmentation, keys):
    labels = labels_by_source(segmentation)
    assert set(labels) <= set(keys)
    return np.stack([labels.get(key, np.zeros((segmentation.Rows, segmentation.Columns), np.uint8)) for key in keys])


def report_groups(report):
    """Each measurement group as DCMTK parses it: its texts and codes by concept, and its numbers.

    A number's key is its code, followed by that of its derivation if it has one. Its value is (number, unit).
    """
    parsed = _run("dsr2xml", report)
    assert parsed.returncode == 0, parsed.stderr
    groups = []
    for container in ElementTree.fromstring(parsed.stdout).iter("container"):
        if container.findtext("concept/value") == "125007":
            items = [*container.findall("text"), *container.iter("code")]
            group = {item.findtext("concept/meaning"): item.findtext("value") for item in items}
            for number in container.findall("num"):
                modifiers = {
                    code.findtext("concept/meaning"): code.findtext("value") for code in number.findall("code")
                }
                key = "/".join(filter(None, [number.findtext("concept/value"), modifiers.get("Derivation")]))
                group.setdefault(key, (float(number.findtext("value")), number.findtext("unit/value")))
            groups.append(group)
    return groups
