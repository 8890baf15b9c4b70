"""The routes of our OHIF mode. The browser holds the mask and draws it; all geometry and measuring happen here.

A mask travels as runs, [value, length, value, length, ...], for each frame that is not empty. A frame is named
"SOP instance UID/frame number", so the two sides need not agree on an order. A point is in the patient's LPS
millimetres for a volume, and is (column, row, frame from zero) for a still or a clip.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, UploadFile
from fastapi.responses import JSONResponse
from monailabel.endpoints.user.auth import User
from pydantic import BaseModel, Field, NonNegativeInt

from calipers.apps.label.access import ANNOTATOR, USER, ClientOptions, current_app
from calipers.apps.label.editing import Plane, after_click, handles_of, pieces_of, redraw, toggle_structure
from calipers.apps.label.inference import MAX_CLICKS, Point
from calipers.apps.store.labels import FINAL
from calipers.apps.store.measurements import reported
from calipers.apps.store.studies import Case
from calipers.apps.store.workspace import fingerprint
from calipers.apps.submissions import read_submission
from calipers.core.annotation import Clicks, mask_or_empty
from calipers.core.result import Result
from calipers.errors import CalipersError
from calipers.images.dicom_sources import source_frames
from calipers.images.image import LPS_TO_RAS

router = APIRouter(prefix="/viewer", dependencies=[USER])

_MAX_CONTOUR_POINTS = 20_000
_LEAST_ALIGNMENT = 0.99


class Click(BaseModel):
    point: Point
    inside: bool


class Work(ClientOptions):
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
    clicks: list[Click] = Field([], max_length=MAX_CLICKS)
    point: Point = (0, 0, 0)
    normal: Point = (0, 0, 1)
    contour: list[Point] = Field([], max_length=_MAX_CONTOUR_POINTS)
    model: str | None = Field(default=None, max_length=200)


class Opened:
    """A case, and the translation between its grid and the browser's terms."""

    def __init__(self, image: str) -> None:
        self.app = current_app()
        self.case = self.app.cases.case(image)
        self.image = self.app.cases.image(self.case)
        self.frame_names = _frame_names(self.case, fingerprint(self.case.path))
        self.is_volume = self.image.oriented and self.image.kind == "volume"
        self._to_viewer = LPS_TO_RAS @ self.image.affine if self.is_volume else np.eye(4)

    def mask(self, work: Work) -> np.ndarray:
        mask, labels = np.zeros(self.image.pixels.shape, np.uint8), self.app.task.labels
        if max([work.label, *(max(runs[::2], default=0) for runs in work.frames.values())]) > len(labels):
            raise CalipersError(f"only the segments {', '.join(labels)} can be used; remove the rest")
        for name, runs in work.frames.items():
            if name not in self.frame_names or len(runs) % 2 or sum(runs[1::2]) != mask[0].size:
                raise CalipersError("the mask does not fit the image; reload the page")
            mask[self.frame_names[name]].flat = np.repeat(np.array(runs[::2], np.uint8), runs[1::2])
        return mask

    def reply(self, mask: np.ndarray, result: Result | None = None, **more: Any) -> JSONResponse:
        frames = {name: _runs(mask[index]) for name, index in self.frame_names.items() if mask[index].any()}
        return JSONResponse({"frames": frames, **self.figures(mask, result), **more})

    def figures(self, mask: np.ndarray, result: Result | None = None) -> dict[str, Any]:
        task = self.app.task
        return {"figures": reported(task, result or task.measure_mask(self.image, mask))}

    def to_grid(self, points: Any) -> np.ndarray:
        return _transformed(np.reshape(points, (-1, 3)), np.linalg.inv(self._to_viewer))

    def to_viewer(self, points: np.ndarray) -> list[list[float]]:
        return _transformed(points, self._to_viewer).tolist()

    def plane(self, work: Work) -> Plane:
        normals = np.linalg.inv(self._to_viewer)[:3, :3]
        alignment = np.abs(normals @ work.normal) / np.linalg.norm(normals, axis=1)
        if alignment.max() < _LEAST_ALIGNMENT:
            raise CalipersError("outlines can be dragged only in views along the scan's own axes")
        axis = int(alignment.argmax())
        return Plane(axis, round(self.to_grid(work.point)[0, axis]))


