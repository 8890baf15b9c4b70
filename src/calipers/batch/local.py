"""Running jobs on this machine: on threads, which start at once, or in processes if the batch is large."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager

from calipers.batch.dispatch import Done, Pool, dispatch
from calipers.batch.jobs import Answer, Job, Plan, measure_chunk, measure_job, measure_on_worker
from calipers.machine import core_count, free_memory_bytes
from calipers.parallel import thread_pool
from calipers.runtime.model import Model

_MAX_THREADS = 4  # more would queue for the interpreter's lock
_MAX_GPU_PROCESSES = 8
_FILE_S, _MEGABYTE_S = 0.005, 0.05  # roughly the least core time that an input takes
# The work that repays starting processes. Two threads seldom wait for each other, and on a GPU each imports torch.
_PROCESSES_PAY_S, _TWO_PROCESSES_PAY_S, _GPU_PROCESSES_PAY_S = 10, 600, 100
_WORKER_BYTES = 250e6
_MAX_EXPANSION = 300  # from a compressed clip's size to its frames and masks in memory
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_ENVIRONMENT = {**_ONE_THREAD, "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}  # or it takes a long clip for a leak


@contextmanager
def on_this_machine(plan: Plan, jobs: Sequence[Job]) -> Iterator[Iterator[Done]]:
    """Load the model, so that a bad one is refused before any work, and yield the jobs' outcomes as they come."""
    workers = worker_count(plan, jobs)
    threads = min(workers, _MAX_THREADS)
    model = Model(plan.task, plan.bundle, cores=core_count() // threads, device=plan.device)
    if needs_processes(jobs, workers, model.device):
        with _processes(plan, workers if model.device == "cpu" else min(workers, _MAX_GPU_PROCESSES)) as pool:
            yield dispatch(plan, pool, jobs)
    elif threads > 1:
        with thread_pool(threads) as executor:
            pool = Pool(lambda chunk: executor.submit(measure_chunk, plan, model, chunk), lambda: threads, 0.03)
            yield dispatch(plan, pool, jobs)
    else:
        yield ([(job, measure_job(plan, model, job))] for job in jobs)


def worker_count(plan: Plan, jobs: Sequence[Job]) -> int:
    """One a core, if the memory holds that many of the largest input."""
    if len(jobs) < 2:
        return 1
    file_bytes = min(plan.task.peak_file_bytes, _MAX_EXPANSION * max(job.size_bytes for job in jobs))
    return max(1, min(core_count(), len(jobs), int(free_memory_bytes() / (_WORKER_BYTES + file_bytes))))


def needs_processes(jobs: Sequence[Job], workers: int, device: str) -> bool:
    """Whether the jobs are enough to repay starting processes, or one of them might take a thread's process down."""
    if any(job.killed_worker for job in jobs):
        return True
    work_s = sum(_FILE_S + _MEGABYTE_S * job.size_bytes / 1e6 for job in jobs)
    cpu_pay_s = _PROCESSES_PAY_S if workers > 2 else _TWO_PROCESSES_PAY_S
    return workers > 1 and work_s >= (cpu_pay_s if device == "cpu" else max(cpu_pay_s, _GPU_PROCESSES_PAY_S))


@contextmanager
def _processes(plan: Plan, count: int) -> Iterator[Pool]:
    """loky's processes are not forks, which would be unsafe here, and yet do not run the caller's script again."""
    from loky import ProcessPoolExecutor

    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count, initializer=_set_up_process, initargs=(os.getpid(),), env=_ENVIRONMENT)

    executor, cores_each = start(), core_count() // count

    def submit(jobs: Sequence[Job]) -> Future[Answer]:
        nonlocal executor
        try:
            return executor.submit(measure_on_worker, plan, jobs, cores_each)
        except BrokenExecutor:
            executor.shutdown()
            executor = start()
            return submit(jobs)

    try:
        yield Pool(submit, lambda: count, least_chunk_s=0.06)
    finally:
        executor.shutdown()


def _set_up_process(parent_id: int) -> None:
    import psutil

    def end_with_parent() -> None:
        while (parent := psutil.Process().parent()) and parent.pid == parent_id:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=end_with_parent, daemon=True).start()
