"""Real MRI of the neck, as surroundings for training and as input. Its carotids' centres are model-labelled."""

import csv

import nibabel
import numpy as np
import pytest
from tubes import Pipe, tube_scan

import calipers
from calipers.errors import CalipersError
from calipers.phantoms.neck_real import read_real_necks
from calipers.phantoms.neck_samples import simulate_samples
from calipers.tasks.carotid_wall import TASK


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_both_common_carotids_are_found_on_thick_slices(real_data):
    result = calipers.measure("carotid-wall", real_data / "necks/errsm18_gre.nii.gz")
    centres = [row for row in rows_of(real_data / "necks/centres.csv") if row["file"] == "errsm18_gre.nii.gz"]
    assert {row["side"] for row in centres} == set(result.carotids) == {"left", "right"}
    for row in centres:
        (index,), (place,) = result.frame.from_voxels([[float(row[axis]) for axis in "ijk"]])
        near = [section for section in result.carotids[row["side"]].sections if section.slice == index]
        assert any(section.beyond(section.lumen, place) < 0 for section in near), row
    assert result.status == "review"
    assert result.left_nascet_percent is result.right_stenosis_percent is None


def test_the_spinal_cord_and_bright_blood_are_declined(real_data):
    names = [row["image"] for row in rows_of(real_data / "necks/scans.csv") if row["blood"] == "bright"]
    assert len(names) == 6
    for name in ["errsm18_t2.nii.gz", *names]:
        assert calipers.measure("carotid-wall", real_data / "necks" / name).status == "declined", name


def surroundings(folder, scans, centres):
    image, _ = tube_scan([Pipe(18), Pipe(-18)], size_mm=(16, 64, 96), voxel_mm=(2, 1, 1))
    nibabel.Nifti1Image(image.pixels.T, image.affine).to_filename(folder / "a.nii.gz")
    (folder / "scans.csv").write_text(scans)
    (folder / "centres.csv").write_text(centres)
    return folder


@pytest.mark.parametrize(
    ("scans", "centres"),
    [
        (
            "image,use\na.nii.gz,train\nabsent.nii.gz,test\n",
            "file,side,i,j,k\na.nii.gz,left,66,32,4\na.nii.gz,right,30,32,4",
        ),
        ("Image;Use\n\na.nii.gz;Train\n", "FILE;Side;I;J;K\na.nii.gz;Left;65,5;32;4\n\na.nii.gz;RIGHT;30;32;4\n"),
    ],
)
def test_only_scans_marked_train_are_surroundings(tmp_path, scans, centres):
    (neck,) = read_real_necks(surroundings(tmp_path, scans, centres))
    assert neck.course("left", np.array(8.0)) - neck.course("right", np.array(8.0)) == pytest.approx(36, abs=0.6)
    view = TASK.bundle().build("inferer").segmenter
    mixed, simulated = (simulate_samples(1, 12, view, locator=False, surroundings=each)[0] for each in (tmp_path, None))
    assert np.isfinite(mixed).all()
    assert not np.array_equal(mixed, simulated)


@pytest.mark.parametrize(("side", "cause"), [("left", "a centre on both sides"), ("lfet", "left or right, not 'lfet'")])
def test_surroundings_without_usable_centres_are_refused(tmp_path, side, cause):
    folder = surroundings(tmp_path, "image,use\na.nii.gz,train\n", f"file,side,i,j,k\na.nii.gz,{side},66,32,4\n")
    with pytest.raises(CalipersError, match=cause):
        read_real_necks(folder)
