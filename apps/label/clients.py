"""The annotation loop for MONAI Label's clients, which name an image by an id and say little else."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from calipers.apps.label.editing import predict
from calipers.apps.label.inference import InferOptions, InferRequest, OfferedModel
from calipers.apps.label.openings import ANYONE, Openings
from calipers.apps.label.screens import Screen, Screens
from calipers.apps.label.strategies import Leases
from calipers.apps.label.uploads import is_from_slicer
from calipers.apps.store.labels import ORIGINAL, LabelStore
from calipers.apps.store.model_versions import ModelVersions, signature
from calipers.apps.store.recognising import as_sent, cases_with_pixels_of
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError
from calipers.errors import CalipersError
from calipers.images import Image, read_image
from calipers.images.content import pixel_checksum
from calipers.images.masks import Segment, read_mask

_RECENT = 100


class Clients:
    """Knows what each client has open, so that its clicks and its label go to that image.

    Attributes:
        just_handed: The clients, by id, that were handed a case and have not yet asked for its pre-label.
    """

    def __init__(self, studies: Studies, labels: LabelStore, leases: Leases, model: ModelVersions, state: Path) -> None:
        self._studies, self._labels, self._leases, self._model = studies, labels, leases, model
        self.openings, self._screens = Openings(studies, state / "openings.json"), Screens()
        self.just_handed: dict[str, str] = {}
        self._sessions: LRUCache = LRUCache(_RECENT)

    def hand_out(self, case: ServedCase, client: str) -> dict[str, str]:
        """The id, and the file to open. Without a checksum, Slicer reuses any earlier download of the same name."""
        sent_id, view = self.openings.hand_out(case, client), self._studies.view(case)
        self.just_handed = dict([*self.just_handed.items(), (sent_id, client)][-_RECENT:])
        self._screen(sent_id, client, case).outlined(None)
        return {"id": sent_id, "path": str(view), "checksum": f"SHA256:{hashlib.sha256(view.read_bytes()).hexdigest()}"}

    def pre_label(self, sent_id: str) -> Path:
        """The user's own, on the very grid of the client's image. Slicer opens one with each case, whatever its
        settings, so the model's outline stands in where a case that was just handed out has none.
        """
        client = self.just_handed.pop(sent_id, ANYONE)
        case = self.openings.case(sent_id, client)
        image, labels = self._studies.image(case.as_stored), self._model.task.labels
        if label := self._labels.find(case, ORIGINAL):
            try:
                mask = read_mask(label.path, image, labels)
            except CalipersError:  # a script may give it an identity for a grid, and a person is about to look at it
                mask = read_mask(label.path, replace(image, oriented=False, turned=False), labels)
            mask = mask[::-1].copy() if case.reversed else mask
        elif client != ANYONE:
            prediction = predict(self._studies.image(case), self._model.model())
            mask = prediction.mask
            self.openings.outlined(sent_id, client, case, signature(prediction.model))
        else:
            raise NotFoundError(f"{sent_id} has no label tagged {ORIGINAL}")
        if client != ANYONE:
            self._screen(sent_id, client, case).outlined(mask)
        return self._studies.mask_view(case, mask)

    def infer(
        self, model: OfferedModel, sent_id: str, client: str, session: Path | None, options: InferOptions, label: Any
    ) -> tuple[str, dict[str, Any]]:
        """Run a model on what the client has open: the image of a `session`, or else a case."""
        if session:
            case = self._session_case(sent_id, client, session)
        else:
            case = (self.openings.outlining if model.outlines else self.openings.case)(sent_id, client)
            self._leases.renew(case)
        request = InferRequest(self._studies.image(case), options, label, self._screen(sent_id, client, case))
        path, reply = model(request)
        is_known = not session or is_from_slicer(session)
        # Clicks on a mask that a model drew earlier leave it that model's.
        if is_known and "weights" in reply and (model.outlines or not self.openings.drawn_by(sent_id, client)):
            self.openings.outlined(sent_id, client, case, reply)
        return path, reply

    def upload(self, name: str, client: str, file: Path) -> ServedCase:
        """Keep an image, unless it is a case already. Slicer's gets a free id, since it cannot change its mind."""
        sent = read_image(file)
        if not is_from_slicer(file):
            same = cases_with_pixels_of(self._studies, sent, name, under_any_name=False)
            return next(same, None) or self._studies.add(name, file)
        case = self._recognised(sent, name)
        if case is None:
            case = self._studies.for_viewer(self._studies.add(self._studies.free_id(name), file))
        self.openings.uploaded(name, client, case)
        return case

    def label(
        self, sent_id: str, client: str, file: Path, segments: Sequence[Segment]
    ) -> tuple[ServedCase, Any, Mapping[str, str]]:
        """The case that a submitted file is for, its mask, and the weights that it started from."""
        if is_from_slicer(file) and segments:
            is_next_sample = self.openings.is_handed(sent_id, client) and self._leases.holds(sent_id, client)
            self.openings.follow_upload(sent_id, client, unless=is_next_sample)
        case = self.openings.case(sent_id, client)
        mask = read_mask(file, self._studies.image(case), self._model.task.labels, segments)
        drawn_by = self.openings.drawn_by(sent_id, client)
        self.just_handed.pop(sent_id, None)
        if is_from_slicer(file):
            self._screen(sent_id, client, case).seen(mask)
        else:
            self.openings.close(sent_id, client)
        return case, mask, drawn_by

    def _session_case(self, name: str, client: str, file: Path) -> ServedCase:
        """Slicer's copy has lost an ultrasound's calibration, so the case that it was opened from is looked for."""
        own = ServedCase("the session's image", file)
        if not is_from_slicer(file):
            return own
        if file not in self._sessions:
            sent = self._studies.image(own)
            case = self._recognised(sent, name)
            self.openings.sent(name, client, pixel_checksum(sent), case)
            self._sessions[file] = None if case else self._studies.for_viewer(own)
        return self._sessions[file] or self.openings.case(name, client)

    def _recognised(self, sent: Image, name: str) -> ServedCase | None:
        same = cases_with_pixels_of(self._studies, sent, name, under_any_name=True)
        return next(filter(None, (as_sent(self._studies, case, sent) for case in same)), None)

    def _screen(self, sent_id: str, client: str, case: ServedCase) -> Screen:
        key = sent_id, client, self._studies.content(case), case.reversed
        return self._screens.of(key, self._studies.image(case).pixels.size)
