"""A bundle that is ready to run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import settings_of
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, find_inputs, read_image
from calipers.machine import core_count
from calipers.parallel import using_cores
from calipers.runtime.parts import Networks
from calipers.runtime.steps import is_ours, placed_like, run_steps, steps_of
from calipers.samples import sample_folder
from calipers.transforms.predictions import label_map
from calipers.transforms.raster import Raster

if TYPE_CHECKING:
    from calipers.runtime.gpu import Gpu
    from calipers.runtime.gpu_sharing import SharedGpu


class _NoSettings(NamedTuple):
    pass


class Model:
    """A bundle's preprocessing, inferer, networks and postprocessing. One model may be called from several threads.

    Args:
        task: From `get_task`.
        bundle: By default, the task's own.
        cores: How many one image may use; by default all.
        device: "cpu", the default, runs the networks under ONNX Runtime. Any other, such as "cuda", runs them under
            torch. If that fails, a message says so and the CPU takes over.
        in_torch: Whether the CPU runs the bundle's own networks under torch, so that they need no graphs.

    Attributes:
        parts: By role, the networks of the bundles that this one names as parts.
        routes: By role, the models to which it hands images.

    Raises:
        CalipersError: The config or the checkpoint is wrong. No image has been read by then.

    Example:
        >>> Model(get_task("fetal-head")).measure(read_image("head.dcm")).hc_mm
    """

    def __init__(
        self,
        task: Task,
        bundle: Bundle | None = None,
        *,
        cores: int | None = None,
        device: str | Gpu | SharedGpu | None = None,
        in_torch: bool = False,
        _loaded: dict[Path, Networks] | None = None,
    ) -> None:
        self.task, self.bundle = task, bundle or task.bundle()
        self.weights_id = self.bundle.weights_sha256[:12]
        self.bundle.check_keys()
        with errors_about(self.bundle.name):
            kind = task.pipeline.settings if task.pipeline else _NoSettings
            self.settings = settings_of(kind, self.bundle.pipeline.get("steps", {}), "pipeline#steps")
            self._ranges = self.bundle.pipeline.get("ranges", {})
            if unknown := self._ranges.keys() - set(task.columns):
                raise CalipersError(f"nothing reads pipeline#ranges#{min(unknown)}")
        self.inferer = self.bundle.build("inferer")
        self._preprocessing = steps_of(self.bundle, "preprocessing")
        self._postprocessing = steps_of(self.bundle, "postprocessing")
        self._tracer_index = self._find_tracer()
        self.gpu = _gpu_named(device) if isinstance(device, str) else device
        self.cores = cores or core_count()
        self._load(self.cores, in_torch, {} if _loaded is None else _loaded)
        self.predict = self.networks.predict

    @property
    def device(self) -> str:
        """Where the networks run now."""
        return self.gpu.device if self.gpu else "cpu"

    @property
    def has_others_steps(self) -> bool:
        """Whether any step or inferer is not ours, so that each process which runs it must import torch."""
        steps = (*self._preprocessing, self.inferer, *self._postprocessing)
        return not all(map(is_ours, steps)) or any(route.has_others_steps for route in self.routes.values())

    def measure(self, image: Image, *, file: str = "", **options: Any) -> Any:
        """The one way through, for every interface. `options` are the task's, from `Task.checked_options`."""
        applied = {each.name for each in self.task.options if each.apply}
        for_run = {name: value for name, value in options.items() if name not in applied}
        with using_cores(self.cores):
            result = self.task.refusal(image) or self._outlined(image, for_run).within_ranges(self._ranges)
        result = self.task.completed(result, options)
        file = file or str(image.path or "")
        return replace(result, file=file, model=self.bundle.name, weights=self.weights_id, device=self.device)

    def measure_mask(self, image: Image, mask: np.ndarray, **options: Any) -> Any:
        """`Task.measure_mask`, with what the networks can tell of the picture itself, such as a heart's view."""
        result, pipeline = self.task.measure_mask(image, mask, **options), self.task.pipeline
        if not (result.measured and pipeline and pipeline.describe and self._tracer_index is not None):
            return result
        return self.task.completed(pipeline.describe(image, self, result), self.task.checked_options(options))

    def prepare(self, image: Image | Raster) -> Raster:
        """The image after the preprocessing."""
        return run_steps(self._preprocessing, "image", image=Raster.of(image))

    def infer(self, prepared: Raster, **where: Any) -> Raster:
        """The inferer's prediction. `where` tells the task's own inferer where to look."""
        if is_ours(self.inferer):
            return self.inferer(prepared, self.predict, **where)
        import torch

        with torch.no_grad():
            batch = self.networks.through(partial(self.inferer, **where), prepared.tensor[None])
        return placed_like(batch[0], prepared)

    def trace(self, prediction: Raster, prepared: Raster, where: Any) -> Any:
        """The postprocessing, as far as the step that finds the outline. `where` goes to that step's `trace`."""
        if self._tracer_index is None:
            raise CalipersError(f"this needs {self._frame_of_run()}")
        cleaned = run_steps(self._postprocessing[: self._tracer_index], "pred", pred=prediction, image=prepared)
        return self._postprocessing[self._tracer_index].trace(cleaned, where)  # type: ignore[attr-defined]

    def input_shape(self, network: str) -> tuple[int, ...]:
        """One input's (channels, rows, columns)."""
        return self.networks.input_shape(network)

    def _outlined(self, image: Image, options: Mapping[str, Any]) -> Result:
        if self.task.pipeline and self._tracer_index is not None and self._keeps_frames(image):
            return self._after_last_steps(image, self.task.pipeline.run(image, self, **options), options)
        if guiding := [each.name for each in self.task.options if each.name in options and not each.of_outline]:
            raise CalipersError(f"{', '.join(guiding)} cannot be used without {self._frame_of_run()}")
        prepared = self.prepare(image)
        prediction = run_steps(self._postprocessing, "pred", pred=self.infer(prepared), image=prepared)
        result = self.task.measure_unchecked(image, _mask_of(prediction), **options)
        return result.doubted(f"the model's own checks need {self._frame_of_run()}") if self.task.pipeline else result

    def _after_last_steps(self, image: Image, result: Result, options: Mapping[str, Any]) -> Result:
        """Steps that follow the tracer act on the whole mask. If they change it, that mask is what is measured."""
        assert self._tracer_index is not None
        last_steps = self._postprocessing[self._tracer_index + 1 :]
        if not last_steps or result.mask is None:
            return result
        drawn = Raster.of(image).with_values(result.mask[:, None])
        mask = _mask_of(run_steps(last_steps, "pred", pred=drawn, image=self.prepare(image)))
        if np.array_equal(mask, result.mask):
            return result
        return self.task.measure_unchecked(image, mask, **options).doubted(result.reason)

    def _find_tracer(self) -> int | None:
        """The place of the step that the task's `run` traces with; None if `run` cannot work with this bundle."""
        pipeline = self.task.pipeline
        if pipeline is None or not isinstance(self.inferer, pipeline.inferer):
            return None
        return next((index for index, step in enumerate(self._postprocessing) if type(step) is pipeline.tracer), None)

    def _keeps_frames(self, image: Image) -> bool:
        """`run` can follow a picture that the preprocessing has turned or resampled, but not a volume or time."""
        if all(map(is_ours, self._preprocessing)):
            return True
        source, prepared = Raster.of(image), self.prepare(image)
        axes = slice(0, 3) if self.task.dimensions == 3 else slice(2, 3)
        same_size = source.values[:, 0].shape[::-1][axes] == prepared.values[:, 0].shape[::-1][axes]
        return same_size and np.allclose(prepared.matrix_to(source.affine)[axes], np.eye(4)[axes], atol=1e-4)

    def _frame_of_run(self) -> str:
        pipeline = self.task.pipeline
        names = f"{pipeline.inferer.__name__} and {pipeline.tracer.__name__}" if pipeline else "a pipeline"
        return f"{names}, on the input's own frames or slices"

    def _load(self, cores: int, in_torch: bool, loaded: dict[Path, Networks]) -> None:
        """Its own networks, its parts' and its routes. A bundle that several of them name is loaded once."""
        pipeline = self.task.pipeline
        parts, routes = (pipeline.parts, pipeline.routes) if pipeline else ((), {})
        for key, roles, named in (("parts", parts, self.bundle.parts), ("routes", routes, self.bundle.routes)):
            if set(roles) != named.keys():
                raise CalipersError(f"{self.bundle.name}'s pipeline#{key} must name {', '.join(roles) or 'nothing'}")
        if routes and self._tracer_index is None:
            raise CalipersError(f"{self.bundle.name} needs {self._frame_of_run()}")
        self.networks = loaded[self.bundle.weights_path] = Networks(
            self.bundle,
            self.gpu,
            1 if pipeline and pipeline.shares_out_frames else cores,
            in_torch=in_torch or not is_ours(self.inferer),
            calls_at_once=pipeline.calls_at_once if pipeline else 1,
            sample_inputs=partial(sample_inputs, self.task, self.bundle),
        )
        if routes:  # a retrained router also takes the shipped one's place as its routes' part
            loaded[self.task.bundle().weights_path] = self.networks
        for part in self.bundle.parts.values():
            if part.weights_path not in loaded:
                loaded[part.weights_path] = Networks(part, self.gpu, cores)
        self.parts = {role: loaded[part.weights_path] for role, part in self.bundle.parts.items()}
        self.routes = {
            role: Model(
                task, task.bundle(self.bundle.routes[role].folder), cores=cores, device=self.gpu, _loaded=loaded
            )
            for role, task in routes.items()
        }


