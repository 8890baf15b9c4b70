"""Reading a bundle's config: which items an item needs, and building one with or without MONAI's parser."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_type_hints

from calipers.errors import CalipersError

Config = Mapping[str, Any]

_REFERENCE = re.compile(r"[@%](\w+)")
# MONAI's parser acts on these strings and on every key such as _disabled_, as it does on a target that is not ours.
_NEEDS_PARSER = re.compile(r'"[@$%]|"_(?!target_)\w+_":|"_target_": "(?!calipers\.|Compose")')


def items_needed(config: Config, names: Iterable[str]) -> dict[str, Any]:
    """The named items that the config has, with all those that they refer to."""
    needed: dict[str, Any] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in config and name not in needed:
            needed[name] = config[name]
            waiting += _REFERENCE.findall(as_text(config[name]))
    return needed


def as_text(item: Any) -> str:
    """JSON, in which an object that Python code put in the config stands for itself."""
    return json.dumps(item, default=lambda other: f"${other!r} at {id(other)}")


def build(config: Config, name: str, folder: Path) -> Any:
    """The object that an item describes; for a `Compose`, the list of its steps.

    Plain values and our own classes are built here. All else goes to MONAI's parser, which takes seconds to import.
    """
    try:
        if _NEEDS_PARSER.search(as_text(config[name])):
            return _parsed_by_monai(config, name, folder)
        return _built_here(config[name])
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):  # MONAI wraps whatever a component raises
            cause = cause.__cause__
        raise CalipersError(f"{folder.name}'s {name} cannot be built: {cause}") from error


def _built_here(item: Any) -> Any:
    if not isinstance(item, Mapping) or "_target_" not in item:
        return item
    arguments = {key: _built_here(value) for key, value in item.items() if key != "_target_"}
    if item["_target_"] == "Compose":
        return _compose(**arguments)
    module, _, attribute = item["_target_"].rpartition(".")
    return getattr(import_module(module), attribute)(**arguments)


def _compose(transforms: Iterable[Any] = ()) -> list[Any]:
    return [_built_here(step) for step in transforms]


def let_scripts_import(folder: str | Path) -> None:
    """Let a config name the code in its bundle's scripts/. MONAI does so for `run`, but not yet for `initialize`."""
    if Path(str(folder), "scripts").is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))


def _parsed_by_monai(config: Config, name: str, folder: Path) -> Any:
    from monai.bundle import ConfigParser
    from monai.transforms import Compose

    let_scripts_import(folder)
    parser = ConfigParser(items_needed(config, [name, "imports"]) | {"bundle_root": str(folder)})
    built = parser.get_parsed_content(name)
    return list(built.flatten().transforms) if type(built) is Compose else built


def settings_of(kind: Callable[..., Any], values: Config, path: str) -> Any:
    """A `NamedTuple` of settings, and those inside it, from a config's block. An unknown key is an error."""
    types = get_type_hints(kind)
    if unknown := sorted(values.keys() - types.keys()):
        raise CalipersError(f"nothing reads {path}#{unknown[0]}; the keys there are {', '.join(types) or 'none'}")
    nested = {
        key: settings_of((get_args(types[key]) or [types[key]])[0], value, f"{path}#{key}")
        for key, value in values.items()
        if isinstance(value, Mapping)
    }
    try:
        return kind(**{**values, **nested})
    except TypeError as error:
        raise CalipersError(f"{path} is incomplete: {str(error).partition(') ')[2]}") from error
