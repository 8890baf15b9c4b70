"""A bundle's networks, loaded and ready to call, without its steps."""

from functools import cached_property
from typing import Any

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.runtime.graphs import SampleInputs, load_graphs
from calipers.runtime.networks import onnx_runner, torch_runner


class Networks:
    """What a model calls, whether they are its own or those of a bundle that it names as a part.

    Args:
        device: "cpu" runs them under ONNX Runtime, unless `in_torch`, and any other under torch.
        cores: With `calls_at_once`, as `onnx_runner` takes them.
        sample_inputs: As `export_graphs` takes it.
    """

    def __init__(
        self,
        bundle: Bundle,
        device: str,
        cores: int,
        *,
        in_torch: bool = False,
        calls_at_once: int = 1,
        sample_inputs: SampleInputs = None,
    ) -> None:
        self.bundle, self.device = bundle, device
        if in_torch or device != "cpu":
            self.predict = torch_runner(self.module)
        else:
            self.predict = onnx_runner(load_graphs(bundle, sample_inputs), cores, calls_at_once)

    def input_shape(self, network: str) -> tuple[int, ...]:
        """One input's (channels, rows, columns)."""
        networks = self.bundle.pipeline.get("networks", {})
        if network not in networks:
            raise CalipersError(f"{self.bundle.name} has no network {network!r} in pipeline#networks")
        return tuple(networks[network]["input_shape"])

    @cached_property
    def module(self) -> Any:
        """The bundle's `network_def`, with its weights, on the device."""
        import torch

        from calipers.bundles.weights import load_network

        network = load_network(self.bundle)
        # By default a GPU's convolutions round to ten bits, which would move the outlines.
        torch.backends.cudnn.allow_tf32 = False
        try:
            return network.to(self.device)
        except (RuntimeError, AssertionError) as error:
            raise CalipersError(f"the device {self.device!r} cannot be used: {error}") from error
