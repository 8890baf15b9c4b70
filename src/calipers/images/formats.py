"""Which format a file has, by its first bytes and otherwise by its name."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from calipers.errors import CalipersError

_FORMAT_SUFFIXES = {
    "png": ".png .apng",
    "jpeg": ".jpg .jpeg .jpe .jfif",
    "bmp": ".bmp .dib",
    "tiff": ".tif .tiff",
    "gif": ".gif",
    "webp": ".webp",
    "avif": ".avif",
    "jpeg 2000": ".jp2 .j2k .jpf .jpx",
    "pnm": ".pbm .pgm .ppm .pnm",
    "tga": ".tga",
    "heif": ".heic .heif",
    "jpeg xl": ".jxl",
    "nifti": ".nii .nii.gz",
    "nrrd": ".nrrd .nhdr",
    "metaimage": ".mha .mhd",
    "dicom": ".dcm .dicom .ima",
    "video": ".mp4 .m4v .mov .3gp .avi .wmv .asf .mkv .webm .mpg .mpeg .m2v .vob .ts .mts .m2ts .flv .ogv .mxf .dv "
    ".y4m .h264 .h265 .hevc",
}
SUFFIXES = {suffix: name for name, suffixes in _FORMAT_SUFFIXES.items() for suffix in suffixes.split()}
PICTURE_FORMATS = ("png", "jpeg", "bmp", "tiff", "gif", "webp", "avif", "jpeg 2000", "pnm", "tga")
_UNSIGNED_FORMATS = ("nifti", "metaimage", "pnm", "tga", "video")  # their files need not start with a signature
ASF_START = b"\x30\x26\xb2\x75"
_SIGNATURES = (
    (128, b"DICM", "dicom"),  # first, because a DICOM preamble may be a TIFF header
    (0, b"\x89PNG\r\n\x1a\n", "png"),
    (0, b"\xff\xd8\xff", "jpeg"),
    (0, (b"II*\0", b"MM\0*", b"II+\0"), "tiff"),
    (0, (b"GIF87a", b"GIF89a"), "gif"),
    (8, b"WEBP", "webp"),
    (0, (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"), "jpeg 2000"),
    (0, (b"\0\0\0\x0cJXL ", b"\xff\x0a"), "jpeg xl"),
    (4, (b"ftypavif", b"ftypavis"), "avif"),
    (4, (b"ftyphei", b"ftypmif1", b"ftypmsf1"), "heif"),
    (0, b"NRRD000", "nrrd"),
    (4, (b"ftyp", b"moov", b"mdat", b"wide"), "video"),
    (8, b"AVI ", "video"),
    (0, (ASF_START, b"\x1a\x45\xdf\xa3", b"\0\0\1\xba", b"FLV\1"), "video"),
    # DICOM without a preamble starts with a low element of group 2 or 8.
    (0, (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0", b"\x08\0\x16\0"), "dicom"),
)
_HEAD_BYTES = 132
_USUAL_IMAGE_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.([24]|[2346]\.1|7(\.\d)?)[\0\2]")


def image_suffix(path: Path) -> str:
    """A file's image suffix in lower case, such as ".nii.gz"; empty if it has none."""
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    return suffix if suffix in SUFFIXES else ""


def image_stem(path: Path) -> str:
    """A file's name without its image suffix. The dots in a DICOM UID are not a suffix."""
    return path.name[: len(path.name) - len(image_suffix(path))]


def is_usual_dicom_image(path: Path) -> bool:
    """Whether a file starts as an ultrasound, MR, CT or captured image does. It spares parsing the header."""
    with suppress(OSError), path.open("rb") as file:
        return bool(_USUAL_IMAGE_CLASS.search(file.read(2 * _HEAD_BYTES)))
    return False


def format_by_content(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for offset, signature, name in _SIGNATURES:
        if head.startswith(signature, offset):
            return name
    return "bmp" if head.startswith(b"BM") and head[6:10] == bytes(4) else None


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, by its suffix or, if it has no image suffix, by its first bytes."""
    if suffix := image_suffix(path):
        return SUFFIXES[suffix] == "dicom"
    try:
        return format_by_content(path) == "dicom"
    except OSError:
        return False


def format_of(path: Path) -> str:
    """The format to read a file as."""
    if name := format_by_content(path):
        return name
    if path.stat().st_size == 0:
        raise CalipersError("the file is empty")
    suffix = image_suffix(path)
    if SUFFIXES.get(suffix) in _UNSIGNED_FORMATS:
        return SUFFIXES[suffix]
    if suffix:
        raise CalipersError(f"not an image: the file is named {suffix}, but its content is something else")
    raise CalipersError(
        "not an image in a supported format (PNG, JPEG, TIFF, BMP, GIF, DICOM, NIfTI, NRRD, MetaImage, video)"
    )
