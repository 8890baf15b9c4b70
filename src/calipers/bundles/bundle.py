"""A bundle's folder and its configs. Needs neither torch nor MONAI."""

from __future__ import annotations

import copy
import hashlib
import json
import operator
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from calipers import monai_bundles
from calipers.bundles.configs import Config, as_text, build, items_needed
from calipers.errors import CalipersError, errors_about
from calipers.files import move, write_json

SHIPPED_FOLDER = Path(monai_bundles.__path__[0])
FORMAT_VERSION = 2

_DESIGN_ITEMS = ("pipeline", "network_def", "preprocessing", "inferer", "postprocessing")
# What MONAI's workflow and MONAI Label look up by name, or put in.
_WORKFLOW_ITEMS = ("initialize", "run", "finalize", "imports", "bundle_root", "device", "displayable_configs", "_meta_")
_PIPELINE_KEYS = ("format", "task", "networks", "parts", "routes", "steps", "ranges")


@dataclass(frozen=True, eq=False)
class Bundle:
    """A bundle on disk. One of an earlier format is read as today's, and its files stay as they are.

    Attributes:
        folder: Holds configs/, models/ and docs/.
        inference: configs/inference.json, with any overrides.
        weights_path: The state dict of its `network_def`.
    """

    folder: Path
    inference: Config
    weights_path: Path

    @classmethod
    def read(cls, folder: str | Path) -> Bundle:
        folder = Path(folder).resolve()
        try:
            inference = json.loads((folder / "configs" / "inference.json").read_bytes())
            if inference["pipeline"]["format"] == 1:
                inference = _read_configs(folder)["inference"]
            version, _, _ = inference["pipeline"]["format"], inference["pipeline"]["task"], inference["network_def"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CalipersError(f"{folder} is not a Calipers bundle: cannot use inference.json ({error!r})") from error
        if version != FORMAT_VERSION:
            raise CalipersError(f"{folder} has bundle format {version}; upgrade Calipers to use it")
        return cls(folder, inference, folder / "models" / "model.pt")

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> str:
        return self.inference["pipeline"]["task"]

    @cached_property
    def pipeline(self) -> Config:
        """The block of that name: the task, the networks that have graphs, and the settings of the task's `run`."""
        return self.build("pipeline")

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == SHIPPED_FOLDER.resolve()

    @cached_property
    def parts(self) -> dict[str, Bundle]:
        """The bundles whose networks it calls, by their roles. What those name in their turn is not needed."""
        return self._named("parts")

    @cached_property
    def routes(self) -> dict[str, Bundle]:
        """The bundles to which it hands images to measure, by their roles."""
        return self._named("routes")

    def needed(self) -> list[Bundle]:
        """Every other bundle that running this one loads."""
        routes = self.routes.values()
        return [*self.parts.values(), *routes, *(part for route in routes for part in route.parts.values())]

    def _named(self, key: str) -> dict[str, Bundle]:
        """A name is a shipped bundle's, and anything else is a path from this bundle's folder."""
        named = {}
        for role, name in self.pipeline.get(key, {}).items():
            is_shipped = str(name).isidentifier() and (SHIPPED_FOLDER / str(name) / "configs").is_dir()
            with errors_about(f"{self.name}'s pipeline#{key}#{role}"):
                named[role] = Bundle.read((SHIPPED_FOLDER if is_shipped else self.folder) / str(name))
        return named

    @property
    def network_def(self) -> Any:
        """The MONAI config of the one torch module that holds all of its networks."""
        return self.inference["network_def"]

    @cached_property
    def configs(self) -> dict[str, Any]:
        """Each JSON file in configs/, by its stem."""
        return _read_configs(self.folder)

    def build(self, name: str) -> Any:
        """What an item of inference.json describes, such as its "inferer". A `Compose` is the list of its steps."""
        if name not in self.inference:
            raise CalipersError(f"{self.name}'s inference.json has no {name}")
        return build(self.inference, name, self.folder)

    def changed(self, changes: Config) -> Bundle:
        """This bundle with other values in its inference.json, by paths such as "inferer#side". No file changes."""
        inference = copy.deepcopy(self.inference)
        for path, value in changes.items():
            *parents, last = (int(part) if part.isdigit() else part for part in path.split("#"))
            reduce(operator.getitem, parents, inference)[last] = value  # type: ignore[index, arg-type]
        return replace(self, inference=inference)

    def write_upgraded_configs(self) -> Path | None:
        """Put an earlier format's configs on disk in today's. Returns the folder that keeps the old, if any."""
        folder, kept = self.folder / "configs", self.folder / "configs-format-1"
        if json.loads((folder / "inference.json").read_bytes())["pipeline"]["format"] == FORMAT_VERSION:
            return None
        # The folders change places, so an interruption never leaves two formats mixed.
        draft = shutil.copytree(folder, self.folder / ".configs", dirs_exist_ok=True)
        for stem, config in self.configs.items():
            write_json(draft / f"{stem}.json", config)
        move(folder, kept)
        move(draft, folder)
        return kept

    def check_keys(self) -> None:
        """Refuse an item that nothing reads: it may be a misspelling, whose author believes that it acts."""
        imports = [name for name, item in self.inference.items() if as_text(item).startswith(('"$import', '"$from'))]
        read = items_needed(self.inference, [*_DESIGN_ITEMS, *_WORKFLOW_ITEMS, *imports])
        unread = [name for name in self.inference if name not in read]
        unread += [f"pipeline#{key}" for key in self.pipeline if key not in _PIPELINE_KEYS]
        if unread:
            raise CalipersError(f"nothing reads {', '.join(unread)} in {self.name}'s inference.json")

    @property
    def int8_networks(self) -> list[str]:
        """Those whose accuracy in int8 was measured with these very weights. A retrained copy has none."""
        networks = self.pipeline.get("networks", {}).items()
        return [name for name, entry in networks if entry.get("int8_with_weights") == self.weights_sha256[:12]]

    @cached_property
    def design_sha256(self) -> str:
        """Changes with any item that could change a result, and with the bundles that it names."""
        others = [(other.weights_sha256, other._design()) for other in self.needed()]
        return hashlib.sha256(as_text((*self._design(), *others)).encode()).hexdigest()

    def _design(self) -> tuple[Any, ...]:
        return items_needed(self.inference, _DESIGN_ITEMS), self.inference.get("dataset", {}).get("transform")

    @cached_property
    def weights_sha256(self) -> str:
        try:
            return hashlib.sha256(self.weights_path.read_bytes()).hexdigest()
        except OSError as error:
            raise CalipersError(f"the weights {self.weights_path} cannot be read: {error.strerror}") from error


def _read_configs(folder: Path) -> dict[str, Any]:
    configs = {path.stem: json.loads(path.read_bytes()) for path in sorted(folder.glob("configs/[!.]*.json"))}
    if configs["inference"]["pipeline"]["format"] != 1:
        return configs
    from calipers.bundles import format_1

    return format_1.upgraded(configs, _read_configs(SHIPPED_FOLDER / format_1.successor(configs["inference"])))


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED_FOLDER.glob("*/configs"))


def find_bundle(name_or_folder: str | Path, known_names: Sequence[str] = (), shipped: Path = SHIPPED_FOLDER) -> Bundle:
    """A shipped bundle by its name, or any bundle by its folder.

    Args:
        name_or_folder: "./name" means the folder.
        known_names: The names to suggest if there is no such bundle.
        shipped: Where to look for a name.

    Example:
        >>> find_bundle("fetal_head").weights_path
    """
    is_name = isinstance(name_or_folder, str) and name_or_folder.isidentifier()
    if is_name and (shipped / name_or_folder / "configs").is_dir():
        return Bundle.read(shipped / name_or_folder)
    if not Path(name_or_folder).is_dir():
        raise CalipersError(f"there is no model {str(name_or_folder)!r}; give a folder or {', '.join(known_names)}")
    return Bundle.read(name_or_folder)
