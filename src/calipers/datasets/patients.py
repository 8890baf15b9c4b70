"""Telling whose each image is."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from calipers.datasets.manifest import PATIENT_HEADINGS, SPLITS
from calipers.datasets.pairs import IMAGE_FOLDERS
from calipers.errors import CalipersError
from calipers.images.folders import image_files
from calipers.images.formats import image_stem, is_dicom
from calipers.images.matching import FILE_HEADINGS, FileMatcher
from calipers.images.reading import damage_reported
from calipers.tables.reading import name_key, read_table, table_in

PATIENTS_TABLE = "patients.csv"
_NAMED_PATIENT = re.compile(r"(?<![a-z])(patient|subject|sub|case)[ _-]?\d+")
_HC18_NAME = re.compile(r"\d+_\d*hc")
_PLACEHOLDER_IDS = ("anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "0")


def patients_of(images: Sequence[Path], folder: Path) -> list[str]:
    """Each image's patient: from patients.csv in `folder`, else its DICOM ID, else its path."""
    listed = _listed_patients(table_in(folder, PATIENTS_TABLE), images)
    by_path = map(_by_folder, numbered_names(images, folder), _own_parts(images, folder))
    return [listed.get(path) or _dicom_patient(path) or name for path, name in zip(images, by_path, strict=True)]


def numbered_names(images: Sequence[Path], folder: Path) -> list[str]:
    """For each image, a part of its path such as "patient7", or else its path up to the first number."""
    names = []
    for path, parts in zip(images, _own_parts(images, folder), strict=True):
        own = "/".join(parts)
        found = _NAMED_PATIENT.search("/".join(_parts(path, folder))) or re.match(r"\D*\d+", own)
        names.append(found[0] if found else own)
    return names


def _by_folder(numbered_name: str, parts: Sequence[str]) -> str:
    """In a patient's folder, a number in a file's name counts the pictures."""
    *folders, stem = parts
    while folders and (folders[-1] in IMAGE_FOLDERS or folders[-1].removesuffix("_set") in SPLITS):
        folders.pop()
    own_folder = "/".join(folders)
    if own_folder and numbered_name.startswith(f"{own_folder}/") and not _HC18_NAME.fullmatch(stem):
        return own_folder
    return numbered_name


def _own_parts(images: Sequence[Path], folder: Path) -> list[list[str]]:
    """Each path without the folders that hold all the images. A number in those is the data set's, as in hc18/."""
    paths = [_parts(path, folder) for path in images]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    return [parts[shared:] for parts in paths]


def _parts(path: Path, folder: Path) -> list[str]:
    return [name_key(part) for part in (*path.relative_to(folder).parts[:-1], image_stem(path))]


def _listed_patients(table: Path | None, images: Sequence[Path]) -> dict[Path, str]:
    if not table or not images:
        return {}
    rows = read_table(table, {"file": FILE_HEADINGS, "patient": (*PATIENT_HEADINGS, "exam")})
    rows = [row for row in rows if row["patient"]]
    matcher = FileMatcher(images)
    listed: dict[Path, str] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        row.require("file")
        patient = spellings.setdefault(name_key(row["patient"]), row["patient"])
        for path in matcher.files(row):
            if listed.setdefault(path, patient) != patient:
                raise row.error(f"{row['file']} is already listed under another patient")
    if rows and not listed:
        raise CalipersError(f"{table.name} lists none of the images; give names, or paths from {table.parent}")
    return listed


def _dicom_patient(path: Path) -> str:
    first = next(iter(image_files(path)), None) if path.is_dir() else path
    if first is None or not is_dicom(first):
        return ""
    from calipers.images import dicom_tags

    with damage_reported("DICOM", f"{first}: "):
        patient = dicom_tags.text(dicom_tags.open_dicom(first, leave_pixels=True), "PatientID")
    return "" if patient.casefold() in _PLACEHOLDER_IDS else patient
