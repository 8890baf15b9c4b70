"""The synthetic sample images, which ship with the package."""

from __future__ import annotations

from pathlib import Path

from calipers.bundles.bundle import SHIPPED_FOLDER
from calipers.errors import CalipersError
from calipers.files import write_bytes


def sample_folder(task: str = "") -> Path:
    """The folder of a task's samples, or the one that holds them all. Copy it before writing in it.

    Args:
        task: Such as "fetal-head".

    Example:
        >>> calipers.measure("fetal-head", sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm")
    """
    # The samples lie beside the bundles, in a checkout and in an installed copy.
    folder = SHIPPED_FOLDER.parent / "sample_data" / task.replace("_", "-")
    if not folder.is_dir():
        raise CalipersError(f"there are no samples in {folder}")
    return folder


def copy_samples(destination: Path, task: str = "") -> None:
    """Copy `sample_folder(task)` to `destination`. A user's file is never overwritten."""
    source = sample_folder(task)
    copies = {path: destination / path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()}
    for path, copy in copies.items():
        if copy.exists() and copy.read_bytes() != path.read_bytes():
            raise CalipersError(f"{copy} exists and is not the sample of that name; choose another folder")
    for path, copy in copies.items():
        write_bytes(copy, path.read_bytes())
