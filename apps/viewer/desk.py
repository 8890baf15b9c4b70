"""The cases that are open in the viewer, and what the page may do with them."""

import getpass
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal
from weakref import WeakValueDictionary

import cv2
import numpy as np
from cachetools import LRUCache
from fastapi import HTTPException
from pydantic import Field

from calipers.apps.label.editing import shape_of
from calipers.apps.store.studies import CACHE_BYTES, cached_bytes
from calipers.apps.viewer import screen
from calipers.apps.viewer.drafts import Draft, Version, differing
from calipers.apps.viewer.edits import Edit, Place
from calipers.apps.viewer.source import Source
from calipers.core.result import REJECTED

MAX_LISTED = 500
Reply = dict[str, Any]


class Decided(Place):
    """A decision on the draft `revision`. To "save" is to accept it or, if it was edited, to correct it."""

    revision: str = Field(max_length=100)
    action: Literal["save", "reject", "withdraw"]
    person: str = Field(default="", max_length=200)
    note: str = Field(default="", max_length=500)


class Desk:
    """Recent drafts stay in memory, with their steps to undo. Any other is read from the disk again."""

    def __init__(self, source: Source) -> None:
        self.source, self._lock = source, threading.Lock()
        self._case_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._drafts: LRUCache[str, Draft] = LRUCache(CACHE_BYTES, lambda draft: cached_bytes(draft.image, copies=3))

    def about(self) -> Reply:
        task, person = self.source.task, ""
        with suppress(KeyError, OSError):  # an account need not have a name
            person = getpass.getuser()
        shapes = [shape_of(task, label.value) for label in task.segments]
        labels = [
            {"name": label.name, "value": label.value, "colour": label.colour, "shape": shape and shape.kind}
            for label, shape in zip(task.segments, shapes, strict=True)
        ]
        kinds = {"labels": labels, "choices": task.annotation.choices, "isVolume": task.reads_series}
        return {**self.source.about, "task": task.name, "person": person, **kinds}

    def cases(self, text: str, studies: Sequence[str]) -> Reply:
        """The first of those whose name has the text, and counts of them all."""
        cases, is_edited = self.source.cases(studies), Draft.edited_in(self.source.drafts)
        shown = [case for case in cases if text.casefold() in case.name.casefold()]
        return {
            "cases": [{**case._asdict(), "isEdited": is_edited(case.id)} for case in shown[:MAX_LISTED]],
            "unlisted": max(0, len(shown) - MAX_LISTED),
            "total": len(cases),
            "decided": sum(bool(case.decided) for case in cases),
            "toCheck": sum(case.status == "review" and not case.decided for case in cases),
        }

    def open(self, place: Place) -> Reply:
        with self._draft(place.case, afresh=True) as draft:
            return screen.opening(draft, place.view_in(draft.views)) | self._shown(draft, place)

    def picture(self, place: Place, content: str) -> bytes:
        """A slice as a PNG."""
        with self._draft(place.case) as draft:
            if draft.case.content != content:
                raise HTTPException(409, "the picture has changed since it was opened")
            plane = np.ascontiguousarray(place.view_in(draft.views).plane(draft.greys, place.slice))
        return cv2.imencode(".png", plane)[1].tobytes()

    def handles(self, place: Place) -> Reply:
        with self._draft(place.case) as draft:
            return {
                "revision": draft.revision,
                "handles": screen.handles(draft, place.view_in(draft.views), place.slice),
            }

    def edit(self, edit: Edit) -> Reply:
        with self._draft(edit.case, edit.revision) as draft:
            before = draft.version
            edit.apply(draft)
            return self._shown(draft, edit, before)

    def decide(self, decided: Decided, person: str) -> Reply:
        with self._draft(decided.case, decided.revision) as draft:
            before = draft.version
            if decided.action == "withdraw":
                case = self.source.withdraw(draft.case)
            elif decided.action == "reject":
                nothing = draft.work._replace(mask=np.zeros_like(draft.mask), options={})
                case = self.source.save(draft.case, nothing, REJECTED, person, decided.note)
                draft.add(Version.of(nothing))
            else:
                case = self.source.save(draft.case, draft.work, draft.verdict, person, decided.note)
            draft.reopen(case)
            return self._shown(draft, decided, before)

    @contextmanager
    def _draft(self, case_id: str, revision: str | None = None, afresh: bool = False) -> Iterator[Draft]:
        """A case's draft, for this request alone. `afresh` looks at its picture and at what is saved again."""
        with self._lock:
            case_lock = self._case_locks.setdefault(case_id, threading.Lock())
        with case_lock:
            with self._lock:
                draft = self._drafts.get(case_id)
            if draft is None or afresh:
                case = self.source.open(case_id)
                if draft and draft.case.content == case.content:
                    draft.reopen(case)
                else:
                    draft = Draft(self.source, case)
                with self._lock:
                    self._drafts[case_id] = draft
            if revision not in (None, draft.revision):
                raise HTTPException(
                    409, "this case was changed elsewhere, so that was not done; here it is as it stands"
                )
            yield draft

    @staticmethod
    def _shown(draft: Draft, place: Place, before: Version | None = None) -> Reply:
        """All that a page needs which showed `before`, or which has just opened the case."""
        view = place.view_in(draft.views)
        lines = screen.markups(draft, view)
        focus = screen.focus(draft, view, lines)
        index = place.slice if before else focus["slice"]
        return {
            **screen.state(draft),
            **screen.outlines(draft.mask, view, differing(before, draft.version) if before else None),
            "markups": lines,
            "focus": focus,
            "handles": {index: screen.handles(draft, view, index)},
        }
