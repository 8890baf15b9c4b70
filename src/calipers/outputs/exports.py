"""The formats that other programs read, for every task: DICOM objects and 3D Slicer's markups."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from calipers.images import Image
from calipers.tasks.result import Result
from calipers.tasks.task import Task

# Each writes one measured result to a path that starts with the stem, and returns that path.
EXPORTS: Mapping[str, Callable[[Task, Image, Result, Path], Path]] = {}
