"""A folder of DICOM files as an archive, as a viewer reads it through the proxy."""

import json
import os
import shutil

import numpy as np
import pydicom
import pytest
from archived import ids, listed, still
from pydicom import uid
from pydicom.encaps import encapsulate

from calipers.apps.pacs.demo_archive import write_demo_archive
from calipers.apps.pacs.folder_archive import folder_of
from calipers.apps.store.workspace import archive_address
from calipers.images.dicom_writing import write_ultrasound
from calipers.tasks import get_task, task_names

STRAY_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"


def as_a_viewer_sees(proxy, source, number):
    """One frame, decoded from nothing but the metadata, the frame and its stated transfer syntax."""
    series = f"studies/{source.StudyInstanceUID}/series/{source.SeriesInstanceUID}"
    listing = json.loads(proxy.answer(f"{series}/metadata", "", "*/*").body)
    dataset = pydicom.Dataset.from_json(
        next(each for each in listing if source.SOPInstanceUID in str(each["00080018"]))
    )
    body = proxy.answer(f"{series}/instances/{source.SOPInstanceUID}/frames/{number}", "", "*/*").body
    part_header, frame = body.rsplit(b"\r\n--", 1)[0].split(b"\r\n\r\n", 1)
    dataset.file_meta, syntax = pydicom.FileMetaDataset(), uid.UID(part_header.decode().split("transfer-syntax=")[1])
    dataset.file_meta.TransferSyntaxUID, dataset.NumberOfFrames = syntax, 1
    dataset.add_new("PixelData", "OB", encapsulate([frame]) if syntax.is_compressed else frame)
    return dataset.pixel_array


@pytest.mark.parametrize(
    "syntax",
    [
        *(uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
        *(uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    ],
)
def test_a_frame_says_how_it_is_compressed(tmp_path, syntax):
    pixels = np.random.default_rng(0).integers(256, size=(2, 41, 47), dtype=np.uint8)
    clip = pydicom.dcmread(path := write_ultrasound(tmp_path / "archive/clip.dcm", pixels, 0.2))
    if syntax.is_compressed:
        clip.compress(syntax)
    clip.file_meta.TransferSyntaxUID = syntax
    clip.save_as(path)
    _, proxy = listed(path.parent.as_uri(), tmp_path / "workspace")
    np.testing.assert_array_equal(as_a_viewer_sees(proxy, clip, 2), pixels[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_scanners_files_reach_a_viewer(real_data, tmp_path):
    for number, path in enumerate(sorted((real_data / "dicom").rglob("*.dcm"))):
        (folder := tmp_path / str(number)).mkdir()
        source = pydicom.dcmread(shutil.copy(path, folder))
        studies, proxy = listed(folder.as_uri(), folder / ".workspace")
        frames = studies.image(studies.case(source.SOPInstanceUID)).pixels
        is_palette = source.PhotometricInterpretation == "PALETTE COLOR"
        expected = frames[-1] if is_palette else pydicom.pixels.pixel_array(path, index=len(frames) - 1)
        np.testing.assert_array_equal(as_a_viewer_sees(proxy, source, len(frames)), expected, path.name)


def test_a_bad_file_or_name_costs_only_itself(tmp_path):
    folder = tmp_path / "archive"
    stray, cut = still(folder, "1.1.1.1"), still(folder, "1.2.1.1")
    expected = pydicom.dcmread(stray)
    stray.write_bytes(stray.read_bytes() + STRAY_DELIMITER)
    cut.write_bytes(cut.read_bytes()[:200])
    still(folder, "1.3.1.1").rename(folder / os.fsdecode(b"Pr\xfcfung"))
    (folder / "notes.txt").write_text("not an image")
    studies, proxy = listed(folder.as_uri(), tmp_path / "workspace")
    assert ids(studies) == ["1.1.1.1", "1.3.1.1"]
    np.testing.assert_array_equal(studies.image(studies.case("1.1.1.1")).pixels[0], expected.pixel_array)
    np.testing.assert_array_equal(as_a_viewer_sees(proxy, expected, 1), expected.pixel_array)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("limit=101&offset=0&fuzzymatching=false&includefield=00081030,00080060", ["1.2", "1.1"]),
        ("StudyDate=20260101-20260131", ["1.1"]),
        ("StudyDate=20260201-", ["1.2"]),
        ("StudyDescription=*growth*", ["1.2"]),
        ("ModalitiesInStudy=CT,MR", ["1.1"]),
        ("AccessionNumber=*A7*", ["1.1"]),
        ("PatientName=*phantom, two*", ["1.2"]),
        ("00100020=*1.2*", ["1.2"]),
        ("offset=1&limit=1", ["1.1"]),
    ],
)
def test_the_study_lists_filters_act(tmp_path, query, expected):
    folder = tmp_path / "archive"
    still(folder, "1.1.1.1", StudyDate="20260131", AccessionNumber="A70")
    still(folder, "1.1.2.1", Modality="MR")
    still(folder, "1.2.1.1", StudyDate="20260201", StudyDescription="Fetal Growth", PatientName="Phantom^Two")
    _, proxy = listed(folder.as_uri(), tmp_path / "workspace")
    assert [each["0020000D"]["Value"][0] for each in json.loads(proxy.answer("studies", query, "*/*").body)] == expected


@pytest.mark.parametrize("name", ["cohort#2", "cohort?", "cohort 2", "cohort@home", "100%", "cohort%41", "köhort"])
def test_an_address_names_its_own_folder_typed_plainly_or_escaped(tmp_path, name):
    for each in ("cohort", name):
        (tmp_path / each).mkdir()
    for address in (f"file://{tmp_path}/{name}/", f"FILE:{tmp_path}/{name}", (tmp_path / name).as_uri()):
        assert folder_of(archive_address(address)) == tmp_path / name


@pytest.mark.parametrize("name", task_names())
def test_the_demos_studies_have_names_of_their_own(tmp_path, name):
    write_demo_archive(get_task(name), tmp_path / "archive")
    studies, proxy = listed((tmp_path / "archive").as_uri(), tmp_path / "workspace", name)
    found = json.loads(proxy.answer("studies", "", "*/*").body)
    for tag in ("00100010", "00081030"):
        assert len({str(each[tag]["Value"]) for each in found}) == len(found) > 0
    assert len({studies.title(case) for case in studies.cases()}) == len(studies.cases())
