"""Would int8 or OpenVINO be faster than ONNX Runtime in float32, with the accuracy held? Needs `pip install openvino`.

python benchmarks/runtimes.py TASK CALIBRATION_IMAGES LABELLED_DATA [--model NAME]

Each runs the whole pipeline on one core. int8 is static and per channel, calibrated on images that are not scored.
"""

import argparse
import logging
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import onnxruntime
import openvino
from onnxruntime import quantization

from calipers.bundles.graphs import load_graphs
from calipers.images import find_inputs, read_image
from calipers.tasks import get_task

CALIBRATION_FILES, CALIBRATION_CALLS = 30, 60


class Recorded(quantization.CalibrationDataReader):
    def __init__(self, batches):
        self._batches = iter(batches[:: len(batches) // CALIBRATION_CALLS + 1])

    def get_next(self):
        return next(({"image": batch} for batch in self._batches), None)


def recorded_batches(task, model, folder):
    batches, predict = defaultdict(list), model.predict
    model.predict = lambda network, batch: (batches[network].append(batch.astype("f4")), predict(network, batch))[1]
    paths = find_inputs(folder, task.reads_series)
    for path in paths[:: len(paths) // CALIBRATION_FILES + 1]:
        task.measure(read_image(path), model)
    del model.predict
    return batches


def int8_runner(graph, batches, work):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(work / "float.onnx")  # with its half-precision kernels cast
    onnxruntime.InferenceSession(graph, options)
    settings = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(work / "float.onnx", work / "int8.onnx", Recorded(batches), **settings)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(work / "int8.onnx", options)
    return lambda batch: session.run(None, {"image": batch.astype("f4")})


def openvino_runner(graph, precision):
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
    compiled = core.compile_model(core.read_model(graph), "CPU", settings)
    return lambda batch: [*compiled.create_infer_request().infer(batch.astype("f4")).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=get_task)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    task = arguments.task
    model = task.load(task.bundle(arguments.model), cores=1, device="cpu")
    batches, graphs, shipped = (
        recorded_batches(task, model, arguments.calibration),
        load_graphs(model.bundle),
        model.predict,
    )
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        makers = {
            "ONNX Runtime, float32": lambda name: lambda batch: shipped(name, batch),
            "ONNX Runtime, int8": lambda name: int8_runner(graphs[name], batches[name], work),
            "OpenVINO, float32": lambda name: openvino_runner(graphs[name], "f32"),
            "OpenVINO, bfloat16": lambda name: openvino_runner(graphs[name], "bf16"),
        }
        for label, make in makers.items():
            started = time.process_time()
            runners, spent = {name: make(name) for name in graphs}, []
            loading_seconds = time.process_time() - started

            def predict(network, batch, runners=runners, spent=spent):
                started = time.thread_time()
                outputs = runners[network](batch)
                spent.append(time.thread_time() - started)
                return outputs

            model.predict = predict
            scores = task.evaluate(arguments.data, model, work)
            accuracy = ", ".join(f"{name} {scores[name]:.4f}" for name in task.headline_metrics)
            print(f"{label}: networks {sum(spent):.2f} s, loading {loading_seconds:.2f} s; {accuracy}", flush=True)


if __name__ == "__main__":
    main()
