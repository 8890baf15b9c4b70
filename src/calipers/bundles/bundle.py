"""A bundle's folder and its plain settings. Needs neither torch nor MONAI."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from calipers import monai_bundles
from calipers.errors import CalipersError

SHIPPED_FOLDER = Path(monai_bundles.__path__[0])
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Bundle:
    """A bundle on disk.

    Attributes:
        folder: Holds configs/, models/ and docs/.
        pipeline: The block of that name in configs/inference.json: `format`, `task`, `networks` and `steps`.
        network_def: The MONAI config of the one torch module that holds all of its networks.
    """

    folder: Path
    pipeline: Mapping[str, Any]
    network_def: Mapping[str, Any]

    @classmethod
    def read(cls, folder: str | Path) -> Bundle:
        folder = Path(folder).resolve()
        path = folder / "configs" / "inference.json"
        try:
            config = json.loads(path.read_text(encoding="utf-8"))
            bundle = cls(folder, config["pipeline"], config["network_def"])
            version, *_ = (bundle.pipeline[key] for key in ("format", "task", "networks", "steps"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CalipersError(f"{folder} is not a Calipers bundle: cannot use {path.name} ({error!r})") from error
        if version != FORMAT_VERSION:
            raise CalipersError(f"{folder} has bundle format {version}; upgrade Calipers to use it")
        return bundle

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> str:
        return self.pipeline["task"]

    @property
    def weights_path(self) -> Path:
        return self.folder / "models" / "model.pt"

    @property
    def int8_networks(self) -> list[str]:
        """Those whose accuracy in int8 was measured with these very weights. A retrained copy has none."""
        networks = self.pipeline["networks"].items()
        return [name for name, entry in networks if entry.get("int8_with_weights") == self.weights_sha256[:12]]

    @cached_property
    def weights_sha256(self) -> str:
        try:
            return hashlib.sha256(self.weights_path.read_bytes()).hexdigest()
        except OSError as error:
            raise CalipersError(f"the weights {self.weights_path} cannot be read: {error.strerror}") from error


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED_FOLDER.glob("*/configs"))


def find_bundle(name_or_folder: str | Path, known_names: Sequence[str] = (), shipped: Path = SHIPPED_FOLDER) -> Bundle:
    """A shipped bundle by its name, or any bundle by its folder. "./name" means the folder."""
    is_name = isinstance(name_or_folder, str) and name_or_folder.isidentifier()
    if is_name and (shipped / name_or_folder / "configs").is_dir():
        return Bundle.read(shipped / name_or_folder)
    if not Path(name_or_folder).is_dir():
        raise CalipersError(f"there is no model {str(name_or_folder)!r}; give a folder or {', '.join(known_names)}")
    return Bundle.read(name_or_folder)
