"""Time and memory of the head bundles, beside their baselines in the same run. Use a quiet machine.

python benchmarks/fetal_head_speed.py FOLDER_OF_HEADS
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from calipers.images import find_inputs

LARGE_COUNT = 10_000


def median_ms(action, repeats):
    action()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def run_python(*arguments):
    """Seconds and peak megabytes of a new process."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def linked_folder(folder, files, count):
    folder.mkdir()
    for number, path in zip(range(count), itertools.cycle(files), strict=False):
        (folder / f"{number}{path.suffix}").symlink_to(path.resolve())
    return folder


def time_commands(files, work):
    """Run before torch is imported here, since a child process's peak memory starts at its parent's."""

    def measure(source, *options):
        out = tempfile.mkdtemp(dir=work)  # In a used folder, the command would only resume.
        return run_python("-m", "calipers", "measure", "fetal-head", source, "--spacing", 0.15, "--out", out, *options)

    cold_s = statistics.median(measure(files[0])[0] for _ in range(7))
    import_s = statistics.median(run_python("-c", "import monai")[0] for _ in range(3))
    print(f"One image, start to exit: {cold_s:.2f} s; import monai: {import_s:.2f} s; ratio {import_s / cold_s:.1f}")
    small, large = (linked_folder(work / str(count), files, count) for count in (1000, LARGE_COUNT))
    per_file_ms = {}
    for folder, save in ((small, "none"), (large, "none"), (small, "mask,overlay")):
        seconds, megabytes = measure(folder, "--save", save)
        per_file_ms[f"measure, {folder.name} files, --save {save}, {megabytes:.0f} MB"] = (
            1000 * seconds / int(folder.name)
        )
    bundle = Path(__file__).parents[1] / "monai_bundles/fetal_head"
    options = ["--config_file", bundle / "configs/inference.json", "--bundle_root", bundle, "--dataset_dir", small]
    seconds, megabytes = run_python("-m", "monai.bundle", "run", *options, "--output_dir", work / "bundle")
    per_file_ms[f"monai.bundle run, 1000 files, masks and overlays, {megabytes:.0f} MB"] = seconds
    return per_file_ms


def forward_ms(network, shape):
    import torch

    with torch.inference_mode():
        image = torch.rand(1, *shape)
        return median_ms(lambda: network.eval()(image), 9)


def time_in_python(files, per_file_ms):
    from monai.networks.nets import BasicUNetPlusPlus

    import calipers
    from calipers.bundles.model import Model
    from calipers.bundles.weights import load_network
    from calipers.images import read_image
    from calipers.tasks import get_task
    from calipers.tasks.fetal_head.outline import METHODS
    from calipers.transforms.windows import Pyramid, Window

    task, paths = get_task("fetal-head"), itertools.cycle(files)
    baseline_ms = forward_ms(BasicUNetPlusPlus(2, 1, 1, features=(32, 64, 128, 256, 512, 32)), (1, 224, 288))
    print(f"BasicUNetPlusPlus, forward pass: {baseline_ms:.0f} ms")
    per_file_ms["calipers.measure, one call"] = median_ms(lambda: calipers.measure(task.name, next(paths)), 200)
    for name, milliseconds in per_file_ms.items():
        print(f"{name}: {milliseconds:.2f} ms a file, {baseline_ms / milliseconds:.0f}x")

    for name in task.bundles[1:]:
        model = Model(task.bundle(name))
        shape, step = model.input_shape("outline"), model.steps["outline"]
        eager_ms = forward_ms(load_network(model.bundle), shape)
        whole_ms = median_ms(lambda model=model: task.measure(read_image(next(paths)), model), 20)
        pictures = [Pyramid(read_image(path).pixels[0]) for path in files[:: len(files) // 10 + 1]]
        inputs = [picture.window(Window.whole(picture.shape, *shape[1:]))[None, None] for picture in pictures]
        outputs = itertools.cycle([model.predict("outline", batch)[0][0] for batch in inputs])
        after_ms = median_ms(lambda step=step, outputs=outputs: METHODS[step["method"]](next(outputs), step), 50)
        print(
            f"{name}: file to mm {whole_ms:.0f} ms, eager forward {eager_ms:.0f} ms, post-processing {after_ms:.1f} ms"
        )


if __name__ == "__main__":
    heads = find_inputs(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        time_in_python(heads, time_commands(heads, Path(scratch)))
