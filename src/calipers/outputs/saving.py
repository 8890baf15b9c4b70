"""The files that `--save` asks for."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from calipers.errors import CalipersError
from calipers.files import write_bytes, write_json
from calipers.images import Image, image_stem, write_mask
from calipers.outputs.exports import EXPORTS
from calipers.outputs.faults import describe, disk_fault
from calipers.tasks.result import Result
from calipers.tasks.task import Task

DEFAULT_SAVE = "mask,overlay"
TABLE_NAME = "results.csv"
REPORT_NAME = "report.html"
REPORT = "report"  # its folder holds each case's figures, from which the page is made
TABLES = "tables"  # a task's own tables are saved whatever `--save` says
_FOLDERS = {"mask": "masks", "overlay": "overlays", REPORT: "report-figures"}
_ENDINGS = {"mask": (".png", ".nii.gz"), "json": (".json",), REPORT: (".json",)}
_EXPORT_ENDINGS = (".dcm", ".mrk.json")
_MAX_STEM_BYTES = 200

_Writer = Callable[[Path], Path | list[Path]]


class Saved(NamedTuple):
    """One result's files by kind, the main one first, and a sentence for each kind that failed."""

    paths: dict[str, list[Path]]
    failures: list[str]


def parse_save(text: str | Iterable[str], task: Task) -> frozenset[str]:
    """The kinds named by "none" or a list such as "mask,overlay"."""
    kinds = {kind.strip().lower() for kind in (text.split(",") if isinstance(text, str) else text)} - {""}
    known = known_kinds(task)
    if kinds != {"none"} and (not kinds or kinds - set(known)):
        raise CalipersError(f"cannot save {','.join(sorted(kinds))!r}; give 'none' or a list from {','.join(known)}")
    return frozenset(kinds - {"none"})


def output_folder(out: Path, kind: str) -> Path:
    return out / _FOLDERS.get(kind, kind)


def output_folders(task: Task, out: Path) -> list[Path]:
    return [output_folder(out, kind) for kind in (*known_kinds(task), TABLES)]


def reserved_kinds(task: Task) -> set[str]:
    """The kinds whose folders belong to any run, whether or not it saves them."""
    return {"mask", "overlay", "json", TABLES, *(task.extra_outputs or {})}


def file_endings(task: Task, kind: str) -> tuple[str, ...]:
    """What follows the stem in the names of a kind's files. Nothing does in the name of a folder."""
    return _EXPORT_ENDINGS if kind in EXPORTS else _ENDINGS.get(kind) or task.file_endings.get(kind, ())


def table_columns(task: Task) -> list[str]:
    return ["file", "status", "reason", *task.columns, "spacing_source", "model", "weights", "mask", "overlay"]


def table_row(task: Task, result: Result) -> dict[str, Any]:
    """A result's cells, without the paths of saved files."""
    return result.values([column for column in table_columns(task) if column not in _FOLDERS])


def unique_stems(paths: Sequence[Path], endings: Iterable[str] = ()) -> list[str]:
    """A name for each input's outputs. Namesakes are numbered; case is ignored, as some disks do.

    With `endings` such as ".png" and "_map.png", "a" and "a_map" are namesakes too.
    """
    tails = {"", *(ending.rpartition(".")[0] for ending in endings)}
    counts: dict[str, int] = {}
    stems = []
    for path in paths:
        name = image_stem(path if path.name not in ("", "..") else path.resolve())
        stem = base = name.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".") or "image"
        while any(stem.casefold() + tail in counts for tail in tails):
            counts[base.casefold()] = number = counts.get(base.casefold(), 1) + 1
            stem = f"{base}-{number}"
        counts |= {stem.casefold() + tail: 1 for tail in tails}
        stems.append(stem)
    return stems


def save_outputs(task: Task, image: Image, result: Result, out: Path, stem: str, kinds: Collection[str]) -> Saved:
    """Write one result's files, the mask first. A kind that fails costs only itself, unless the disk is at fault."""
    saved = Saved({}, [])
    writers = _writers(task, image, result)
    wanted = [kind for kind in writers if kind in kinds or kind == TABLES]
    for kind in wanted:
        folder = output_folder(out, kind)
        try:
            folder.mkdir(exist_ok=True)
            written = writers[kind](folder / stem)
            saved.paths[kind] = [written] if isinstance(written, Path) else written
        except Exception as error:
            with suppress(OSError):
                remove_outputs(task, out, kind, stem)
            if fault := disk_fault(error):
                raise fault from None
            saved.failures.append(f"{kind} not saved: {describe(error)}")
            if kind in EXPORTS and "mask" not in wanted:
                wanted.append("mask")  # or the outline would be lost
    return saved


def remove_outputs(task: Task, out: Path, kind: str, stem: str) -> None:
    for ending in file_endings(task, kind):
        path = output_folder(out, kind) / f"{stem}{ending}"
        if path.is_file():
            path.unlink()
        elif not ending and path.is_dir():
            shutil.rmtree(path)


def known_kinds(task: Task) -> list[str]:
    return ["mask", "overlay", "json", *EXPORTS, REPORT, *(task.extra_outputs or {})]


def _writers(task: Task, image: Image, result: Result) -> dict[str, _Writer]:
    """A function of the stem for each kind that this result has, in the order of writing."""
    always: dict[str, _Writer] = {
        "json": partial(_write_details, task, result),
        "overlay": partial(task.write_overlays, image, result),
    }
    if not result.measured:
        return always
    return {
        "mask": lambda stem: [] if result.mask is None else write_mask(result.mask, image, stem),
        **({TABLES: partial(task.write_tables, result)} if task.write_tables else {}),
        **always,
        **{kind: partial(write, task, image, result) for kind, write in EXPORTS.items()},
        **{kind: partial(write, image, result) for kind, write in (task.extra_outputs or {}).items()},
        REPORT: partial(_write_figures, task, image, result),
    }


def _write_figures(task: Task, image: Image, result: Result, stem: Path) -> Path:
    path = Path(f"{stem}.json")
    write_bytes(path, json.dumps(task.case_figures(image, result)).encode())
    return path


def _write_details(task: Task, result: Result, stem: Path) -> Path:
    path = Path(f"{stem}.json")
    write_json(path, {**table_row(task, result), **result.details()})
    return path
