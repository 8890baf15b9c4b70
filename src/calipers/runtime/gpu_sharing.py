"""Letting this machine's worker processes call the networks that one process holds on the GPU.

They import neither torch nor CUDA, which would take each of them seconds and over a gigabyte.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.runtime.gpu import Gpu
from calipers.runtime.networks import Predict

_BACKLOG = 1024


@dataclass
class SharedGpu:
    """A worker's stand-in for another process's `Gpu`.

    Attributes:
        device: Where the networks ran when they last answered.
    """

    device: str
    _address: str
    _key: bytes = field(repr=False)
    _idle: list[Connection] = field(default_factory=list)

    def runner(self, bundle: Bundle, on_cpu: Predict) -> Predict:
        """As `Gpu.runner`. The other process has the bundle already, and its own way to the CPU."""
        return partial(self._ask, bundle.weights_path)

    def _ask(self, weights_path: Path, network: str, batch: np.ndarray) -> list[np.ndarray]:
        try:
            connection = self._idle.pop()
        except IndexError:  # each thread that is waiting for an answer has its own
            connection = Client(self._address, authkey=self._key)
        connection.send((weights_path, network, np.ascontiguousarray(batch, np.float32)))
        outputs, fault, self.device = connection.recv()
        self._idle.append(connection)
        if fault:
            raise CalipersError(fault)
        return outputs


@contextmanager
def shared(gpu: Gpu) -> Iterator[SharedGpu]:
    """Answer those who are given the stand-in, through a Unix socket or a named pipe. No port is opened."""
    key, closing = os.urandom(32), threading.Event()

    def accept() -> None:
        while not closing.is_set():
            with suppress(OSError, EOFError, AuthenticationError):  # a worker died as it called
                threading.Thread(target=_answer, args=(gpu, listener.accept()), daemon=True).start()

    with Listener(backlog=_BACKLOG, authkey=key) as listener:
        accepting = threading.Thread(target=accept, daemon=True)
        accepting.start()
        try:
            yield SharedGpu(gpu.device, listener.address, key)
        finally:
            closing.set()
            with suppress(OSError):
                Client(listener.address).close()  # only a caller ends the wait for one
            accepting.join(timeout=1)


def _answer(gpu: Gpu, connection: Connection) -> None:
    with connection, suppress(OSError, EOFError):  # until the worker ends
        while True:
            weights_path, network, batch = connection.recv()
            try:
                outputs, fault = gpu.runners[weights_path](network, batch), ""
            except Exception as error:
                outputs, fault = [], str(error) or type(error).__name__
            connection.send((outputs, fault, gpu.device))
