"""Handing jobs out to workers of any kind."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol

from calipers.batch.jobs import WORKER_DIED, Answer, Job, Outcome, Plan, failed
from calipers.errors import CalipersError

Done = list[tuple[Job, Outcome]]

_MAX_CHUNK = 256


class Pool(Protocol):
    """Workers that hold the model.

    Attributes:
        chunk_s: How long a chunk of jobs should take, so that handing it out costs little beside it.
        crash: What a future raises if its worker died.
    """

    chunk_s: float
    crash: type[Exception]

    def size(self) -> int: ...

    def submit(self, jobs: Sequence[Job]) -> Future[Answer]: ...


def dispatch(plan: Plan, pool: Pool, queue: deque[Job], stop: Callable[[], bool] = lambda: False) -> Iterator[Done]:
    """Work through the queue, or until `stop`, with two chunks a worker in flight. Chunks finish in any order."""
    flying: dict[Future[Answer], list[Job]] = {}
    suspects: list[Job] = []
    chunk_size = 1
    while True:
        while queue and len(flying) < 2 * pool.size() and not suspects and not stop():
            share = min(chunk_size, len(queue) // (2 * pool.size()))  # smaller near the end, so that all end together
            chunk = [queue.popleft() for _ in range(max(1, share))]
            flying[pool.submit(chunk)] = chunk
        if not flying and not suspects:
            return
        if not flying:
            yield _alone(plan, pool, suspects.pop())
        for future in wait(flying, timeout=1, return_when=FIRST_COMPLETED).done:
            chunk = flying.pop(future)
            try:
                outcomes, seconds = future.result()
            except pool.crash:
                suspects += chunk
                continue
            chunk_size = min(_MAX_CHUNK, 2 * len(chunk), int(len(chunk) * pool.chunk_s / max(seconds, 1e-6)))
            yield list(zip(chunk, outcomes, strict=True))


def _alone(plan: Plan, pool: Pool, job: Job) -> Done:
    """Tells a file that kills its worker from those that were beside it, and from workers that die anyway."""
    try:
        return [(job, pool.submit([job]).result()[0][0])]
    except pool.crash as error:
        if pool.submit([]).exception():
            raise CalipersError("the workers die as they load the model; is there enough memory?") from error
        return [(job, failed(plan, job, WORKER_DIED))]
