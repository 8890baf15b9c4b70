"""Read our DICOM results without the library that wrote them: plain pydicom, DCMTK and dicom3tools."""

import re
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


class Number(tuple):
    """(value, unit), with its `modifiers`' codes by concept, and the numbers that it is `inferred_from` by code."""


def _parsed(report):
    parsed = _run("dsr2xml", report)
    assert (parsed.returncode, re.findall("^[EF]:.*", parsed.stderr, re.MULTILINE)) == (0, []), parsed.stderr
    return ElementTree.fromstring(parsed.stdout)


def _by_concept(items):
    return {item.findtext("concept/meaning"): item.findtext("value") for item in items}


def _numbers(parent):
    numbers = {}
    for item in parent.findall("num"):
        number = Number((float(item.findtext("value")), item.findtext("unit/value")))
        number.modifiers, number.inferred_from = _by_concept(item.findall("code")), _numbers(item)
        key = "/".join(filter(None, [item.findtext("concept/value"), number.modifiers.get("Derivation")]))
        numbers.setdefault(key, number)
    return numbers


def report_context(report):
    """The codes and texts at the top of a report, by concept."""
    root = next(_parsed(report).iter("container"))
    return _by_concept([*root.findall("text"), *root.findall("code")])


def report_groups(report):
    """Each measurement group as DCMTK parses it: its texts, UIDs and codes by concept, and its numbers.

    A number's key is its code, followed by that of its derivation if it has one.
    """
    groups = []
    for container in _parsed(report).iter("container"):
        if container.findtext("concept/value") == "125007":
            group = _by_concept([*container.findall("text"), *container.findall("uidref"), *container.iter("code")])
            for image in container.findall("image"):
                instance = image.find("value/instance").get("uid")
                if segment := image.findtext("value/segments"):
                    group["Referenced Segment"] = instance, int(segment)
                else:
                    group.setdefault("images", []).append(instance)
            groups.append(group | _numbers(container))
    return groups
