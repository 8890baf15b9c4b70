"""Start and follow training jobs, one at a time, in MONAI Label's own list of tasks."""

import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException
from monailabel.utils.async_tasks import utils as background

from calipers.apps.label.project import Project
from calipers.apps.label.retraining import ROLL_BACK, Retraining, TrainOptions
from calipers.apps.store.model_versions import signature

_START_SECONDS = 5.0
_SLICER_LOOKS_WITHIN_SECONDS = 3.0
_lock = threading.Lock()


def start(name: str, trainer: Retraining, options: TrainOptions) -> dict[str, Any]:
    def finish(job: dict[str, Any]) -> None:
        job["details"].append(trainer.conclude())
        job["concluded"] = True
        print(f"Training {name}: {job['details'][-1]}", flush=True)

    with _lock:
        if _is_running():
            raise HTTPException(429, "a model is being trained; wait for it, or stop it first")
        if trainer.is_roll_back(options.action):
            now = time.strftime("%Y-%m-%d %H:%M:%S")
            job: dict[str, Any] = {"id": str(uuid.uuid4()), "status": "DONE", "start_ts": now, "end_ts": now}
            job |= {"details": [trainer.roll_back()], "concluded": True}
            if options.action != ROLL_BACK:  # Slicer shows the outcome only of a job that it has seen running
                job["shown_running_until"] = time.time() + _SLICER_LOOKS_WITHIN_SECONDS
            background.background_tasks.setdefault("train", []).append(job)
            return _shown(job)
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


def state(project: Project) -> dict[str, Any]:
    """The default model's training, and the weights in use. `message` is the last verdict, which outlasts a restart."""
    versions, trainer = project.default_model, project.trainers.get(project.default_model.name)
    stats, running = trainer.stats() if trainer else {}, _is_running()
    return {
        "running": running,
        "progress": stats.get("epoch", 0) / stats.get("total_epochs", 1) if running else 0.0,
        "message": stats.get("message", ""),
        "adopted": stats.get("adopted", False),
        "can_train": trainer is not None,
        "can_roll_back": not running and versions.current_folder != versions.original.folder,
        **signature(versions.model()),
    }


def _is_running() -> bool:
    return any(not job.get("concluded") for job in background.tasks("train"))


def _shown(job: dict[str, Any]) -> dict[str, Any]:
    """A job counts as running until its last line says how it ended."""
    concluded = job.get("concluded") and time.time() > job.get("shown_running_until", 0)
    return {**job, "details": list(job.get("details", ())), "status": job["status"] if concluded else "RUNNING"}


def _wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
