"""3D Slicer's markups format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from calipers.core.annotation import Markup
from calipers.images.image import LPS_TO_RAS, apply_affine

_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def markups_document(markups: Sequence[Markup], affine: np.ndarray) -> dict[str, Any]:
    """The content of a .mrk.json file for an image with this affine."""
    return {"@schema": _SCHEMA, "markups": [_node(markup, LPS_TO_RAS @ affine) for markup in markups]}


def _node(markup: Markup, to_lps: np.ndarray) -> dict[str, Any]:
    positions = apply_affine(to_lps, markup.points)
    return {
        "type": "Line" if len(positions) == 2 else "ClosedCurve",
        "name": markup.caption,
        "coordinateSystem": "LPS",
        "locked": True,
        "controlPoints": [{"label": "", "position": position} for position in positions.tolist()],
        # On an ultrasound image Slicer's own length is in pixels, though it says mm. The caption has the true one.
        "measurements": [{"name": "length", "enabled": False}],
        "display": {"propertiesLabelVisibility": True, "pointLabelsVisibility": False, "glyphScale": 1.0},
    }
