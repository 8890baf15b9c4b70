"""What measuring one input gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Status = Literal["ok", "review", "declined", "error"]
STATUSES: tuple[Status, ...] = ("ok", "review", "declined", "error")
MEASURED = ("ok", "review")


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The part of a result that every task has. A task's subclass adds one field for each of its columns.

    Attributes:
        status: "ok"; "review" if a person should look; "declined" if the structure is not there.
        reason: Why the status is not "ok".
        spacing_source: Where the pixel size came from, or "none" and why.
        file: The input's path; empty for an array.
        model: The bundle's name.
        weights: The start of the SHA-256 of the bundle's weights.
        device: Where the networks ran, such as "cpu" or "cuda".
    """

    status: Status
    reason: str = ""
    spacing_source: str = ""
    file: str = ""
    model: str = ""
    weights: str = ""
    device: str = ""

    @property
    def measured(self) -> bool:
        return self.status in MEASURED

    @property
    def mask(self) -> np.ndarray | None:
        """Label values as uint8 (frames or slices, rows, columns) on the input's grid; None if nothing was found."""
        return None

    def values(self, columns: Sequence[str]) -> dict[str, Any]:
        """The named fields as plain Python values, with None for what is unknown."""
        return {column: _plain(getattr(self, column, None)) for column in columns}

    def details(self) -> dict[str, Any]:
        """What `--save json` holds beyond the table's columns."""
        return {}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value
