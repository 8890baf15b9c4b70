"""The files that `--save` asks for."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from calipers.errors import CalipersError
from calipers.files import write_json
from calipers.images import Image, image_stem, write_mask
from calipers.outputs.exports import EXPORTS
from calipers.outputs.faults import describe, is_disk_fault
from calipers.tasks.result import Result
from calipers.tasks.task import Task

DEFAULT_SAVE = "mask,overlay"
TABLE_NAME = "results.csv"
TABLES = "tables"  # a task's own tables are saved whatever `--save` says
_FOLDERS = {"mask": "masks", "overlay": "overlays"}
_ENDINGS = ("", ".png", ".jpg", ".nii.gz", ".json", ".dcm", ".mrk.json")
_MAX_STEM_BYTES = 200


class Saved(NamedTuple):
    """One result's files by kind, the main one first, and a sentence for each kind that failed."""

    paths: dict[str, list[Path]]
    failures: list[str]


def parse_save(text: str | Iterable[str], task: Task) -> frozenset[str]:
    """The kinds named by "none" or a list such as "mask,overlay"."""
    kinds = {kind.strip().lower() for kind in (text.split(",") if isinstance(text, str) else text)} - {""}
    known = _kinds(task)
    if kinds != {"none"} and (not kinds or kinds - set(known)):
        raise CalipersError(f"cannot save {','.join(sorted(kinds))!r}; give 'none' or a list from {','.join(known)}")
    return frozenset(kinds - {"none"})


def output_folder(out: Path, kind: str) -> Path:
    return out / _FOLDERS.get(kind, kind)


def output_folders(task: Task, out: Path) -> list[Path]:
    return [output_folder(out, kind) for kind in (*_kinds(task), TABLES)]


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


def save_outputs(task: Task, image: Image, result: Result, out: Path, stem: str, kinds: Collection[str]) -> Saved:
    """Write one result's files, the mask first. A kind that fails costs only itself, unless the disk is at fault."""
    saved = Saved({}, [])
    for kind, write in _writers(task, image, result, kinds).items():
        folder = output_folder(out, kind)
        try:
            folder.mkdir(exist_ok=True)
            written = write(folder / stem)
            saved.paths[kind] = [written] if isinstance(written, Path) else written
        except Exception as error:
            remove_outputs(task, folder, stem)
            if is_disk_fault(error):
                raise
            saved.failures.append(f"{kind} not saved: {describe(error)}")
    return saved


def remove_outputs(task: Task, folder: Path, stem: str) -> None:
    for ending in (*_ENDINGS, *task.file_endings):
        path = folder / f"{stem}{ending}"
        if path.is_file():
            path.unlink()
        elif not ending and path.is_dir():
            shutil.rmtree(path)


def _kinds(task: Task) -> list[str]:
    return ["mask", "overlay", "json", *EXPORTS, *(task.extra_outputs or {})]


def _writers(
    task: Task, image: Image, result: Result, kinds: Collection[str]
) -> dict[str, Callable[[Path], Path | list[Path]]]:
    """A function of the stem for each kind that is wanted and that this result has."""
    writers: dict[str, Callable[[Path], Path | list[Path]]] = {}
    if "mask" in kinds and (mask := result.mask) is not None:
        writers["mask"] = partial(write_mask, mask, image)
    writers["json"] = partial(_write_details, task, result)
    writers["overlay"] = partial(task.write_overlays, image, result)
    if result.measured:
        if task.write_tables:
            writers[TABLES] = partial(task.write_tables, result)
        writers |= {kind: partial(write, task, image, result) for kind, write in EXPORTS.items()}
        writers |= {kind: partial(write, image, result) for kind, write in (task.extra_outputs or {}).items()}
    return {kind: write for kind, write in writers.items() if kind in kinds or kind == TABLES}


def _write_details(task: Task, result: Result, stem: Path) -> Path:
    path = Path(f"{stem}.json")
    write_json(path, {**table_row(task, result), **result.details()})
    return path
