"""Which format a file has, by its first bytes and otherwise by its name."""

from __future__ import annotations

from pathlib import Path

from calipers.errors import CalipersError

SUFFIXES = {
    ".png": "png",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".bmp": "bmp",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".gif": "gif",
    ".nii": "nifti",
    ".nii.gz": "nifti",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".mha": "metaimage",
    ".mhd": "metaimage",
    ".dcm": "dicom",
    ".dicom": "dicom",
    ".ima": "dicom",
    ".mp4": "video",
    ".m4v": "video",
    ".mov": "video",
    ".avi": "video",
}
_SIGNATURES = (
    (128, b"DICM", "dicom"),  # first, because a DICOM preamble may be a TIFF header
    (0, b"\x89PNG\r\n\x1a\n", "png"),
    (0, b"\xff\xd8\xff", "jpeg"),
    (0, (b"II*\0", b"MM\0*", b"II+\0"), "tiff"),
    (0, (b"GIF87a", b"GIF89a"), "gif"),
    (0, b"NRRD000", "nrrd"),
    (4, (b"ftyp", b"moov", b"mdat", b"wide"), "video"),
    (8, b"AVI ", "video"),
    # DICOM without a preamble starts with a low element of group 2 or 8.
    (0, (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0", b"\x08\0\x16\0"), "dicom"),
)
_HEAD_BYTES = 132


def image_suffix(path: Path) -> str:
    """A file's image suffix in lower case, such as ".nii.gz"; empty if it has none."""
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    return suffix if suffix in SUFFIXES else ""


def image_stem(path: Path) -> str:
    """A file's name without its image suffix. The dots in a DICOM UID are not a suffix."""
    return path.name[: len(path.name) - len(image_suffix(path))]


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
    if SUFFIXES.get(suffix) in ("nifti", "metaimage"):  # compressed or plain text, with no signature
        return SUFFIXES[suffix]
    if suffix:
        raise CalipersError(f"not an image: the file is named {suffix}, but its content is something else")
    raise CalipersError(
        "not an image in a supported format (PNG, JPEG, TIFF, BMP, GIF, DICOM, NIfTI, NRRD, MetaImage, MP4, AVI)"
    )
