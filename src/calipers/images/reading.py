"""Read any supported file, or a DICOM series' folder, as an `Image`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from calipers.errors import CalipersError
from calipers.files import cause_of
from calipers.images.folders import series_folder
from calipers.images.formats import PICTURE_FORMATS, format_of
from calipers.images.image import Image

# Modules are imported on first use, because their libraries are slow to load.
_READERS = {
    **dict.fromkeys(PICTURE_FORMATS, ("pictures", "read_pages")),
    "png": ("png", "read_png"),
    "jpeg": ("pictures", "read_jpeg"),
    "video": ("video", "read_video"),
    "nifti": ("volumes", "read_nifti"),
    "nrrd": ("volumes", "read_nrrd"),
    "metaimage": ("volumes", "read_metaimage"),
    "dicom": ("dicom", "read_dicom"),
    "dicom series": ("dicom_series", "read_series"),
}


def read_image(path: str | Path) -> Image:
    """Read a still, a clip, a volume or a DICOM series. Safe to call from threads.

    Args:
        path: A file, a folder that holds one series, or one of a folder's several series as `find_inputs` names it.

    Raises:
        CalipersError: The input is missing, damaged, too large or not an image. The message names the cause.

    Example:
        >>> image = read_image("head.dcm")
        >>> image.pixels.shape, image.calibration_at([(410, 260)]).spacing_mm
    """
    path = Path(path)
    is_series = series_folder(path) is not None
    if not is_series and not path.is_file():
        missing = cause_of(FileNotFoundError("no such file or folder"), path)
        raise CalipersError("not an image: it is a pipe or a device" if path.exists() else missing)
    try:
        name = "dicom series" if is_series else format_of(path)
    except OSError as error:
        raise CalipersError(f"the file cannot be opened: {error.strerror}") from error
    if name not in _READERS:
        raise CalipersError(f"{name.upper()} pictures are not supported; export it as PNG or JPEG")
    module, function = _READERS[name]
    reader = getattr(import_module(f"calipers.images.{module}"), function)
    with damage_reported(name.upper()):
        return replace(reader(path), path=path, format=name)


@contextmanager
def damage_reported(format_name: str, prefix: str = "") -> Iterator[None]:
    """Turn whatever a decoder raises for a damaged file into a `CalipersError`."""
    try:
        yield
    except ImportError:
        raise
    except CalipersError as error:
        raise CalipersError(f"{prefix}{error}") from error
    except MemoryError as error:
        raise CalipersError(f"{prefix}the image is too large for this machine's memory") from error
    except Exception as error:
        detail = " ".join(str(error).split())[-200:] or type(error).__name__
        raise CalipersError(f"{prefix}the {format_name} file is damaged or truncated: {detail}") from error
