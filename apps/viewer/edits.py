"""The edits that the page may ask for, each done by the editing API. Points are (x, y) on a slice of a `View`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from calipers.apps.label import editing
from calipers.apps.viewer.drafts import Draft, Version
from calipers.apps.viewer.views import View
from calipers.errors import CalipersError

_MAX_POINTS = 20_000
Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]


class Place(BaseModel):
    """What the page shows."""

    case: str = Field(max_length=4096)
    view: str = Field(default="", max_length=20)
    slice: NonNegativeInt = 0

    def view_in(self, views: Mapping[str, View]) -> View:
        return views.get(self.view) or next(iter(views.values()))


class Edit(Place):
    """One step.

    Attributes:
        revision: The draft that the person was looking at.
        tool: "segment" starts again from the model's outline, and "clear" empties the slice.
        points: A click, a shape's handles, a closed contour, or a brush's way.
        diameter: The brush's, in the units of the view's `pixel_shape`.
        options: Each takes the place of that option of the task; None gives it back to the model.
    """

    revision: str = Field(max_length=100)
    tool: Literal["undo", "redo", "segment", "options", "click", "shape", "contour", "brush", "eraser", "clear"]
    label: int = Field(default=1, ge=1)
    points: list[tuple[Coordinate, Coordinate]] = Field([], max_length=_MAX_POINTS)
    diameter: float = Field(default=1, gt=0, le=10_000)
    options: dict[str, str | list[tuple[NonNegativeInt, NonNegativeInt]] | None] = {}

    def apply(self, draft: Draft) -> None:
        if self.label > len(draft.source.task.segments):
            raise CalipersError(f"the labels are {', '.join(draft.source.task.labels)}")
        if self.tool in ("undo", "redo"):
            draft.move(1 if self.tool == "redo" else -1)
        elif self.tool == "segment":
            draft.reopen(draft.source.open(draft.case.id))  # the model may have been retrained
            draft.add(draft.modelled)
        elif self.tool == "options":
            draft.add(self._with_options(draft))
        else:
            view = self.view_in(draft.views)
            plane = view.plane(draft.mask, self.slice)
            is_local = view.axes[0] == 0 and self.tool not in ("click", "shape")
            draft.edit(lambda: self._draw(draft, view, plane), [self.slice] if is_local else None)

    def _with_options(self, draft: Draft) -> Version:
        offered = {option.name for option in draft.source.task.options if option.apply or option.of_outline}
        if unknown := self.options.keys() - offered:
            raise CalipersError(f"{min(unknown)[:50]} cannot be set for one case")
        options = {
            name: value for name, value in {**draft.version.options, **self.options}.items() if value is not None
        }
        return replace(draft.version, options=options)

    def _draw(self, draft: Draft, view: View, plane: np.ndarray) -> Version:
        task, version, points = draft.source.task, draft.version, np.reshape(self.points, (-1, 2))
        if len(points) < {"clear": 0, "contour": 3}.get(self.tool, 1):
            raise CalipersError("that is too few points")
        was_there = editing.shape_of(task, self.label) is None or (draft.mask == self.label).any()
        if self.tool == "click":
            label = self.label if task.annotation.clicks_by_frame else 1  # a vessel's lumen and wall go together
            point = view.to_grid(points[:1], self.slice)
            clicks = editing.add_click(draft.mask, draft.case.prediction, version.clicks_for(label), point)
            version = replace(version, clicks={**version.clicks, label: clicks})
        elif self.tool == "shape":
            if (shape := editing.shape_of(task, self.label)) is None:
                raise CalipersError("this label is drawn as a contour")
            editing.draw_shape(draft.mask, draft.image, shape, self.label, self.slice, points)
        elif self.tool == "contour":
            own = np.ascontiguousarray(plane)
            editing.redraw(own, self.label, points)
            plane[:] = own
        elif self.tool == "clear":
            plane[:] = 0
        else:
            radii_px = np.maximum(self.diameter / 2 / np.array(view.pixel_shape), 0.71)  # it always meets a pixel
            editing.paint(plane, self.label if self.tool == "brush" else 0, points, radii_px)
        # What was chosen for one structure, such as a head's plane, is not true of another.
        return version if was_there or self.tool not in ("click", "shape") else replace(version, options={})
