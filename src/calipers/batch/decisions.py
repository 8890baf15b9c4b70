"""What a person decided about a case in `calipers review`."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from calipers.core.result import ACCEPTED, CORRECTED, REJECTED, Result
from calipers.core.task import Options


class Decision(NamedTuple):
    """The journal keeps it for as long as its mask is in masks/. A rejected case's mask is empty.

    Attributes:
        verdict: "accepted" for the model's own outline, "corrected" or "rejected".
        at: When, in ISO 8601.
        options: The task's options for this case alone, such as a clip's beats.
        note: Why it was rejected.
        model: With `weights`, what the person started from.
        input: With `mask`, the fingerprints of the input and of the mask's values.
    """

    verdict: str
    by: str
    at: str
    input: str
    mask: str
    options: Options
    note: str = ""
    model: str = ""
    weights: str = ""

    def credit(self, result: Result) -> Result:
        """The result of its mask, saying who decided."""
        if self.verdict == REJECTED:
            result = replace(result, status="declined", reason=f"rejected in review: {self.note}".removesuffix(": "))
        return replace(
            result,
            decision=self.verdict,
            decided_by=self.by,
            outline_source="model" if self.verdict == ACCEPTED else CORRECTED,
            model=self.model,
            weights=self.weights,
        )
