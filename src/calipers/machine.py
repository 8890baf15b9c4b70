"""What this computer offers."""

import ctypes
import math
import os
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = Path("/sys/fs/cgroup")


def core_count() -> int:
    """The cores that this process may use, which in a container or a cluster's job is fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def free_memory_bytes() -> int:
    import psutil

    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


@cache
def best_device() -> str:
    """The device to prefer: "cuda" if torch can use it, else "cpu". Without a GPU, torch is not imported."""
    if not (_driver_has_gpu() and _torch_has_cuda()):
        return "cpu"
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError):  # this torch was not built for this driver or this card
        return "cpu"
    return "cuda"


def _driver_has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def _torch_has_cuda() -> bool:
    """Asks torch's own record of its build, since importing it takes seconds."""
    import runpy
    from importlib.util import find_spec

    spec = find_spec("torch")
    return bool(spec and spec.origin and runpy.run_path(str(Path(spec.origin).with_name("version.py")))["cuda"])


def _container_limit(name: str) -> list[int]:
    """The numbers in one of Linux's control files; none if it is absent or says "max"."""
    try:
        return [int(word) for word in (_CONTAINER_LIMITS / name).read_text().split()]
    except (OSError, ValueError):
        return []
