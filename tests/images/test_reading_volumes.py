import csv
import re
import shutil
import sys

import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
from pydicom import Dataset
from scipy.spatial.transform import Rotation

from calipers.errors import CalipersError
from calipers.images import Image, find_inputs, read_image, read_mask, write_mask
from calipers.images.calibration import filled_in
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.images.volumes import write_nrrd


def oblique_affine(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * (0.4, 0.6, 1.5)
    affine[:3, 3] = rng.uniform(-80, 80, 3)
    return affine


def assert_same_grid(first, second):
    assert first.GetSize() == second.GetSize()
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(first, getter)(), getattr(second, getter)(), atol=1e-3)


@pytest.fixture
def series(tmp_path, clip):
    write_mr_series(tmp_path / "neck", clip, oblique_affine(0))
    return tmp_path / "neck"


def edit(path, **changes):
    dataset = pydicom.dcmread(path)
    dataset.update(changes)
    dataset.save_as(path)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("seed", range(3))
def test_a_volume_and_its_mask_keep_the_grid(tmp_path, clip, suffix, seed):
    nibabel.save(nibabel.Nifti1Image(clip.T, oblique_affine(seed)), tmp_path / "source.nii")
    source = SimpleITK.ReadImage(tmp_path / "source.nii")
    SimpleITK.WriteImage(source, tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(image.pixels, clip)
    np.testing.assert_allclose(image.affine, oblique_affine(seed), atol=1e-4)
    assert (*image.calibration.spacing_mm, image.slice_spacing_mm) == pytest.approx((0.4, 0.6, 1.5))
    mask = SimpleITK.ReadImage(write_mask(clip // 100, image, tmp_path / "mask"))
    assert_same_grid(mask, source)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(mask), clip // 100)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("spacing", [(1.0, 1.0), (0.2, 0.3)])
@pytest.mark.parametrize("colour", [False, True])
def test_a_2d_file_is_calibrated_unless_its_spacing_was_filled_in(tmp_path, picture, suffix, spacing, colour):
    source = SimpleITK.GetImageFromArray(np.dstack([picture] * 3) if colour else picture, isVector=colour)
    source.SetSpacing(spacing)
    SimpleITK.WriteImage(source, tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(image.pixels[0], picture)
    assert image.calibration.spacing_mm == (None if spacing == (1, 1) else pytest.approx(spacing))
    np.testing.assert_array_equal(read_mask(write_mask(picture > 99, image, tmp_path / "m"), image)[0], picture > 99)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("source", [".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize("dpi", [72, 96, 120, 150, 200, 300, 600])
def test_a_print_resolution_that_itk_carried_over_is_no_calibration(tmp_path, picture, suffix, source, dpi):
    PIL.Image.fromarray(picture).save(tmp_path / f"a{source}", dpi=(dpi, dpi))
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / f"a{source}"), tmp_path / f"a{suffix}")
    assert read_image(tmp_path / f"a{suffix}").calibration.spacing_mm is None


def test_no_scanner_s_pixel_size_is_taken_for_a_print_resolution(real_data):
    sizes = []
    for table in real_data.rglob("*.csv"):
        for row in csv.DictReader(table.read_text().splitlines()):
            sizes += [float(cell) for name, cell in row.items() if cell and re.match("pixel.size|spacing_", name)]
    assert len(sizes) > 4000
    assert not [size for size in sizes if filled_in((size, size))]


def write_header(path, pixels, fields):
    sizes = " ".join(map(str, pixels.shape[::-1]))
    if path.suffix == ".nrrd":
        header = f"NRRD0005\ntype: uchar\ndimension: {pixels.ndim}\nsizes: {sizes}\nencoding: raw\n{fields}\n\n"
    else:
        header = f"NDims = 2\nDimSize = {sizes}\n{fields}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    path.write_bytes(header.encode() + pixels.tobytes())
    return path


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("a.nrrd", 'space dimension: 2\nspace directions: (.02,0) (0,.03)\nspace units: "cm" "cm"', (0.2, 0.3)),
        ("a.nrrd", 'space dimension: 2\nspace directions: (0,.2) (.03,0)\nspace units: "cm" "mm"', (0.2, 0.3)),
        ("a.nrrd", 'spacings: 200 0.0003\nunits: "microns" "m"', (0.2, 0.3)),
        ("a.nrrd", 'spacings: 0.2 0.3\nunits: "" ""', (0.2, 0.3)),
        ("a.nrrd", 'spacings: 1 1\nunits: "cm" "cm"', None),
        ("a.nrrd", 'spacings: 2 2\nunits: "pixel" "pixel"', None),
        ("a.mha", "ElementSpacing = 0.02 0.03\nDistanceUnits = cm", (0.2, 0.3)),
        ("a.mha", "ElementSpacing = 200 300\nDistanceUnits = um", (0.2, 0.3)),
    ],
)
def test_declared_units_are_honoured(tmp_path, picture, name, fields, expected):
    image = read_image(write_header(tmp_path / name, picture, fields))
    assert image.calibration.spacing_mm == pytest.approx(expected)


def test_a_nrrd_s_third_axis_is_depth_or_time_by_its_unit(tmp_path, clip):
    deep = read_image(write_header(tmp_path / "a.nrrd", clip, 'spacings: .02 .02 .04\nunits: "cm" "cm" "cm"'))
    timed = read_image(write_header(tmp_path / "a.nrrd", clip, 'spacings: .02 .02 .04\nunits: "cm" "cm" "s"'))
    assert (deep.slice_spacing_mm, deep.frame_times_ms) == (pytest.approx(0.4), None)
    assert (timed.slice_spacing_mm, timed.frame_times_ms[1]) == (None, pytest.approx(40))


@pytest.mark.parametrize(("suffix", "data"), [(".mhd", "a.raw"), (".nhdr", "a.raw")])
@pytest.mark.skipif(sys.platform == "win32", reason="ITK leaves the damaged file open, so it cannot be removed")
def test_a_detached_header_s_faults_are_plain(tmp_path, clip, suffix, data):
    path = tmp_path / f"a{suffix}"
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(clip), path)
    (tmp_path / data).write_bytes(bytes(100))
    with pytest.raises(CalipersError, match=r"^its pixel data is damaged or truncated$"):
        read_image(path)
    (tmp_path / data).unlink()
    with pytest.raises(CalipersError, match=f"^its pixels are in {data}, which is missing"):
        read_image(path)
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(CalipersError, match=r"^its header is damaged or truncated$"):
        read_image(path)


def test_a_placed_scan_may_really_have_1_mm_voxels(tmp_path, clip):
    nibabel.save(nibabel.Nifti1Image(clip.T, nibabel.affines.from_matvec(np.eye(3), (-90, 5, 3))), tmp_path / "a.nii")
    assert read_image(tmp_path / "a.nii").calibration.spacing_mm == (1, 1)


def test_a_nifti_time_series_in_metres(tmp_path, clip):
    nifti = nibabel.Nifti1Image(clip.T[:, :, None], np.diag([3e-4, 2e-4, 1, 1]))
    nifti.header.set_xyzt_units("meter", "sec")
    nifti.header["pixdim"][4] = 0.02
    nibabel.save(nifti, tmp_path / "a.nii.gz")
    image = read_image(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(image.pixels, clip)
    np.testing.assert_allclose(image.frame_times_ms, [0, 20, 40, 60, 80], rtol=1e-6)
    assert image.calibration.spacing_mm == pytest.approx((0.3, 0.2))
    mask = nibabel.load(write_mask(clip // 100, image, tmp_path / "mask"))
    np.testing.assert_array_equal(mask.dataobj, nifti.dataobj // 100)
    np.testing.assert_allclose(mask.affine, nifti.affine, rtol=1e-6)


@pytest.mark.parametrize(("shape", "cause"), [((9000, 9000, 900), "too large"), ((8, 8, 5, 2), "2 volumes")])
def test_a_nifti_header_is_refused_before_its_data_is_read(tmp_path, shape, cause):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(CalipersError, match=cause):
        read_image(tmp_path / "a.nii")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_volume_is_an_error(tmp_path, clip, suffix, compressed):
    path = tmp_path / f"a{suffix}"
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(clip), path, compressed)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(CalipersError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("step", [1, -1])
def test_a_series_matches_itk_whatever_its_file_order(tmp_path, clip, step):
    write_mr_series(tmp_path / "neck", clip, oblique_affine(1) * (1, 1, step, 1))
    image = read_image(tmp_path / "neck")
    expected = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "neck")))
    np.testing.assert_array_equal(image.pixels, SimpleITK.GetArrayFromImage(expected))
    assert_same_grid(SimpleITK.ReadImage(write_mask(clip > 99, image, tmp_path / "mask")), expected)
    assert image.instance_numbers == (1, 2, 3, 4, 5)[::step]
    assert (image.kind, image.slice_spacing_mm) == ("volume", pytest.approx(1.5))


def test_each_slice_has_its_own_rescale(series, clip):
    edit(series / "I3.dcm", RescaleSlope=2.5, RescaleIntercept=-1)
    np.testing.assert_allclose(read_image(series).pixels[1:4], [clip[1], clip[2] * 2.5 - 1, clip[3]])


def test_an_enhanced_file_is_the_same_volume_as_its_slices(tmp_path, series, clip):
    slices = [pydicom.dcmread(series / f"I{number}.dcm") for number in (5, 4, 3, 2, 1)]
    groups = [Dataset() for _ in slices]
    for group, item in zip(groups, slices, strict=True):
        group.PlanePositionSequence = [Dataset({item["ImagePositionPatient"].tag: item["ImagePositionPatient"]})]
    slices[0].update({"PerFrameFunctionalGroupsSequence": groups, "NumberOfFrames": 5})
    slices[0].PixelData = b"".join(item.PixelData for item in slices)
    slices[0].save_as(tmp_path / "enhanced.dcm")
    image = read_image(tmp_path / "enhanced.dcm")
    np.testing.assert_array_equal(image.pixels, clip)
    np.testing.assert_allclose(image.affine, oblique_affine(0), atol=1e-5)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "missing slices: I2.dcm and I4.dcm"),
        (lambda path: shutil.copy(path, path.with_name("copy")), "duplicate slices"),
        (lambda path: edit(path, SeriesInstanceUID="1.2.3"), "missing slices: I2.dcm and I4.dcm"),
        (lambda path: edit(path, ImageOrientationPatient=[1, 0, 0, 0, 1, 0]), "missing slices: I2.dcm and I4.dcm"),
        (lambda path: edit(path, PixelSpacing=[0.9, 0.9]), "differ in size"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "I3.dcm: .*truncated"),
        (lambda path: path.write_bytes(b""), "I3.dcm: .*truncated"),
    ],
)
def test_a_faulty_series_names_its_cause(series, damage, cause):
    damage(series / "I3.dcm")
    assert find_inputs(series.parent, series=True) == [series]
    with pytest.raises(CalipersError, match=cause):
        read_image(series)


