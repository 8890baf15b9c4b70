"""Outline and measure anatomy in medical images."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calipers.api import measure
    from calipers.exam_api import measure_exams

from calipers.errors import CalipersError

__all__ = ["CalipersError", "measure", "measure_exams"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # Deferred so that `calipers --help` does not wait for NumPy and OpenCV.
    if name == "measure":
        from calipers.api import measure

        return measure
    if name == "measure_exams":
        from calipers.exam_api import measure_exams

        return measure_exams
    raise AttributeError(f"module 'calipers' has no attribute {name!r}")
