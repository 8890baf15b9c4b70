import itertools
import shutil
from collections import Counter

import numpy as np
import PIL.Image
import pydicom
import pytest
from pydicom import uid

from calipers.errors import CalipersError
from calipers.images import find_inputs, read_image, source_files
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.images.finding import input_exists

AXIAL = np.diag([0.4, 0.6, 1.5, 1])
SAGITTAL, CORONAL = AXIAL[[2, 0, 1, 3]], AXIAL[[0, 2, 1, 3]]


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export").mkdir()
    return tmp_path / "export"


@pytest.fixture
def add(tmp_path, export):
    """Puts slices into the export under names that say nothing, with changed tags. None removes a tag."""
    numbers = itertools.count()

    def add_slices(voxels, affine=AXIAL, **tags):
        paths = []
        for source in write_mr_series(tmp_path / "scratch", voxels, affine):
            dataset = pydicom.dcmread(source)
            for keyword, value in tags.items():
                delattr(dataset, keyword) if value is None else setattr(dataset, keyword, value)
            paths.append(export / f"IM{37 * next(numbers) % 101:04}")
            dataset.save_as(paths[-1])
        return paths

    return add_slices


def search(path, series=True):
    passed_over = Counter()
    return find_inputs(path, series, passed_over=passed_over), passed_over


def assert_volumes(paths, volumes):
    assert sorted(read_image(path).pixels.tolist() for path in paths) == sorted(each.tolist() for each in volumes)


def test_each_series_of_a_folder_is_an_input(export, add, clip):
    first = add(clip, SeriesNumber=10)
    add(clip + 1, SAGITTAL, SeriesNumber=9)
    paths, passed_over = search(export)
    assert [path.name[:-9] for path in paths] == ["series-9", "series-10"]
    assert_volumes(paths, [clip, clip + 1])
    assert (set(source_files(paths[1])), passed_over) == (set(first), {})
    with pytest.raises(CalipersError, match="holds 2 series; name one of them, such as export/series-"):
        read_image(export)

    add(clip + 2, SeriesNumber=11)
    assert search(export)[0][:2] == paths
    for path in first:
        path.unlink()
    assert [input_exists(path) for path in paths] == [True, False]
    with pytest.raises(CalipersError, match="no such series"):
        read_image(paths[1])


@pytest.mark.parametrize(
    "tags",
    [
        [{"EchoNumbers": 1}, {"EchoNumbers": 2}],
        [{"EchoTime": 10}, {"EchoTime": 80}],
        [{"ImageType": ["DERIVED", "PRIMARY", part], "EchoNumbers": echo} for part in "MP" for echo in (1, 2)],
        [{"TemporalPositionIdentifier": time} for time in (1, 2, 3)],
    ],
)
def test_each_volume_of_a_series_is_an_input(export, add, clip, tags):
    for index, own in enumerate(tags):
        add(clip + index, SeriesInstanceUID="1.2.3", **own)
    assert_volumes(search(export)[0], [clip + index for index in range(len(tags))])


def test_a_series_that_is_spread_over_folders_is_one_input(export, add, clip):
    volume = np.concatenate([clip, clip + 1])
    for index, path in enumerate(add(volume, SeriesNumber=4)):
        (export / "AB"[index % 2]).mkdir(exist_ok=True)
        path.rename(export / "AB"[index % 2] / path.name)
    for path in add(clip + 2, SeriesNumber=5):
        path.rename(export / "B" / path.name)
    spread, other = search(export)[0]
    assert (spread.parent, other.parent, len(source_files(spread))) == (export, export / "B", len(volume))
    assert_volumes([spread, other], [volume, clip + 2])


@pytest.mark.parametrize("shift_mm", [0, 40])
def test_scans_that_were_given_one_uid_are_not_joined(export, add, clip, shift_mm):
    for index, name in enumerate("AB"):
        affine = AXIAL.copy()
        affine[2, 3] = index * shift_mm
        (export / name).mkdir()
        for path in add(clip + index, affine, SeriesInstanceUID="1.2.3", PatientID="ANONYMOUS"):
            path.rename(export / name / path.name)
    assert search(export)[0] == [export / "A", export / "B"]


