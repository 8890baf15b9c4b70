"""Start and follow training jobs, one at a time, in MONAI Label's own list of tasks."""

import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException
from monailabel.utils.async_tasks import utils as background

from calipers.apps.label.retraining import Retraining, TrainOptions

_START_SECONDS = 5.0
_lock = threading.Lock()


def start(name: str, trainer: Retraining, options: TrainOptions) -> dict[str, Any]:
    def finish(job: dict[str, Any]) -> None:
        job["details"].append(trainer.conclude())
        job["concluded"] = True
        print(f"Training {name}: {job['details'][-1]}", flush=True)

    with _lock:
        if any(not job.get("concluded") for job in background.tasks("train")):
            raise HTTPException(429, "a model is being trained; wait for it, or stop it first")
        if options.action == "roll back":
            now = time.strftime("%Y-%m-%d %H:%M:%S")
            job: dict[str, Any] = {"id": str(uuid.uuid4()), "status": "DONE", "start_ts": now, "end_ts": now}
            job |= {"details": [trainer.roll_back()], "concluded": True}
            background.background_tasks.setdefault("train", []).append(job)
            return job
        trainer.begin()
        job = background.run_background_task({"model": name, **options.model_dump()}, "train", finish)
        _wait_until(lambda: "details" in job)
        job["details"].append("Starting")  # Slicer shows the last line, and fails if there is none
        return _shown(job)


def stop() -> dict[str, Any] | None:
    with _lock:
        job = background.stop_background_task("train")
        if job:
            _wait_until(lambda: job.get("concluded"))
        return job and _shown(job)


def status(all: bool = False, check_if_running: bool = False) -> Any:
    """The latest job, or `all` of them. The arguments are named by MONAI Label's clients."""
    jobs = [_shown(job) for job in background.tasks("train")]
    if not jobs or (check_if_running and jobs[-1]["status"] != "RUNNING"):
        raise HTTPException(404, "no model is being trained")
    return jobs if all and not check_if_running else jobs[-1]


def _shown(job: dict[str, Any]) -> dict[str, Any]:
    """A job counts as running until its last line says how it ended."""
    concluded = job.get("concluded")
    return {**job, "details": list(job.get("details", ())), "status": job["status"] if concluded else "RUNNING"}


def _wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
