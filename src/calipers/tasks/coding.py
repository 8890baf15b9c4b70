"""How a task is put in DICOM's terms. Its subpackage declares `CODING` in coding.py."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

if TYPE_CHECKING:
    from calipers.tasks.task import Task

MM = Code("mm", "UCUM", "millimeter")
MM2 = Code("mm2", "UCUM", "square millimeter")
MM3 = Code("mm3", "UCUM", "cubic millimeter")
ML = Code("ml", "UCUM", "milliliter")
PERCENT = Code("%", "UCUM", "percent")
NO_UNITS = Code("1", "UCUM", "no units")
PIXELS = Code("{pixels}", "UCUM", "pixels")


def own_code(value: str, meaning: str) -> Code:
    """For a concept that the standard has no code for. A scheme that starts with 99 is private."""
    return Code(value, "99CALIPERS", meaning)


@dataclass(frozen=True)
class Anatomy:
    """What one label is, and its colour in viewers as RGB."""

    kind: Code
    colour: tuple[int, int, int]
    category: Code = codes.SCT.AnatomicalStructure
    region: Code | None = None


@dataclass(frozen=True, eq=False)
class Figure:
    """One measurement. It is left out of the report if its value is None.

    Attributes:
        derivation: Such as the mean or the maximum.
        drawn: Where it was taken, as (n, 3) (column, row, frame) on one frame: a line, or a closed curve.
    """

    name: Code
    value: float | None
    unit: Code
    method: Code | None = None
    derivation: Code | None = None
    drawn: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    """The figures of one structure."""

    name: str
    site: Code
    figures: Sequence[Figure]
    side: Code | None = None


@dataclass(frozen=True, kw_only=True)
class Coding:
    """A task's codes.

    Attributes:
        procedure: The examination that its images come from.
        anatomy: By the name of each label.
        findings: A measured result's figures.
    """

    procedure: Code
    anatomy: Mapping[str, Anatomy]
    findings: Callable[[Any], Sequence[Finding]]


def coding_of(task: Task) -> Coding:
    return importlib.import_module(f"calipers.tasks.{task.name.replace('-', '_')}.coding").CODING
