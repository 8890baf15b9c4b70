"""A bundle as the server offers it: the original, or the retrained version that was last adopted."""

import math
import threading
from pathlib import Path
from typing import Any

from calipers.apps.store.workspace import digest, read_json
from calipers.bundles.bundle import Bundle
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import write_json
from calipers.runtime.gpu_record import quickest_device
from calipers.runtime.model import Model


class ModelVersions:
    """Versions are whole bundle folders that are never changed. One small file lists those adopted, in order."""

    def __init__(self, task: Task, original: Bundle, state: Path, device: str | None = None) -> None:
        self.task, self.original, self.name = task, original, original.name
        shipped = original.folder.parent == task.bundle_folder.resolve()
        self.folder = state / "models" / (self.name if shipped else f"{self.name}-{digest(original.folder)}")
        self._adopted_path = self.folder / "adopted.json"
        self._lock = threading.Lock()
        self._loaded: Model | None = None
        self._asked_device = device

    @property
    def device(self) -> str:
        """Where it runs. A server starts once, so that is where one image is measured soonest, unless it was told."""
        if self._loaded:
            return self._loaded.device
        return self._asked_device or quickest_device(self.original, lambda: math.inf)

    @property
    def current_folder(self) -> Path:
        adopted = self._adopted()
        return (self.folder / adopted[-1]).resolve() if adopted else self.original.folder

    def model(self) -> Model:
        """The current version, loaded. A training job adopts from another process, so this looks every time."""
        with self._lock:
            folder = self.current_folder
            if self._loaded is None or self._loaded.bundle.folder != folder:
                self._loaded = Model(self.task, Bundle.read(folder), device=self.device)
            return self._loaded

    def names(self) -> list[str]:
        """Of every version that was ever adopted, oldest first."""
        return [f"{self.name}_v{number}" for number in self._numbers()]

    def next_folder(self) -> Path:
        return self.folder / f"{self.name}_v{max(self._numbers(), default=0) + 1}"

    def adopt(self, version: Path) -> None:
        write_json(self._adopted_path, [*self._adopted(), version.name])

    def roll_back(self) -> Path:
        """Serve the version before. The one that is set aside stays on the disk."""
        adopted = self._adopted()
        if not adopted:
            raise CalipersError(f"{self.name} has its original weights, so there is nothing to roll back")
        write_json(self._adopted_path, adopted[:-1])
        return self.current_folder

    def _numbers(self) -> list[int]:
        endings = (path.name.rpartition("_v")[2] for path in self.folder.glob("*_v*"))
        return sorted(int(ending) for ending in endings if ending.isdigit())

    def _adopted(self) -> list[str]:
        return read_json(self._adopted_path, [])


def signature(model: Model) -> dict[str, Any]:
    """Which weights made a result."""
    return {"model": model.bundle.name, "weights": model.weights_id, "bundle": str(model.bundle.folder)}
