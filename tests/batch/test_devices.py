"""The GPU's code, with torch on the CPU in a GPU's place. Only the last test needs a real one."""

import ctypes
import json
import math
import shutil
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from batches import HEAD, HEAD_DICOM, HEADS, cohort, measure, rows, wait_until

import calipers
from calipers import machine
from calipers.apps.store.model_versions import ModelVersions
from calipers.batch import gpu_check, local, pace
from calipers.batch.jobs import Job
from calipers.bundles.bundle import find_bundle, shipped_names
from calipers.cli import main
from calipers.images import read_image
from calipers.runtime import gpu, gpu_record
from calipers.runtime.batching import Batcher
from calipers.runtime.gpu_record import Checked, Times
from calipers.runtime.model import Model
from calipers.tasks import get_task

GPU, TASK = "cpu:0", get_task("fetal-head")
QUICKER, SLOWER = Times(cpu_s=0.1, gpu_s=0.02), Times(cpu_s=0.1, gpu_s=0.09)
OUT_OF_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity")
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that finds no GPU")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_record, "_folder", lambda: tmp_path / "gpu-checks")


@pytest.fixture
def card(monkeypatch):
    """A driver that reports one card, and a torch that was built for it. Returns the card's ID, to be changed."""
    uuid = bytearray(b"the first card..")

    def give(value):
        def call(pointer, *_):
            ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = value
            return 0

        return call

    driver = SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetCount=give(1), cuDriverGetVersion=give(13000))
    driver.cuDeviceGet, driver.cuDeviceGetUuid = give(0), lambda buffer, _: ctypes.memmove(buffer, bytes(uuid), 16)
    monkeypatch.setattr(machine, "ctypes", SimpleNamespace(**{**vars(ctypes), "CDLL": lambda name: driver}))
    monkeypatch.setattr(machine, "_torch_with_cuda", lambda: "2.6.0+cu124")
    return uuid


def passed(start_s=5.0, alone=QUICKER, in_cohort=QUICKER):
    gpu_record.remember({TASK.bundle(): Checked(GPU, start_s, alone, in_cohort)})


def on_the_gpu(monkeypatch, change):
    """Let `change(count of calls so far, outputs)` give the GPU's outputs. Returns the sizes of its batches."""
    runner, sizes = gpu.torch_runner, []

    def changed_runner(module):
        def predict(network, batch):
            sizes.append(len(batch))
            return change(len(sizes), runner(module)(network, batch))

        return predict

    monkeypatch.setattr(gpu, "torch_runner", changed_runner)
    return sizes


def failing(error, from_call=1):
    def change(count, outputs):
        if count >= from_call:
            raise error
        return outputs

    return change


def figures(out):
    return {(row["file"], row["status"]): float(row["hc_px"] or 0) for row in rows(out)}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return cohort(tmp_path_factory.mktemp("cohort") / "in", 30)


@pytest.fixture(scope="module")
def expected(inputs):
    measure(inputs.parent / "expected", inputs, "--save", "none", "--device", "cpu")
    return pytest.approx(figures(inputs.parent / "expected"), rel=1e-4)


@pytest.fixture
def one_core(monkeypatch):
    monkeypatch.setattr(local, "core_count", lambda: 1)


@pytest.fixture(scope="module")
def hc_mm():
    return pytest.approx(calipers.measure("fetal-head", HEAD_DICOM, device="cpu").hc_mm, abs=0.01)


@needs_no_gpu
def test_training_stays_off_a_card_that_torch_cannot_use(card):
    assert machine.cuda_identity() == ["2.6.0+cu124", "13000", card.hex()]
    assert machine.best_device.__wrapped__() == "cpu"


def test_torch_s_build_is_read_rightly():
    assert machine._torch_with_cuda() == (torch.__version__ if torch.version.cuda else "")


