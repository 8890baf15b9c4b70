"""Would int8 or OpenVINO be faster than ONNX Runtime in float32, with the accuracy held? Needs `pip install openvino`.

python benchmarks/runtimes.py TASK CALIBRATION_IMAGES LABELLED_DATA [--model NAME]

Each runs the whole pipeline on one core. int8 is static and per channel, calibrated on images that are not scored.
"""

import argparse
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import onnxruntime
import openvino

from calipers.evaluation.scoring import evaluate, scoring_of
from calipers.runtime.export import export_graphs
from calipers.runtime.int8 import in_int8
from calipers.runtime.model import Model, network_inputs
from calipers.tasks import get_task

CALIBRATION_CALLS = 60


def onnx_runner(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    return lambda batch: session.run(None, {"image": batch.astype("f4")})


def openvino_runner(graph, precision):
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
    compiled = core.compile_model(core.read_model(graph), "CPU", settings)
    requests = defaultdict(compiled.create_infer_request)
    return lambda batch: [*requests[threading.get_ident()].infer(batch.astype("f4")).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=get_task)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    task = arguments.task
    model = Model(task, task.bundle(arguments.model), cores=1, device="cpu")
    batches = {
        name: each[:: len(each) // CALIBRATION_CALLS + 1]
        for name, each in network_inputs(model, arguments.calibration).items()
    }
    graphs = export_graphs(model.bundle)
    with tempfile.TemporaryDirectory() as temporary:
        makers = {
            "ONNX Runtime, float32": lambda name: onnx_runner(graphs[name]),
            "ONNX Runtime, int8": lambda name: onnx_runner(in_int8(graphs[name], batches[name])),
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
            scores = evaluate(model, arguments.data, Path(temporary))
            accuracy = ", ".join(f"{name} {scores[name]:.4f}" for name in scoring_of(task).headline)
            print(f"{label}: networks {sum(spent):.2f} s, loading {loading_seconds:.2f} s; {accuracy}", flush=True)


if __name__ == "__main__":
    main()
