"""Running jobs on this machine: on threads, which start at once, and in processes if the batch proves long."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import ModuleType

import cv2

from calipers.batch.dispatch import Done, dispatch
from calipers.batch.jobs import Answer, Job, Plan, measure_chunk, measure_job, measure_on_worker
from calipers.machine import core_count, free_memory_bytes
from calipers.runtime.model import Model

_MAX_THREADS = 4  # more would queue for the interpreter's lock
_MAX_GPU_PROCESSES = 8
# Processes are worth starting for this much remaining work. On a GPU, each has to import torch.
_CPU_PROCESSES_PAY_S, _GPU_PROCESSES_PAY_S = 4.0, 40.0
_FIRST_LOOK_S = 1.0
_BUSY_SHARE = 0.7  # threads that keep the cores this busy are as fast as processes, in less memory
_WORKER_BYTES = 250e6
_MAX_EXPANSION = 300  # from a compressed clip's size to its frames and masks in memory
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


@contextmanager
def on_this_machine(plan: Plan, jobs: Sequence[Job]) -> Iterator[Iterator[Done]]:
    """Load the model, and yield the jobs' outcomes as they come."""
    workers = worker_count(plan, jobs)
    model = Model(plan.task, plan.bundle, cores=core_count() // min(workers, _MAX_THREADS), device=plan.device)
    with closing(_run_here(plan, model, deque(jobs), workers)) as outcomes:
        yield outcomes


def worker_count(plan: Plan, jobs: Sequence[Job]) -> int:
    """One a core, if the memory holds that many of the largest input."""
    if len(jobs) < 2:
        return 1
    file_bytes = min(plan.task.peak_file_bytes, _MAX_EXPANSION * max(job.size_bytes for job in jobs))
    return max(1, min(core_count(), len(jobs), int(free_memory_bytes() / (_WORKER_BYTES + file_bytes))))


def _run_here(plan: Plan, model: Model, queue: deque[Job], workers: int) -> Generator[Done, None, None]:
    on_cpu = model.device == "cpu"
    if not any(job.killed_worker for job in queue):  # on a thread, it would end the run
        yield from _on_threads(plan, model, queue, workers)
    if queue:
        with closing(_Processes(plan, min(workers, len(queue), workers if on_cpu else _MAX_GPU_PROCESSES))) as pool:
            yield from dispatch(plan, pool, queue)


def _on_threads(plan: Plan, model: Model, queue: deque[Job], workers: int) -> Iterator[Done]:
    """Leaves in the queue what processes would do sooner."""
    threads = min(workers, _MAX_THREADS)
    if threads == 1:
        while queue:
            job = queue.popleft()
            yield [(job, measure_job(plan, model, job))]
        return
    worth_s = _CPU_PROCESSES_PAY_S if model.device == "cpu" else _GPU_PROCESSES_PAY_S
    warm_at = len(queue) - 3 * threads  # the first files import libraries, and say nothing of the pace
    clocks = 0.0, 0.0

    def processes_pay() -> bool:
        nonlocal clocks
        if len(queue) >= warm_at:
            clocks = time.monotonic(), time.process_time()
            return False
        seconds, cpu_seconds = time.monotonic() - clocks[0], time.process_time() - clocks[1]
        cores_are_idle = workers > threads or cpu_seconds < _BUSY_SHARE * workers * seconds
        return seconds > _FIRST_LOOK_S and cores_are_idle and seconds / (warm_at - len(queue)) * len(queue) > worth_s

    with closing(_Threads(plan, model, threads)) as pool:
        yield from dispatch(plan, pool, queue, processes_pay)


class _Threads:
    chunk_s = 0.03
    crash: type[Exception] = BrokenExecutor

    def __init__(self, plan: Plan, model: Model, count: int) -> None:
        self._plan, self._model, self._count = plan, model, count
        self._executor = ThreadPoolExecutor(count)
        self._opencv_threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # the cores are taken

    def size(self) -> int:
        return self._count

    def submit(self, jobs: Sequence[Job]) -> Future[Answer]:
        return self._executor.submit(measure_chunk, self._plan, self._model, jobs)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        cv2.setNumThreads(self._opencv_threads)


class _Processes:
    crash: type[Exception] = BrokenExecutor

    def __init__(self, plan: Plan, count: int) -> None:
        self._plan, self._count = plan, count
        self._cores_each = core_count() // count
        self.chunk_s = 0.03 + 0.015 * count  # one process hands out all the chunks
        self._executor = self._start()

    def size(self) -> int:
        return self._count

    def submit(self, jobs: Sequence[Job]) -> Future[Answer]:
        try:
            with _plain_children():
                return self._executor.submit(measure_on_worker, self._plan, jobs, self._cores_each)
        except BrokenExecutor:
            self.close()
            self._executor = self._start()
            return self.submit(jobs)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _start(self) -> Executor:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        # Forking is unsafe once ONNX Runtime, OpenCV or CUDA has started threads.
        return ProcessPoolExecutor(self._count, get_context("spawn"), _set_up_process)


@contextmanager
def _plain_children() -> Iterator[None]:
    """A process spawned meanwhile does not run the caller's script again, and its libraries start no threads."""
    main, environment = sys.modules["__main__"], {name: os.environ[name] for name in _ONE_THREAD if name in os.environ}
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(_ONE_THREAD)
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name in _ONE_THREAD:
            del os.environ[name]
        os.environ.update(environment)


def _set_up_process() -> None:
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=end_with_parent, daemon=True).start()