def test_folder_scans_pass_over_side_files_but_not_broken_images(tmp_path, picture):
    wanted = ["a2.PNG", "a10.png", "b.mhd", "IM1", "sub/c.nii.gz"]
    others = ["._a2.PNG", "a2_Annotation.png", "b.raw", "b_gt.mhd", "t.csv", "README", ".git/d.png", "out/e.png"]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("broken")
    write_ultrasound(tmp_path / "IM1", picture, 0.2)
    shutil.copy(tmp_path / "IM1", tmp_path / "DICOMDIR")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    found = find_inputs([tmp_path, tmp_path / "a10.png", tmp_path / "t.csv"], skip=[tmp_path / "out"])
    assert found == [tmp_path / name for name in [*wanted, "t.csv"]]


def test_ultrasound_files_are_not_a_series(tmp_path, clip):
    paths = [write_ultrasound(tmp_path / f"{index}.dcm", frame, 0.2) for index, frame in enumerate(clip)]
    assert find_inputs(tmp_path, series=True) == paths


def test_a_png_mask_overlays_its_source_in_pillow(tmp_path, picture):
    path = write_mask(picture // 60, Image.from_array(picture), tmp_path / "scan.1")
    assert path.name == "scan.1.png"
    np.testing.assert_array_equal(PIL.Image.open(path), picture // 60)


@pytest.mark.parametrize("style", ["white", "palette", "one bit"])
def test_masks_as_other_tools_save_them(tmp_path, picture, style):
    labels = (picture > 99).astype(np.uint8)
    saved = PIL.Image.fromarray({"white": labels * 255, "palette": labels, "one bit": labels > 0}[style])
    if style == "palette":
        saved.putpalette([0, 0, 0, 200, 30, 30])
    saved.save(tmp_path / "m.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png")[0], labels)


@pytest.mark.parametrize("order", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]], [[1, -1], [2, 1], [0, 1]]])
def test_a_reoriented_mask_comes_back_on_its_image(tmp_path, clip, order):
    nibabel.save(
        nibabel.Nifti1Image(clip.T // 60, oblique_affine(2)).as_reoriented(np.array(order)), tmp_path / "m.nii"
    )
    image = Image.from_array(clip, affine=oblique_affine(2))
    np.testing.assert_array_equal(read_mask(tmp_path / "m.nii", image), clip // 60)


def test_a_mask_of_another_scan_is_refused(tmp_path, clip):
    nibabel.save(nibabel.Nifti1Image(clip.T // 60, oblique_affine(1)), tmp_path / "m.nii")
    with pytest.raises(CalipersError, match="another grid"):
        read_mask(tmp_path / "m.nii", Image.from_array(clip, affine=oblique_affine(2)))


@pytest.mark.parametrize(("offset", "dtype"), [(0, np.uint8), (0.5, np.float32), (-300, np.float32)])
def test_floats_are_held_in_8_bits_only_if_every_frame_fits(tmp_path, clip, offset, dtype):
    values = clip.astype(float)
    values[3] += offset
    nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), tmp_path / "a.nii.gz")
    pixels = read_image(tmp_path / "a.nii.gz").pixels
    np.testing.assert_array_equal(pixels, values)
    assert pixels.dtype == dtype


def test_an_rgb24_nifti_is_luma(tmp_path):
    colours = np.zeros((5, 4, 2), [(name, "u1") for name in "RGB"])
    colours["G"][..., 1] = 255
    nibabel.save(nibabel.Nifti1Image(colours, np.eye(4)), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_image(tmp_path / "a.nii").pixels, [np.full((4, 5), level) for level in (0, 150)])


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int16", ">u2", "float32"])
def test_itk_reads_our_nrrd(tmp_path, clip, dtype, compress):
    affine = np.array([[0, -0.3, 0, 10], [0.4, 0, 0, -20], [0, 0, -2, 30], [0, 0, 0, 1]])
    write_nrrd(clip.astype(dtype), affine, tmp_path / "a.nrrd", compress)
    volume = SimpleITK.ReadImage(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(volume), clip)
    assert volume.TransformIndexToPhysicalPoint((1, 2, 3)) == pytest.approx((-9.4, 19.6, 24))
