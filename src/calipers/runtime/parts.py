"""A bundle's networks, loaded and ready to call, without its steps."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.runtime.graphs import SampleInputs, load_graphs
from calipers.runtime.networks import Predict, onnx_runner, torch_runner

if TYPE_CHECKING:
    from calipers.runtime.gpu import Gpu
    from calipers.runtime.gpu_sharing import SharedGpu


class Networks:
    """What a model calls, whether they are its own or those of a bundle that it names as a part.

    Args:
        gpu: Without one, or once it has failed, they run on the CPU: under ONNX Runtime, unless `in_torch`.
        cores: With `calls_at_once`, as `onnx_runner` takes them.
        sample_inputs: As `export_graphs` takes it.
    """

    def __init__(
        self,
        bundle: Bundle,
        gpu: Gpu | SharedGpu | None,
        cores: int,
        *,
        in_torch: bool = False,
        calls_at_once: int = 1,
        sample_inputs: SampleInputs = None,
    ) -> None:
        self.bundle, self._gpu = bundle, gpu

        def on_cpu() -> Predict:
            if in_torch:
                return torch_runner(self.module)
            return onnx_runner(load_graphs(bundle, sample_inputs), cores, calls_at_once)

        self.predict = gpu.runner(bundle, _loaded_when_called(on_cpu)) if gpu else on_cpu()

    def input_shape(self, network: str) -> tuple[int, ...]:
        """One input's (channels, rows, columns)."""
        networks = self.bundle.pipeline.get("networks", {})
        if network not in networks:
            raise CalipersError(f"{self.bundle.name} has no network {network!r} in pipeline#networks")
        return tuple(networks[network]["input_shape"])

    def through(self, inferer: Callable[[Any, Any], Any], batch: Any) -> Any:
        """What an inferer that takes a tensor and a module gives, on the CPU wherever it ran."""

        def on_cpu() -> Any:
            return inferer(batch, self.module)

        return self._gpu.infer(self.bundle, inferer, batch, on_cpu) if self._gpu else on_cpu()  # type: ignore[union-attr]

    @cached_property
    def module(self) -> Any:
        """The bundle's `network_def`, with its weights, on the CPU."""
        from calipers.bundles.weights import load_network

        return load_network(self.bundle)


def _loaded_when_called(load: Callable[[], Predict]) -> Predict:
    loaded: list[Predict] = []
    lock = threading.Lock()

    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        with lock:
            if not loaded:
                loaded.append(load())
        return loaded[0](network, batch)

    return predict
