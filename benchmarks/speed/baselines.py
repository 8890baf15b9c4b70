"""What Calipers is compared with: stock MONAI networks in eager PyTorch, and the networks alone.

The stock figures are forward passes only, with no reading, measuring or writing, so every ratio is a low estimate.
"""

import statistics
import time
from functools import cache, partial

import numpy as np

from calipers.images import find_inputs, read_image
from calipers.machine import core_count
from calipers.runtime.model import Model
from calipers.tasks import get_task

_FILES_SAMPLED = 10


def median_seconds(action, repeats=9):
    action()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@cache
def stock_network(task_name):
    """The network and the shape of its input. For the carotid it is our own, on a whole axial slice."""
    from monai.networks.nets import BasicUNetPlusPlus, DynUNet

    from calipers.bundles.weights import load_network

    if task_name.startswith("fetal-"):
        return BasicUNetPlusPlus(2, 1, 1, features=(32, 64, 128, 256, 512, 32)), (1, 224, 288)
    if task_name == "left-ventricle":
        filters = [32, 64, 128, 256, 512, 512, 512]
        return DynUNet(2, 1, 4, [3] * 7, [1] + [2] * 6, [2] * 6, filters=filters), (1, 256, 256)
    bundle = get_task(task_name).bundle()
    return load_network(bundle).segmenter, (bundle.pipeline["networks"]["segmenter"]["input_shape"][0], 112, 720)


def forward_seconds(task_name, repeats=9):
    """Seconds for one unit's forward pass, on every core."""
    import torch

    torch.set_num_threads(core_count())
    network, shape = stock_network(task_name)
    with torch.inference_mode():
        seconds = median_seconds(lambda: network.eval()(torch.rand(1, *shape)), repeats)
    if task_name != "carotid-wall":
        return seconds
    model = Model(get_task(task_name), device="cpu")  # ONNX Runtime is the faster way to run it on whole slices
    whole_slice = np.random.default_rng(0).random((1, *shape))
    return min(seconds, median_seconds(partial(model.predict, "segmenter", whole_slice), repeats))


def stock_seconds(task_name):
    """Seconds for one unit: to infer, and to train on."""
    import torch

    forward, (network, shape) = forward_seconds(task_name), stock_network(task_name)
    optimizer = torch.optim.AdamW(network.parameters())

    def step():
        outputs = network(torch.rand(2, *shape))
        (outputs if torch.is_tensor(outputs) else outputs[0]).mean().backward()
        optimizer.step()

    return forward, median_seconds(step, 2) / 2


def eager_seconds(task_name, bundle_name, folder):
    """Seconds for one file in the bundle's own networks under eager PyTorch, with nothing else counted."""
    from calipers.bundles.weights import load_network
    from calipers.runtime.networks import torch_runner

    task = get_task(task_name)
    bundle, calls = task.bundle(bundle_name), _network_calls(task, bundle_name, find_inputs(folder)[0])
    predict = torch_runner(load_network(bundle))
    return median_seconds(lambda: [predict(*call) for call in calls], 5)


def network_cpu_seconds(task_name, bundle_name, folder):
    """The processor time that the networks take on the whole folder, from its first few files."""
    task = get_task(task_name)
    model, paths, spent = (
        Model(task, task.bundle(bundle_name), cores=1, device="cpu"),
        find_inputs(folder, task.reads_series),
        [],
    )

    def timed(predict, *call):
        started = time.thread_time()
        outputs = predict(*call)
        spent.append(time.thread_time() - started)
        return outputs

    models = [model, *model.routes.values()]
    for owner in {*models, *(part for each in models for part in each.parts.values())}:
        owner.predict = partial(timed, owner.predict)
    for path in paths[:_FILES_SAMPLED]:
        model.measure(read_image(path))
    return sum(spent) * len(paths) / len(paths[:_FILES_SAMPLED])


def _network_calls(task, bundle_name, path):
    model, calls = Model(task, task.bundle(bundle_name), device="cpu"), []
    predict = model.predict
    model.predict = lambda *call: (calls.append(call), predict(*call))[1]
    model.measure(read_image(path))
    return calls
