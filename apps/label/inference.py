"""The models that clients see: segmentation, click refinement, and measurement of a corrected mask."""

import json
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from calipers.apps.label.editing import MAX_CLICKS, clicks_on, predict, replay_clicks
from calipers.apps.label.screens import BACKGROUND, Click, Screen
from calipers.apps.label.uploads import is_from_slicer
from calipers.apps.store.measurements import reported
from calipers.apps.store.model_versions import ModelVersions, signature
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.masks import Segment, read_mask
from calipers.images.volumes import write_nifti, write_nrrd
from calipers.outputs.markups import markups_document

Point = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Reply = tuple[str, dict[str, Any]]

BACKGROUND_NAME = "background"
_POINTS: TypeAdapter[list[Point]] = TypeAdapter(Annotated[list[Point], Field(max_length=MAX_CLICKS)])


class InferOptions(BaseModel, extra="allow"):
    """The only parameters of an inference request that are read, beside a list of points under each label's name."""

    result_extension: Literal[".nii.gz", ".nii", ".nrrd"] = ".nii.gz"
    result_compress: bool = True
    label: str | None = Field(default=None, max_length=200)
    foreground: list[Point] = Field([], max_length=MAX_CLICKS)
    background: list[Point] = Field([], max_length=MAX_CLICKS)
    slice: int | None = None
    label_info: list[Segment] = Field([], max_length=255)
    restore_label_idx: bool | None = None  # only its presence is used: OHIF's stock mode sends it


class InferRequest(NamedTuple):
    image: Image
    options: InferOptions
    label_file: Path | None
    screen: Screen


class OfferedModel(InferTask):
    """A model in a client's panel. `answer` gives the reply's file and its parameters."""

    def __init__(
        self, kind: InferType, versions: ModelVersions, answer: Callable[..., Reply], purpose: str, dimension: int = 3
    ) -> None:
        # Slicer replaces segments with a 3D model's reply, and only adds a 2D model's.
        super().__init__(kind, dict(versions.task.labels), dimension, purpose)
        self._versions, self._answer = versions, answer
        self.outlines = kind == InferType.SEGMENTATION

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        return str(self._versions.current_folder / "models" / "model.pt")

    def info(self) -> dict[str, Any]:
        return super().info() | {"bundle": str(self._versions.current_folder)}

    def __call__(self, request: InferRequest) -> Reply:
        return self._answer(self._versions, request)


def segment_names(task: Task) -> list[str]:
    """The segments that Slicer makes. DeepEdit has no outside clicks, only clicks in the background."""
    return [*task.labels, BACKGROUND_NAME] if len(task.labels) > 1 else [*task.labels]


def infers(models: Sequence[ModelVersions]) -> dict[str, OfferedModel]:
    """By name. Slicer runs the first on each new case."""
    default, offered = models[0], {}
    for versions in models:
        purpose = f"Outline the image with {versions.name}"
        offered[versions.name] = OfferedModel(InferType.SEGMENTATION, versions, _segment, purpose)
    # A DeepGrow reply replaces one segment, which would then overlap its neighbours and lose to them at Submit.
    kind = InferType.DEEPEDIT if len(default.task.labels) > 1 else InferType.DEEPGROW
    purpose = "Correct the outline with clicks. Brushwork is kept once Scribbles' Update or Submit has sent it"
    offered[f"{default.name}_clicks"] = OfferedModel(kind, default, _refine, purpose)
    purpose = "Add to the chosen segment with inside clicks, and keep all brushwork"
    offered[f"{default.name}_clicks_that_add"] = OfferedModel(InferType.DEEPGROW, default, _add, purpose, dimension=2)
    purpose = "Measure the segments as they are now, and draw the measurements"
    offered["measurements"] = OfferedModel(InferType.SCRIBBLES, default, _measure, purpose)
    return offered


def _segment(versions: ModelVersions, request: InferRequest) -> Reply:
    task, prediction = versions.task, predict(request.image, versions.model())
    params = {"label_names": task.labels, **reported(task, prediction.result), **signature(prediction.model)}
    request.screen.outlined(prediction.mask)
    return _mask_file(prediction.mask, request), params


