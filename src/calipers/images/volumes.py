"""NIfTI, NRRD and MetaImage: stills, sequences and volumes whose header gives a grid."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from calipers.errors import CalipersError
from calipers.images.calibration import Calibration, calibration_of_grid
from calipers.images.grey import rgb_to_grey
from calipers.images.image import LPS_TO_RAS, Image, plain_pixels, stack_frames, voxel_sizes
from calipers.images.limits import MAX_HEADER_BYTES, check_bytes, check_size
from calipers.images.stored_data import GZIP_START, check_data_present, inflated_data_bytes, text_header
from calipers.upstream import let_itk_open_any_path

_UNIT_SPELLINGS = {
    1000.0: "m meter metre",
    25.4: "in inch inche",
    10.0: "cm centimeter centimetre",
    1.0: "mm millimeter millimetre unknown ??? ?",
    0.001: "um µm μm micron micrometer micrometre",
    1e-6: "nm nanometer nanometre",
}
_MM_PER_UNIT = {"": 1.0} | {unit: mm for mm, units in _UNIT_SPELLINGS.items() for unit in units.split()}
_MS_PER_UNIT = {"s": 1000.0, "sec": 1000.0, "second": 1000.0, "ms": 1.0, "msec": 1.0, "usec": 0.001}
_UNITS_FIELD = re.compile(r"^(space ?units:|units:|DistanceUnits *=)(.*)", re.MULTILINE | re.IGNORECASE)
_NRRD_TYPES = {"float32": "float", "float64": "double"}
_TRAILING_BYTES = 65_536


def read_nifti(path: Path) -> Image:
    import nibabel

    with path.open("rb") as stored, igzip.open(stored) if stored.peek().startswith(GZIP_START) else stored as file:
        block = file.read(nibabel.Nifti2Header.sizeof_hdr)
        kinds = [kind for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header) if kind.may_contain_header(block)]
        if not kinds:
            raise CalipersError("the file is damaged, or is not a NIfTI image")
        header = kinds[0](block[: kinds[0].sizeof_hdr])  # without its extensions, which can be of any size
        check_bytes("the header", header.get_data_offset(), MAX_HEADER_BYTES)
        header.set_data_offset(header.get_data_offset() or header.single_vox_offset)
        image = _nifti_image(header, nibabel.arrayproxy.ArrayProxy(file, header, mmap=False))
        file.read(_TRAILING_BYTES)  # gzip compares its checksum only on reaching the end
    return image


def _nifti_image(header: Any, stored: Any) -> Image:
    columns, rows, slices, times, *components = (*stored.shape, 1, 1, 1, 1)[: max(5, len(stored.shape))]
    channels = math.prod(components)
    _check_axes(columns, rows, slices, times, channels)

    # Grey planes are read in one pass. Colour is stored a channel at a time, so it must be read whole.
    data = stored if channels == 1 else np.asarray(stored)
    planes = (data[(slice(None),) * 2 + index] for index in np.ndindex(stored.shape[2:4]))
    frames = stack_frames((_grey_plane(plane.reshape(columns, rows, -1)) for plane in planes), slices * times)

    space_unit, time_unit = header.get_xyzt_units()
    oriented = bool(header["sform_code"] or header["qform_code"])
    affine = header.get_best_affine() if oriented else LPS_TO_RAS * [*header["pixdim"][1:4], 1]
    image = _on_grid(frames, affine, oriented, [space_unit] * 3)
    image.affine[:3] *= _MM_PER_UNIT[space_unit]  # as ITK does for NIfTI, and for no other format
    frame_ms = float(header["pixdim"][4])
    if times > 1 and time_unit in _MS_PER_UNIT and frame_ms > 0 and frame_ms != 1:
        image = replace(image, frame_times_ms=np.arange(times) * frame_ms * _MS_PER_UNIT[time_unit])
    return replace(image, nifti_header=header, slice_spacing_mm=image.slice_spacing_mm if times == 1 else None)


def _grey_plane(plane: np.ndarray) -> np.ndarray:
    """From NIfTI's (columns, rows, channels), where colour may also be the fields of one channel."""
    if plane.dtype.names:
        plane = np.concatenate([plane[name] for name in "RGB"], axis=-1)
    return plane[..., 0].T if plane.shape[2] == 1 else rgb_to_grey(plane.swapaxes(0, 1))


