"""Score the unlabelled cases by uncertainty, in the background and once for each set of weights."""

import logging
import threading
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from cachetools import cached

from calipers import __version__
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.model_versions import ModelVersions
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import fingerprint, read_cache
from calipers.errors import CalipersError
from calipers.files import write_json
from calipers.images import Image
from calipers.images.finding import input_exists
from calipers.runtime.model import Model

logger = logging.getLogger(__name__)

UNUSABLE = -2.0
NOT_A_TARGET, UNLIKELY_TARGET = -1.0, -0.5  # below a case that has no score yet
_SAVE_EVERY_SECONDS = 5.0


def worth_labelling(image: Image, model: Model) -> float:
    """Higher for an image that the model is likelier to get wrong, and lowest where the structure is clearly absent.

    A whole exam is mostly other planes. One of those is worth a look only if the model is sure of it in a mirror.
    """
    result = model.measure(image)
    if not result.measured:
        mirrored = replace(image, pixels=np.ascontiguousarray(image.pixels[..., ::-1]))
        if (second_look := model.measure(mirrored)).status != "ok":
            return UNLIKELY_TARGET if second_look.measured else NOT_A_TARGET
    return float(model.task.annotation.uncertainty(image, model, result))


class UncertaintyScores:
    """FOLDER/WEIGHTS-VERSION.json maps each case's id to its file's fingerprint and its score."""

    def __init__(self, versions: ModelVersions, studies: Studies, labels: LabelStore, folder: Path) -> None:
        self._versions, self._studies, self._labels, self._folder = versions, studies, labels, folder
        self._table = cached({}, lock=threading.Lock())(lambda weights: read_cache(self._path(weights)))
        self._scoring = threading.Lock()

    def update(self, wait_seconds: float = 0.0) -> dict[str, float]:
        """Start on the cases that lack a score, wait a while for them, and return the present weights' scores."""
        # No daemon: ONNX Runtime aborts the process if the interpreter ends under it.
        worker = threading.Thread(target=self._score_in_turn, name="scoring", daemon=False)
        worker.start()
        worker.join(wait_seconds)
        table = self._table(self._versions.model().weights_id).copy()
        return {case_id: score for case_id, (_, score) in table.items()}

    def _path(self, weights: str) -> Path:
        return self._folder / f"{weights}-{__version__}.json"

    def _score_in_turn(self) -> None:
        with self._scoring:
            if threading.main_thread().is_alive():
                self._score_missing(self._versions.model())

    def _score_missing(self, served: Model) -> None:
        table, cases = self._table(served.weights_id), self._studies.cases()
        labelled = set(self._labels.labelled(cases))
        keys = {case: fingerprint(case.path) for case in cases if case not in labelled and input_exists(case.path)}
        missing = [case for case, key in keys.items() if table.get(case.id, [None])[0] != key]
        if not missing:
            return
        model = Model(served.task, served.bundle, cores=1)  # the other cores are for the annotators
        saved_at = time.monotonic()
        for case in missing:
            table[case.id] = keys[case], self._score(case, model)
            outdated = not threading.main_thread().is_alive() or self._versions.current_folder != served.bundle.folder
            if outdated or case is missing[-1] or time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                write_json(self._path(model.weights_id), table)
                saved_at = time.monotonic()
            if outdated:
                return

    def _score(self, case: ServedCase, model: Model) -> float:
        try:
            read = cache(partial(self._studies.read, case))
            self._studies.contents.of(case.path, read)  # a label may be waiting for these pixels
            return worth_labelling(read(), model)
        except Exception as error:
            logger.warning("%r cannot be scored: %s", case.id, error, exc_info=not isinstance(error, CalipersError))
            return UNUSABLE
