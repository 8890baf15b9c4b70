"""A measured ellipse on its picture."""

from calipers.drawing.marks import CALIPER_COLOUR, STATUS_COLOURS, Mark
from calipers.ellipses.result import EllipseResult

_OUTLINE_POINTS = 64


def ellipse_marks(outline_label: str, axes_label: str, result: EllipseResult) -> tuple[int, list[Mark]]:
    """The measured frame, with the ellipse in its status's colour and calipers on its axes."""
    assert result.ellipse
    outline = Mark(outline_label, result.ellipse.points(_OUTLINE_POINTS), STATUS_COLOURS[result.status])
    axes = [Mark(axes_label, ends, CALIPER_COLOUR, "calipers") for ends in result.axis_ends_px()]
    return result.frame or 0, [outline, *axes]
