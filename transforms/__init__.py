"""Geometry and post-processing on plain arrays, and the dictionary transforms that bundles name.

The transforms import without torch, and work in any MONAI pipeline. docs/transforms.md has their conventions.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "ReadImaged": "preparing_monai",
    "ScaleGreyLevelsd": "preparing_monai",
    "SquarePixelsd": "preparing_monai",
    "AgreeWithEmbeddingd": "head_monai",
    "CleanBoundaryd": "head_monai",
    "FitEllipsed": "head_monai",
    "FitShaftd": "bone_monai",
    "NamePlaned": "fetal_planes_monai",
    "KeypointTriangleFilterd": "keypoint_hull_monai",
    "ConvexHullMerged": "keypoint_hull_monai",
    "TraceCavityd": "keypoint_hull_monai",
    "NestedContourLabelsd": "vessel_sections_monai",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # Deferred, so that one task does not wait for the others' code.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
