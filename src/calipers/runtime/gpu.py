"""Running networks on a torch device, and on the CPU from the moment that it fails."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import TimeoutError as NoAnswerError
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.runtime.batching import Batcher
from calipers.runtime.networks import Predict, torch_runner

Answer = TypeVar("Answer")

_ANSWER_WITHIN_S = 120
_BYTES_A_PIXEL = 8000  # of an input: twice a thousand channels in single precision
_setting_precision = threading.Lock()


class Gpu:
    """A torch device that all the networks of one model share. Its methods may be called from several threads.

    Args:
        name: As torch takes it, such as "cuda" or "cuda:1". With "cpu:0", the same code runs on the CPU.

    Attributes:
        runners: By the path of each loaded bundle's weights, what calls its networks.

    Raises:
        CalipersError: torch knows no such name.
    """

    def __init__(self, name: str) -> None:
        self.name, self.has_failed = name, False
        self.runners: dict[Path, Predict] = {}
        self._modules: dict[Path, Any] = {}
        self._lock = threading.Lock()
        self._batcher = Batcher(partial(_max_pixels, name))
        try:
            import torch
        except (ImportError, OSError) as error:  # such as a CUDA library that is missing
            self.give_up(error)
            return
        try:
            torch.device(name)
        except RuntimeError as error:
            raise CalipersError(f"there is no device {name!r}; give cpu or cuda") from error

    @property
    def device(self) -> str:
        """Where the networks run now."""
        return "cpu" if self.has_failed else self.name

    def runner(self, bundle: Bundle, on_cpu: Predict) -> Predict:
        """Load a bundle's networks, and return what calls them: here for as long as that works, and then `on_cpu`."""
        key = bundle.weights_path
        self._load(bundle)
        in_torch = partial(_checked_call, self._modules, key)

        def here(network: str, batch: np.ndarray) -> list[np.ndarray]:
            return self._batcher.submit(in_torch, network, batch).result(_ANSWER_WITHIN_S)

        def predict(network: str, batch: np.ndarray) -> list[np.ndarray]:
            return self._or_on_cpu(partial(here, network, batch), partial(on_cpu, network, batch))

        self.runners[key] = predict
        return predict

    def infer(self, bundle: Bundle, inferer: Callable[[Any, Any], Any], batch: Any, on_cpu: Callable[[], Any]) -> Any:
        """The tensor that somebody else's inferer makes of one, with the module that `runner` loaded."""

        def here() -> Any:
            with _full_precision():
                return inferer(batch.to(self.name), self._modules[bundle.weights_path]).cpu()

        return self._or_on_cpu(here, on_cpu)

    def give_up(self, error: BaseException) -> None:
        """Say why, once, and leave the device's memory to others."""
        with self._lock:
            if self.has_failed:
                return
            self.has_failed = True
        print(f"The device {self.name} failed, so the CPU takes over: {_cause(error)}", file=sys.stderr)
        self._modules.clear()
        if not isinstance(error, NoAnswerError):  # this would wait for it too
            with suppress(Exception):  # after most of its faults, CUDA refuses everything
                sys.modules["torch"].cuda.empty_cache()

    def _load(self, bundle: Bundle) -> None:
        if self.has_failed or bundle.weights_path in self._modules:
            return
        from calipers.bundles.weights import load_network

        module = load_network(bundle)
        try:
            self._modules[bundle.weights_path] = module.to(self.name)
        except Exception as error:  # torch has several kinds, and one is an AssertionError
            self.give_up(error)

    def _or_on_cpu(self, here: Callable[[], Answer], on_cpu: Callable[[], Answer]) -> Answer:
        if self.has_failed:
            return on_cpu()
        try:
            return here()
        except Exception as error:
            answer = on_cpu()  # what fails there too is no fault of the device
            self.give_up(error)
            return answer


def _checked_call(modules: dict[Path, Any], key: Path, network: str, batch: np.ndarray) -> list[np.ndarray]:
    with _full_precision():
        outputs = torch_runner(modules[key])(network, batch)
    if any(np.isnan(output).any() for output in outputs):
        raise ArithmeticError("its answers are not numbers")
    return outputs


@contextmanager
def _full_precision() -> Iterator[None]:
    """Turn TF32 off, which rounds to ten bits and would move the outlines. Then give the process its own setting."""
    from torch.backends import cuda, cudnn

    flags: list[Any] = [cudnn, cuda.matmul]
    name, exact = "allow_tf32", False
    if hasattr(cudnn, "conv"):  # from torch 2.9, the older flags neither override these nor can be read beside them
        flags[0], name, exact = cudnn.conv, "fp32_precision", "ieee"  # type: ignore[assignment]
    with _setting_precision:
        earlier = [getattr(flag, name) for flag in flags]
        for flag in flags:
            setattr(flag, name, exact)
        try:
            yield
        finally:
            for flag, value in zip(flags, earlier, strict=True):
                setattr(flag, name, value)


def _max_pixels(name: str) -> float:
    """Asked and not only tried, since Windows's driver answers a lack of memory by running many times slower."""
    import torch

    if (device := torch.device(name)).type != "cuda":
        return math.inf
    index = torch.cuda.current_device() if device.index is None else device.index
    kept_for_us = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    return (torch.cuda.mem_get_info(index)[0] + kept_for_us) / _BYTES_A_PIXEL


def _cause(error: BaseException) -> str:
    """The first sentence. torch follows it with paragraphs of advice for programmers."""
    if isinstance(error, NoAnswerError):
        return f"it gave no answer within {_ANSWER_WITHIN_S} s"
    return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
