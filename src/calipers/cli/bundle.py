"""Export a model as a MONAI bundle zip that runs without Calipers, or upgrade an old one's configs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    export = actions.add_parser("export", help="write a zip that runs without Calipers")
    export.add_argument("model", metavar="NAME|FOLDER", help="a shipped bundle's name or a trained bundle's folder")
    export.add_argument("--out", type=Path, default=Path(), metavar="ZIP", help="a .zip or a folder (default: here)")
    upgrade = actions.add_parser("upgrade", help="rewrite the configs in today's format, for MONAI's own tools")
    upgrade.add_argument("model", type=Path, metavar="FOLDER", help="a trained bundle's folder")


def run(arguments: Namespace) -> int:
    from calipers.bundles.bundle import find_bundle, shipped_names
    from calipers.monai.zips import write_archive

    bundle = find_bundle(arguments.model, shipped_names())
    if arguments.action == "upgrade":
        kept = bundle.write_upgraded_configs()
        print(f"Upgraded {bundle.folder}; its old configs are in {kept}" if kept else "It is already up to date")
        return 0
    path = arguments.out if arguments.out.suffix.lower() == ".zip" else arguments.out / f"{bundle.name}.zip"
    write_archive(bundle, path)
    print(f"Bundle: {path}")
    return 0
