"""An endless supply of simulated samples on the training device."""

import multiprocessing
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from calipers.phantoms.neck_samples import simulate_samples, use_one_thread
from calipers.transforms.cross_sections import View

_CHUNK = 32
_GPU_SHARE, _CPU_BYTES = 0.15, 5e8  # The memory that a reservoir may take.

Samples = tuple[np.ndarray, np.ndarray]


class SimulatedSamples:
    """Draws fresh samples or, given workers, draws from a reservoir that they keep renewing.

    The simulator runs on the CPU, and one core cannot keep up with a GPU.
    """

    def __init__(self, view: View, *, locator: bool, workers: int = 0, surroundings: Path | None = None) -> None:
        self.simulate = partial(simulate_samples, view=view, locator=locator, surroundings=surroundings)
        self.workers = workers
        self.device = torch.device("cpu")
        self.made = 0
        self._pool: ProcessPoolExecutor | None = None
        self._pending: list[Future[Samples]] = []
        self._reservoir: list[Tensor] = []

    def to(self, device: torch.device) -> None:
        self.device = device
        if self.workers and self._pool is None:
            self._pool = ProcessPoolExecutor(self.workers, multiprocessing.get_context("spawn"), use_one_thread)
            self._pending = [self._order(self._pool) for _ in range(3 * self.workers)]

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets."""
        if self._pool is None:
            arrays = self.simulate(_seed(), size)
            images, targets = (torch.from_numpy(array).to(self.device) for array in arrays)
        else:
            for index, future in enumerate(self._pending):
                if future.done() or not self.made:
                    self._store(future.result())
                    self._pending[index] = self._order(self._pool)
            chosen = torch.randint(min(self.made, len(self._reservoir[0])), (size,), device=self.device)
            images, targets = (store[chosen] for store in self._reservoir)
        return images.float(), targets.float()

    def _order(self, pool: ProcessPoolExecutor) -> Future[Samples]:
        return pool.submit(self.simulate, _seed(), _CHUNK)

    def _store(self, samples: Samples) -> None:
        on_gpu = self.device.type == "cuda"
        if not self._reservoir:
            budget = _GPU_SHARE * torch.cuda.get_device_properties(self.device).total_memory if on_gpu else _CPU_BYTES
            capacity = _CHUNK * int(budget / sum(array.nbytes for array in samples))
            shapes = [(capacity, *array.shape[1:]) for array in samples]
            self._reservoir = [torch.empty(shape, dtype=torch.half, device=self.device) for shape in shapes]
        start = self.made % len(self._reservoir[0])
        for store, array in zip(self._reservoir, samples, strict=True):
            chunk = torch.from_numpy(array)
            store[start : start + _CHUNK].copy_(chunk.pin_memory() if on_gpu else chunk, non_blocking=True)
        self.made += _CHUNK


def _seed() -> int:
    """From torch's generator, so that a recipe's seed fixes the necks, and a resumed run does not replay them."""
    return int(torch.randint(2**32, 2**62, ()))  # The seeds below are left for tests and benchmarks.
