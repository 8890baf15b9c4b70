"""A draft as the page draws it. A slice's mask travels as runs: [value, length, value, length, ...]."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from calipers.apps.label import editing
from calipers.apps.viewer.drafts import Draft, choices_of
from calipers.apps.viewer.views import View
from calipers.core.result import ACCEPTED

_BRUSH_SHARE = 0.03  # of the picture's width
_MARGIN_MM = 7.0


def opening(draft: Draft, view: View) -> dict[str, Any]:
    """What stays the same while a case is edited in a view."""
    annotation, is_calibrated = draft.source.task.annotation, draft.image.calibration.spacing_mm is not None
    brush = annotation.brush_mm if is_calibrated else None
    times_ms = draft.image.frame_times_ms
    return {
        "content": draft.case.content,
        "view": next(name for name, each in draft.views.items() if each is view),
        "views": list(draft.views),
        "shape": view.shape,
        "pixelShape": view.pixel_shape,
        "unit": "mm" if is_calibrated else "px",
        "letters": view.letters,
        "frameMs": None if times_ms is None or len(times_ms) < 2 else float(np.median(np.diff(times_ms))),
        "brush": brush or _BRUSH_SHARE * view.shape[2] * view.pixel_shape[0],
    }


def state(draft: Draft) -> dict[str, Any]:
    """The side panel."""
    task, case, result, modelled = draft.source.task, draft.case, draft.result, draft.case.prediction.result
    is_saved = case.saved is not None and not draft.is_edited
    curve = task.annotation.curve(result) if result.measured else None
    # The model's doubts stay in sight through any edit. They are the status until a person vouches for the outline.
    doubts = "; ".join(
        dict.fromkeys(filter(None, [*modelled.reason.split("; "), task.annotation.caution(case.prediction.model)]))
    )
    return {
        "id": case.id,
        "name": case.name,
        "revision": draft.revision,
        "status": "review" if doubts and result.measured and not is_saved else result.status,
        "summary": result.headline() if result.measured else "",
        "reason": "" if not result.measured and draft.verdict == ACCEPTED else result.reason,
        "figures": {name: value for name, value in result.values(task.columns).items() if value not in (None, "")},
        "spacing": result.spacing_source,
        "isCalibrated": result.spacing_mm is not None,
        "model": {**draft.version.drawn_by, "status": modelled.status, "doubts": doubts},
        "verdict": draft.verdict,
        "isEdited": draft.is_edited,
        "isSaved": is_saved,
        "savedAs": case.saved_as,
        "notice": case.notice,
        "canUndo": draft.can_move(-1),
        "canRedo": draft.can_move(1),
        "options": draft.version.options,
        "choices": choices_of(task, result),
        "curve": curve and curve._asdict(),
    }


def outlines(mask: np.ndarray, view: View, changed: Iterable[int] | None = None) -> dict[str, Any]:
    """The runs of the slices that the `changed` frames may have touched; of all, if it says `whole`."""
    planes, is_whole = view.of(mask), changed is None or view.axes[0] != 0
    indices = np.flatnonzero(planes.max(axis=(1, 2))).tolist() if is_whole else changed
    return {"whole": is_whole, "runs": {index: _runs(planes[index]) for index in indices or ()}}


def markups(draft: Draft, view: View) -> list[dict[str, Any]]:
    """The lines along which figures were taken, where they lie in one slice of this view."""
    shapes = draft.source.task.annotation.markups(draft.image, draft.result) if draft.result.measured else ()
    lines = ((shape.caption, view.from_grid(shape.points)) for shape in shapes if len(shape.points) == 2)
    return [
        {"caption": caption, "slice": round(points[0, 2]), "points": points[:, :2].tolist()}
        for caption, points in lines
        if np.ptp(points[:, 2]) < 0.5
    ]


def handles(draft: Draft, view: View, index: int) -> list[dict[str, Any]]:
    """What can be dragged on a slice: each label's shape, or the contours of its pieces."""
    plane, task = np.ascontiguousarray(view.plane(draft.mask, index)), draft.source.task
    found = []
    for label in task.labels.values():
        if shape := editing.shape_of(task, label):
            kind, pieces = shape.kind, [shape.handles(draft.image, (plane == label).view(np.uint8))]
        else:
            kind, pieces = "contour", [*map(editing.contour_of, editing.pieces_of(plane, label))]  # type: ignore[assignment]
        found += [
            {"label": label, "kind": kind, "points": each.round(3).tolist()} for each in pieces if each is not None
        ]
    return found


def focus(draft: Draft, view: View, lines: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Where to look: the slice of the first of the `markups` and, in a volume, a box round what is outlined."""
    planes, is_volume = view.of(draft.mask), draft.source.task.reads_series
    if lines and not is_volume:
        return {"slice": lines[0]["slice"], "box": None}
    if not len(outlined := np.flatnonzero(planes.max(axis=(1, 2)))):
        return {"slice": len(planes) // 2 if is_volume else 0, "box": None}
    points, margin = np.argwhere(planes.max(axis=0))[:, ::-1], _MARGIN_MM / np.array(view.pixel_shape)
    box = [points.min(axis=0) - margin, points.max(axis=0) + margin] if is_volume else None
    return {"slice": lines[0]["slice"] if lines else int(outlined[len(outlined) // 2]), "box": box}


def _runs(plane: np.ndarray) -> list[int]:
    values = plane.ravel()
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    return np.stack([values[starts], np.diff(starts, append=values.size)], axis=1).ravel().tolist()
