"""How a scan is stored changes no measurement: flips, transposes, the pixel size and the container."""

import cv2
import numpy as np
import pytest
import SimpleITK
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import calipers
from calipers.images import Image, read_image, read_mask
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.phantoms.fetal_head import random_head
from calipers.samples import sample_folder
from calipers.tasks import get_task

seeded = settings(derandomize=True, deadline=None, max_examples=10, suppress_health_check=list(HealthCheck))
FIGURES = {
    "fetal-head": {"hc_mm": 1, "bpd_mm": 1, "ofd_mm": 1},  # with the power of the scale that each grows by
    "left-ventricle": {"length_mm": 1, "area_mm2": 2, "volume_ml": 3},
    "carotid-wall": {
        f"{side}_{name}": power
        for side in ("left", "right")
        for name, power in (("wall_volume_mm3", 3), ("max_thickness_mm", 1), ("mean_nwi", 0))
    },
}
STILLS = ["fetal-head", "left-ventricle"]


def figures(task, result):
    values = np.array(list(result.values(list(FIGURES[task])).values()), float)
    assert (values > 0).all()
    return values


def of_mask(task, image, mask):
    return figures(task, get_task(task).measure_mask(image, mask))


def of_network(task, image):
    return figures(task, calipers.measure(task, image))


def still(task, seed):
    """Pixels, their mask and their size in mm."""
    if task == "fetal-head":
        pixels, ellipse = random_head(seed)
        return pixels, ellipse.mask(*pixels.shape).astype(np.uint8), 0.2
    clip = read_image(sample_folder(task) / f"synthetic_heart_{2 + seed % 2 * 2}ch.dcm")
    pixels, size_mm = clip.pixels[seed % len(clip.pixels)], clip.pixel_shape[0]
    return pixels, calipers.measure(task, pixels, spacing_mm=size_mm).mask[0], size_mm


def turned(array, flips, transposed):
    return np.ascontiguousarray(np.flip(array, tuple(flips)).T if transposed else np.flip(array, tuple(flips)))


SEEDS, FLIPS = st.integers(0, 99), st.sets(st.sampled_from([0, 1]))


@pytest.mark.parametrize("task", STILLS)
@seeded
@given(SEEDS, FLIPS, st.booleans(), st.tuples(st.floats(0.8, 1.25), st.floats(0.8, 1.25)))
def test_a_still_s_mask_measures_the_same_however_it_is_turned(task, seed, flips, transposed, stretch):
    pixels, mask, size_mm = still(task, seed)
    spacing = size_mm * np.array(stretch)
    expected = of_mask(task, Image.from_array(pixels, spacing), mask[None])
    image = Image.from_array(turned(pixels, flips, transposed), spacing[::-1] if transposed else spacing)
    assert of_mask(task, image, turned(mask, flips, transposed)[None]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("task", STILLS)
@seeded
@given(SEEDS, st.floats(0.5, 2))
def test_a_still_s_figures_grow_with_the_pixel_size(task, seed, scale):
    pixels, mask, size_mm = still(task, seed)
    image, scaled = (Image.from_array(pixels, size) for size in (size_mm, size_mm * scale))
    growth = scale ** np.array(list(FIGURES[task].values()))
    assert of_mask(task, scaled, mask[None]) == pytest.approx(of_mask(task, image, mask[None]) * growth, rel=1e-4)
    assert of_network(task, scaled) == pytest.approx(of_network(task, image) * growth, rel=1e-4)


@pytest.mark.parametrize(("task", "tolerance"), [("fetal-head", 0.01), ("left-ventricle", 0.03)])
@seeded
@given(SEEDS, FLIPS, st.booleans(), st.tuples(st.floats(0.8, 1.5), st.floats(0.8, 1.5)))
def test_a_network_measures_a_turned_and_resampled_still_alike(task, tolerance, seed, flips, transposed, zoom):
    pixels, _, size_mm = still(task, seed)
    transposed &= task == "fetal-head"  # no scanner shows a heart's sector on its side
    resampled = cv2.resize(pixels, None, fx=zoom[0], fy=zoom[1], interpolation=cv2.INTER_CUBIC)
    spacing = size_mm / np.array(zoom[::-1] if transposed else zoom)
    found = of_network(task, Image.from_array(turned(resampled, flips, transposed), spacing))
    assert found == pytest.approx(of_network(task, Image.from_array(pixels, size_mm)), rel=tolerance)


@pytest.mark.parametrize("task", STILLS)
@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".nii", ".nii.gz", ".nrrd", ".mha", ".dcm"])
def test_a_still_measures_the_same_from_every_container(tmp_path, task, suffix):
    pixels, _, size_mm = still(task, 1)
    path, plain = tmp_path / f"a{suffix}", suffix in (".png", ".tif", ".bmp")
    if suffix == ".dcm":
        write_ultrasound(path, pixels, size_mm)
    else:
        picture = SimpleITK.GetImageFromArray(pixels)
        picture.SetSpacing((size_mm, size_mm))
        SimpleITK.WriteImage(picture, path)
    found = calipers.measure(task, path, spacing_mm=size_mm if plain else None)
    assert figures(task, found) == pytest.approx(of_network(task, Image.from_array(pixels, size_mm)), rel=1e-4)


