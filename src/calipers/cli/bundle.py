"""Export a model as a MONAI bundle zip that runs without Calipers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    export = parser.add_subparsers(required=True, metavar="ACTION").add_parser("export", help=__doc__)
    export.add_argument("model", metavar="NAME|FOLDER", help="a shipped bundle's name or a trained bundle's folder")
    export.add_argument("--out", type=Path, default=Path(), metavar="ZIP", help="a .zip or a folder (default: here)")


def run(arguments: Namespace) -> int:
    from calipers.bundles.bundle import find_bundle, shipped_names
    from calipers.monai.zips import write_archive

    bundle, out = find_bundle(arguments.model, shipped_names()), arguments.out
    path = out if out.suffix.lower() == ".zip" else out / f"{bundle.name}.zip"
    write_archive(bundle, path)
    print(f"Bundle: {path}")
    return 0
