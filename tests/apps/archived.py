"""Synthetic images for an archive, and the server's parts over one, without the server."""

import os
import socket

import numpy as np
import psutil
import pydicom
import pytest

from calipers.apps.label.project import Project
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.folder_archive import FolderArchive
from calipers.apps.pacs.proxy import Proxy
from calipers.apps.pacs.web_archive import WebArchive
from calipers.apps.store.workspace import Workspace
from calipers.images.dicom_writing import write_ultrasound
from calipers.tasks import get_task

SIZE = 96


def still(folder, uid, **header):
    """Noise, at 1 mm a pixel. The UID "1.S.E.I" is image I in series "1.S.E" of study "1.S"."""
    pixels = np.random.default_rng([*map(int, uid.split("."))]).integers(256, size=(SIZE, SIZE), dtype=np.uint8)
    dataset = pydicom.dcmread(path := write_ultrasound(folder / f"{uid}.dcm", pixels, 1.0))
    study, series = uid.rsplit(".", 2)[0], uid.rsplit(".", 1)[0]
    dataset.update({"StudyInstanceUID": study, "SeriesInstanceUID": series, "SOPInstanceUID": uid, "PatientID": study})
    dataset.update(header)
    dataset.save_as(path)
    return path


def head(radius):
    down, across = np.ogrid[:SIZE, :SIZE]
    return (np.hypot(across - SIZE / 2, 1.25 * (down - SIZE / 2)) < radius).astype(np.uint8)[None]


def listed(url, workspace, task_name="fetal-head"):
    """The cases, and the proxy."""
    task, archive = get_task(task_name), FolderArchive(url) if url.startswith("file:") else WebArchive(url)
    workspace.mkdir(exist_ok=True)
    studies = ArchiveStudies(Workspace.of(url, task_name, workspace), task, lambda image: image, archive)
    studies.rescan(now=True)
    return studies, Proxy(archive, studies, task)


def ids(studies):
    assert not studies.fault
    return sorted(case.id for case in studies.cases())


def project_on(url, workspace, task_name="fetal-head"):
    """It loads no model."""
    workspace.mkdir(exist_ok=True)
    project = Project(url, {"task": task_name, "workspace": workspace})
    project.studies.rescan(now=True)
    return project


def socket_of_another_account():
    """A socket belongs to the account that made it."""
    if not psutil.LINUX or os.geteuid():
        pytest.skip("only root, on Linux, can act as another account")
    os.seteuid(65534)
    try:
        return socket.socket()
    finally:
        os.seteuid(0)
