"""Calling a bundle's networks by name: under ONNX Runtime on the CPU, or under torch."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from calipers.errors import CalipersError
from calipers.turns import take_turn

# A network's name and a (batch, channels, rows, columns) input, to all of its outputs.
Predict = Callable[[str, np.ndarray], list[np.ndarray]]

_ALONE_AFTER_CALLS = 3


def onnx_runner(graphs: Mapping[str, bytes], threads: int, calls_at_once: int = 1) -> Predict:
    """`threads` is how many cores one image may use, and `calls_at_once` from how many threads it is called."""
    on_all = _sessions(graphs, threads)
    if min(threads, calls_at_once) == 1:
        return on_all
    on_a_share = _sessions(graphs, max(1, threads // calls_at_once))
    last_caller, calls_in_a_row = 0, 0

    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        """Threads that take turns each keep to their share of the cores. One that finishes alone gets them all."""
        nonlocal last_caller, calls_in_a_row
        calls_in_a_row = calls_in_a_row + 1 if threading.get_ident() == last_caller else 0
        last_caller = threading.get_ident()
        return (on_all if calls_in_a_row >= _ALONE_AFTER_CALLS else on_a_share)(network, batch)

    return predict


def _sessions(graphs: Mapping[str, bytes], threads: int) -> Predict:
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle workers would otherwise spin, and take the cores from the steps between two calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # They load while the first file is being read.
    loader, providers = ThreadPoolExecutor(threads), ["CPUExecutionProvider"]
    sessions = {
        name: loader.submit(onnxruntime.InferenceSession, graph, options, providers) for name, graph in graphs.items()
    }
    loader.shutdown(wait=False)

    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        try:
            take_turn(session := sessions[network].result())
            outputs = session.run(None, {"image": np.ascontiguousarray(batch, np.float32)})
        except (KeyError, InvalidArgument) as error:
            item = f"pipeline#networks#{network}#input_shape"
            raise CalipersError(f"the inferer's sizes need {item} to be {list(batch.shape[1:])}") from error
        take_turn((session, "outputs"))
        return outputs

    return predict


def torch_runner(module: Any) -> Predict:
    """A network is the module's attribute of that name or, if it has none, the module itself."""
    import torch

    device = next(module.parameters()).device

    @torch.inference_mode()
    def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
        outputs = getattr(module, network, module)(torch.from_numpy(np.array(batch, np.float32)).to(device))
        return [output.float().cpu().numpy() for output in ([outputs] if torch.is_tensor(outputs) else outputs)]

    return predict
