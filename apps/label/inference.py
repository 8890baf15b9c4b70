"""The models that clients see: segmentation, click refinement, and measurement of a corrected mask."""

import json
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from pydantic import BaseModel, Field, FiniteFloat

from calipers.apps.label.editing import MAX_CLICKS, clicks_on, predict, replay_clicks
from calipers.apps.store.measurements import reported
from calipers.apps.store.model_versions import ModelVersions, signature
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.masks import Segment, read_mask
from calipers.images.volumes import write_nifti, write_nrrd
from calipers.outputs.markups import markups_document

Point = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Reply = tuple[str, dict[str, Any]]


class InferOptions(BaseModel):
    """The only parameters of an inference request that are read."""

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


class OfferedModel(InferTask):
    """A model in a client's panel. `answer` gives the reply's file and its parameters."""

    def __init__(self, kind: InferType, versions: ModelVersions, answer: Callable[..., Reply], purpose: str) -> None:
        # Slicer replaces a segment with a 3D model's reply, but only adds a 2D model's, so nothing could shrink.
        super().__init__(kind, dict(versions.task.labels), 3, purpose)
        self._versions, self._answer = versions, answer

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        return str(self._versions.current_folder / "models" / "model.pt")

    def info(self) -> dict[str, Any]:
        return super().info() | {"bundle": str(self._versions.current_folder)}

    def __call__(self, request: InferRequest) -> Reply:
        return self._answer(self._versions, request)


def infers(models: Sequence[ModelVersions]) -> dict[str, OfferedModel]:
    """By name. Slicer runs the first on each new case."""
    default, offered = models[0], {}
    for versions in models:
        purpose = f"Outline the image with {versions.name}"
        offered[versions.name] = OfferedModel(InferType.SEGMENTATION, versions, _segment, purpose)
    purpose = f"Correct the outline of {default.name} with clicks inside and outside it"
    offered[f"{default.name}_clicks"] = OfferedModel(InferType.DEEPGROW, default, _refine, purpose)
    purpose = "Measure the segments as they are now, and draw the measurements"
    offered["measurements"] = OfferedModel(InferType.SCRIBBLES, default, _measure, purpose)
    return offered


def _segment(versions: ModelVersions, request: InferRequest) -> Reply:
    task, prediction = versions.task, predict(request.image, versions.model())
    params = {"label_names": task.labels, **reported(task, prediction.result), **signature(prediction.model)}
    return _mask_file(prediction.mask, request), params


def _refine(versions: ModelVersions, request: InferRequest) -> Reply:
    """With `label`, the reply is that label as a binary mask. With `slice`, it is that frame alone."""
    names, options, model = versions.task.labels, request.options, versions.model()
    label = 1 if options.label is None else names.get(options.label.strip().lower())
    if label is None:
        raise CalipersError(f"the segment {options.label!r} is not one of {', '.join(names)}")
    clicks = clicks_on(request.image, options.foreground, options.background, label)
    mask = replay_clicks(predict(request.image, model), clicks, options.slice)
    # OHIF's stock mode names no label, and paints the whole reply as one, so it gets the first alone.
    if options.label is not None or options.restore_label_idx is not None:
        mask = (mask == label).view(np.uint8)
        names = {options.label or next(iter(names)): 1}
    return _mask_file(mask, request), {"label_names": names, **signature(model)}


def _measure(versions: ModelVersions, request: InferRequest) -> Reply:
    """Slicer's Scribbles panel sends the mask as it stands, and shows a reply that ends in .json as markups."""
    task, image = versions.task, request.image
    if request.label_file is None:
        raise CalipersError("send the mask to measure as the file 'label'")
    mask = read_mask(request.label_file, image, task.labels, request.options.label_info)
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