def _gpu_named(name: str) -> Gpu | None:
    if name in ("cpu", ""):
        return None
    from calipers.runtime.gpu import Gpu

    return Gpu(name)


def _mask_of(prediction: Raster) -> np.ndarray:
    labels = prediction.with_values(label_map(prediction.values)[:, None])
    return labels.resampled_to_input().values[:, 0]


def sample_inputs(task: Task, bundle: Bundle) -> dict[str, list[np.ndarray]]:
    """The `network_inputs` of the task's samples, from which int8 takes its ranges.

    A graph is cached by its weights, so the steps are those that ship with the weights, and not a user's edit of them.
    """
    shipped = (task.bundle(name) for name in task.bundles if (task.bundle_folder / name / "configs").is_dir())
    original = next((each for each in shipped if each.weights_sha256 == bundle.weights_sha256), bundle)
    return network_inputs(Model(task, original, in_torch=True), sample_folder(task.name))


def network_inputs(model: Model, folder: Path) -> dict[str, list[np.ndarray]]:
    """What each network is given while the images in `folder` are measured."""
    inputs: dict[str, list[np.ndarray]] = {}
    predict = model.predict

    def record(network: str, batch: np.ndarray) -> list[np.ndarray]:
        inputs.setdefault(network, []).append(np.array(batch, np.float32, order="C"))
        return predict(network, batch)

    model.predict = record
    for path in find_inputs(folder, model.task.reads_series):
        model.measure(read_image(path))
    model.predict = predict
    return inputs
