"""Choose the next case, and keep it from other annotators for a while."""

import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from calipers.apps.label.scoring import UncertaintyScores
from calipers.apps.pacs.archive import ArchiveError, UnavailableError
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.studies import REVERSED, ServedCase, Studies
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

    def take(self, ranked: list[ServedCase], client: str) -> ServedCase | None:
        """The first free case or, when none is left, the one that this client skipped longest ago.

        Slicer gives everyone the same client name until they change it, so a case is not offered
        again even to the same name while there are others.
        """
        with self._lock:
            now = time.time()
            self._held = {key: lease for key, lease in self._held.items() if now - lease[1] < LEASE_SECONDS}
            case = next((case for case in ranked if case.id not in self._held), None)
            if case is None:
                own = [case for case in ranked if self._held[case.id][0] == client]
                case = min(own, key=lambda case: self._held[case.id][1], default=None)
            if case:
                self._held[case.id] = client, now
                write_json(self._path, self._held)
            return case

    def holds(self, sent_id: str, client: str) -> bool:
        holder, since = self._held.get(sent_id.removesuffix(REVERSED), (None, 0.0))
        return holder == client and time.time() - since < LEASE_SECONDS

    def renew(self, case: ServedCase) -> None:
        with self._lock:
            if case.id in self._held:
                self._held[case.id] = self._held[case.id][0], time.time()

    def release(self, case: ServedCase) -> None:
        with self._lock:
            if self._held.pop(case.id, None):
                write_json(self._path, self._held)


@dataclass
class Ranked(Strategy):
    """Hands out unlabelled cases in the order that `rank` gives, passing over files that cannot be read."""

    studies: Studies
    labels: LabelStore
    leases: Leases
    description: str
    rank: Callable[[list[ServedCase]], list[ServedCase]]

    def __call__(self, request: Mapping[str, Any], datastore: object = None) -> ServedCase | None:
        self.studies.rescan(now=True)
        cases = self.studies.cases()
        labelled = set(self.labels.labelled(cases))
        ranked = self.rank([case for case in cases if case not in labelled])
        while case := self.leases.take(ranked, request["client_id"]):
            ranked.remove(case)
            try:
                if not self.labels.find(case):  # it may have been submitted while this request waited
                    return self.studies.for_viewer(case)
            except UnavailableError:
                self.leases.release(case)
                raise
            except CalipersError as error:
                logger.warning("Passed over %s", error)
            self.leases.release(case)
        if self.studies.fault:
            raise ArchiveError(self.studies.fault)
        return None


def strategies(studies: Studies, labels: LabelStore, leases: Leases, scores: UncertaintyScores) -> dict[str, Strategy]:
    def by_uncertainty(cases: list[ServedCase]) -> list[ServedCase]:
        studies.fetch_candidates(cases)
        known = scores.update(_SCORING_WAIT_SECONDS)
        return sorted(cases, key=lambda case: -known.get(case.id, 0.0))

    ranked = partial(Ranked, studies, labels, leases)
    return {
        "uncertainty": ranked("The case that the model is most likely to get wrong", by_uncertainty),
        "random": ranked("Any unlabelled case", lambda cases: random.sample(cases, len(cases))),
        "first": ranked("The next unlabelled case in the list", list),
    }
