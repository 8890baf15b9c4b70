"""Choose the next case, and keep it from other annotators for a while."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from calipers.apps.label.scoring import Scores
from calipers.apps.pacs.archive import ArchiveError
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.studies import Case, Studies
from calipers.apps.store.workspace import read_cache
from calipers.errors import CalipersError
from calipers.files import write_json

logger = logging.getLogger(__name__)

LEASE_SECONDS = 3600
_SCORING_WAIT_SECONDS = 10.0


class Leases:
    """Who was handed which case, and when they last worked on it. It outlasts a restart."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._held: dict[str, tuple[str, float]] = read_cache(path)

    def take(self, ranked: list[Case], client: str) -> Case | None:
        """The first free case or, when none is left, the one that this client skipped longest ago.

        Slicer gives everyone the same client name until they change it, so a case is not offered
        again even to the same name while there are others.
        """
        with self._lock:
            now = time.time()
            held = self._held = {key: lease for key, lease in self._held.items() if now - lease[1] < LEASE_SECONDS}
            own = (case for case in ranked if case.id in held and held[case.id][0] == client)
            case = next((case for case in ranked if case.id not in held), None) or min(
                own, key=lambda case: held[case.id][1], default=None
            )
            if case:
                held[case.id] = client, now
                write_json(self._path, held)
            return case

    def renew(self, case: Case) -> None:
        with self._lock:
            if case.id in self._held:
                self._held[case.id] = self._held[case.id][0], time.time()

    def release(self, case: Case) -> None:
        with self._lock:
            if self._held.pop(case.id, None):
                write_json(self._path, self._held)


class Ranked(Strategy):
    """Hands out unlabelled cases in the order that `rank` gives, passing over files that cannot be read."""

    def __init__(
        self,
        description: str,
        rank: Callable[[list[Case]], list[Case]],
        studies: Studies,
        labels: LabelStore,
        leases: Leases,
    ) -> None:
        super().__init__(description)
        self._rank, self._studies, self._labels, self._leases = rank, studies, labels, leases

    def __call__(self, request: Mapping[str, Any], datastore: object = None) -> Case | None:
        self._studies.rescan(now=True)
        cases = self._studies.cases()
        labelled = set(self._labels.labelled(cases))
        ranked = self._rank([case for case in cases if case not in labelled])
        while case := self._leases.take(ranked, request["client_id"]):
            ranked.remove(case)
            try:
                if not self._labels.find(case):  # it may have been submitted while this request waited
                    return self._studies.for_viewer(case)
            except ArchiveError:
                self._leases.release(case)
                raise
            except CalipersError as error:
                logger.warning("Passed over %s", error)
            self._leases.release(case)
        if self._studies.fault:
            raise ArchiveError(self._studies.fault)
        return None


def strategies(studies: Studies, labels: LabelStore, leases: Leases, scores: Scores) -> dict[str, Strategy]:
    def by_uncertainty(cases: list[Case]) -> list[Case]:
        studies.fetch_candidates(cases)
        known = scores.update(_SCORING_WAIT_SECONDS)
        return sorted(cases, key=lambda case: -known.get(case.id, 0.0))

    rankings: dict[str, tuple[str, Callable[[list[Case]], list[Case]]]] = {
        "uncertainty": ("The case that the model is most likely to get wrong", by_uncertainty),
        "random": ("Any unlabelled case", lambda cases: random.sample(cases, len(cases))),
        "first": ("The next unlabelled case in the list", list),
    }
    return {name: Ranked(*ranking, studies, labels, leases) for name, ranking in rankings.items()}
