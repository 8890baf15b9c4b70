"""The files that a copy of a bundle needs, to keep the other bundles that it names."""

from collections.abc import Iterable
from pathlib import Path

from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import Config
from calipers.files import json_bytes

Files = dict[str, bytes]

PARTS_FOLDER = "parts"
_TO_RUN = ("LICENSE", "configs/*", "docs/*license*", "models/*", "scripts/**/*.py")


def read_files(folder: Path, patterns: Iterable[str]) -> Files:
    """By their paths from the folder. Hidden files are left out."""
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def files_to_run(bundle: Bundle) -> Files:
    """A bundle's own files, without those that it names."""
    return read_files(bundle.folder, _TO_RUN)


def with_own_parts(bundle: Bundle) -> tuple[Config, Files]:
    """The bundle's inference.json for a copy elsewhere, and the files under parts/ that it then names.

    Shipped bundles keep their names. Any other is copied in, so that the copy can be moved whole.
    """
    changes: dict[str, str] = {}
    files: Files = {}
    for key, named in (("parts", bundle.parts), ("routes", bundle.routes)):
        for role, other in named.items():
            if other.is_shipped:
                continue
            folder = changes[f"pipeline#{key}#{role}"] = f"{PARTS_FOLDER}/{role}"
            inference, inner = with_own_parts(other) if key == "routes" else (other.inference, {})
            configs = {f"configs/{stem}.json": json_bytes(config) for stem, config in other.configs.items()}
            inner |= files_to_run(other) | configs | {"configs/inference.json": json_bytes(inference)}
            files |= {f"{folder}/{name}": content for name, content in inner.items()}
    return bundle.changed(changes).inference, files
