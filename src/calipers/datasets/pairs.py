"""Pairing the images in a folder with one task's masks."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path

from calipers.errors import CalipersError
from calipers.images.folders import LABELS_MARKER, is_label_file, is_label_folder, labelled_stem, walk
from calipers.images.formats import is_dicom

IMAGE_FOLDERS = ("images", "image", "imgs", "imagestr", "imagests", "jpegimages")


def find_pairs(folder: Path, task_name: str) -> list[tuple[Path, Path | None]]:
    """Every image under `folder`, with its mask or None.

    A mask lies beside its image and is named as a label, or has the image's name in a folder of labels.
    Where there is a folder labels-TASK, no other mask is that task's. A folder of DICOM files is one
    image, a series, if a mask has its name.
    """
    images: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    masks: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for parent, files in walk(folder, enter=lambda path: True):
        if files is None:
            raise CalipersError(f"the folder {parent} cannot be listed")
        steps = [step for step in (*reversed(parent.parents), parent) if len(step.parts) > len(folder.parts)]
        label_folder = next(filter(is_label_folder, steps), None)
        has_own_masks = _has_masks_of(task_name, [folder, *steps], label_folder)
        place = [step.name.casefold() for step in steps if not _is_only_a_container(step, label_folder)]
        for path in files:
            key = (*place, labelled_stem(path).casefold())
            if not label_folder and not is_label_file(path):
                images[key].append(path)
            elif has_own_masks:
                masks[key].append(path)
    series_keys = masks.keys() - images.keys()
    for key, (first, *_) in list(images.items()):
        if key[:-1] in series_keys and key not in masks and is_dicom(first):
            del images[key]
            images[key[:-1]] = list({*images[key[:-1]], first.parent})
    for key, found in masks.items():
        if key in images and len(found) + len(images[key]) > 2:
            raise CalipersError(f"cannot tell which mask is whose among {', '.join(map(str, images[key] + found))}")
    return [(path, masks[key][0] if key in masks else None) for key, found in images.items() for path in found]


def _is_only_a_container(step: Path, label_folder: Path | None) -> bool:
    """Whether a folder is in the path of an image or of its mask, but not in both."""
    is_final = step.parent == label_folder and step.name == "final"
    return is_final or is_label_folder(step) or step.name.casefold() in IMAGE_FOLDERS


def _has_masks_of(task_name: str, steps: list[Path], label_folder: Path | None) -> bool:
    """Whether the masks in the last of `steps`, which lead down from the data's folder, are this task's."""
    own_name = f"labels-{task_name}"
    if label_folder is None or label_folder.name != own_name:
        if any((step / own_name).is_dir() for step in steps):
            return False
        if label_folder is None:
            return True
        if label_folder.name.startswith("labels-") or _marked_task(label_folder) not in (None, task_name):
            return False
    # MONAI Label keeps a model's drafts and a label's earlier versions beside the final ones.
    has_tags = any((label_folder / name).exists() for name in (LABELS_MARKER, "final", "original"))
    return not has_tags or steps[-1] == label_folder or label_folder / "final" in steps


def _marked_task(label_folder: Path) -> str | None:
    marker = label_folder / LABELS_MARKER
    try:
        return json.loads(marker.read_bytes()).get("task") if marker.exists() else None
    except ValueError as error:
        raise CalipersError(f"{marker} is damaged, so its labels may be any task's; restore it or delete it") from error
