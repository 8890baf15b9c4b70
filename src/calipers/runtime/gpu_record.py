"""What `calipers check-gpu` found on this machine. Without that record, nothing chooses a GPU."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from calipers import __version__, machine
from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import as_text, items_needed
from calipers.files import remove, write_json

_LEAST_SPEED_UP = 1.2  # less is within the noise of the check's timings


class Times(NamedTuple):
    """The seconds that one of a task's samples takes."""

    cpu_s: float
    gpu_s: float

    @property
    def saved_share(self) -> float:
        """Of the CPU's time. It is 0 unless the GPU is clearly the quicker."""
        return 1 - self.gpu_s / self.cpu_s if self.cpu_s >= _LEAST_SPEED_UP * self.gpu_s else 0.0


class Checked(NamedTuple):
    """A bundle that gave the CPU's results on `device`.

    Attributes:
        start_s: What importing torch, loading the networks and their first calls take.
        alone: With `in_cohort`, the times for one file after another, and for many at once on all the cores.
    """

    device: str
    start_s: float
    alone: Times
    in_cohort: Times


def checked(bundle: Bundle) -> Checked | None:
    """The record of this bundle, or of one that differs only in its weights and settings."""
    try:
        device, start_s, alone, in_cohort = _read()[_design(bundle)]
        return Checked(device, start_s, Times(*alone), Times(*in_cohort))
    except (ValueError, KeyError, TypeError):
        return None


def quickest_device(bundle: Bundle, count_images: Callable[[], float]) -> str:
    """The device that will be first to measure that many images, one after another."""
    if record := checked(bundle):
        saved_s = record.alone.cpu_s * record.alone.saved_share
        if saved_s and saved_s * count_images() > record.start_s:
            return record.device
    return "cpu"


def remember(passed: Mapping[Bundle, Checked]) -> None:
    """Add to this machine's record."""
    write_json(_path(), _read() | {_design(bundle): record for bundle, record in passed.items()})


def forget() -> None:
    """A GPU that has failed with one bundle is trusted with none."""
    remove(_path())


def _read() -> dict[str, Any]:
    try:
        return dict(json.loads(_path().read_bytes())) if _folder().is_dir() else {}  # or the driver is not even woken
    except (OSError, ValueError, TypeError):
        return {}


def _folder() -> Path:
    return machine.cache_folder() / "gpu-checks"


def _path() -> Path:
    """A cluster's machines share a home folder, and another card, driver, torch or number of cores may differ."""
    return _folder() / f"{_digest((machine.cuda_identity(), machine.core_count(), __version__))}.json"


def _design(bundle: Bundle) -> str:
    return _digest([items_needed(each.inference, ["network_def", "inferer"]) for each in (bundle, *bundle.needed())])


def _digest(value: object) -> str:
    return hashlib.sha256(as_text(value).encode()).hexdigest()[:24]
