"""Small synthetic data sets, one a task."""

import cv2
import nibabel
import numpy as np
import pytest

from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.phantoms.fetal_head import random_head
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip
from calipers.phantoms.neck_scanner import Scanner as NeckScanner
from calipers.transforms.bone import bar_mask


def write_pair(folder, name, picture, mask):
    cv2.imwrite(f"{folder}/{name}.png", picture)
    cv2.imwrite(f"{folder}/{name}_mask.png", mask.astype(np.uint8))


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for seed in range(5):
        picture, ellipse = random_head(seed, 200, 280)
        write_pair(folder, seed, picture, ellipse.mask(*picture.shape))
    return folder


@pytest.fixture(scope="session")
def bodies(tmp_path_factory):
    abdomens, femurs = tmp_path_factory.mktemp("abdomens"), tmp_path_factory.mktemp("femurs")
    for seed in range(3):
        picture, ellipse = random_abdomen(seed, 200, 280)
        write_pair(abdomens, seed, picture, ellipse.mask(*picture.shape))
        picture, ends = random_femur(seed, 200, 280)
        write_pair(femurs, seed, picture, bar_mask(ends, *picture.shape))
    return {"fetal-abdomen": abdomens, "fetal-femur": femurs}


@pytest.fixture(scope="session")
def hearts(tmp_path_factory):
    folder, scanner = tmp_path_factory.mktemp("hearts"), Scanner(shape=(240, 288), spacing_mm=0.7)
    for seed in range(3):
        frames, masks = beating_clip(np.array([0, 0.4]), 50, Heart(radius_mm=22 + 2 * seed), scanner, seed)
        for phase, frame, mask in zip("ab", frames, masks, strict=True):
            write_pair(folder, f"patient{seed}_{phase}", frame, mask)
    return folder


@pytest.fixture(scope="session")
def necks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("necks")
    for seed in range(3):
        neck = neck_phantom(seed, length_mm=4, scanner=NeckScanner((1, 0.5, 0.5)))
        for name, array in ((f"patient{seed}", neck.image.pixels), (f"patient{seed}_gt", neck.mask)):
            nibabel.Nifti1Image(array.T, neck.image.affine).to_filename(folder / f"{name}.nii.gz")
    return folder


@pytest.fixture(scope="session")
def data_of(heads, bodies, hearts, necks):
    return {"fetal-head": heads, "fetal-biometry": heads, **bodies, "left-ventricle": hearts, "carotid-wall": necks}
