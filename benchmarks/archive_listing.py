"""The processor time, ours and Orthanc's together, of listing an archive of synthetic studies and of listing it again.

python benchmarks/archive_listing.py [STUDIES]
"""

import io
import os
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pydicom

from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.web_archive import WebArchive
from calipers.apps.store.workspace import Workspace
from calipers.images.dicom_writing import write_ultrasound
from calipers.tasks import get_task

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "apps"))
import orthanc


def write_studies(folder: Path, count: int) -> Path:
    still = pydicom.dcmread(write_ultrasound(folder / "still.dcm", np.zeros((4, 4), np.uint8), 1.0))
    with zipfile.ZipFile(folder / "studies.zip", "w") as files:
        for uid in (f"1.{number}" for number in range(count)):
            still.StudyInstanceUID, still.SeriesInstanceUID, still.SOPInstanceUID = uid, f"{uid}.1", f"{uid}.1.1"
            still.save_as(content := io.BytesIO())
            files.writestr(f"{uid}.dcm", content.getvalue())
    return folder / "studies.zip"


def processor_seconds(archive: orthanc.Orthanc) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in (os.getpid(), archive.process.pid))


def main(count: int) -> None:
    os.environ.update(orthanc.CREDENTIALS)
    task = get_task("fetal-head")
    with tempfile.TemporaryDirectory() as name, orthanc.Orthanc(Path(name, "orthanc")) as archive:
        archive.add(write_studies(Path(name), count))
        workspace = Workspace.of(archive.url, task.name, Path(name, "workspace"))
        for turn in ("first", "again"):
            started = processor_seconds(archive)
            studies = ArchiveStudies(workspace, task, lambda image: image, WebArchive(archive.url))
            studies.rescan(now=True)
            print(f"{turn}: {len(studies.cases())} cases in {processor_seconds(archive) - started:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
