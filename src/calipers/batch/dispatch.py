"""Handing jobs out to workers of any kind."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import NamedTuple

from calipers.batch.jobs import Answer, Job, Outcome, Plan, failed
from calipers.errors import CalipersError

Done = list[tuple[Job, Outcome]]

_MAX_CHUNK = 256
_CHUNKS_A_SECOND = 100  # what one process, or a cluster's scheduler, hands out with ease


class Pool(NamedTuple):
    """Workers that hold the model.

    Attributes:
        size: Counts the workers that there are now.
        least_chunk_s: How long a chunk of jobs should take, so that handing it out costs little beside it.
        crash: What a future raises if its worker died.
    """

    submit: Callable[[Sequence[Job]], Future[Answer]]
    size: Callable[[], int]
    least_chunk_s: float
    crash: type[Exception] = BrokenExecutor


def dispatch(plan: Plan, pool: Pool, queue: deque[Job]) -> Iterator[Done]:
    """Work through the jobs with two chunks a worker in flight. Chunks finish in any order.

    The caller may take back those that are still in the `queue`.
    """
    chunk_size = 1
    flying: dict[Future[Answer], list[Job]] = {}
    suspects: list[Job] = []
    while queue or flying or suspects:
        while queue and len(flying) < 2 * pool.size() and not suspects:
            share = min(chunk_size, len(queue) // (2 * pool.size()))  # smaller near the end, so that all end together
            chunk = [queue.popleft() for _ in range(max(1, share))]
            flying[pool.submit(chunk)] = chunk
        if not flying:
            yield _alone(plan, pool, suspects.pop())
        for future in wait(flying, timeout=1, return_when=FIRST_COMPLETED).done:
            chunk = flying.pop(future)
            try:
                outcomes, seconds = future.result()
            except pool.crash:
                suspects += chunk
                continue
            chunk_s = max(pool.least_chunk_s, pool.size() / _CHUNKS_A_SECOND)
            chunk_size = min(_MAX_CHUNK, 2 * len(chunk), int(len(chunk) * chunk_s / max(seconds, 1e-6)))
            yield list(zip(chunk, outcomes, strict=True))


def _alone(plan: Plan, pool: Pool, job: Job) -> Done:
    """Run one job by itself, to tell a file that kills its worker from those that were beside it."""
    try:
        return [(job, pool.submit([job]).result()[0][0])]
    except pool.crash as error:
        if pool.submit([]).exception():
            raise CalipersError("the workers die as they load the model; is there enough memory?") from error
        outcome = failed(plan, job, "its worker died, perhaps for lack of memory")
        return [(job, replace(outcome, killed_worker=True))]