Open = Annotated[Opened, Depends(Opened)]


async def _work(work: UploadFile) -> Work:
    """A file, because the mask of a long clip is larger than a plain request may be."""
    return Work.model_validate_json(await work.read())


Sent = Annotated[Work, Depends(_work)]


@router.get("/case")
def open_case(opened: Open) -> JSONResponse:
    """What the browser needs to start, with the submitted label or the pre-label if there is one."""
    app, case = opened.app, opened.case
    segments = [{"name": label.name, "value": label.value, "colour": label.colour} for label in app.task.segments]
    unsent = bool(app.outbox and case.id in app.outbox.unsent())
    about = {"names": [*opened.frame_names], "volume": opened.is_volume, "segments": segments, "unsent": unsent}
    app.leases.take([case], "")
    if label := app.label_store.find(case) or app.label_store.find(case, "original"):
        mask, credit = read_submission(label, opened.image, app.task.labels), app.measurements.of(case)
        model = app.served[0].name if credit.get("model") else None
        return opened.reply(mask, None, **about, submitted=bool(credit), model=model)
    return JSONResponse(about)


@router.post("/segment")
def segment(opened: Open) -> JSONResponse:
    served = opened.app.served[0]
    result = opened.app.predictions.of(opened.image, served.model())
    return opened.reply(mask_or_empty(result, opened.image), result, model=served.name)


@router.post("/measure")
def measure(opened: Open, work: Sent) -> Any:
    return opened.figures(opened.mask(work))


@router.post("/click")
def click(opened: Open, work: Sent) -> JSONResponse:
    """A click on the segment takes that spot out of it, and a click beside it takes the spot in."""
    app, image, mask = opened.app, opened.image, opened.mask(work)
    annotation, served = app.task.annotation, app.served[0]
    points = np.rint(opened.to_grid([*(earlier.point for earlier in work.clicks), work.point]))
    if ((points < 0) | (points >= mask.shape[::-1])).any():
        raise CalipersError("the click is outside the image")
    column, row, frame = (voxels := points.astype(int))[-1]
    new = Click(point=work.point, inside=bool(mask[frame, row, column] != work.label))
    sides = np.array([each.inside for each in [*work.clicks, new]])
    earlier, clicks = (Clicks(voxels[:end][sides[:end]], voxels[:end][~sides[:end]], work.label) for end in (-1, None))
    model = served.model()
    result = app.predictions.of(image, model)

    def refine(clicks: Clicks) -> np.ndarray:
        return annotation.refine(image, model, result, clicks)

    if annotation.clicks_by_frame:
        after_click(mask[frame], earlier.on_frame(frame), clicks.on_frame(frame), refine)
    else:
        toggle_structure(mask, voxels[-1], refine)
    return opened.reply(mask, click=new.model_dump(), model=served.name)


@router.post("/handles")
def handles(opened: Open, work: Sent) -> Any:
    plane = opened.plane(work)
    pieces = pieces_of(plane.of(opened.mask(work)), work.label)
    if not pieces:
        raise CalipersError("the chosen segment is not in this view")
    return {"outlines": [opened.to_viewer(plane.in_grid(handles_of(piece))) for piece in pieces]}


@router.post("/redraw")
def redraw_outline(opened: Open, work: Sent) -> JSONResponse:
    if len(work.contour) < 3:
        raise CalipersError("an outline needs three points")
    plane, mask = opened.plane(work), opened.mask(work)
    redraw(plane.of(mask), work.label, plane.flat(opened.to_grid(work.contour)))
    return opened.reply(mask)


@router.post("/submit")
def submit(opened: Open, work: Sent, user: User = ANNOTATOR) -> Any:
    reply = opened.app.submit(opened.case, FINAL, opened.mask(work), work.name(user), work.model)
    return {"figures": reply, "stored": reply.get("stored", [])}


@lru_cache(maxsize=16)
def _frame_names(case: Case, version: str) -> dict[str, int]:
    sources = source_frames(current_app().cases.image(case))
    return {f"{source.instance_uid}/{source.number}": index for index, source in enumerate(sources)}


def _runs(frame: np.ndarray) -> list[int]:
    values = frame.ravel()
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    return np.stack([values[starts], np.diff(starts, append=values.size)], axis=1).ravel().tolist()


def _transformed(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]
