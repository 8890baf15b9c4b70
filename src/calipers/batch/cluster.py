"""Running jobs on a Dask cluster whose workers share the file system."""

from __future__ import annotations

import socket
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from calipers import __version__
from calipers.batch.dispatch import Done, Pool, dispatch
from calipers.batch.jobs import Answer, Job, Plan, input_stamps, measure_on_worker
from calipers.batch.journal import JOURNAL_NAME
from calipers.errors import CalipersError, errors_about

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_S = 10
_RECOUNT_S = 2.0


@contextmanager
def on_cluster(plan: Plan, jobs: Sequence[Job], address: str) -> Iterator[Iterator[Done]]:
    """Check that a worker can do the work, and yield the jobs' outcomes as they come."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise CalipersError('a cluster needs Dask: in the checkout, run pip install ".[cluster]"') from error
    try:
        get_address_host_port(address)
    except ValueError as error:
        raise CalipersError(f"{address!r} is not a scheduler's address, such as tcp://host:8786") from error
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, RuntimeError) as error:
        raise CalipersError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            pool = _pool(plan, client)
            if not client.nthreads():
                print(f"Waiting for workers to join {address}…", file=sys.stderr)
            pool.submit([]).result()
            yield dispatch(plan, pool, deque(jobs))
        except ImportError as error:
            raise CalipersError(f"install Calipers {__version__} on the scheduler and every worker: {error}") from error
        except (CancelledError, Exception) as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise CalipersError(f"the scheduler at {address} was lost; repeat the command to resume") from error


def _pool(plan: Plan, client: Client) -> Pool:
    from distributed import KilledWorker

    executor = client.get_executor(pure=False)

    @lru_cache(maxsize=1)
    def threads_in(period: float) -> int:
        return max(1, sum(client.nthreads().values()))

    def submit(jobs: Sequence[Job]) -> Future[Answer]:
        return executor.submit(partial(_measure_there, plan, jobs))  # in which Dask does not search for its own tasks

    return Pool(submit, lambda: threads_in(time.monotonic() // _RECOUNT_S), least_chunk_s=0.25, crash=KilledWorker)


def _measure_there(plan: Plan, jobs: Sequence[Job]) -> Answer:
    with errors_about(f"the worker on {socket.gethostname()}"):
        if plan.version != __version__:
            raise CalipersError(f"it has Calipers {__version__}, and this is {plan.version}; install the same on both")
        unseen = [] if (plan.out / JOURNAL_NAME).exists() else [plan.out]
        for job in jobs:
            if job.size_bytes != sum(stamp[0] for stamp in input_stamps(plan.working_folder / job.file)):
                unseen.append(plan.working_folder / job.file)
        if unseen:
            raise CalipersError(f"it cannot see {unseen[0]}; workers need the inputs and the output at the same paths")
        return measure_on_worker(plan, jobs)
