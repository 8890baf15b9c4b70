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


def cache_folder() -> Path:
    """Where things are kept that can be made again."""
    import platformdirs

    return Path(os.environ.get("CALIPERS_CACHE") or platformdirs.user_cache_dir("calipers"))


@cache
def best_device() -> str:
    """The device to train on: "cuda" if torch can use it, else "cpu". Without a GPU, torch is not imported."""
    if not cuda_identity():
        return "cpu"
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError):  # this torch was not built for this driver or this card
        return "cpu"
    return "cuda"


def cuda_identity() -> list[str]:
    """The versions of torch and of the driver, and each NVIDIA card's own ID. Empty if they give torch no GPU."""
    driver = _driver_and_cards()
    return [torch_version, *driver] if driver and (torch_version := _torch_with_cuda()) else []


def _driver_and_cards() -> list[str]:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    count, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:  # 0 is success
        return []
    driver.cuDriverGetVersion(ctypes.byref(version))
    cards = []
    for index in range(count.value):
        card, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
        driver.cuDeviceGet(ctypes.byref(card), index)
        driver.cuDeviceGetUuid(uuid, card)
        cards.append(uuid.raw.hex())
    return [str(version.value), *cards]


def _torch_with_cuda() -> str:
    """Its version, if it was built for CUDA. This asks torch's own record, since importing it takes seconds."""
    import runpy
    from importlib.util import find_spec

    spec = find_spec("torch")
    build = runpy.run_path(str(Path(spec.origin).with_name("version.py"))) if spec and spec.origin else {}
    return build["__version__"] if build.get("cuda") else ""


def _container_limit(name: str) -> list[int]:
    """The numbers in one of Linux's control files; none if it is absent or says "max"."""
    try:
        return [int(word) for word in (_CONTAINER_LIMITS / name).read_bytes().split()]
    except (OSError, ValueError):
        return []
