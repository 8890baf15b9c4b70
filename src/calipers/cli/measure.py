"""Outline and measure images."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from calipers.cli.options import DEVICE_HELP, MODEL_HELP, add_spacing, add_task
from calipers.tasks import get_task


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
    add("--age", type=age_days, metavar="WEEKS", help="fetal-head: the known age, such as 20+3; gives the centile")
    add("--exams", type=Path, metavar="TABLE", help="left-ventricle: groups views; columns exam, file, view, phase")
    add("--seed", type=point, action="append", default=[], metavar="I,J,K", help="carotid-wall: a voxel in a lumen")
    add("--device", help=DEVICE_HELP)
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler to run on, such as tcp://host:8786")


def run(arguments: Namespace) -> int:
    from calipers.batch import Settings, list_inputs, measure_batch
    from calipers.outputs.saving import DEFAULT_SAVE, parse_save
    from calipers.tasks.task import Prompts

    task = get_task(arguments.task)
    settings = Settings(
        out=arguments.out,
        save=parse_save(DEFAULT_SAVE if arguments.save is None else arguments.save, task),
        spacing_mm=arguments.spacing,
        spacing_csv=arguments.spacing_csv,
        exams=arguments.exams,
        prompts=Prompts(seeds=tuple(arguments.seed), age_days=arguments.age),
        device=arguments.device,
        cluster=arguments.cluster,
    )
    bundle = task.bundle(arguments.model)
    summary = measure_batch(task, bundle, list_inputs(task, arguments.inputs, arguments.out), settings)
    print(summary)
    return 1 if summary.faults else 0


def age_days(text: str) -> float:
    if match := re.fullmatch(r"(\d{1,2})\s*(?:\+|w\s*\+?)\s*([0-6])d?", text.strip().lower()):
        return 7.0 * int(match[1]) + int(match[2])
    if re.fullmatch(r"\d{1,2}w?", text.strip().lower()):
        return 7.0 * int(text.strip().lower().removesuffix("w"))
    # Clinics write 20.3 both for 20.3 weeks and for 20 weeks and 3 days.
    raise ArgumentTypeError(f"give whole weeks or weeks+days, such as 20 or 20+3, not {text!r}")


def point(text: str) -> tuple[float, float, float]:
    column, row, slice_ = map(float, text.split(","))
    return column, row, slice_
