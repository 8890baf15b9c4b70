"""Whether the rest of a batch would end sooner on a GPU, judged from its own pace on the CPU.

A file's size says too little of its frames, and so of its networks' work, to judge that before the batch starts.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from calipers.batch.dispatch import Done
from calipers.batch.jobs import Job
from calipers.bundles.bundle import Bundle

if TYPE_CHECKING:
    from calipers.runtime.gpu_record import Checked

_FILE_S, _MEGABYTE_S = 0.005, 0.05
_WATCH_S = 2.0


def least_work_s(jobs: Iterable[Job]) -> float:
    """Roughly the least core time that they take."""
    return sum(_FILE_S + _MEGABYTE_S * job.size_bytes / 1e6 for job in jobs)


class Pace:
    """Watches a batch on the CPU. The clock starts with the first outcomes, once the workers are up."""

    def __init__(self, bundle: Bundle, jobs: Sequence[Job]) -> None:
        self._bundle, self._work_left, self._work_timed = bundle, least_work_s(jobs), 0.0
        self._started: float | None = None

    @property
    def gpu(self) -> str | None:
        """The device that has passed its check with this bundle."""
        return self._record.device if self._record else None

    def gpu_pays(self, done: Done) -> bool:
        """Count these as done, and say whether the GPU would save more time than it takes to start."""
        work = least_work_s(job for job, _ in done)
        self._work_left -= work
        if self._started is None:
            self._started = time.monotonic()
            return False
        self._work_timed += work
        if (elapsed_s := time.monotonic() - self._started) < _WATCH_S or not self._record:
            return False
        left_s = elapsed_s * self._work_left / self._work_timed
        return left_s * self._record.in_cohort.saved_share > self._record.start_s

    @cached_property
    def _record(self) -> Checked | None:
        from calipers.runtime.gpu_record import checked

        return checked(self._bundle)
