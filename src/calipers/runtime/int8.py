"""Run a network in 8-bit integers on the CPU, where that was measured to keep its accuracy."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"image": batch} for batch in self._batches), None)


def in_int8(graph: bytes, batches: Iterable[np.ndarray]) -> bytes:
    """The graph with its activations' ranges taken from `batches`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        plain, quantized = Path(folder, "plain.onnx"), Path(folder, "int8.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(plain)  # with its half-precision kernels cast
        onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        logging.disable(logging.WARNING)  # advice for developers
        try:
            # Kernels of 7 bits, because sums of 8-bit products overflow on processors without VNNI.
            settings = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
            quantization.quantize_static(plain, quantized, _Batches(batches), **settings)
        finally:
            logging.disable(logging.NOTSET)
        return quantized.read_bytes()
