"""The files that `--save` asks for."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from calipers.core.result import Result
from calipers.core.task import Task
from calipers.drawing.plain import pictures_of, write_declined_overlay
from calipers.errors import CalipersError
from calipers.files import write_bytes, write_json
from calipers.images import Image, write_mask
from calipers.outputs.exports import EXPORTS
from calipers.outputs.faults import describe, disk_fault

DEFAULT_SAVE = "mask,overlay"
TABLE_NAME = "results.csv"
REPORT_NAME = "report.html"
REPORT = "report"  # its folder holds each case's figures, from which the page is made
TABLES = "tables"  # a task's own tables are saved whatever `--save` says
_FOLDERS = {"mask": "masks", "overlay": "overlays", REPORT: "report-figures"}
_ENDINGS = {"mask": (".png", ".nii.gz"), "json": (".json",), REPORT: (".json",)}
_EXPORT_ENDINGS = (".dcm", ".mrk.json")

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
    return {"mask", "overlay", "json", TABLES, *task.outputs}


def file_endings(task: Task, kind: str) -> tuple[str, ...]:
    """What follows the stem in the names of a kind's files. Nothing does in the name of a folder."""
    if kind in EXPORTS:
        return _EXPORT_ENDINGS
    own = {"overlay": pictures_of(task).overlay, **task.outputs}
    return own[kind].endings if kind in own else _ENDINGS.get(kind, ())


def table_columns(task: Task) -> list[str]:
    return ["file", "status", "reason", *task.columns, "spacing_source", "model", "weights", "mask", "overlay"]


def table_row(task: Task, result: Result) -> dict[str, Any]:
    """A result's cells, without the paths of saved files."""
    return result.values([column for column in table_columns(task) if column not in _FOLDERS])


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
    return ["mask", "overlay", "json", *EXPORTS, REPORT, *(kind for kind in task.outputs if kind != TABLES)]


def _writers(task: Task, image: Image, result: Result) -> dict[str, _Writer]:
    """A function of the stem for each kind that this result has, in the order of writing."""
    details = partial(_write_details, task, result)
    overlay = pictures_of(task).overlay
    if not result.measured:
        return {"json": details, "overlay": partial(write_declined_overlay, image, result, overlay.endings[0])}
    return {
        "mask": lambda stem: [] if result.mask is None else write_mask(result.mask, image, stem),
        **{kind: partial(output.write, image, result) for kind, output in task.outputs.items()},
        "json": details,
        "overlay": partial(overlay.write, image, result),
        **{kind: partial(write, task, image, result) for kind, write in EXPORTS.items()},
        REPORT: partial(_write_figures, task, image, result),
    }


def _write_figures(task: Task, image: Image, result: Result, stem: Path) -> Path:
    path = Path(f"{stem}.json")
    write_bytes(path, json.dumps(pictures_of(task).case_figures(image, result)).encode())
    return path


def _write_details(task: Task, result: Result, stem: Path) -> Path:
    path = Path(f"{stem}.json")
    write_json(path, {**table_row(task, result), **result.details()})
    return path
