"""Which image each client has on its screen, and which weights outlined it.

MONAI Label's clients name an image by its id alone. That id may have gone to another file since it was handed out, and
3D Slicer gives a volume that the user opened whatever id its name was at first, even if that is another case's.
"""

import json
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from calipers.apps.store.studies import REVERSED, ServedCase, Studies
from calipers.apps.store.workspace import ReplacedError, read_cache
from calipers.files import write_bytes

How = Literal["sent", "handed", "named"]

ANYONE = "\0"  # a download does not say who is asking
_KEPT = 300  # of each kind, so that a busy script never pushes out what a person has open
_UPLOAD_TO_SUBMIT_SECONDS = 20.0


class Opening(NamedTuple):
    """What a client means by an id.

    Attributes:
        how: It "sent" the image itself, was "handed" it as the next sample, or "named" it, as a script does.
        content: With `case_id`, where that was at the time, and `reversed`, the image.
        model: With `weights`, what last outlined it for this client.
    """

    how: How
    content: str
    case_id: str = ""
    reversed: bool = False
    model: str = ""
    weights: str = ""


class Openings:
    """By client and id. They outlast a restart."""

    def __init__(self, studies: Studies, path: Path) -> None:
        self._studies, self._path, self._lock = studies, path, threading.RLock()
        rows = read_cache(path).get("openings", [])
        self._open = {(client, sent_id): Opening(*fields) for client, sent_id, *fields in rows}
        self._uploads: dict[str, dict[str, float]] = {}  # each client's since its last label, with their times

    def case(self, sent_id: str, client: str) -> ServedCase:
        """The case that holds the image which the client has under that id.

        Raises:
            ReplacedError: None does, or a script may as well mean the file that has the id now.
        """
        opening = self._open.get((client, sent_id)) or self._open.get((ANYONE, sent_id))
        if opening is None:
            return self._studies.case(sent_id)
        if opening.how == "named":
            case = self._studies.case(sent_id)
            if self._studies.content(case) != opening.content:
                raise ReplacedError.of(sent_id)
            return case
        return replace(self._studies.holding(opening.content, opening.case_id or sent_id), reversed=opening.reversed)

    def drawn_by(self, sent_id: str, client: str) -> dict[str, str]:
        opening = self._open.get((client, sent_id))
        return {"model": opening.model, "weights": opening.weights} if opening and opening.model else {}

    def hand_out(self, case: ServedCase, client: str) -> str:
        """The id to give. It tells the case from an earlier image of its name that someone may still have open."""
        opening, sent_id = self._opening("handed", case), case.id_for_client
        with self._lock:
            others = (each for (_, other_id), each in self._open.items() if other_id == sent_id)
            if any(each.content != opening.content and each.how == "handed" for each in others):
                sent_id = f"{case.id}~{opening.content[:8]}{REVERSED if case.reversed else ''}"
                self._open[ANYONE, sent_id] = opening
            else:
                self._open.pop((ANYONE, sent_id), None)
            self._uploads.pop(client, None)
            self._open.pop((client, sent_id), None)  # its outline has gone with its scene
            self._note(sent_id, client, opening)
        return sent_id

    def downloaded(self, sent_id: str) -> ServedCase:
        """Whoever opens an id again means the image that has it now."""
        if (opening := self._open.get((ANYONE, sent_id))) and opening.how == "handed":
            return self.case(sent_id, ANYONE)
        case = self._studies.case(sent_id)
        opening = self._opening("named", case)
        with self._lock:
            for key, each in list(self._open.items()):
                if key[1] == sent_id and each.content != opening.content and each.how != "sent":
                    del self._open[key]
            self._note(sent_id, ANYONE, opening)
        return case

    def outlining(self, sent_id: str, client: str) -> ServedCase:
        """`case`, but a script that has an image outlined from the start has opened it again."""
        opening = self._open.get((client, sent_id)) or self._open.get((ANYONE, sent_id))
        if opening is None or opening.how == "named":
            self._note(sent_id, client, self._opening("named", self._studies.case(sent_id)))
        return self.case(sent_id, client)

    def outlined(self, sent_id: str, client: str, case: ServedCase, signature: Mapping[str, str]) -> None:
        """Note the weights whose outline the client was given."""
        opening = self._open.get((client, sent_id)) or self._opening("named", case)
        self._note(sent_id, client, opening._replace(model=signature["model"], weights=signature["weights"]))

    def sent(self, name: str, client: str, content: str, case: ServedCase | None = None) -> None:
        """The client has an image of its own under that name. `case` holds it, if any does yet."""
        self._note(name, client, self._opening("sent", case) if case else Opening("sent", content))

    def uploaded(self, name: str, client: str, case: ServedCase) -> None:
        self.sent(name, client, "", case)
        self._uploads.setdefault(client, {})[name] = time.monotonic()

    def follow_upload(self, sent_id: str, client: str, unless: bool) -> None:
        """Slicer's Submit uploads a renamed volume under its new name, and then sends the label under its old one."""
        uploads = self._uploads.pop(client, {})
        if uploads and sent_id not in uploads and not unless:
            name = max(uploads, key=uploads.__getitem__)
            if time.monotonic() - uploads[name] < _UPLOAD_TO_SUBMIT_SECONDS:
                self._note(sent_id, client, self._open[client, name])

    def is_handed(self, sent_id: str, client: str) -> bool:
        return (client, sent_id) in self._open and self._open[client, sent_id].how == "handed"

    def close(self, sent_id: str, client: str) -> None:
        """A script is done with an image once it has submitted it. Slicer still shows it."""
        with self._lock:
            for key in ((client, sent_id), (ANYONE, sent_id)):
                if key in self._open and self._open[key].case_id == sent_id.removesuffix(REVERSED):
                    del self._open[key]
            self._save()

    def _opening(self, how: How, case: ServedCase) -> Opening:
        return Opening(how, self._studies.content(case), case.id, case.reversed)

    def _note(self, sent_id: str, client: str, opening: Opening) -> None:
        with self._lock:
            earlier = self._open.get((client, sent_id))
            if earlier and earlier.content == opening.content and not opening.model:
                opening = opening._replace(model=earlier.model, weights=earlier.weights)
            if opening != earlier:
                others = {key: each for key, each in self._open.items() if key != (client, sent_id)}
                self._open = others | {(client, sent_id): opening}  # at once, since readers take no lock
                self._save()

    def _save(self) -> None:
        for how in get_args(How):
            for key in [key for key, each in self._open.items() if each.how == how][:-_KEPT]:
                del self._open[key]
        write_bytes(self._path, json.dumps({"openings": [[*key, *each] for key, each in self._open.items()]}).encode())
