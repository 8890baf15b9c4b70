"""What an interrupted run resumes from."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from calipers.errors import CalipersError
from calipers.files import write_bytes
from calipers.training.ranks import from_first_rank, rank


@dataclass(frozen=True)
class Checkpoint:
    """Holds the `state_dict` of each of `parts`, for the one run that `identity` describes."""

    path: Path
    parts: Mapping[str, Any]
    identity: object

    def save(self, state: Mapping[str, Any]) -> None:
        content = {name: part.state_dict() for name, part in self.parts.items()}
        packed = io.BytesIO()  # torch would hide the cause of a failed write
        torch.save({**content, "state": state, "signature": self._signature, "settings": self._settings}, packed)
        write_bytes(self.path, packed.getvalue())

    def restore(self) -> dict[str, Any] | None:
        """Load the parts on every rank, and return the saved state. None if there is no checkpoint."""
        content = from_first_rank(self._read() if rank() == 0 else None)
        if content is None:
            return None
        for name in self.parts.keys() & content.keys():
            self.parts[name].load_state_dict(content[name])
        return content["state"]

    @property
    def _signature(self) -> str:
        return hashlib.sha256(str(self.identity).encode()).hexdigest()

    @property
    def _settings(self) -> str:
        """The checkpoint's optimizer and schedule would silently take the place of others."""
        rates = [self.parts["optimizer"].defaults.get(key) for key in ("lr", "weight_decay", "momentum", "betas")]
        return str([*rates, type(self.parts.get("lr_scheduler")).__name__])

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            content = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise CalipersError(f"{self.path} is damaged; delete it to start again") from error
        if content.get("signature") != self._signature or content.get("settings", self._settings) != self._settings:
            advice = "delete it or choose another folder"
            raise CalipersError(f"{self.path} is from a run with other data or settings; {advice}")
        return content
