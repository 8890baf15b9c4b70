"""Joining the calls that many threads make into few calls of the networks. Needs no torch."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from calipers.runtime.networks import Predict

_MAX_ROWS = 64


class _Kind(NamedTuple):
    """What the calls in one batch share. `shape` is one input's (channels, rows, columns)."""

    predict: Predict
    network: str
    shape: tuple[int, ...]


class _Call(NamedTuple):
    kind: _Kind
    batch: np.ndarray
    answer: Future[list[np.ndarray]]


class Batcher:
    """One thread that runs every call. Those that came while it was busy go together, so no call waits for company.

    It is always the same thread because cuDNN keeps its plans for each thread.

    Args:
        max_pixels: How many pixels the device has the memory for at once. It is asked before each new kind of call.
    """

    def __init__(self, max_pixels: Callable[[], float]) -> None:
        self._waiting: SimpleQueue[_Call | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=(self._waiting, max_pixels), daemon=True)
        self._thread.start()
        weakref.finalize(self, self._waiting.put, None).atexit = False

    def submit(self, predict: Predict, network: str, batch: np.ndarray) -> Future[list[np.ndarray]]:
        """What `predict(network, batch)` gives or raises."""
        if not self._thread.is_alive():
            raise RuntimeError("it cannot be used in a forked process")
        call = _Call(_Kind(predict, network, batch.shape[1:]), batch, Future())
        self._waiting.put(call)
        return call.answer


def _serve(waiting: SimpleQueue[_Call | None], max_pixels: Callable[[], float]) -> None:
    max_rows: dict[tuple[str, tuple[int, ...]], int] = {}
    while _serve_waiting(waiting, max_pixels, max_rows):
        pass


def _serve_waiting(waiting: SimpleQueue[_Call | None], max_pixels: Callable[[], float], max_rows: dict) -> bool:
    """Answer all the calls that have come. Returns False once there can be no more."""
    calls = [waiting.get()]
    while not waiting.empty():
        calls.append(waiting.get())
    by_kind = defaultdict(list)
    for call in filter(None, calls):
        by_kind[call.kind].append(call)
    for kind, alike in by_kind.items():
        try:
            if (key := (kind.network, kind.shape)) not in max_rows:
                fitting = int(np.clip(max_pixels() / np.prod(kind.shape[1:]), 1, _MAX_ROWS))
                max_rows[key] = _power_of_two_from(fitting + 1) // 2
            outputs, max_rows[key] = _in_pieces(kind, np.concatenate([call.batch for call in alike]), max_rows[key])
        except Exception as error:
            for call in alike:
                call.answer.set_exception(error)
            continue
        ends = np.cumsum([len(call.batch) for call in alike])
        for call, end in zip(alike, ends, strict=True):
            call.answer.set_result([output[end - len(call.batch) : end] for output in outputs])
    return all(calls)


def _in_pieces(kind: _Kind, batch: np.ndarray, max_rows: int) -> tuple[list[np.ndarray], int]:
    """The outputs, and how many rows to give at once from now on: fewer if a piece failed, as for lack of memory."""
    pieces = []
    while len(batch):
        piece = batch[:max_rows]
        try:
            pieces.append(_padded_call(kind, piece))
        except Exception:  # cuDNN and cuBLAS report a lack of memory in errors of their own
            if len(piece) == 1:
                raise
            max_rows = _power_of_two_from(len(piece)) // 2
        else:
            batch = batch[len(piece) :]
    return [np.concatenate(parts) for parts in zip(*pieces, strict=True)], max_rows


def _padded_call(kind: _Kind, piece: np.ndarray) -> list[np.ndarray]:
    """cuDNN plans every layer anew for each size of batch, so rows are repeated up to a power of two."""
    rows = _power_of_two_from(len(piece))
    outputs = kind.predict(kind.network, piece if rows == len(piece) else np.resize(piece, (rows, *kind.shape)))
    if any(output.shape[:1] != (rows,) for output in outputs):
        raise ValueError(f"the network {kind.network} does not give one answer for each of its inputs")
    return [output[: len(piece)] for output in outputs]


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()
