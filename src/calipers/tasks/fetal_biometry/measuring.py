"""From a person's mask, whose value says which structure it is, to a result."""

from dataclasses import replace

import numpy as np

from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_biometry.structures import LABELS, TASKS, THALAMIC
from calipers.transforms.fetal_planes import HEAD_PLANES


def measure_outline(image: Image, mask: np.ndarray) -> BiometryResult:
    """A head that a person outlines is taken to be in the standard plane, unless the option `plane` says otherwise."""
    kinds = kinds_in(mask)
    routed = TASKS[kinds[0]].measure_outline(image, (mask == LABELS[kinds[0]]).view(np.uint8))
    result = BiometryResult.of(routed, THALAMIC if kinds[0] == "head" else kinds[0])
    return result.doubted(f"the mask also labels the {kinds[1]}, which was not measured" if kinds[1:] else "")


def kinds_in(mask: np.ndarray) -> list[str]:
    """The structures that a mask labels, the largest first."""
    areas = {kind: np.count_nonzero(mask == value) for kind, value in LABELS.items()}
    return sorted(filter(areas.__getitem__, areas), key=areas.__getitem__, reverse=True)


def checked_head_plane(plane: str) -> str:
    if plane not in HEAD_PLANES:
        raise CalipersError(f"a head's plane is one of {', '.join(HEAD_PLANES)}, not {plane!r}")
    return plane


def in_head_plane(result: BiometryResult, plane: str) -> BiometryResult:
    """A head in the plane that a person names. Any other picture stays as it is."""
    return replace(result, plane=plane, plane_probability=None) if result.kind == "head" else result