def test_one_process_joins_the_calls_of_workers_that_never_import_torch(
    inputs, expected, tmp_path, monkeypatch, capsys
):
    libraries, calls, submit = set(), [], Batcher.submit
    monkeypatch.setattr(Batcher, "submit", lambda *call: (submit(*call), calls.append(call))[0])

    def look_at_workers(count, outputs):
        if count == 1:  # A busy GPU, however slowly the workers start.
            wait_until(lambda: len(calls) >= 3)
        for worker in psutil.Process().children() if count == 20 and psutil.LINUX else ():
            if "LokyProcess" in str(worker.cmdline()):
                libraries.add(Path(f"/proc/{worker.pid}/maps").read_text())
        return outputs

    sizes = on_the_gpu(monkeypatch, look_at_workers)
    monkeypatch.setattr(local, "core_count", lambda: 2)
    measure(tmp_path, inputs, "--save", "none", "--device", GPU)
    assert figures(tmp_path) == expected
    assert max(sizes) > 1
    assert not psutil.LINUX or ("numpy" in str(libraries) and "libtorch" not in str(libraries))
    output, errors = capsys.readouterr()
    assert GPU in output and "cpu, " not in output and not errors


def test_a_gpu_that_fails_in_a_batch_costs_one_message(inputs, expected, tmp_path, monkeypatch, capfd, one_core):
    on_the_gpu(monkeypatch, failing(OUT_OF_MEMORY, from_call=12))
    measure(tmp_path, inputs, "--save", "none", "--device", GPU)
    assert figures(tmp_path) == expected
    output, errors = capfd.readouterr()
    assert errors.splitlines() == [f"The device {GPU} failed, so the CPU takes over: CUDA out of memory"]
    assert f"cpu, {GPU}" in output


def test_a_gpu_that_cannot_be_loaded_costs_one_message(tmp_path, capsys):
    assert measure(tmp_path, HEAD, HEAD_DICOM, "--device", "cuda:99") == 0
    assert capsys.readouterr().err.count("The device cuda:99 failed, so the CPU takes over") == 1


def test_a_torch_that_cannot_be_imported_costs_a_message(monkeypatch, capsys, hc_mm):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert Model(TASK, device="cuda").measure(read_image(HEAD_DICOM)).hc_mm == hc_mm
    assert "the CPU takes over" in capsys.readouterr().err


def test_a_misspelt_device_is_refused(tmp_path, capsys):
    assert measure(tmp_path, HEAD, "--device", "gpu") == 2
    assert "there is no device 'gpu'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (failing(RuntimeError("CUDA error: unspecified launch failure\nFor debugging"), 2), "launch failure"),
        (lambda count, outputs: [output * np.nan for output in outputs], "its answers are not numbers"),
    ],
)
def test_the_image_on_which_a_gpu_fails_gets_the_cpu_s_result(monkeypatch, capsys, change, cause, hc_mm):
    on_the_gpu(monkeypatch, change)
    result = Model(TASK, device=GPU).measure(read_image(HEAD_DICOM))
    assert (result.device, result.status, result.hc_mm) == ("cpu", "ok", hc_mm)
    assert capsys.readouterr().err.endswith(f"{cause}\n")


def test_a_gpu_that_hangs_is_left_behind(monkeypatch, capsys, hc_mm):
    released = threading.Event()
    on_the_gpu(monkeypatch, lambda count, outputs: released.wait(60) and outputs)
    monkeypatch.setattr(gpu, "_ANSWER_WITHIN_S", 0.2)
    result = Model(TASK, device=GPU).measure(read_image(HEAD_DICOM))
    released.set()
    assert (result.device, result.hc_mm) == ("cpu", hc_mm)
    assert "no answer within 0.2 s" in capsys.readouterr().err


def test_an_input_that_fails_everywhere_is_not_blamed_on_the_gpu():
    model = Model(TASK, device=GPU)
    with pytest.raises(calipers.CalipersError, match="input_shape"):
        model.predict("outline", np.zeros((1, 3, 128, 160), np.float32))
    assert model.device == GPU


def test_another_inferer_gets_its_tensors_on_the_device_and_is_rescued_too(capsys):
    """torch's meta device holds no values, so it fails at the end. Like a GPU, it refuses tensors of another device."""
    model, seen = Model(TASK, device="meta"), []

    def inferer(batch, network):
        seen.append(network.outline(batch).device.type)
        return network.outline(batch)

    batch = torch.rand(1, 1, 128, 160)
    assert model.networks.through(inferer, batch).equal(model.networks.module.outline(batch))
    assert (seen, model.device) == (["meta", "cpu"], "cpu")


