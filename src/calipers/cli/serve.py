"""Start a MONAI Label server for annotation."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from calipers.cli.options import DEVICE_HELP, add_spacing, add_task


def add_options(parser: ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add("--studies", required=True, metavar="DIR|URL", help="the images to annotate: a folder or a DICOMweb address")
    add("--workspace", type=Path, metavar="DIR", help="for an archive: where its labels and fetched images are kept")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1")
    add("--model", action="append", default=[], metavar="NAME|FOLDER", help="serve only this; may be repeated")
    add_spacing(parser)
    add("--exams", type=Path, metavar="TABLE", help="as for measure; its ages give the labels their centiles")
    add("--device", help=DEVICE_HELP)


def run(arguments: Namespace) -> int:
    from calipers.apps.launch import serve as start_server

    start_server(
        arguments.task,
        arguments.studies,
        host=arguments.host,
        port=arguments.port,
        models=arguments.model,
        spacing_mm=arguments.spacing,
        spacing_csv=arguments.spacing_csv,
        exams=arguments.exams,
        workspace=arguments.workspace,
        device=arguments.device,
    )
    return 0
