"""The cases of a results folder, for `calipers review`."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from calipers.apps.label.editing import Prediction
from calipers.apps.store.workspace import NotFoundError, digest, readable
from calipers.apps.viewer.source import Listed, Opened, Work
from calipers.batch.corrections import stands_as_it_is
from calipers.batch.jobs import Outcome, input_stamps
from calipers.batch.review import Review
from calipers.core.result import ACCEPTED, Result
from calipers.errors import CalipersError


class ReviewedCases:
    """A `Source`. A case's id is a digest of its outputs' name, since a file's name need not be text."""

    def __init__(self, review: Review) -> None:
        self._review, self._lock = review, threading.RLock()
        self._stems = {digest(stem): stem for stem in review.outcomes}
        self._predicted = lru_cache(2)(self._predict)
        self.task, self.drafts = review.task, review.out / ".calipers-drafts"
        self.about = {"title": review.out.name, "review": True}

    def cases(self, studies: Sequence[str]) -> list[Listed]:
        return [*map(self._listed, self._stems)]

    def next_id(self, after: str, person: str) -> str | None:
        """The next in the list that nobody has decided, going round. A file that gave an error is passed over."""
        cases = self.cases(())
        start = next((index + 1 for index, case in enumerate(cases) if case.id == after), 0)
        waiting = (case.id for case in cases[start:] + cases[:start] if not case.decided and case.status != "error")
        return next((case_id for case_id in waiting if case_id != after), None)

    def open(self, case_id: str) -> Opened:
        if (stem := self._stems.get(case_id)) is None:
            raise NotFoundError("these results have no such case")
        with self._lock:
            outcome = self._review.outcomes[stem]
            prediction, content = self._predicted(stem, digest(input_stamps(Path(outcome.row["file"]))))
            case = Opened(case_id, readable(self._review.name(stem)), content, prediction)
            case = case._replace(
                notice=outcome.reason if outcome.status == "error" else self._review.exam_doubt(outcome)
            )
            try:
                kept = self._review.kept(stem, prediction.image, content)
            except CalipersError:
                if outcome.status != "error":  # or else the notice says what is wrong with its mask
                    raise
                kept = None
        if kept is None:
            return case
        return case._replace(saved=Work(kept.mask, kept.options, kept.drawn_by), saved_as=kept.credit)

    def measure(self, case: Opened, work: Work) -> Result:
        modelled, options = case.prediction.result, self.task.checked_options(work.options)
        is_models = all(getattr(modelled, name, None) == value for name, value in options.items())
        result = modelled
        if not (is_models and stands_as_it_is(modelled, work.mask)):
            result = self._review.model.measure_mask(
                case.prediction.image, work.mask, **{**self._review.plan.options, **options}
            )
        return self._review.in_its_exam(self._stems[case.id], result)

    def save(self, case: Opened, work: Work, verdict: str, person: str, note: str) -> Opened:
        if not person:
            raise CalipersError("enter your name first: the results say who decided")
        drawn_by = work.drawn_by
        if verdict == ACCEPTED:  # it is this model's very outline
            drawn_by = {"model": case.prediction.model.bundle.name, "weights": case.prediction.model.weights_id}
        with self._lock:
            stem = self._stems[case.id]
            self._review.decide(
                stem, case.content, work.mask, verdict=verdict, by=person, note=note, options=work.options, **drawn_by
            )
        return self.open(case.id)

    def withdraw(self, case: Opened) -> Opened:
        with self._lock:
            self._review.withdraw(self._stems[case.id])
        return self.open(case.id)

    def _predict(self, stem: str, stamps: str) -> tuple[Prediction, str]:
        image, content = self._review.read(stem)
        model = self._review.model
        return Prediction(image, model, model.measure(image, **self._review.plan.options)), content

    def _notice(self, outcome: Outcome, modelled: Result) -> str:
        """What the tables hold against a case, and its picture alone does not show."""
        is_doubted_in_its_exam = outcome.status == "review" and modelled.status == "ok" and not outcome.corrections
        return (
            outcome.reason if outcome.status == "error" or is_doubted_in_its_exam else self._review.exam_doubt(outcome)
        )

    def _listed(self, case_id: str) -> Listed:
        stem = self._stems[case_id]
        outcome = self._review.outcomes[stem]
        decided = outcome.row["decision"] or ("corrected" if outcome.corrections else "")
        if not decided and (doubt := self._review.exam_doubt(outcome)):
            return Listed(case_id, readable(self._review.name(stem)), "review", doubt)
        return Listed(
            case_id, readable(self._review.name(stem)), outcome.status, outcome.reason or outcome.headline, decided
        )