def write_nifti(frames: Iterable[np.ndarray], image: Image, path: Path) -> None:
    """Write uint8 (rows, columns), one for each frame or slice of `image`, with its geometry."""
    import nibabel

    labels = np.broadcast_to(np.uint8(0), image.pixels.shape)  # only for the header
    if image.nifti_header is None:
        nifti = nibabel.Nifti1Image(labels.T, image.affine)
        nifti.set_qform(image.affine, code="scanner")
        nifti.set_sform(image.affine, code="scanner")
        nifti.header.set_xyzt_units("mm")
    else:
        header = image.nifti_header
        shape = header.get_data_shape()[:4]
        if len(shape) < len(header.get_data_shape()) and shape[3] == 1:  # only padding before the colour axis
            shape = shape[:3]
        nifti = nibabel.Nifti1Image(labels.T.reshape(shape, order="F"), None)
        for name in header:
            if name.startswith(("pixdim", "xyzt_units", "qform_", "sform_", "quatern_", "qoffset_", "srow_")):
                nifti.header[name] = header[name]
    nifti.update_header()
    nifti.header.set_slope_inter(1, 0)
    with path.open("wb") as stored:
        packing = igzip.GzipFile("", "wb", 1, stored, mtime=0) if path.suffix.lower() == ".gz" else stored
        with packing as file:
            nifti.header.write_to(file)
            for _, frame in zip(labels, frames, strict=True):
                file.write(np.ascontiguousarray(frame, np.uint8).reshape(labels[0].size).data)


def read_nrrd(path: Path) -> Image:
    return _read_with_itk(path, "NrrdImageIO")


def read_metaimage(path: Path) -> Image:
    return _read_with_itk(path, "MetaImageIO")


def _read_with_itk(path: Path, image_io: str) -> Image:
    import SimpleITK

    header = text_header(path)
    check_bytes("the header", len(header), MAX_HEADER_BYTES)
    check_data_present(path, header)
    let_itk_open_any_path()
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    with _itk_fault("its header is damaged or truncated"):
        reader.ReadImageInformation()
    channels = reader.GetNumberOfComponents()
    sizes: list[int] = [*reader.GetSize(), 1]
    (columns, rows, slices), times = sizes[:3], sizes[3:]
    # 3D Slicer saves a sequence with its frames as the components of one slice.
    frames_as_channels = channels not in (1, 3, 4) and slices == 1
    if frames_as_channels:
        times, channels = [channels], 1
    _check_axes(columns, rows, slices, math.prod(times), channels)
    value_count = math.prod(sizes) * reader.GetNumberOfComponents()
    stored_bytes = inflated_data_bytes(path, header, np.dtype(float).itemsize * value_count + MAX_HEADER_BYTES)

    with _itk_fault("its pixel data is damaged or truncated"):
        data = SimpleITK.GetArrayFromImage(reader.Execute())
    if image_io == "MetaImageIO" and stored_bytes is not None and stored_bytes < data.nbytes:  # NRRD checks this
        raise CalipersError("the file is truncated: it holds fewer pixels than its header says")
    if frames_as_channels:
        data = np.moveaxis(data, -1, 0)
    elif channels > 1:
        data = rgb_to_grey(data)
    affine = itk_affine(reader)
    return _on_grid(data.reshape(-1, rows, columns), affine, True, _axis_units(header, affine, reader.GetDimension()))


@contextmanager
def _itk_fault(cause: str) -> Iterator[None]:
    """ITK's own message is a trace of its source files, with the image's whole path."""
    try:
        yield
    except RuntimeError as error:
        raise CalipersError(cause) from error


