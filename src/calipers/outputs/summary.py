"""What a batch did, for the person who started it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from calipers.core.result import STATUSES
from calipers.outputs import saving

ROWS_SHOWN = 12


@dataclass
class Summary:
    """Counts of rows.

    Attributes:
        unsaved: Those with an output that could not be written.
        unlisted: Those that the spacing table lacks.
        resumed: Those that an earlier run had finished.
    """

    out: Path
    statuses: Counter[str] = field(default_factory=Counter)
    unsaved: int = 0
    unlisted: int = 0
    uncalibrated: int = 0
    resumed: int = 0
    devices: set[str] = field(default_factory=set)
    has_overlays: bool = False
    has_report: bool = False
    first_rows: list[str] = field(default_factory=list)

    @property
    def faults(self) -> int:
        return self.statuses["error"] + self.unsaved

    def counts(self) -> list[str]:
        """Sentences that depend on the results alone, and not on how the run went."""
        notes = [
            (self.unsaved, "with an output that could not be saved; see their reason"),
            (self.unlisted, "not in the spacing table; these kept their own calibration, or none"),
            (self.uncalibrated, "without a pixel size, so no millimetres; see --spacing and --spacing-csv"),
        ]
        statuses = ", ".join(f"{self.statuses[status]} {status}" for status in STATUSES if self.statuses[status])
        return [statuses, *(f"{count} {words}" for count, words in notes if count)]

    def __str__(self) -> str:
        more = self.statuses.total() - len(self.first_rows)
        facts = {
            "Resumed:": self.resumed and f"{self.resumed} were already done",
            "Device:": ", ".join(sorted(self.devices)),
            "Results:": self.out / saving.TABLE_NAME,
            "Overlays:": self.has_overlays and saving.output_folder(self.out, "overlay"),
            "Report:": self.has_report and self.out / saving.REPORT_NAME,
        }
        lines = [*self.first_rows, *([f"… and {more} more"] if more else []), *self.counts()]
        return "\n".join([*lines, *(f"{name:9} {value}" for name, value in facts.items() if value)])
