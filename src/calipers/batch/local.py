"""Running jobs on this machine: on threads, which start at once, or in processes if the batch is large.

A GPU is held by this process alone. The workers decode, measure and write, and send it their networks' inputs.
"""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from calipers import systems
from calipers.batch.dispatch import Done, Pool, dispatch
from calipers.batch.jobs import Answer, Job, Plan, measure_chunk, measure_job, measure_on_worker
from calipers.batch.pace import Pace, least_work_s
from calipers.machine import core_count, free_memory_bytes
from calipers.parallel import thread_pool
from calipers.runtime.model import Model

if TYPE_CHECKING:
    from calipers.runtime.gpu_sharing import SharedGpu

_CHUNK_S = 0.15  # enough stills for a whole group to take turns
_MAX_THREADS = 4  # more would queue for the interpreter's lock
_MAX_WINDOWS_PROCESSES = 60  # Windows waits on 63 handles at most, and a pool has some of its own
_GPU_WORKERS_A_CORE = 2  # one decodes while the other waits for the GPU
_PROCESSES_PAY_S = 5  # the work that repays starting them
_WORKER_BYTES, _TORCH_WORKER_BYTES = 250e6, 1.25e9
_MAX_EXPANSION = 300  # from a compressed clip's size to its frames and masks in memory
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_ENVIRONMENT = {**_ONE_THREAD, "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}  # or it takes a long clip for a leak


@contextmanager
def on_this_machine(plan: Plan, jobs: Sequence[Job]) -> Iterator[Iterator[Done]]:
    """Load the model, so that a bad one is refused before any work, and yield the jobs' outcomes as they come."""
    with closing(_on_each_device(plan, jobs, _load(plan, jobs, plan.device))) as finishing:
        yield finishing


def _load(plan: Plan, jobs: Sequence[Job], device: str | None) -> Model:
    threads = min(worker_count(plan, jobs), _MAX_THREADS)
    return Model(plan.task, plan.bundle, cores=core_count() // threads, device=device)


def _on_each_device(plan: Plan, jobs: Sequence[Job], model: Model) -> Generator[Done, None, None]:
    """Unless a device was named, start on the CPU, and move to a GPU if that pays. Move back if the GPU fails."""
    if plan.device is None:
        pace = Pace(plan.bundle, jobs)
        if not (jobs := (yield from _until(pace.gpu_pays, plan, jobs, model))):
            return
        model = _load(plan, jobs, pace.gpu)
    if model.device != "cpu":
        if not (jobs := (yield from _until(lambda _: model.device == "cpu", plan, jobs, model))):
            return
        model = _load(plan, jobs, "cpu")
    yield from _until(lambda _: False, plan, jobs, model)


def _until(
    is_time: Callable[[Done], bool], plan: Plan, jobs: Sequence[Job], model: Model
) -> Generator[Done, None, list[Job]]:
    """Measure until it is time to move. The jobs that were begun are finished, and the others are returned."""
    queue, left = deque(jobs), list[Job]()
    with _workers(plan, queue, model) as finishing:
        for done in finishing:
            yield done
            if queue and is_time(done):
                left += queue
                queue.clear()
    return left


@contextmanager
def _workers(plan: Plan, queue: deque[Job], model: Model) -> Iterator[Iterator[Done]]:
    workers = worker_count(plan, queue)
    threads = min(workers, _MAX_THREADS)
    on_gpu, has_killer = model.device != "cpu", any(job.killed_worker for job in queue)
    if on_gpu and not model.has_others_steps and (len(queue) > 1 or has_killer):
        from calipers.runtime.gpu_sharing import shared

        count = worker_count(plan, queue, per_core=_GPU_WORKERS_A_CORE)
        with shared(model.gpu) as gpu, _processes(plan, count, gpu) as pool:  # type: ignore[arg-type]
            yield dispatch(plan, pool, queue)
    elif has_killer or (not on_gpu and processes_pay(queue, workers)):  # a killer would take threads down with it
        count = worker_count(plan, queue, worker_bytes=_TORCH_WORKER_BYTES) if model.has_others_steps else workers
        with _processes(plan, count, "cpu") as pool:
            yield dispatch(plan, pool, queue)
    elif threads > 1:
        with thread_pool(threads) as executor:
            pool = Pool(lambda chunk: executor.submit(measure_chunk, plan, model, chunk), lambda: threads, _CHUNK_S)
            yield dispatch(plan, pool, queue)
    else:
        yield _in_turn(plan, queue, model)


def _in_turn(plan: Plan, queue: deque[Job], model: Model) -> Iterator[Done]:
    while queue:
        job = queue.popleft()
        yield [(job, measure_job(plan, model, job))]


def worker_count(plan: Plan, jobs: Sequence[Job], per_core: int = 1, worker_bytes: float = _WORKER_BYTES) -> int:
    """So many a core, if the memory holds that many of the largest input."""
    if len(jobs) < 2:
        return 1
    file_bytes = min(plan.task.peak_file_bytes, _MAX_EXPANSION * max(job.size_bytes for job in jobs))
    count = min(per_core * core_count(), len(jobs), int(free_memory_bytes() / (worker_bytes + file_bytes)))
    return max(1, min(count, _MAX_WINDOWS_PROCESSES) if systems.IS_WINDOWS else count)


def processes_pay(jobs: Sequence[Job], workers: int) -> bool:
    """Whether the jobs are enough to repay starting processes."""
    return workers > 1 and least_work_s(jobs) >= _PROCESSES_PAY_S


@contextmanager
def _processes(plan: Plan, count: int, device: str | SharedGpu) -> Iterator[Pool]:
    """loky's processes are not forks, which would be unsafe here, and yet do not run the caller's script again."""
    from loky import ProcessPoolExecutor

    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count, initializer=_set_up_process, initargs=(os.getpid(),), env=_ENVIRONMENT)

    executor, cores_each = start(), max(1, core_count() // count)

    def submit(jobs: Sequence[Job]) -> Future[Answer]:
        nonlocal executor
        try:
            return executor.submit(measure_on_worker, plan, jobs, cores_each, device)
        except BrokenExecutor:
            executor.shutdown()
            executor = start()
            return submit(jobs)

    try:
        yield Pool(submit, lambda: count, least_chunk_s=_CHUNK_S)
    finally:
        executor.shutdown()


def _set_up_process(parent_id: int) -> None:
    def end_with_parent() -> None:
        if systems.IS_WINDOWS:  # an orphan there keeps its parent's number
            import psutil

            with suppress(psutil.NoSuchProcess):
                psutil.Process(parent_id).wait()
        else:
            while os.getppid() == parent_id:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=end_with_parent, daemon=True).start()
