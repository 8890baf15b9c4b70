"""A bundle that is ready to run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.machine import best_device, core_count
from calipers.runtime.graphs import load_graphs

Predict = Callable[[str, np.ndarray], list[np.ndarray]]

_ALONE_AFTER_CALLS = 3


class Model:
    """Runs a bundle's networks: under ONNX Runtime on the CPU, and under torch on any other device.

    Without a `device`, it takes the best there is.
    One model may be called from several threads. `threads` is how many cores one image may use, and `calls_at_once`
    how many threads its pipeline calls from.
    A wrong or damaged checkpoint raises `CalipersError` here, before any image is read.
    """

    def __init__(
        self, task: Task, bundle: Bundle | None = None, *, cores: int | None = None, device: str | None = None
    ) -> None:
        self.task = task
        self.bundle = bundle = bundle or task.bundle()
        self.device = device = device or best_device()
        self.weights_id = bundle.weights_sha256[:12]
        if device != "cpu":
            self._run = torch_runner(bundle, device)
            return
        graphs, threads = load_graphs(bundle), cores or core_count()
        calls_at_once = task.pipeline.calls_at_once if task.pipeline else 1
        self._run = onnx_runner(graphs, threads)
        if min(threads, calls_at_once) > 1:
            self._run = sharing_cores(self._run, onnx_runner(graphs, max(1, threads // calls_at_once)))

    def measure(self, image: Image, *, file: str = "", **options: Any) -> Any:
        """The one way through, for every interface. `options` are the task's, from `Task.checked_options`."""
        task = self.task
        appliers = {option.name: option.apply for option in task.options if option.apply and option.name in options}
        for_run = {name: value for name, value in options.items() if name not in appliers}
        result = (task.refusal(image) or task.pipeline.run(image, self, **for_run)).within_ranges()
        for name, apply in appliers.items():
            result = apply(result, options[name])
        file = file or str(image.path or "")
        return replace(result, file=file, model=self.bundle.name, weights=self.weights_id, device=self.device)

    @property
    def steps(self) -> Mapping[str, Any]:
        """The parameters of the steps around the networks."""
        return self.bundle.pipeline["steps"]

    def input_shape(self, network: str) -> tuple[int, ...]:
        """One input's (channels, rows, columns)."""
        return tuple(self.bundle.pipeline["networks"][network]["input_shape"])

    def predict(self, network: str, batch: np.ndarray) -> list[np.ndarray]:
        """All outputs of the named network, for a (batch, channels, rows, columns) input."""
        return self._run(network, np.ascontiguousarray(batch, dtype=np.float32))


def onnx_runner(graphs: Mapping[str, bytes], threads: int) -> Predict:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle workers would otherwise spin, and take the cores from the steps between two calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = {
        name: onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        for name, graph in graphs.items()
    }
    return lambda network, batch: sessions[network].run(None, {"image": batch})


def sharing_cores(on_all: Predict, on_a_share: Predict) -> Predict:
    """Threads that take turns each keep to their share of the cores. One that is left to finish alone gets them all."""
    last_caller, calls_in_a_row = 0, 0

    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        nonlocal last_caller, calls_in_a_row
        calls_in_a_row = calls_in_a_row + 1 if threading.get_ident() == last_caller else 0
        last_caller = threading.get_ident()
        return (on_all if calls_in_a_row >= _ALONE_AFTER_CALLS else on_a_share)(network, batch)

    return predict


def torch_runner(bundle: Bundle, device: str) -> Predict:
    import torch

    from calipers.bundles.weights import load_network

    module = load_network(bundle)
    try:
        module.to(device)
    except (RuntimeError, AssertionError) as error:
        raise CalipersError(f"the device {device!r} cannot be used: {error}") from error

    # By default a GPU's convolutions round to ten bits, which would move the outlines.
    torch.backends.cudnn.allow_tf32 = False

    @torch.inference_mode()
    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        outputs = module.get_submodule(bundle.pipeline["networks"][network]["module"])(torch.tensor(batch).to(device))
        return [output.cpu().numpy() for output in ([outputs] if torch.is_tensor(outputs) else outputs)]

    return predict