def _axis_units(header: bytes, affine: np.ndarray, dimensions: int) -> list[str]:
    """The units that a NRRD or MetaImage header declares along the columns, rows and slices. ITK ignores them."""
    field = _UNITS_FIELD.search(header.decode(errors="replace"))
    if field is None:
        return [""] * 3
    units = re.findall(r'"(.*?)"', field[2]) or field[2].split() or [""]
    if len(units) > dimensions:  # an axis of colours has an empty one
        units = [unit for unit in units if unit] or [""]
    units += units[-1:] * 2
    if field[1].lower().startswith("space"):  # these are the patient's axes, and not the array's
        return [units[axis] for axis in np.abs(affine[:3, :3]).argmax(axis=0)]
    return units[:3]


def itk_affine(grid: Any) -> np.ndarray:
    """(column, row, slice) to RAS, for a SimpleITK image or reader."""
    dimensions = grid.GetDimension()
    axes = min(dimensions, 3)
    to_lps = np.eye(4)
    to_lps[:axes, :axes] = (np.reshape(grid.GetDirection(), (dimensions, -1)) * grid.GetSpacing())[:axes, :axes]
    to_lps[:axes, 3] = grid.GetOrigin()[:axes]
    return LPS_TO_RAS @ to_lps


def write_nrrd(frames: np.ndarray, affine: np.ndarray, path: Path, compress: bool) -> None:
    """Write (slices, rows, columns) as a 3D NRRD, even if there is one slice. ITK would not report a full disk."""
    *directions, origin = (f"({x!r},{y!r},{z!r})" for x, y, z in ((LPS_TO_RAS @ affine)[:3].T + 0.0).tolist())
    fields = {
        "type": _NRRD_TYPES.get(frames.dtype.name, frames.dtype.name),
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, frames.shape[::-1])),
        "space directions": " ".join(directions),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "gzip" if compress else "raw",
        "space origin": origin,
    }
    data = np.ascontiguousarray(frames, frames.dtype.newbyteorder("<")).data.cast("B")
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *(f"{name}: {value}" for name, value in fields.items()), "\n"]).encode())
        file.write(igzip.compress(data, compresslevel=1, mtime=0) if compress else data)


def _check_axes(columns: int, rows: int, slices: int, times: int, channels: int) -> None:
    if slices > 1 and times > 1:
        raise CalipersError(f"the file holds {times} volumes of {slices} slices; save the one to measure by itself")
    if channels not in (1, 3, 4):
        raise CalipersError(f"the file has {channels} values a pixel; only grey and RGB images can be measured")
    check_size(slices * times, rows, columns)


def _on_grid(frames: np.ndarray, affine: np.ndarray, oriented: bool, units: list[str]) -> Image:
    """Pixels with the calibration that `affine` gives, in the `units` of its columns, rows and slices."""
    pixels = plain_pixels(frames)
    if not np.isfinite(affine).all() or np.linalg.det(affine[:3, :3]) == 0:
        return Image(pixels, calibration=Calibration.unknown("the header's geometry is invalid"))
    x, y, z = map(float, voxel_sizes(affine))
    image = Image(pixels, affine, oriented=oriented)
    if len(pixels) > 1 and units[2] in _MS_PER_UNIT:
        image = replace(image, frame_times_ms=np.arange(len(pixels)) * z * _MS_PER_UNIT[units[2]])
    x_unit_mm, y_unit_mm, z_unit_mm = (_MM_PER_UNIT.get(unit.lower().removesuffix("s") or unit) for unit in units)
    if x_unit_mm is None or y_unit_mm is None:
        why = f"the header's pixel size is in {units[0 if x_unit_mm is None else 1]!r}, which is not a length"
        return replace(image, calibration=Calibration.unknown(why), pixel_aspect=x / y)
    calibration = calibration_of_grid(affine, len(pixels), (x_unit_mm, y_unit_mm))
    if calibration.spacing_mm and z_unit_mm and len(pixels) > 1 and image.frame_times_ms is None:
        image = replace(image, slice_spacing_mm=z * z_unit_mm)
    return replace(image, calibration=calibration)
