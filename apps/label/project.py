"""Everything that one server works with: a task, its cases, their labels, and the models that learn from them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from monailabel.config import settings
from monailabel.utils.sessions import Sessions

from calipers.apps.label.clients import Clients
from calipers.apps.label.datastore import Datastore
from calipers.apps.label.inference import infers
from calipers.apps.label.retraining import Retraining
from calipers.apps.label.scoring import UncertaintyScores
from calipers.apps.label.strategies import Leases, strategies
from calipers.apps.pacs.archive import Archive
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.folder_archive import FolderArchive
from calipers.apps.pacs.outbox import Outbox
from calipers.apps.pacs.proxy import Proxy
from calipers.apps.pacs.stored_results import StoredResults
from calipers.apps.pacs.web_archive import WebArchive
from calipers.apps.store.exam_facts import ExamFacts
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.measurements import LabelMeasurements
from calipers.apps.store.model_versions import ModelVersions
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import Workspace, archive_address, digest, fingerprint
from calipers.core.task import Options, Task
from calipers.datasets.submitted import FINAL
from calipers.errors import CalipersError
from calipers.images import Image, SpacingTable, find_inputs
from calipers.tasks import get_task, task_names

_FINE_TUNING_CONFIG = "configs/train_fine_tune.json"


class Project:
    """Each training job builds the project again, so the constructor writes nothing.

    Args:
        studies: A folder, or an archive's address.
        conf: `task` and, optionally, `models` (names or folders, by commas), `spacing`, `spacing_csv`, `exams`,
            `workspace` and `device`.
    """

    def __init__(self, studies: str, conf: Mapping[str, Any]) -> None:
        if not conf.get("task"):
            raise CalipersError(f"name a task with --conf task NAME, one of {', '.join(task_names())}")
        self.task = task = get_task(conf["task"])
        self.name = f"Calipers {task.name}"
        self.workspace = workspace = Workspace.of(studies, task.name, conf.get("workspace"))
        calibrate, calibration_key = _calibration(conf, workspace.studies)
        self.archive: Archive | None = None
        if address := archive_address(studies):
            self.archive = FolderArchive(address) if address.startswith("file:") else WebArchive(address)
            self.studies: Studies = ArchiveStudies(workspace, task, calibrate, self.archive)
        else:
            self.studies = Studies(workspace, task, calibrate)
        self.models = _models(task, conf.get("models"), workspace, conf.get("device"))
        self.default_model = self.models[0]
        self.labels = LabelStore(workspace.labels, self.studies)
        self._facts = ExamFacts(task, self.studies, Path(conf["exams"]) if conf.get("exams") else None)
        self.measurements = LabelMeasurements(
            self.default_model, self.studies, self.labels, self._facts, calibration_key, workspace.state / "figures"
        )
        self.outbox = self.proxy = self.stored_results = None
        if self.archive and isinstance(self.studies, ArchiveStudies):
            self.outbox = Outbox(self.archive, self.studies, task, self.measurements, workspace.state)
            self.proxy = Proxy(self.archive, self.studies, task)
            self.stored_results = StoredResults(self.archive, self.studies, self.proxy)
        self.sessions = Sessions(str(workspace.state / "sessions"))
        self.leases = Leases(workspace.state / "leases.json")
        self.clients = Clients(self.studies, self.labels, self.leases, self.default_model, workspace.state)
        self.datastore = Datastore(self.name, self.studies, self.labels, self.measurements, self.clients)
        self.scores = UncertaintyScores(self.default_model, self.studies, self.labels, workspace.state / "scores")
        self.infers = infers(self.models)
        self.trainers = {
            versions.name: Retraining(versions, self.studies, self.labels)
            for versions in self.models
            if settings.MONAI_LABEL_TASKS_TRAIN and (versions.original.folder / _FINE_TUNING_CONFIG).is_file()
        }
        self.strategies = {}
        if settings.MONAI_LABEL_TASKS_STRATEGY:
            self.strategies = strategies(self.studies, self.labels, self.leases, self.scores)
        self._only_server = FileLock(workspace.state / "server.lock", thread_local=False)

    def open(self) -> None:
        """Claim the folder, find its cases and load the default model."""
        if self._only_server.is_locked:
            return
        self.workspace.studies.mkdir(0o700, parents=True, exist_ok=True)  # an archive's images are for this user alone
        self.workspace.state.mkdir(parents=True, exist_ok=True)
        try:
            self._only_server.acquire(timeout=0)
        except Timeout as error:
            raise CalipersError(f"another {self.task.name} server is already using {self.workspace.studies}") from error
        self.default_model.model()
        self.studies.rescan(now=True)
        if self.studies.fault:
            raise CalipersError(self.studies.fault)
        for case in self.studies.cases()[:1]:
            self._facts.stated(case)  # refuse a bad table now
        for trainer in self.trainers.values():
            if "started" in trainer.stats():
                trainer.conclude()

    def case_showing(self, case_id: str, content: str) -> ServedCase:
        """The case that holds the image which was opened as `case_id`, when `studies.content` was `content`."""
        return self.studies.holding(content, case_id)

    def submit(
        self,
        case: ServedCase,
        tag: str,
        mask: np.ndarray,
        annotator: str,
        drawn_by: Mapping[str, Any] | None,
        options: Options | None = None,
    ) -> dict[str, Any]:
        """Keep a label, measure it, and store a final one in the archive. An empty mask rejects the image.

        Args:
            drawn_by: The `model` and `weights` of the outline that it started from.
            options: The task's own, as plain JSON values. They are kept with the label.
        """
        credit = {**(drawn_by or {}), "annotator": annotator}
        reply = self.measurements.submit(case, tag, mask, credit, options or {})
        if tag != FINAL:
            return reply
        self.leases.release(case)
        with suppress(OSError):  # Windows locks a table that is open in a spreadsheet; the label is safe
            reply["table"] = str(self.measurements.write_table())
        if self.outbox:
            reply |= {"stored": self.outbox.send(case), "unsent": self.outbox.send_unsent()}
        return reply

    def withdraw(self, case: ServedCase, tag: str) -> None:
        """Move a label to its history, and say so in the archive."""
        self.labels.remove(case, tag)
        if tag == FINAL:
            with suppress(OSError):
                self.measurements.write_table()
            if self.outbox:
                self.outbox.send(case)

    def summary(self) -> str:
        status = self.datastore.status()
        lines = [f"{status['total']} cases, {status['completed']} labelled. Labels go in {self.workspace.labels}"]
        if notices := self.labels.notices():
            lines.append(f"{len(notices)} of the labels are set aside, because their images were replaced")
        if self.outbox and (unsent := self.outbox.unsent()):
            lines.append(f"{len(unsent)} of the labels are not in the archive yet; they go with the next submission")
        lines += [f"{versions.name}, on {versions.device}: {versions.current_folder}" for versions in self.models]
        return "\n".join(lines)


def _models(task: Task, names: str | list[str] | None, workspace: Workspace, device: str | None) -> list[ModelVersions]:
    """The named bundles or else the task's default, with those of its others whose weights are installed."""
    if not names:
        default, *others = task.bundles
        names = [default, *(name for name in others if (task.bundle_folder / name / "models/model.pt").is_file())]
    elif isinstance(names, str):  # from --conf
        names = [name.strip() for name in names.split(",")]
    models = [ModelVersions(task, task.bundle(name), workspace.state, device) for name in names]
    if len({versions.name for versions in models}) < len(models):
        raise CalipersError("two of the models have the same name; rename one's folder")
    return models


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
