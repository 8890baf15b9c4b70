"""The routes of our OHIF mode. The browser holds the mask and draws it; all geometry and measuring happen here.

A mask travels as runs, [value, length, value, length, ...], for each frame that is not empty. A frame is named
"SOP instance UID/frame number", so the two sides need not agree on an order. A point is in the patient's LPS
millimetres for a volume, and is (column, row, frame from zero) for a still or a clip.
"""

from typing import Annotated, Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached
from fastapi import APIRouter, Depends, UploadFile
from fastapi.responses import JSONResponse
from monailabel.endpoints.user.auth import User
from pydantic import BaseModel, Field, NonNegativeInt

from calipers.apps.label import editing
from calipers.apps.label.access import ANNOTATOR, USER, ClientOptions, current_project
from calipers.apps.label.inference import Point
from calipers.apps.store.measurements import reported
from calipers.apps.store.model_versions import signature
from calipers.core.result import Result
from calipers.datasets.submitted import FINAL
from calipers.errors import CalipersError
from calipers.images.dicom_sources import source_frames
from calipers.images.image import LPS_TO_RAS, Image, apply_affine

router = APIRouter(prefix="/viewer", dependencies=[USER])

_MAX_CONTOUR_POINTS = 20_000
_LEAST_ALIGNMENT = 0.99


class Click(BaseModel):
    point: Point
    inside: bool


class ViewerState(ClientOptions):
    """What the browser holds for a case.

    Attributes:
        label: The segment that is being edited.
        clicks: The earlier clicks on that segment.
        point: A new click, or any point of the plane on the screen.
        normal: That plane's normal.
        contour: A dragged outline in it.
        model: The model that the mask started from.
    """

    frames: dict[str, list[NonNegativeInt]]
    label: int = Field(default=1, ge=1)
    clicks: list[Click] = Field([], max_length=editing.MAX_CLICKS)
    point: Point = (0, 0, 0)
    normal: Point = (0, 0, 1)
    contour: list[Point] = Field([], max_length=_MAX_CONTOUR_POINTS)
    model: str | None = Field(default=None, max_length=200)


class ViewedCase:
    """A case, and the translation between its grid and the browser's terms."""

    def __init__(self, image: str) -> None:
        self.project = current_project()
        self.case = self.project.studies.case(image).as_stored
        self.image = self.project.studies.image(self.case)
        self.frame_names = _frame_names(self.image)
        self.is_volume = self.image.oriented and self.image.kind == "volume"
        self._to_viewer = LPS_TO_RAS @ self.image.affine if self.is_volume else np.eye(4)

    def prediction(self) -> editing.Prediction:
        return editing.predict(self.image, self.project.default_model.model())

    def mask(self, state: ViewerState) -> np.ndarray:
        mask, labels = np.zeros(self.image.pixels.shape, np.uint8), self.project.task.labels
        values = [value for runs in state.frames.values() for value in runs[::2]]
        if max([state.label, *values]) > len(labels):
            raise CalipersError(f"only the segments {', '.join(labels)} can be used; remove the rest")
        for name, runs in state.frames.items():
            if name not in self.frame_names or len(runs) % 2 or sum(runs[1::2]) != mask[0].size:
                raise CalipersError("the mask does not fit the image; reload the page")
            mask[self.frame_names[name]].flat = np.repeat(np.array(runs[::2], np.uint8), runs[1::2])
        return mask

    def reply(self, mask: np.ndarray, result: Result | None = None, **more: Any) -> JSONResponse:
        frames = {name: _runs(mask[index]) for name, index in self.frame_names.items() if mask[index].any()}
        return JSONResponse({"frames": frames, **self.figures(mask, result), **more})

    def figures(self, mask: np.ndarray, result: Result | None = None) -> dict[str, Any]:
        task = self.project.task
        return {"figures": reported(task, result or task.measure_mask(self.image, mask))}

    def to_grid(self, points: Any) -> np.ndarray:
        return apply_affine(np.linalg.inv(self._to_viewer), np.reshape(points, (-1, 3)))

    def to_viewer(self, points: np.ndarray) -> list[list[float]]:
        return apply_affine(self._to_viewer, points).tolist()

    def plane(self, state: ViewerState) -> editing.GridPlane:
        normals = np.linalg.inv(self._to_viewer)[:3, :3]
        alignment = np.abs(normals @ state.normal) / np.linalg.norm(normals, axis=1)
        if alignment.max() < _LEAST_ALIGNMENT:
            raise CalipersError("outlines can be dragged only in views along the scan's own axes")
        axis = int(alignment.argmax())
        return editing.GridPlane(axis, round(self.to_grid(state.point)[0, axis]))


