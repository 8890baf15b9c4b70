"""The files that `--save` asks for."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from calipers.core.annotation import mask_or_empty
from calipers.core.result import Result
from calipers.core.task import Output, Task
from calipers.drawing.plain import declined_figures, pictures_of, write_declined_overlay
from calipers.errors import CalipersError
from calipers.files import patiently, remove, write_bytes
from calipers.images import Image
from calipers.outputs.faults import describe, disk_fault
from calipers.outputs.markups import markups_document
from calipers.parallel import across_cores
from calipers.turns import take_turn

MaskWriter = Callable[[Image, Result], list[Path]]

DEFAULT_SAVE = "mask,overlay"
TABLE_NAME = "results.csv"
REPORT_NAME = "report.html"
REPORT = "report"  # its folder holds each case's figures, from which the page is made
TABLES = "tables"  # a task's own tables are saved whatever `--save` says
AGREEMENT = "agreement"  # the folder that `calipers compare` writes
_EXPORTS = ("seg", "sr", "markups")
_FIRST_COLUMNS = ("file", "status", "reason", "exam")
_LAST_COLUMNS = ("spacing_source", "outline_source", "decision", "decided_by", "model", "weights", "mask", "overlay")
_FOLDERS = {"mask": "masks", "overlay": "overlays", REPORT: "report-figures"}


def parse_save(text: str | Iterable[str], task: Task) -> frozenset[str]:
    """The kinds named by "none" or a list such as "mask,overlay"."""
    kinds = {kind.strip().lower() for kind in (text.split(",") if isinstance(text, str) else text)} - {""}
    known = known_kinds(task)
    if kinds != {"none"} and (not kinds or kinds - set(known)):
        raise CalipersError(f"cannot save {','.join(sorted(kinds))!r}; give 'none' or a list from {','.join(known)}")
    return frozenset(kinds - {"none"})


def output_folder(out: Path, kind: str) -> Path:
    return out / _FOLDERS.get(kind, kind)


def mask_name(stem: str, suffix: str) -> str:
    """A mask's path inside the output folder."""
    return f"{_FOLDERS['mask']}/{stem}{suffix}"


def endings_by_kind(task: Task) -> list[tuple[str, ...]]:
    """What may follow a stem in each kind's folder."""
    return [(".png", ".nii.gz", ".nrrd", ".seg.nrrd"), *(output.endings for output in _outputs(task).values())]


def known_kinds(task: Task) -> list[str]:
    return ["mask", *(kind for kind in _outputs(task) if kind != TABLES)]


def table_columns(task: Task) -> list[str]:
    return [*_FIRST_COLUMNS, *task.columns, *_LAST_COLUMNS]


def measurement_columns(header: Iterable[str]) -> set[str]:
    """A table's columns that belong to its task."""
    return set(header).difference(_FIRST_COLUMNS, _LAST_COLUMNS)


def table_row(task: Task, result: Result) -> dict[str, Any]:
    """A result's cells, without its exam and the paths of saved files, which the batch adds."""
    return result.values([column for column in table_columns(task) if column not in ("exam", "mask", "overlay")])


