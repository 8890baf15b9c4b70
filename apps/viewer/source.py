"""What the viewer needs of wherever its cases come from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from calipers.apps.label.editing import Prediction
from calipers.core.result import Result
from calipers.core.task import Options, Task


class Listed(NamedTuple):
    """A line of the list of cases. `decided` is empty until a person has."""

    id: str
    name: str
    status: str = ""
    remark: str = ""
    decided: str = ""


class Work(NamedTuple):
    """An outline with its case's own options, and the `model` and `weights` that it started from."""

    mask: np.ndarray
    options: Options
    drawn_by: Mapping[str, str]


class Opened(NamedTuple):
    """A case, as the model and the last person left it.

    Attributes:
        content: Changes when its picture does.
        saved: The person's work, if any has been saved. `saved_as` says by whom, and where it has gone.
        start: A pre-label, to start from in place of the model's outline.
        notice: Something that the person should know before they start.
    """

    id: str
    name: str
    content: str
    prediction: Prediction
    saved: Work | None = None
    saved_as: str = ""
    start: Work | None = None
    notice: str = ""


class Source(Protocol):
    """A results folder, or a server's studies.

    Attributes:
        about: What the page shows for it: its `title`, and whether it is a `review`, `trains` or is an `archive`.
        drafts: The folder for edits that have not been saved.
    """

    task: Task
    about: dict[str, Any]
    drafts: Path

    def cases(self, studies: Sequence[str]) -> list[Listed]:
        """Those of these DICOM studies or, if none is named, all."""

    def next_id(self, after: str, person: str) -> str | None:
        """The case to do next."""

    def open(self, case_id: str) -> Opened: ...

    def measure(self, case: Opened, work: Work) -> Result:
        """The result that saving this would give."""

    def save(self, case: Opened, work: Work, verdict: str, person: str, note: str) -> Opened:
        """Keep a decision, unless the case's picture has changed since it was opened. Returns the case anew."""

    def withdraw(self, case: Opened) -> Opened:
        """Take back what was saved."""
