"""The models that clients see: segmentation, click refinement, and measurement of a corrected mask."""

from __future__ import annotations

import json
import tempfile
import threading
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from pydantic import BaseModel, Field, FiniteFloat

from calipers.apps.store.measurements import reported
from calipers.apps.store.model_versions import ModelVersions, signature
from calipers.apps.submissions import Segment, read_submission
from calipers.core.annotation import Clicks, mask_or_empty
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.volumes import write_nifti, write_nrrd
from calipers.outputs.markups import markups_document
from calipers.runtime.model import Model

MAX_CLICKS = 200
_CACHE_BYTES = 512 * 2**20

Point = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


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


class Predictions:
    """Recent results, so that a click does not run the whole pipeline again."""

    def __init__(self, task: Task) -> None:
        self._task, self._lock = task, threading.Lock()
        # An entry holds its image, so the size of the pixels stands for both it and the result.
        self._results: LRUCache = LRUCache(_CACHE_BYTES, lambda entry: min(2 * entry[0].pixels.nbytes, _CACHE_BYTES))

    def of(self, image: Image, model: Model) -> Result:
        key = image, model.bundle.folder, model.weights_id
        with self._lock:
            entry = self._results.get(key)
        if entry is None:
            entry = image, model.measure(image)
            with self._lock:
                self._results[key] = entry
        return entry[1]


class _Served(InferTask):
    """A request holds `image` (an `Image`), `options` (`InferOptions`) and `label_file` (a path or None)."""

    kind: InferType
    purpose: str

    def __init__(self, task: Task, served: ModelVersions, predictions: Predictions) -> None:
        # Slicer replaces a segment with a 3D model's reply, but only adds a 2D model's, so nothing could shrink.
        super().__init__(self.kind, dict(task.labels), 3, self.purpose.format(model=served.name))
        self._task, self._served, self._predictions = task, served, predictions

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        return str(self._served.current_folder / "models" / "model.pt")

    def info(self) -> dict[str, Any]:
        return super().info() | {"bundle": str(self._served.current_folder)}


class Segmentation(_Served):
    kind, purpose = InferType.SEGMENTATION, "Outline the image with {model}"

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        image, model = request["image"], self._served.model()
        result = self._predictions.of(image, model)
        params = {"label_names": self.labels, **reported(self._task, result), **signature(model)}
        return _mask_file(mask_or_empty(result, image), image, request["options"]), params


class ClickRefinement(_Served):
    """With `label`, the reply is that label as a binary mask. With `slice`, it is that frame alone."""

    kind, purpose = InferType.DEEPGROW, "Correct the outline of {model} with clicks inside and outside it"

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        image, options, model = request["image"], request["options"], self._served.model()
        clicks = self._clicks(options, image)
        annotation, result = self._task.annotation, self._predictions.of(image, model)
        if not annotation.clicks_by_frame:
            mask = annotation.refine(image, model, result, clicks)
        else:
            frames, mask = {*clicks.inside[:, 2], *clicks.outside[:, 2]}, mask_or_empty(result, image).copy()
            if options.slice is not None:
                frames, mask = {options.slice}, np.zeros_like(mask)
            for frame in frames:
                mask[frame] = annotation.refine(image, model, result, clicks.on_frame(int(frame)))
        names = self.labels
        # OHIF's stock mode names no label, and paints the whole reply as one, so it gets the first alone.
        if options.label is not None or options.restore_label_idx is not None:
            mask, names = (mask == clicks.label).view(np.uint8), {options.label or next(iter(names)): 1}
        return _mask_file(mask, image, options), {"label_names": names, **signature(model)}

    def _clicks(self, options: InferOptions, image: Image) -> Clicks:
        label = 1 if options.label is None else self._task.labels.get(options.label.strip().lower())
        if label is None:
            raise CalipersError(f"the segment {options.label!r} is not one of {', '.join(self._task.labels)}")
        inside, outside = (np.round(np.reshape(points, (-1, 3))) for points in (options.foreground, options.background))
        size = image.pixels.shape[::-1]
        # Clients keep every click and send them all again, so one that missed the image must not block the rest.
        missed = [((points < 0) | (points >= size)).any(axis=1) for points in (inside, outside)]
        if len(inside) + len(outside) and all(side.all() for side in missed):
            raise CalipersError(f"the clicks are outside the image, which is {' x '.join(map(str, size))}")
        if not 0 <= (options.slice or 0) < size[2]:
            raise CalipersError(f"there is no frame {options.slice}: the image has {size[2]}")
        return Clicks(inside[~missed[0]].astype(int), outside[~missed[1]].astype(int), label)


class Measurement(_Served):
    """Slicer's Scribbles panel sends the mask as it stands, and shows a reply that ends in .json as markups."""

    kind, purpose = InferType.SCRIBBLES, "Measure the segments as they are now, and draw the measurements"

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        image, annotation = request["image"], self._task.annotation
        if request["label_file"] is None:
            raise CalipersError("send the mask to measure as the file 'label'")
        mask = read_submission(request["label_file"], image, self._task.labels, request["options"].label_info)
        result = self._task.measure_mask(image, mask)
        if not result.measured:
            raise CalipersError(f"nothing was measured: {result.reason}")
        path = _reply_path(".mrk.json")
        path.write_text(json.dumps(markups_document(annotation.markups(image, result), image.affine)), encoding="utf-8")
        return str(path), reported(self._task, result)


def _mask_file(mask: np.ndarray, image: Image, options: InferOptions) -> str:
    """Always (columns, rows, slices), with the geometry of the file that the client opened."""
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