def save_outputs(
    task: Task,
    image: Image,
    result: Result,
    out: Path,
    stem: str,
    kinds: Collection[str],
    write_mask: MaskWriter | None,
) -> tuple[dict[str, list[Path]], list[str]]:
    """Write one result's files, and return them by kind, with a sentence for each kind that failed.

    A kind that fails costs only itself, unless the disk is at fault. Without `write_mask`, no mask is written.
    """
    writers = {kind: output.write for kind, output in _outputs(task).items()}
    if write_mask:
        writers = {"mask": lambda image, result, _: write_mask(image, result), **writers}
    writers["sr"] = partial(_write_sr, task, segmentation=output_folder(out, "seg") / f"{stem}.dcm")
    if not result.measured:
        pictures = pictures_of(task)
        writers = {"json": writers["json"], "overlay": partial(write_declined_overlay, pictures)}
        writers[REPORT] = _json(".json", partial(declined_figures, pictures), indent=None).write
    paths: dict[str, list[Path]] = {}
    failures: dict[str, str] = {}

    def write_each(some: list[str]) -> None:
        for kind in some:
            take_turn(kind)
            start = output_folder(out, kind) / stem
            try:
                if not start.parent.is_dir():
                    start.parent.mkdir(parents=True, exist_ok=True)
                paths[kind] = writers[kind](image, result, start)
            except Exception as error:
                with suppress(OSError):
                    remove_outputs(task, out, [kind], stem)
                if fault := disk_fault(error):
                    raise fault from None
                failures[kind] = f"{kind} not saved: {describe(error)}"

    wanted = [kind for kind in writers if kind in kinds or kind == TABLES]
    has_long_mask = "mask" in wanted and len(image.pixels) > 1  # it is written beside the others
    list(across_cores(write_each, [wanted[:1], wanted[1:]] if has_long_mask else [wanted]))
    if failures.keys() & _EXPORTS and "mask" in writers and "mask" not in wanted:
        write_each(["mask"])  # or the outline would be lost
    return paths, [failures[kind] for kind in writers if kind in failures]


def remove_outputs(task: Task, out: Path, kinds: Collection[str], stem: str) -> None:
    """Remove one result's files of those kinds, but for its mask. An output with no ending is a folder."""
    for kind, output in _outputs(task).items():
        for ending in output.endings if kind in kinds else ():
            path = output_folder(out, kind) / f"{stem}{ending}"
            if path.is_file():
                remove(path)
            elif not ending and path.is_dir():
                patiently(shutil.rmtree, path)


def _outputs(task: Task) -> dict[str, Output]:
    """The task's kinds of file, in the order of writing. A mask may be a person's, so it is not among them."""
    return {
        **task.outputs,
        "json": _json(".json", lambda image, result: {**table_row(task, result), **result.details()}),
        "overlay": pictures_of(task).overlay,
        "seg": Output(partial(_write_seg, task), (".dcm",)),
        "sr": Output(partial(_write_sr, task), (".dcm",)),
        "markups": _json(
            ".mrk.json", lambda image, result: markups_document(task.annotation.markups(image, result), image.affine)
        ),
        REPORT: _json(".json", pictures_of(task).case_figures, indent=None),
    }


def _json(ending: str, content: Callable[[Image, Any], object], indent: int | None = 2) -> Output:
    def write(image: Image, result: Result, stem: Path) -> list[Path]:
        path = Path(f"{stem}{ending}")
        write_bytes(path, f"{json.dumps(content(image, result), indent=indent)}\n".encode())
        return [path]

    return Output(write, (ending,))


def _write_seg(task: Task, image: Image, result: Result, stem: Path) -> list[Path]:
    from calipers.outputs.dicom_common import Author  # pydicom is slow to load
    from calipers.outputs.dicom_seg import segmentation

    return _write_dicom(segmentation(task, image, result, mask_or_empty(result, image), Author.of(result)), stem)


def _write_sr(task: Task, image: Image, result: Result, stem: Path, segmentation: Path | None = None) -> list[Path]:
    """The report refers to the result's `segmentation`, if that has been saved."""
    from pydicom import dcmread

    from calipers.outputs.dicom_common import Author
    from calipers.outputs.dicom_sr import measurement_report

    saved = dcmread(segmentation, stop_before_pixels=True) if segmentation and segmentation.is_file() else None
    return _write_dicom(measurement_report(task, image, result, Author.of(result), segmentation=saved), stem)


def _write_dicom(instance: dict[str, Any], stem: Path) -> list[Path]:
    from calipers.outputs.dicom_encoding import file_bytes

    path = Path(f"{stem}.dcm")
    write_bytes(path, file_bytes(instance))
    return [path]