def _refine(versions: ModelVersions, request: InferRequest) -> Reply:
    """Points under the labels' names give all the labels. With `foreground` and `label`, the reply is that label as a
    binary mask; with `slice`, it is that frame alone.
    """
    names, options, prediction = versions.task.labels, request.options, predict(request.image, versions.model())
    extra = options.model_extra or {}
    by_name = {name: _POINTS.validate_python(extra[name]) for name in names if name in extra}
    if by_name:
        points = {names[name]: each for name, each in by_name.items()} | {BACKGROUND: options.background}
        clicks = [click for label, each in points.items() for click in _clicks(request.image, each, label)]
        mask = request.screen.clicked(prediction, clicks)
        return _mask_file(mask, request), {"label_names": names, **signature(prediction.model)}
    label = _chosen_label(versions.task, options)
    sent = clicks_on(request.image, options.foreground, options.background, label)
    if len(names) == 1 and options.slice is None:
        clicks = [*_clicks(request.image, sent.inside, label), *_clicks(request.image, sent.outside, label, False)]
        mask = request.screen.clicked(prediction, clicks)
    else:
        mask = replay_clicks(prediction, sent, options.slice)
    # OHIF's stock mode names no label, and paints the whole reply as one, so it gets the first alone.
    if options.label is not None or options.restore_label_idx is not None:
        mask = (mask == label).view(np.uint8)
        names = {options.label or next(iter(names)): 1}
    return _mask_file(mask, request), {"label_names": names, **signature(prediction.model)}


def _add(versions: ModelVersions, request: InferRequest) -> Reply:
    """What the last inside click gains for its segment. Slicer adds that, and takes it from the other segments."""
    options, prediction = request.options, predict(request.image, versions.model())
    if options.background:
        raise CalipersError(f"this model can only add. Delete the outside point, or choose {versions.name}_clicks")
    is_background = options.label == BACKGROUND_NAME
    label = BACKGROUND if is_background else _chosen_label(versions.task, options)
    gained = request.screen.gained(prediction, _clicks(request.image, options.foreground[-1:], label))
    return _mask_file(gained.view(np.uint8), request), signature(prediction.model)


def _chosen_label(task: Task, options: InferOptions) -> int:
    label = 1 if options.label is None else task.labels.get(options.label.strip().lower())
    if label is None:
        raise CalipersError(f"the segment {options.label!r} is not one of {', '.join(task.labels)}")
    return label


def _clicks(image: Image, points: Any, label: int, inside: bool = True) -> list[Click]:
    """Those that missed the image are passed over, since Slicer sends them again with each new click."""
    size = image.pixels.shape[::-1]
    voxels = np.rint(np.reshape(points, (-1, 3)))
    within = voxels[((voxels >= 0) & (voxels < size)).all(axis=1)].astype(int).tolist()
    return [Click((column, row, frame), label, inside) for column, row, frame in within]


def _measure(versions: ModelVersions, request: InferRequest) -> Reply:
    """Slicer's Scribbles panel sends the mask as it stands, and shows a reply that ends in .json as markups."""
    task, image = versions.task, request.image
    if request.label_file is None:
        raise CalipersError("send the mask to measure as the file 'label'")
    mask = read_mask(request.label_file, image, task.labels, request.options.label_info)
    if is_from_slicer(request.label_file):
        request.screen.seen(mask)
    result = task.measure_mask(image, mask)
    if not result.measured:
        raise CalipersError(f"nothing was measured: {result.reason}")
    path = _reply_path(".mrk.json")
    path.write_text(json.dumps(markups_document(task.annotation.markups(image, result), image.affine)), "utf-8")
    return str(path), reported(task, result)


def _mask_file(mask: np.ndarray, request: InferRequest) -> str:
    """Always (columns, rows, slices), with the geometry of the file that the client opened."""
    image, options = request.image, request.options
    path = _reply_path(options.result_extension)
    if options.result_extension == ".nrrd":
        write_nrrd(mask, image.affine, path, options.result_compress)
    else:
        write_nifti(mask, replace(image, nifti_header=None), path)
    return str(path)


def _reply_path(suffix: str) -> Path:
    """MONAI Label deletes the file once it is sent."""
    path = Path(tempfile.gettempdir()) / f"calipers-{uuid.uuid4().hex}{suffix}"
    path.touch(mode=0o600, exist_ok=False)
    return path
