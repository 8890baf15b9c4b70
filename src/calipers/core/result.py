"""What measuring one input gives, and the verdict on it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from calipers.core.measurement import Measurement
from calipers.images import Calibration

Status = Literal["ok", "review", "declined", "error"]
STATUSES: tuple[Status, ...] = ("ok", "review", "declined", "error")
MEASURED = ("ok", "review")
ACCEPTED, CORRECTED, REJECTED = "accepted", "corrected", "rejected"

Self = TypeVar("Self", bound="Result")


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The part of a result that every task has. A task's subclass adds a `measurement` for each of its columns.

    Attributes:
        status: "ok"; "review" if a person should look; "declined" if the structure is not there.
        reason: Why the status is not "ok".
        calibration: The pixel size that was used, or why there is none.
        file: The input's path; empty for an array.
        exam: The name of its exam, where a batch has put it in one.
        model: The bundle's name.
        weights: The start of the SHA-256 of the bundle's weights.
        outline_source: In a batch, "model", or "corrected" if a person's mask was measured.
        decision: "accepted", "corrected" or "rejected", if the person `decided_by` reviewed it.
        device: Where the networks ran, such as "cpu" or "cuda".
        measured_mask: The mask that was measured, if the result comes from one.
    """

    status: Status = "ok"
    reason: str = ""
    calibration: Calibration | None = None
    file: str = ""
    exam: str = ""
    model: str = ""
    weights: str = ""
    outline_source: str = ""
    decision: str = ""
    decided_by: str = ""
    device: str = ""
    measured_mask: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    @cache
    def measurements(cls) -> dict[str, Measurement]:
        """The table's measurements by name, in the order of its columns."""
        return {name: each for name, each in cls.declared().items() if each.column}

    @classmethod
    @cache
    def declared(cls) -> dict[str, Measurement]:
        """Those, and the measurements that only a DICOM report has."""
        declared = (each for each in fields(cls) if "measurement" in each.metadata)
        return {each.name: each.metadata["measurement"]._replace(name=each.name) for each in declared}

    @property
    def measured(self) -> bool:
        return self.status in MEASURED

    @property
    def spacing_mm(self) -> tuple[float, float] | None:
        """The (x, y) pixel size that was used."""
        return self.calibration.spacing_mm if self.calibration else None

    @property
    def spacing_source(self) -> str:
        """Where the pixel size came from, or "none" and why."""
        return self.calibration.source if self.calibration else ""

    @cached_property
    def mask(self) -> np.ndarray | None:
        """Label values as uint8 (frames or slices, rows, columns) on the input's grid; None if nothing was found."""
        return self.draw_mask() if self.measured_mask is None else self.measured_mask

    def draw_mask(self) -> np.ndarray | None:
        """The mask of a task that keeps its outlines as contours. It is drawn only when it is wanted."""
        return None

    def mask_frames(self) -> Iterable[np.ndarray] | None:
        """The frames of `mask`. A task that outlines long clips draws each as it is asked for."""
        return self.mask

    def headline(self) -> str:
        """A measured result in a few words."""
        return ", ".join(f"{name} {value:.4g}" for name, value in self.readings())

    def readings(self) -> Iterator[tuple[str, float]]:
        """The known values, by the name of the measurement whose range they must lie in."""
        for name in self.measurements():
            if (value := getattr(self, name)) is not None:
                yield name, value

    def taken_at(self, name: str) -> np.ndarray | None:
        """Where a measurement was taken, as (n, 3) (column, row, frame) on one frame: a line, or a closed curve."""
        return None

    def values(self, columns: Sequence[str]) -> dict[str, Any]:
        """The named fields as plain Python values, with None for what is unknown."""
        return {column: _plain(getattr(self, column, None)) for column in columns}

    def details(self) -> dict[str, Any]:
        """What `--save json` holds beyond the table's columns."""
        return {}

    def doubted(self: Self, *reasons: str) -> Self:
        """This result, sent for review if there is any reason. Empty and repeated reasons are passed over."""
        if not self.measured or not any(reasons):
            return self
        distinct = dict.fromkeys(filter(None, [self.reason, *(each for each in reasons if each not in self.reason)]))
        return replace(self, status="review", reason="; ".join(distinct))

    def within_ranges(self: Self, ranges: Mapping[str, Sequence[float]] | None = None) -> Self:
        """This result without the figures that no anatomy could have, and for review if there were any.

        It is also for review if its calibration is in doubt.
        `ranges` replace the declared ones. An impossible size puts the pixel size in doubt, and so all other sizes.
        """
        declared = self.measurements()
        reasons: dict[str, str] = {}
        left_out: dict[str, Any] = {}
        for name, value in self.readings():
            allowed = (ranges or {}).get(name, declared[name].range)
            if allowed is None or allowed[0] <= value <= allowed[1]:
                continue
            reasons[name] = f"{name} would be {value:.4g}, which is outside {allowed[0]:g} to {allowed[1]:g}"
            left_out[name] = None
            if declared[name].unit.needs_calibration:
                reasons[name] += ": check the pixel size"
                left_out |= {other.name: None for other in declared.values() if other.unit.needs_calibration}
        result = replace(self, **left_out) if left_out else self
        return result.doubted(*reasons.values(), self.calibration.doubt if self.calibration else "")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value
