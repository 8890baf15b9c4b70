"""The cases of `calipers serve`, from a folder or from an archive."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Response
from monailabel.config import settings
from monailabel.endpoints.user.auth import User

from calipers.apps.label import editing
from calipers.apps.label.access import ANNOTATOR, USER, current_project
from calipers.apps.label.project import Project
from calipers.apps.pacs.archive import ArchiveError
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.store.studies import ServedCase
from calipers.apps.viewer import screen
from calipers.apps.viewer.desk import Desk
from calipers.apps.viewer.edits import Place
from calipers.apps.viewer.routes import PATH, reply, viewer_routes
from calipers.apps.viewer.source import Listed, Opened, Work
from calipers.apps.viewer.views import views_of
from calipers.core.result import Result
from calipers.datasets.submitted import FINAL
from calipers.errors import CalipersError

_PRE_LABEL = "original"


class ServedCases:
    """A `Source`."""

    def __init__(self, project: Project) -> None:
        self._project, self.task, self.drafts = project, project.task, project.workspace.state / "drafts"
        trains = project.default_model.name in project.trainers
        self.about = {"title": self.task.name, "trains": trains, "archive": project.archive is not None}

    def cases(self, studies: Sequence[str]) -> list[Listed]:
        served = self._project.studies
        if studies and isinstance(served, ArchiveStudies):
            cases = [served.case(uid) for study in studies for uid in served.listed_in(study, now=True)]
        else:
            served.rescan()
            cases = served.cases()
        labelled = set(self._project.labels.labelled(cases))
        return [
            Listed(case.id, self._project.studies.title(case), decided="submitted" if case in labelled else "")
            for case in cases
        ]

    def next_id(self, after: str, person: str) -> str | None:
        if (strategy := self._project.strategies.get("uncertainty")) is None:
            raise CalipersError("this server does not choose cases; pick one from the list")
        case = strategy({"client_id": person})
        return case.id if case and case.id != after else None

    def open(self, case_id: str) -> Opened:
        project, case = self._project, self._project.studies.case(case_id).as_stored
        image = project.studies.image(case)
        prediction = editing.predict(image, project.default_model.model())
        content, notice = project.studies.content(case), project.labels.notice(case)
        opened = Opened(case_id, self._project.studies.title(case), content, prediction, notice=notice)
        if project.labels.find(case):
            saved = self._label(case, FINAL)
            return opened._replace(saved=saved, saved_as=self._saved_as(case, saved))
        project.leases.take([case], "")
        return opened._replace(start=self._label(case, _PRE_LABEL)) if project.labels.find(case, _PRE_LABEL) else opened

    def measure(self, case: Opened, work: Work) -> Result:
        served = self._showing(case)
        self._project.leases.renew(served)
        return self._project.measurements.measure(served, work.mask, work.options)

    def save(self, case: Opened, work: Work, verdict: str, person: str, note: str) -> Opened:
        mask, submit = work.mask.copy(), self._project.submit  # the store keeps it, and the draft goes on changing
        return self._after(case, lambda served: submit(served, FINAL, mask, person, work.drawn_by, work.options))

    def withdraw(self, case: Opened) -> Opened:
        return self._after(case, lambda served: self._project.withdraw(served, FINAL))

    def _after(self, case: Opened, change: Callable[[ServedCase], object]) -> Opened:
        """The archive is told last, so a label is safe even if that fails."""
        served = self._showing(case)
        try:
            change(served)
        except ArchiveError as error:
            return self.open(served.id)._replace(notice=str(error))
        return self.open(served.id)

    def _showing(self, case: Opened) -> ServedCase:
        return self._project.case_showing(case.id, case.content).as_stored

    def _label(self, case: ServedCase, tag: str) -> Work:
        measurements = self._project.measurements
        drawn_by = {name: measurements.of(case, tag)[name] for name in ("model", "weights")}
        return Work(measurements.measured(case, tag).mask, measurements.options(case, tag), drawn_by)

    def _saved_as(self, case: ServedCase, saved: Work) -> str:
        annotator, outbox = self._project.measurements.of(case)["annotator"], self._project.outbox
        words = ("submitted" if saved.mask.any() else "rejected") + (f" by {annotator}" if annotator else "")
        if outbox and case.id in outbox.unsent():
            return f"{words}, but not in the archive yet"
        return f"{words}, and in the archive" if outbox and saved.mask.any() else words


@cache
def _desk_of(project: Project) -> Desk:
    return Desk(ServedCases(project))


def current_desk() -> Desk:
    return _desk_of(current_project())


def _login(user: User = ANNOTATOR) -> str | None:
    return user.username if settings.MONAI_LABEL_AUTH_ENABLE else None


router = APIRouter(dependencies=[USER])
router.include_router(viewer_routes(current_desk, _login))


@router.get(f"{PATH}stored")
def stored(place: Annotated[Place, Depends()]) -> Response:
    """The archive's latest result for a case, or null."""
    project = current_project()
    case = project.studies.case(place.case).as_stored
    if not (result := project.stored_results and project.stored_results.of(case)):
        return reply(None)
    image = project.studies.image(case)
    mask = np.zeros(image.pixels.shape, np.uint8) if result.mask is None else result.mask
    runs = screen.outlines(mask, place.view_in(views_of(image, project.task.reads_series)))["runs"]
    index = place.slice if place.slice in runs or not runs else sorted(runs)[len(runs) // 2]
    date = "-".join([result.date[:4], result.date[4:6], result.date[6:]])
    return reply({"runs": runs, "slice": index, "lines": result.lines, "date": date, "isStanding": bool(runs)})


@router.get(f"{PATH}stored-case")
def stored_case(studies: str, series: str) -> Response:
    """The case that one of our stored series is about."""
    results = current_project().stored_results
    return reply({"id": results and results.case_of(studies.partition(",")[0], series)})
