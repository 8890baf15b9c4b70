"""Training one bundle for each fold of a cross-validation by patient."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calipers.bundles.bundle import Bundle
from calipers.core.dataset import Case
from calipers.errors import CalipersError
from calipers.files import write_bytes
from calipers.training.ranks import rank
from calipers.training.recipes import faults_unwrapped, read_recipe, train_bundle
from calipers.training.saver import CHECKPOINT_NAME


def train_folds(
    bundle: Bundle, data: Path, out: Path, folds: int, recipe: str, overrides: Mapping[str, Any]
) -> dict[Path, list[Case]]:
    """Train out/fold_0 and the rest, but for those that are finished. Returns each one's held-out cases.

    Under `torchrun`, the first rank alone gets any.
    """
    if folds < 2 or overrides.keys() & {"fold", "folds", "val_fraction"}:
        raise CalipersError("--folds takes 2 or more, and sets fold, folds and val_fraction itself")
    settings = {out / f"fold_{fold}": {**overrides, "folds": folds, "fold": fold} for fold in range(folds)}
    with faults_unwrapped():
        parsers = {folder: read_recipe(bundle, recipe, each, data) for folder, each in settings.items()}
        held_out = {folder: parser.get_parsed_content("split").validate for folder, parser in parsers.items()}
    chosen = sorted((key, value) for key, value in overrides.items() if key != "device")
    _claim_folder(out, [bundle.weights_sha256, recipe, chosen, list(held_out.values())])
    for folder, each in settings.items():
        if (folder / CHECKPOINT_NAME).exists() or not (folder / "configs" / "inference.json").exists():
            train_bundle(bundle, data, folder, recipe, each)
    return held_out if rank() == 0 else {}


def _claim_folder(out: Path, identity: object) -> None:
    """Folds of another split would be scored on patients that they were trained on."""
    path, signature = out / "folds.sha256", hashlib.sha256(ascii(identity).encode()).hexdigest().encode()
    if not any(out.glob("fold_*")):
        write_bytes(path, signature)
    elif not path.exists() or path.read_bytes() != signature:
        raise CalipersError(f"{out} holds folds with other data or settings; choose another folder")
