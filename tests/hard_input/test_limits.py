"""Input past a limit is refused by that limit, in a process with too little memory to have tried."""

import json
import subprocess
import sys

import bombs
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")

BOMBS = {
    "a.png": bombs.png,
    "bytes.png": bombs.png_of_many_bytes,
    "a.jpg": bombs.jpeg,
    "a.bmp": bombs.bmp,
    "a.gif": bombs.gif,
    "a.tif": bombs.tiff,
    "pages.tif": bombs.tiff_of_many_pages,
    "a.nii.gz": bombs.nifti,
    "extension.nii.gz": bombs.nifti_extension,
    "a.nrrd": bombs.nrrd,
    "end.nrrd": bombs.nrrd_read_from_its_end,
    "header.nrrd": bombs.nrrd_header,
    "a.mha": bombs.metaimage,
    "a.dcm": bombs.dicom,
    "frames.dcm": bombs.dicom_of_many_frames,
    "rle.dcm": bombs.dicom_rle,
    "deflated.dcm": bombs.dicom_deflated,
    "jpeg.dcm": bombs.dicom_hiding_a_jpeg,
    "jpeg-ls.dcm": bombs.dicom_hiding_a_jpeg_ls,
    "jpeg-2000.dcm": bombs.dicom_hiding_a_jpeg_2000,
    "series": bombs.dicom_series,
    "frames.avi": bombs.video,
    "pixels.avi": bombs.video_of_huge_frames,
    "frames.mkv": bombs.video_that_lists_no_frames,
    "a.xlsx": bombs.workbook,
    "cells.xlsx": bombs.workbook_of_far_cells,
    "deep.qvs": bombs.deep_xml,
    "wide.qvs": bombs.wide_xml,
    "entities.qvs": bombs.xml_entities,
    "long.csv": bombs.long_table,
    "wide.csv": bombs.wide_table,
}
# Small pictures, with gigabytes more that need never be inflated.
PADDED = {
    "comments.png": bombs.png_with_long_comments,
    "runs.dcm": bombs.dicom_with_long_runs,
    "spare.nii.gz": bombs.nifti_with_data_to_spare,
}
READ_UNDER_A_CAP = """
import json, resource, sys
from pathlib import Path
import av, cv2, nibabel, pydicom, SimpleITK
from calipers import CalipersError
from calipers.images import SpacingTable, read_image
from calipers.xml_files import read_xml

cv2.setNumThreads(1)
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        read = {".qvs": read_xml, ".csv": SpacingTable, ".xlsx": SpacingTable}.get(path.suffix, read_image)
        messages[path.name] = read(path).pixels.shape
    except CalipersError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux can cap a process's memory in this way")
    folder = tmp_path_factory.mktemp("bombs")
    for name, write in (BOMBS | PADDED).items():
        write(folder / name)
    return json.loads(subprocess.check_output([sys.executable, "-c", READ_UNDER_A_CAP, folder]))


@pytest.mark.parametrize("name", BOMBS)
def test_the_refusal_names_a_limit(outcomes, name):
    assert "limit" in outcomes[name]


@pytest.mark.parametrize("name", PADDED)
def test_a_padded_picture_is_read(outcomes, name):
    assert outcomes[name] == [1, *bombs.SMALL.shape]
