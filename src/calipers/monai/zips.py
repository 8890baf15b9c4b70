"""A bundle as a zip that runs where Calipers is not installed, because it carries Calipers' code."""

from __future__ import annotations

import json
import re
import zipfile
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from calipers import __version__
from calipers.bundles.bundle import Bundle, find_bundle, shipped_names
from calipers.bundles.carrying import Files, files_to_run, read_files, with_own_parts
from calipers.files import json_bytes, replacing
from calipers.runtime.graphs import graph_files
from calipers.runtime.model import sample_inputs
from calipers.tasks import get_task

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
    files = {"scripts/__init__.py": b""} | read_files(
        bundle.folder, ["LICENSE", "configs/*", "docs/**/*", "scripts/**/*.py"]
    )
    files = {name: content for name, content in files.items() if not name.startswith(f"{_CODE_FOLDER}/")}
    files |= {f"configs/{stem}.json": json_bytes(config) for stem, config in bundle.configs.items()}
    inference, parts = with_own_parts(bundle)
    files |= parts | {"configs/inference.json": json_bytes(inference)}
    files |= {
        f"models/{name}": content
        for name, content in graph_files(bundle, partial(sample_inputs, get_task(bundle.task), bundle)).items()
    }
    files |= read_files(bundle.folder, ["models/model.pt"]) | _code() | _shipped_bundles(bundle, files)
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


def _shipped_bundles(bundle: Bundle, files: Files) -> Files:
    """Those that the bundle needs to run, and those that a training recipe names, to start from their weights."""
    recipes = b"".join(content for name, content in files.items() if name.startswith("configs/train"))
    starting = [find_bundle(name) for name in shipped_names() if f'"{name}"'.encode() in recipes]
    others = [*bundle.needed(), *starting, *(part for other in starting for part in other.parts.values())]
    return {
        f"{_CODE_FOLDER}/monai_bundles/{other.name}/{name}": content
        for other in others
        if other.is_shipped
        for name, content in files_to_run(other).items()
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