Viewed = Annotated[ViewedCase, Depends(ViewedCase)]


async def _sent_state(work: UploadFile) -> ViewerState:
    """A file, because the mask of a long clip is larger than a plain request may be."""
    return ViewerState.model_validate_json(await work.read())


SentState = Annotated[ViewerState, Depends(_sent_state)]


@router.get("/case")
def open_case(viewed: Viewed) -> JSONResponse:
    """What the browser needs to start, with the submitted label or the pre-label if there is one."""
    project, case = viewed.project, viewed.case
    segments = [{"name": label.name, "value": label.value, "colour": label.colour} for label in project.task.segments]
    unsent = bool(project.outbox and case.id in project.outbox.unsent())
    about = {"names": [*viewed.frame_names], "volume": viewed.is_volume, "segments": segments, "unsent": unsent}
    project.leases.take([case], "")
    for tag in (FINAL, "original"):
        if project.labels.find(case, tag):
            label, credit = project.measurements.measured(case, tag), project.measurements.of(case)
            model = project.default_model.name if credit.get("model") else None
            return viewed.reply(label.mask, label.result, **about, submitted=tag == FINAL, model=model)
    return JSONResponse(about)


@router.post("/segment")
def segment(viewed: Viewed) -> JSONResponse:
    prediction = viewed.prediction()
    return viewed.reply(prediction.mask, prediction.result, model=viewed.project.default_model.name)


@router.post("/measure")
def measure(viewed: Viewed, state: SentState) -> Any:
    return viewed.figures(viewed.mask(state))


@router.post("/click")
def click(viewed: Viewed, state: SentState) -> JSONResponse:
    inside = viewed.to_grid([click.point for click in state.clicks if click.inside])
    outside = viewed.to_grid([click.point for click in state.clicks if not click.inside])
    earlier = editing.clicks_on(viewed.image, inside, outside, state.label)
    mask = viewed.mask(state)
    is_inside = editing.add_click(mask, viewed.prediction(), earlier, viewed.to_grid(state.point))
    new = {"point": state.point, "inside": is_inside}
    return viewed.reply(mask, click=new, model=viewed.project.default_model.name)


@router.post("/handles")
def handles(viewed: Viewed, state: SentState) -> Any:
    plane = viewed.plane(state)
    pieces = editing.pieces_of(plane.of(viewed.mask(state)), state.label)
    if not pieces:
        raise CalipersError("the chosen segment is not in this view")
    return {"outlines": [viewed.to_viewer(plane.in_grid(editing.handles_of(piece))) for piece in pieces]}


@router.post("/redraw")
def redraw_outline(viewed: Viewed, state: SentState) -> JSONResponse:
    if len(state.contour) < 3:
        raise CalipersError("an outline needs three points")
    plane, mask = viewed.plane(state), viewed.mask(state)
    editing.redraw(plane.of(mask), state.label, plane.flat(viewed.to_grid(state.contour)))
    return viewed.reply(mask)


@router.post("/submit")
def submit(viewed: Viewed, state: SentState, user: User = ANNOTATOR) -> Any:
    drawn_by = signature(viewed.project.default_model.model()) if state.model else None
    reply = viewed.project.submit(viewed.case, FINAL, viewed.mask(state), state.name(user), drawn_by)
    return {"figures": reply, "stored": reply.get("stored", [])}


@cached(WeakKeyDictionary(), key=lambda image: image)
def _frame_names(image: Image) -> dict[str, int]:
    return {f"{source.instance_uid}/{source.number}": index for index, source in enumerate(source_frames(image))}


def _runs(frame: np.ndarray) -> list[int]:
    values = frame.ravel()
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    return np.stack([values[starts], np.diff(starts, append=values.size)], axis=1).ravel().tolist()
