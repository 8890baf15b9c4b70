"""Outline and measure images."""

from __future__ import annotations

import atexit
import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

from calipers.cli.options import DEVICE_HELP, MODEL_HELP, add_spacing, add_task, explaining
from calipers.systems import expanded
from calipers.tasks import get_task
from calipers.upstream import defer_pydicom_downloader

_OPTION_PREFIX = "task option "  # keeps a task's names apart from ours


def add_options(parser: ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="files, or folders to search")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where results.csv and the saved files go; repeat to resume",
    )
    add("--model", metavar="NAME|FOLDER", help=MODEL_HELP)
    add_spacing(parser)
    add(
        "--save",
        metavar="KINDS",
        help="none, or a list from mask,overlay,json,seg,sr,markups,report (default: mask,overlay)",
    )
    add("--exams", type=Path, metavar="TABLE", help="groups files into exams; columns exam, file, and optional others")
    add("--exam-per-folder", action="store_true", help="group files by their folder (default: DICOM by its study)")
    add("--device", help=DEVICE_HELP)
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler to run on, such as tcp://host:8786")


def add_task_options(parser: ArgumentParser, task_name: str) -> None:
    task = get_task(task_name)
    group = parser.add_argument_group(task.name, f"Measures the {task.structure}.")
    for option in task.options:
        group.add_argument(
            option.flag,
            dest=_OPTION_PREFIX + option.name,
            type=explaining(option.parse),
            action="append" if option.repeated else "store",
            metavar=option.metavar,
            help=option.help,
        )


def run(arguments: Namespace) -> int:
    from calipers.batch.run import Settings, list_inputs, measure_batch
    from calipers.outputs.saving import DEFAULT_SAVE, parse_save

    atexit.register(gc.freeze)  # Python's last search for garbage takes a tenth of a one-file run
    defer_pydicom_downloader()
    task, inputs = get_task(arguments.task), expanded(arguments.inputs)
    settings = Settings(
        named=inputs,
        out=arguments.out,
        save=parse_save(DEFAULT_SAVE if arguments.save is None else arguments.save, task),
        spacing_mm=arguments.spacing,
        spacing_csv=arguments.spacing_csv,
        exams=arguments.exams,
        exam_per_folder=arguments.exam_per_folder,
        options={
            name.removeprefix(_OPTION_PREFIX): value
            for name, value in vars(arguments).items()
            if name.startswith(_OPTION_PREFIX)
        },
        device=arguments.device,
        cluster=arguments.cluster,
    )
    bundle = task.bundle(arguments.model)
    paths = list_inputs(task, inputs, arguments.out, settings.passed_over)
    summary = measure_batch(task, bundle, paths, settings)
    summary.print()
    return 1 if summary.faults else 0
