"""Export a bundle's networks to ONNX."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.weights import load_network
from calipers.runtime.int8 import in_int8

_OPSET = 17
_FREE_AXIS_EXAMPLE = 64


def export_graphs(bundle: Bundle, sample_inputs: Callable[[], Mapping[str, Any]] | None = None) -> dict[str, bytes]:
    """Each network's graph by name. `sample_inputs` gives the batches from which int8 takes its ranges."""
    network = load_network(bundle)
    graphs = {
        name: export_graph(network.get_submodule(entry["module"]), entry["input_shape"])
        for name, entry in bundle.pipeline.get("networks", {}).items()
    }
    if bundle.int8_networks and sample_inputs:
        inputs = sample_inputs()
        graphs |= {name: in_int8(graphs[name], inputs[name]) for name in bundle.int8_networks}
    return graphs


def export_graph(module: nn.Module, input_shape: Sequence[int | None]) -> bytes:
    """A graph for any batch size. `input_shape` leaves the batch out; None is an axis of any length."""
    example = torch.zeros(1, *(length or _FREE_AXIS_EXAMPLE for length in input_shape))
    free_axes = {axis: f"axis_{axis}" for axis, length in enumerate([None, *input_shape]) if length is None}
    exported = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second where the newer one takes a minute, and users wait for it.
        torch.onnx.export(
            module,
            (example,),
            exported,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": free_axes},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    _store_kernels_in_half_precision(model.graph)
    return model.SerializeToString()


def _store_kernels_in_half_precision(graph: onnx.GraphProto) -> None:
    """Halve the file. The runtime folds the casts away when it loads the graph, and computes in float32."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.ndim > 1 and np.abs(values).max() < np.finfo(np.float16).max:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}_half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