def test_slices_that_were_acquired_in_turns_are_one_volume(export, add, clip):
    for index, path in enumerate(add(np.concatenate([clip, clip]))):
        dataset = pydicom.dcmread(path)
        dataset.AcquisitionNumber = index % 2
        dataset.save_as(path)
    assert search(export)[0] == [export]


def test_localisers_and_side_files_are_counted_and_leave_the_series_whole(export, add, clip):
    add(clip, SeriesInstanceUID="1.2.3")
    add(clip[:1], SAGITTAL, SeriesInstanceUID="1.2.3")
    add(clip + 1, SeriesDescription="AAHead_Scout")
    add(clip + 2, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for plane in (AXIAL, SAGITTAL, CORONAL):
        add(clip[:3], plane, SeriesInstanceUID="1.2.4")
    add(clip + 3, SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=None)
    for kind in ("1.3.46.670589.11.0.0.12.2", uid.GrayscaleSoftcopyPresentationStateStorage):
        add(clip[:1], SeriesInstanceUID="1.2.3", SOPClassUID=kind, Rows=None, Columns=None, PixelData=None)
    PIL.Image.fromarray(clip[0]).save(export / "preview.jpg")
    for name in ("README.TXT", "scan.vol", "scan.zip", "STUDY", "Thumbs.db"):
        (export / name).write_text("something")
    paths, passed_over = search(export)
    assert paths == [export]
    assert_volumes(paths, [clip])
    assert passed_over == {
        "DICOM localisers and single views": 1 + 5 + 5 + 9 + 5,
        "DICOM files that are not images": 2,
        "pictures beside DICOM slices": 1,
        ".vol files": 1,
        ".zip files": 1,
        "files of no known format": 1,
    }


def test_slices_that_make_no_volume_say_why(export, add, clip):
    for plane in (AXIAL, SAGITTAL, CORONAL):
        add(clip[:1], plane, SeriesInstanceUID="1.2.3")
    assert search(export)[0] == [export]
    with pytest.raises(CalipersError, match="not parallel"):
        read_image(export)


def test_a_damaged_file_among_several_series_is_an_input(export, add, clip):
    add(clip)
    damaged = add(clip + 1)[-1]
    damaged.write_bytes(damaged.read_bytes()[:300])
    assert search(export)[0][2:] == [damaged]


def test_a_disc_gives_its_images_without_its_reports_and_its_viewer(export, add, clip):
    (report,) = add(clip[:1], SOPClassUID=uid.ComprehensiveSRStorage, Rows=None, Columns=None, PixelData=None)
    dataset = pydicom.dcmread(report)
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.save_as(report)
    scans = [write_ultrasound(export / f"DICOM/ST0/SE0/IM{index}", clip[index], 0.2) for index in range(2)]
    shutil.copy(report, export / "DICOMDIR")
    (export / "Viewer").mkdir()
    PIL.Image.fromarray(clip[0]).save(export / "Viewer/logo.png")
    passed_over = {"DICOM files that are not images": 1, "folders of a disc's viewer": 1}
    assert search(export, series=False) == search(export / "DICOMDIR", series=False) == (scans, passed_over)


def test_links_do_not_multiply_files(export, picture):
    names = [f"visit{index}" for index in range(6)]
    scans = [write_ultrasound(export / name / "a.dcm", picture, 0.2) for name in names]
    for name, other in itertools.permutations(names, 2):
        (export / name / other).symlink_to(export / other)
    (export / "latest").symlink_to(export / names[-1])
    (export / "best.dcm").symlink_to(scans[2])
    assert sorted(find_inputs(export)) == scans
    assert len(find_inputs([export / "latest", export, export / "best.dcm"])) == 6


def test_a_link_to_a_slice_is_not_a_duplicate_slice(export, add, clip):
    (export / "first.dcm").symlink_to(add(clip)[0])
    assert_volumes(search(export)[0], [clip])


def test_a_folder_of_links_to_a_series_is_that_series(tmp_path, export, add, clip):
    (tmp_path / "links").mkdir()
    for path in add(clip):
        (tmp_path / "links" / path.name).symlink_to(path)
    assert find_inputs([export, tmp_path / "links"], series=True) == [export]