@pytest.mark.parametrize("name", shipped_names())
def test_a_network_keeps_its_rows_apart_and_its_tensors_on_its_device(name):
    bundle, random = find_bundle(name), torch.Generator().manual_seed(0)
    module = Model(get_task(bundle.task), bundle, in_torch=True).networks.module
    shapes = {network: entry["input_shape"] for network, entry in bundle.pipeline["networks"].items()}
    shapes |= {slow: (shapes[slow][0], None, None) for slow in bundle.int8_networks}  # these take any size
    batches = {
        network: torch.rand(2, *(side or 64 for side in shape), generator=random).numpy()
        for network, shape in shapes.items()
    }
    predict = gpu.torch_runner(module)
    for network, batch in batches.items():
        batch[0] *= 0.3
        for together, alone in zip(predict(network, batch), predict(network, batch[1:]), strict=True):
            assert together[1:] == pytest.approx(alone, abs=1e-3 * max(1, np.abs(alone).max()))
    module.to("meta")
    for network, batch in batches.items():
        outputs = getattr(module, network, module)(torch.from_numpy(batch).to("meta"))
        assert all(output.is_meta for output in outputs)


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9")
def test_tf32_is_off_for_our_calls_alone(monkeypatch, request):
    flags, seen = (torch.backends.cudnn.conv, torch.backends.cuda.matmul), set()
    for flag in flags:
        request.addfinalizer(partial(setattr, flag, "fp32_precision", flag.fp32_precision))
        flag.fp32_precision = "tf32"
    on_the_gpu(monkeypatch, lambda count, outputs: seen.update(flag.fp32_precision for flag in flags) or outputs)
    Model(TASK, device=GPU).measure(read_image(HEAD))
    assert (seen, {flag.fp32_precision for flag in flags}) == ({"ieee"}, {"tf32"})


def test_a_card_s_free_memory_is_asked(monkeypatch):
    asked = {"mem_get_info": lambda index: ({1: 3e9}[index], 8e9), "memory_reserved": lambda index: 1.5e9}
    for name, answer in (asked | {"memory_allocated": lambda index: 0.5e9}).items():
        monkeypatch.setattr(torch.cuda, name, answer)
    assert gpu._max_pixels("cuda:1") == 4e9 / gpu._BYTES_A_PIXEL


@pytest.mark.parametrize(
    ("record", "files", "moves"),
    [
        ({}, 100, True),  # 7.9 s are left, of which it saves 6.3
        ({}, 80, False),
        ({"start_s": 7}, 100, False),
        ({"in_cohort": SLOWER}, 10_000, False),
        (None, 10_000, False),
    ],
)
def test_a_batch_moves_only_to_a_checked_gpu_that_will_finish_first(card, monkeypatch, record, files, moves):
    if record is not None:
        passed(**record)
    clock, jobs = [0.0], [Job("a.png", "a", "", 100_000, None)] * files
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    watching, verdicts = pace.Pace(TASK.bundle(), jobs), []
    for number, job in enumerate(jobs):
        clock[0] = number / 10
        verdicts.append(watching.gpu_pays([(job, None)]))
    assert (any(verdicts[:20]), any(verdicts)) == (False, moves)


def test_a_batch_that_moves_measures_every_file_once(inputs, expected, card, tmp_path, monkeypatch, capsys, one_core):
    passed(start_s=0)
    monkeypatch.setattr(pace, "_WATCH_S", 0)
    measure(tmp_path / "moved", inputs, "--save", "none")
    assert figures(tmp_path / "moved") == expected
    assert f"cpu, {GPU}" in capsys.readouterr().out
    measure(tmp_path / "told", inputs, "--save", "none", "--device", "cpu")
    assert GPU not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("alone", "images", "device"), [(QUICKER, 63, GPU), (QUICKER, 62, "cpu"), (SLOWER, 1e9, "cpu")]
)
def test_images_in_turn_go_to_the_device_that_will_finish_first(card, alone, images, device):
    passed(alone=alone)
    assert gpu_record.quickest_device(TASK.bundle(), lambda: images) == device


