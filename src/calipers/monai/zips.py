"""A bundle as a zip that runs where Calipers is not installed, because it carries Calipers' code."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterable
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from calipers import __version__
from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle, shipped_names
from calipers.files import json_bytes, replacing
from calipers.runtime.graphs import graph_files
from calipers.runtime.model import sample_inputs
from calipers.tasks import get_task

Files = dict[str, bytes]

_DISTRIBUTION = "monai-calipers"
_CODE_FOLDER = "scripts/calipers"
_PACKAGES = ("calipers", "calipers.networks", "calipers.transforms")
_LEFT_OUT = {"__main__.py", "__pycache__", "apps", "cli", "monai_bundles", "sample_data"}
_OWN_VERSION_KEYS = {"monai": "monai_version", "torch": "pytorch_version", "numpy": "numpy_version"}
# The code keeps its name, so the configs keep their targets and the unpacked bundle still works with Calipers.
_LOADER = '''"""Let the configs import the copy of Calipers {version} beside this file, which is under Apache-2.0."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))
'''
# MONAI lets a config import from its scripts/ only after `initialize`.
_EARLY_LOADER = {"_target_": "runpy.run_path", "path_name": "$str(@bundle_root) + '/scripts/use_calipers.py'"}


def write_archive(bundle: Bundle, path: Path) -> None:
    """Write the zip: one folder with the bundle's name, as MONAI's own zips have."""
    files = {"scripts/__init__.py": b""} | _read(
        bundle.folder, ["LICENSE", "configs/*", "docs/**/*", "scripts/**/*.py"]
    )
    files = {name: content for name, content in files.items() if not name.startswith(f"{_CODE_FOLDER}/")}
    files |= {f"configs/{stem}.json": json_bytes(config) for stem, config in bundle.configs.items()}
    files |= {
        f"models/{name}": content
        for name, content in graph_files(bundle, partial(sample_inputs, get_task(bundle.task), bundle)).items()
    }
    files |= _read(bundle.folder, ["models/model.pt"]) | _code() | _starting_bundles(files)
    for name in files.keys() & {"configs/inference.json", "configs/train.json", "configs/evaluate.json"}:
        files[name] = json_bytes(_using_own_code(json.loads(files[name])))
    described = json.loads(files.get("configs/metadata.json", "{}"))
    files["configs/metadata.json"] = json_bytes(described | _packages(described.get("required_packages_version", {})))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(f"{bundle.name}/{name}")  # undated, so the same bundle gives the same bytes
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _using_own_code(config: dict[str, Any]) -> dict[str, Any]:
    if isinstance(first_steps := config.get("initialize"), list) and _EARLY_LOADER not in first_steps:
        first_steps.insert(0, _EARLY_LOADER)
    return {"code": "$import scripts.use_calipers"} | config


def _read(folder: Path, patterns: Iterable[str]) -> Files:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _code() -> Files:
    files = {
        "scripts/use_calipers.py": _LOADER.format(version=__version__).encode(),
        f"{_CODE_FOLDER}/monai_bundles/__init__.py": b"",
    }
    for package in _PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for path in folder.rglob("*"):
            name = path.relative_to(folder)
            if path.is_file() and _LEFT_OUT.isdisjoint(name.parts):
                files[f"scripts/{package.replace('.', '/')}/{name.as_posix()}"] = path.read_bytes()
    for distribution in metadata.distributions(name=_DISTRIBUTION):
        if licence := distribution.read_text("licenses/LICENSE"):
            files[f"{_CODE_FOLDER}/LICENSE"] = licence.encode()
    return files


def _starting_bundles(files: Files) -> Files:
    """The shipped bundles that a training recipe names, to start from their weights."""
    recipes = b"".join(content for name, content in files.items() if name.startswith("configs/train"))
    return {
        f"{_CODE_FOLDER}/monai_bundles/{other}/{name}": content
        for other in shipped_names()
        if f'"{other}"'.encode() in recipes
        for name, content in _read(
            SHIPPED_FOLDER / other, ["LICENSE", "configs/inference.json", "models/model.pt"]
        ).items()
    }


def _packages(declared: dict[str, str]) -> dict[str, object]:
    """The metadata that names Calipers' dependencies in place of Calipers, at the versions that are installed."""
    requirements = [line for line in metadata.requires(_DISTRIBUTION) or () if "extra ==" not in line]
    names = [re.split(r"[^\w.-]", line)[0] for line in requirements]
    versions = declared | {name: metadata.version(name).partition("+")[0] for name in names}
    versions.pop(_DISTRIBUTION, None)
    return {key: versions.pop(name) for name, key in _OWN_VERSION_KEYS.items()} | {
        "required_packages_version": versions
    }
