"""The archive and the browser: from choosing a case to its outline, and listing a large archive."""

import io
import statistics
import time
import zipfile

import numpy as np
import pydicom

from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_head import random_head

ARCHIVE_SIZE, STILL_COUNT = 5000, 7


def fill(archive, work, seed):
    """One study of heads, and small stills in series of ten."""
    with zipfile.ZipFile(work / "archive.zip", "w") as packed:
        for index in range(ARCHIVE_SIZE):
            if index <= STILL_COUNT:
                pixels = random_head(seed + index, 540, 800)[0] if index < STILL_COUNT else np.zeros((64, 64), np.uint8)
                dataset = pydicom.dcmread(write_ultrasound(work / "still.dcm", pixels, 0.15))
            group = 1 if index < STILL_COUNT else 2 + index // 10
            dataset.PatientID, dataset.InstanceNumber = f"SYNTHETIC-{group}", index
            dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"1.2.3.{group}", f"1.2.4.{group}"
            dataset.SOPInstanceUID = f"1.2.5.{index + 1}"
            dataset.save_as(content := io.BytesIO())
            packed.writestr(f"{index}.dcm", content.getvalue())
    archive.add(work / "archive.zip")


def time_viewer(work, seed):
    """Rows of (what, seconds); none if Orthanc or the browser is missing."""
    import orthanc
    import viewer_page
    from label_server import running

    if missing := orthanc.MISSING or viewer_page.MISSING:
        print(f"The viewer is not timed: it {missing}")
        return []
    with orthanc.Orthanc(work / "orthanc") as archive:
        fill(archive, work, seed)
        options = "--workspace", str(work / "workspace")
        with running("fetal-head", archive.url, *options, env=orthanc.CREDENTIALS) as server:
            time.sleep(30)  # until the list from the start is too old to be reused
            started = time.perf_counter()
            listed = server.request("GET", "/datastore/?output=all").json()["objects"]
            listing_seconds = time.perf_counter() - started
            assert len(listed) == ARCHIVE_SIZE and not list((work / "workspace").glob("*.dcm"))
            with viewer_page.chromium() as browser:
                viewer = viewer_page.Viewer(browser, server.url).open("/ohif/calipers?StudyInstanceUIDs=1.2.3.1")
                presses_ms = [
                    viewer.timed_ms(lambda: viewer.page.keyboard.press("ArrowDown")) for _ in range(STILL_COUNT - 1)
                ]
    return [
        (f"Listing an Orthanc of {ARCHIVE_SIZE:,} instances", listing_seconds),
        ("From choosing a still in the archive to its outline: median", statistics.median(presses_ms) / 1000),
        (f"The same, the slowest of {len(presses_ms)}", max(presses_ms) / 1000),
    ]
