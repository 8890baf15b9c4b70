"""The files that `--save` asks for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from calipers.errors import CalipersError
from calipers.files import write_json
from calipers.images import Image, image_stem, mask_suffix, write_mask
from calipers.tasks.result import Result
from calipers.tasks.task import Task

DEFAULT_SAVE = "mask,overlay"
TABLE_NAME = "results.csv"
_FOLDERS = {"mask": "masks", "overlay": "overlays", "json": "json"}
_TABLES_FOLDER = "tables"
_MAX_STEM_BYTES = 200


def parse_save(text: str | Iterable[str], task: Task) -> frozenset[str]:
    """The kinds named by "none" or a list such as "mask,overlay"."""
    kinds = {kind.strip().lower() for kind in (text.split(",") if isinstance(text, str) else text)} - {""}
    known = [*_FOLDERS, *(task.extra_outputs or {})]
    if kinds != {"none"} and (not kinds or kinds - set(known)):
        raise CalipersError(f"cannot save {','.join(sorted(kinds))!r}; give 'none' or a list from {','.join(known)}")
    return frozenset(kinds - {"none"})


def output_folders(task: Task, out: Path) -> list[Path]:
    return [out / name for name in (*_FOLDERS.values(), _TABLES_FOLDER, *(task.extra_outputs or {}))]


def table_columns(task: Task) -> list[str]:
    return ["file", "status", "reason", *task.columns, "spacing_source", "model", "weights", "mask", "overlay"]


def table_row(task: Task, result: Result) -> dict[str, Any]:
    """A result's cells, without the paths of saved files."""
    return result.values([column for column in table_columns(task) if column not in _FOLDERS])


def unique_stems(paths: Sequence[Path]) -> list[str]:
    """A name for each input's outputs. Namesakes are numbered; case is ignored, as some disks do."""
    counts: dict[str, int] = {}
    stems = []
    for path in paths:
        name = image_stem(path if path.name not in ("", "..") else path.resolve())
        stem = base = name.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore") or "image"
        while stem.casefold() in counts:
            counts[base.casefold()] += 1
            stem = f"{base}-{counts[base.casefold()]}"
        counts[stem.casefold()] = 1
        stems.append(stem)
    return stems


def save_outputs(
    task: Task, image: Image, result: Result, out: Path, stem: str, kinds: Collection[str]
) -> dict[str, str]:
    """Write one result's files, the mask first. Returns the table's `mask` and `overlay` cells."""

    def stem_in(folder: str) -> Path:
        (out / folder).mkdir(exist_ok=True)
        return out / folder / stem

    paths = {}
    measured = result.status != "declined"
    if "mask" in kinds and (mask := result.mask) is not None:
        paths["mask"] = write_mask(mask, image, stem_in(_FOLDERS["mask"]))
    elif "mask" in kinds:  # an earlier run's mask would pass for this one's
        (out / _FOLDERS["mask"] / f"{stem}{mask_suffix(image)}").unlink(missing_ok=True)
    if task.write_tables and measured:
        task.write_tables(result, stem_in(_TABLES_FOLDER))
    if "json" in kinds:
        write_json(Path(f"{stem_in(_FOLDERS['json'])}.json"), {**table_row(task, result), **result.details()})
    if "overlay" in kinds and (overlays := task.write_overlays(image, result, stem_in(_FOLDERS["overlay"]))):
        paths["overlay"] = overlays[0]
    for kind, write in (task.extra_outputs or {}).items():
        if kind in kinds and measured:
            write(image, result, stem_in(kind))
    return {kind: path.relative_to(out).as_posix() for kind, path in paths.items()}