def test_a_record_holds_for_retrained_weights_but_not_for_another_network_or_card(card, tmp_path):
    passed()
    retrained = shutil.copytree(TASK.bundle().folder, tmp_path / "mine")
    (retrained / "models/model.pt").write_bytes(b"other")
    assert gpu_record.checked(find_bundle(retrained))
    assert not gpu_record.checked(find_bundle("fetal_head_dual_branch"))
    card[0] += 1
    assert not gpu_record.checked(TASK.bundle())


@pytest.mark.parametrize("content", [b"", b"[1]", b"3", b'{"a": 1}'])
def test_a_damaged_record_is_none(card, content):
    passed()
    gpu_record._path().write_bytes(content)
    assert gpu_record.quickest_device(TASK.bundle(), lambda: math.inf) == "cpu"


def test_python_and_the_server_leave_an_unchecked_gpu_alone(card, tmp_path):
    def served(device=None):
        return ModelVersions(TASK, TASK.bundle(), tmp_path, device).model().device

    assert (calipers.measure("fetal-head", HEAD).device, served(), served(GPU)) == ("cpu", "cpu", GPU)
    passed()
    assert (calipers.measure("fetal-head", HEAD).device, served(), served("cpu")) == ("cpu", GPU, "cpu")


@pytest.mark.parametrize(
    ("item", "device"), [(None, None), ({"_target_": "calipers.machine.best_device"}, None), ("cuda", "cuda")]
)
def test_monai_s_command_uses_cuda_only_when_asked(tmp_path, monkeypatch, item, device):
    from monai.bundle import ConfigWorkflow

    monkeypatch.setattr(machine, "best_device", lambda: "cuda")
    folder = TASK.bundle().folder
    for name in ("inference", "evaluate"):
        config = folder / f"configs/{name}.json"
        assert json.loads(config.read_bytes())["device"] is None
        paths = {"bundle_root": str(folder), "dataset_dir": str(HEADS), "output_dir": str(tmp_path)}
        workflow = ConfigWorkflow(str(config), logging_file=False, workflow_type="infer", device=item, **paths)
        workflow.initialize()
        evaluator = workflow.evaluator
        assert getattr(evaluator, "settings", evaluator).device == device


@pytest.fixture
def check(card, monkeypatch, one_core):
    """Runs the command for one small bundle, whose "cuda" is torch on the CPU."""
    check_bundle = gpu_check.check_bundle
    monkeypatch.setattr(gpu_check, "check_bundle", lambda task, bundle, device: check_bundle(task, bundle, GPU))
    monkeypatch.setattr(gpu_check, "_COHORT_S", 0)
    monkeypatch.setattr(gpu_check, "core_count", lambda: 1)
    return lambda: main(["check-gpu", "--model", "fetal_head"])


def test_a_check_that_passes_is_remembered_with_its_times(check, capsys):
    assert check() == 0
    record = gpu_record.checked(TASK.bundle())
    assert record.device == "cuda" and min(record.start_s, *record.alone, *record.in_cohort) > 0
    assert f"{1000 * record.in_cohort.gpu_s:.1f}  passed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda count, outputs: [output * 1.005 for output in outputs], "a network's output differs by 0.50%"),
        (failing(OUT_OF_MEMORY, from_call=3), "the device failed"),
    ],
)
def test_a_check_that_fails_takes_back_an_earlier_pass(check, monkeypatch, capsys, change, fault):
    passed()
    on_the_gpu(monkeypatch, change)
    assert check() == 1
    assert f"failed: {fault}" in capsys.readouterr().out
    assert not gpu_record.checked(TASK.bundle())


@pytest.mark.parametrize(
    ("cells", "differs"),
    [({"hc_mm": 200.5}, False), ({"hc_mm": 203.0}, True), ({"hc_mm": None}, True), ({"status": "review"}, True)],
)
def test_the_check_compares_every_figure_and_verdict(cells, differs):
    row = dict.fromkeys(TASK.columns) | {"status": "ok", "hc_mm": 200.0}
    assert any(gpu_check._differences(TASK, row, row | cells)) == differs


def test_without_a_gpu_the_check_says_so(monkeypatch, capsys):
    monkeypatch.setattr(machine, "cuda_identity", list)
    assert main(["check-gpu"]) == 2
    assert "there is no GPU to check" in capsys.readouterr().err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_passes_the_check():
    assert main(["check-gpu"]) == 0