@pytest.fixture(scope="module")
def neck():
    image = read_image(sample_folder("carotid-wall") / "neck.nii.gz")
    mask = read_mask(sample_folder("carotid-wall") / "neck_gt.nii.gz", image)
    return image, mask, of_mask("carotid-wall", image, mask), of_network("carotid-wall", image)


def restored(array, affine, order, flips):
    """The same patient, flipped and permuted by ITK."""
    volume = SimpleITK.GetImageFromArray(array)
    to_lps, sizes = np.diag([-1, -1, 1]) @ affine[:3], np.linalg.norm(affine[:3, :3], axis=0)
    volume.SetSpacing(sizes.tolist())
    volume.SetOrigin(to_lps[:, 3].tolist())
    volume.SetDirection((to_lps[:, :3] / sizes).ravel().tolist())
    return SimpleITK.PermuteAxes(SimpleITK.Flip(volume, list(flips)), order)


@pytest.mark.parametrize("container", [".nii", ".nrrd", ".mha", "series"])
@settings(seeded, max_examples=2)
@given(st.permutations([0, 1, 2]), st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_a_neck_measures_the_same_in_any_order_and_container(tmp_path_factory, neck, container, order, flips):
    image, mask, by_mask, by_network = neck
    folder = tmp_path_factory.mktemp("neck")
    SimpleITK.WriteImage(restored(mask, image.affine, order, flips), folder / "mask.nii")
    path = folder / f"scan{container.replace('series', '.nii')}"
    SimpleITK.WriteImage(restored(image.pixels, image.affine, order, flips), path)
    stored = read_image(path)
    if container == "series":
        write_mr_series(folder / "series", stored.pixels, stored.affine)
        stored = read_image(folder / "series")
    assert of_mask("carotid-wall", stored, read_mask(folder / "mask.nii", stored)) == pytest.approx(by_mask, rel=1e-4)
    # DICOM keeps a spacing to other digits, and int8 then rounds a few activations the other way.
    assert of_network("carotid-wall", stored) == pytest.approx(by_network, rel=5e-3 if container == "series" else 1e-3)


@settings(seeded, max_examples=3)
@given(st.floats(0.8, 1.25))
def test_a_neck_s_mask_grows_with_the_voxel_size(neck, scale):
    image, mask, by_mask, _ = neck
    scaled = Image.from_array(image.pixels, affine=np.diag([scale, scale, scale, 1]) @ image.affine)
    growth = scale ** np.array(list(FIGURES["carotid-wall"].values()))
    assert of_mask("carotid-wall", scaled, mask) == pytest.approx(by_mask * growth, rel=2e-3)
