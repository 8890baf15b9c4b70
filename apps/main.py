"""The MONAI Label app for one task."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.utils.sessions import Sessions

from calipers import __version__, upstream
from calipers.apps.label.datastore import Datastore
from calipers.apps.label.inference import ClickRefinement, Measurement, Predictions, Segmentation
from calipers.apps.label.retraining import Retraining
from calipers.apps.label.scoring import Scores
from calipers.apps.label.strategies import Leases, strategies
from calipers.apps.pacs.archive import open_archive
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.dicom_results import DicomResults, Outbox
from calipers.apps.store.labels import FINAL, LabelStore
from calipers.apps.store.measurements import Measurements
from calipers.apps.store.model_versions import ModelVersions
from calipers.apps.store.studies import Case, Studies
from calipers.apps.store.workspace import NotFoundError, Workspace, archive_address, digest, fingerprint
from calipers.apps.viewer.palettes import GreyPalettes
from calipers.bundles.bundle import SHIPPED_FOLDER
from calipers.errors import CalipersError
from calipers.images import Image, SpacingTable, find_inputs
from calipers.tasks import get_task, task_names


class CalipersApp(MONAILabelApp):
    """`conf` holds `task` and, optionally, `models` (names or folders, by commas), `spacing`, `spacing_csv`
    and `workspace`.

    Each training job builds the app again, so the constructor writes nothing.
    """

    def __init__(self, app_dir: str, studies: str, conf: Mapping[str, Any]) -> None:
        if not conf.get("task"):
            raise CalipersError(f"name a task with --conf task NAME, one of {', '.join(task_names())}")
        self.task = get_task(conf["task"])
        self.workspace = Workspace.of(studies, self.task.name, conf.get("workspace"))
        calibrate, calibration_key = _calibration(conf, self.workspace.studies)
        self.archive = open_archive(address) if (address := archive_address(studies)) else None
        source = self.workspace, self.task, calibrate
        self.cases = ArchiveStudies(*source, self.archive) if self.archive else Studies(*source)
        self.label_store = LabelStore(self.workspace.labels)
        self.measurements = Measurements(self.task, self.cases, self.label_store, calibration_key)
        self.dicom_results = DicomResults(self.task, self.cases, self.label_store, self.measurements)
        self.outbox = self.archive and Outbox(self.archive, self.dicom_results, self.cases, self.workspace.state)
        self.palettes = GreyPalettes(self.cases, self.task.modality)
        self.predictions = Predictions(self.task)
        self.served = self._served_models(_listed(conf.get("models")))
        self.leases = Leases(self.workspace.state / "leases.json")
        self.scores = Scores(self.task, self.served[0], self.cases, self.label_store, self.workspace.state / "scores")
        self._only_server = FileLock(self.workspace.state / "server.lock", thread_local=False)
        description = f"Outline and measure: {', '.join(self.task.labels)}"
        super().__init__(
            app_dir, studies, {}, f"Calipers {self.task.name}", description, __version__, [*self.task.labels]
        )
        self._auto_update_scoring = False  # a thread scores, where MONAI Label would start a process each time

    def init_datastore(self) -> Datastore:
        return Datastore(self.name, self.cases, self.label_store, self.measurements)

    def init_infers(self) -> dict[str, InferTask]:
        """Slicer runs the first model on each new case."""
        predictions, default = self.predictions, self.served[0]
        return {served.name: Segmentation(self.task, served, predictions) for served in self.served} | {
            f"{default.name}_clicks": ClickRefinement(self.task, default, predictions),
            "measurements": Measurement(self.task, default, predictions),
        }

    def init_trainers(self) -> dict[str, Retraining]:
        return {served.name: Retraining(self.task, served, self.cases, self.label_store) for served in self.served}

    def init_strategies(self) -> dict[str, Strategy]:
        return strategies(self.cases, self.label_store, self.leases, self.scores)

    def named(self, kind: str, name: str) -> Any:
        """A "model", "trainer" or "strategy"."""
        offered = {"model": self._infers, "trainer": self._trainers, "strategy": self._strategies}[kind]
        if name not in offered:
            raise NotFoundError(f"there is no {kind} {name[:100]!r}; choose from {', '.join(offered)}")
        return offered[name]

    def info(self) -> dict[str, Any]:
        """Clients show the first trainer's progress, so the latest run comes first."""
        info = super().info()
        info["train_stats"] = dict(sorted(info["train_stats"].items(), key=lambda item: -item[1].get("started", 0)))
        return info | ({"unsent": self.outbox.unsent()} if self.outbox else {})

    def submit(self, case: Case, tag: str, mask: np.ndarray, annotator: str, model: str | None) -> dict[str, Any]:
        """Keep a label, measure it, and store a final one in the archive. `model` is the one that it started from."""
        saved = self.label_store.save(
            case, tag, mask[::-1] if case.reversed else mask, self.cases.image(case.as_stored)
        )
        credit = {"annotator": annotator}
        for served in self.served:
            if model in (served.name, f"{served.name}_clicks"):
                credit |= {"model": served.model().bundle.name, "weights": served.model().weights_id}
        reply = {**self.measurements.of(case, tag, credit), "path": str(saved)}
        if tag != FINAL:
            return reply
        self.leases.release(case)
        with suppress(OSError):  # Windows locks a table that is open in a spreadsheet; the label is safe
            reply["table"] = str(self.measurements.write_table())
        if self.outbox:
            reply |= {"stored": self.outbox.send(case), "unsent": self.outbox.send_unsent()}
        return reply

    def prepare(self) -> None:
        """Claim the folder, find its cases and load the default model."""
        if self._only_server.is_locked:
            return
        self.workspace.studies.mkdir(0o700, parents=True, exist_ok=True)  # an archive's images are for this user alone
        self.workspace.state.mkdir(parents=True, exist_ok=True)
        try:
            self._only_server.acquire(timeout=0)
        except Timeout as error:
            raise CalipersError(f"another {self.task.name} server is already using {self.workspace.studies}") from error
        self.served[0].model()
        self.cases.rescan(now=True)
        if self.cases.fault:
            raise CalipersError(self.cases.fault)
        for trainer in self._trainers.values():
            if "started" in trainer.stats():
                trainer.conclude()

    def summary(self) -> str:
        status = self._datastore.status()
        lines = [f"{status['total']} cases, {status['completed']} labelled. Labels go in {self.workspace.labels}"]
        if self.outbox and (unsent := self.outbox.unsent()):
            lines.append(f"{len(unsent)} of the labels are not in the archive yet; they go with the next submission")
        device = self.served[0].model().device
        return "\n".join(lines + [f"{served.name}, on {device}: {served.current_folder}" for served in self.served])

    def on_init_complete(self) -> None:
        """MONAI Label calls this before the first request, however the server was started."""
        from calipers.apps.label.routes import secured_api
        from calipers.apps.server import app

        upstream.let_monai_label_start_jobs()
        upstream.let_monai_label_verify_tokens()
        self.prepare()
        app.middleware_stack = secured_api()
        self.scores.update()

    def _load_sessions(self, load: bool = False) -> Sessions:
        return Sessions(str(self.workspace.state / "sessions"))

    def _served_models(self, names: list[str]) -> list[ModelVersions]:
        default, *others = self.task.bundles
        names = names or [default, *(name for name in others if (SHIPPED_FOLDER / name / "models/model.pt").is_file())]
        served = [ModelVersions(self.task, self.task.bundle(name), self.workspace.state) for name in names]
        if len({model.name for model in served}) < len(served):
            raise CalipersError("two of the models have the same name; rename one's folder")
        return served


def _listed(value: Any) -> list[Any]:
    """`--conf` gives text, and `calipers serve` a list."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else list(value or ())


def _calibration(conf: Mapping[str, Any], studies: Path) -> tuple[Callable[[Image], Image], str]:
    """How images get the user's pixel sizes, and a key that changes with those."""
    if conf.get("spacing") is not None:
        spacing_mm = conf["spacing"].split("x") if isinstance(conf["spacing"], str) else conf["spacing"]
        Image.from_array([[0]], spacing_mm)  # refuse a bad one now
        return lambda image: image.with_spacing(spacing_mm, "given"), digest(spacing_mm)
    if conf.get("spacing_csv"):
        table = SpacingTable(conf["spacing_csv"], find_inputs(studies))
        return table.apply, fingerprint(table.path)
    return lambda image: image, ""
