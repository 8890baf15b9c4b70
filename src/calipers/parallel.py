"""Mapping over threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import cv2

from calipers.machine import core_count

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_THREADS_A_FILE = 8
_cores: ContextVar[int] = ContextVar("cores", default=0)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Within the block, `across_cores` takes that many. Outside any, it takes all."""
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


def across_cores(function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """Like `map`, for the parts of one file, on the cores that it may use."""
    workers = min(len(items), _cores.get() or core_count(), _MOST_THREADS_A_FILE) if len(items) > 1 else 1
    if workers < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items)


def in_slices(count: int, length: int) -> list[slice]:
    """Slices of up to `length` items that cover `count` of them."""
    return [slice(start, start + length) for start in range(0, count, length)]


def map_in_order(function: Callable[[Item], Answer], items: Iterable[Item], workers: int) -> Iterator[Answer]:
    """Like `map` on several threads, with few answers waiting so that memory stays flat."""
    if workers == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[Answer]] = deque()
    with thread_pool(workers) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextmanager
def thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that drop their waiting work at the end. They take the cores, so OpenCV starts none of its own."""
    pool = ThreadPoolExecutor(workers)
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
