import ctypes
from types import SimpleNamespace

import pytest
from batches import HEAD, HEAD_DICOM, measure

import calipers
from calipers import machine


@pytest.fixture
def driver_with_a_gpu(monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("needs a torch that finds no GPU")

    def count(pointer):
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = 1
        return 0

    driver = SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetCount=count)
    monkeypatch.setattr(machine, "ctypes", SimpleNamespace(**{**vars(ctypes), "CDLL": lambda name: driver}))


def test_a_driver_that_torch_cannot_use_falls_back_to_the_cpu(driver_with_a_gpu):
    assert (machine._driver_has_gpu(), machine.best_device.__wrapped__()) == (True, "cpu")


def test_torch_s_build_is_read_rightly():
    import torch

    assert machine._torch_has_cuda() == (torch.version.cuda is not None)


def test_the_device_is_told_and_can_be_forced(tmp_path, monkeypatch, capsys):
    assert calipers.measure("fetal-head", HEAD).device == machine.best_device()
    monkeypatch.setattr("calipers.runtime.model.best_device", lambda: "cuda:99")
    assert measure(tmp_path, HEAD) == 2
    assert measure(tmp_path, HEAD, "--device", "cpu") == 0
    output, errors = capsys.readouterr()
    assert "'cuda:99' cannot be used" in errors
    assert "Device:   cpu" in output


def test_a_gpu_gives_the_cpu_s_numbers():
    if machine.best_device() == "cpu":
        pytest.skip("needs a GPU")
    on_gpu, on_cpu = (calipers.measure("fetal-head", HEAD_DICOM, device=device) for device in (None, "cpu"))
    assert (on_gpu.device, on_gpu.hc_mm) == ("cuda", pytest.approx(on_cpu.hc_mm, abs=0.001))
