"""What a batch did, for the person who started it."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from calipers.core.result import STATUSES
from calipers.outputs import saving

ROWS_SHOWN = 12
_ORDER = ("review", "ok", "declined", "error")


def passed_over_lines(passed_over: Counter[str]) -> list[str]:
    """A sentence that counts what a search of folders left out, if there was anything."""
    kinds = ", ".join(f"{kind} ({count})" for kind, count in passed_over.most_common())
    return [f"Passed over: {kinds}"] if kinds else []


@dataclass
class Tally:
    """How many of a table's rows, each of which is a `noun`, have each status, and the first few of each in words."""

    noun: str
    statuses: Counter[str] = field(default_factory=Counter)
    first_rows: dict[str, list[str]] = field(default_factory=lambda: {status: [] for status in _ORDER})

    def add(self, status: str, name: str, headline: str, reason: str) -> None:
        self.statuses[status] += 1
        if len(self.first_rows[status]) < ROWS_SHOWN:
            line = f"  {status:8} {name}: {'; '.join(filter(None, [headline, reason]))}"
            self.first_rows[status].append("".join(letter if letter.isprintable() else "?" for letter in line))

    def heading(self) -> list[str]:
        """Such as "3 files: 2 ok, 1 declined", unless there are none."""
        total = self.statuses.total()
        return [f"{total} {self.noun}{'s' * (total != 1)}: {self}"] if total else []

    def lines(self) -> list[str]:
        """The heading and some rows. The statuses share the room, so that none hides another."""
        rows = self.first_rows
        in_turn = [status for rank in range(ROWS_SHOWN) for status in _ORDER if rank < len(rows[status])]
        room = Counter(in_turn[:ROWS_SHOWN])
        more = self.statuses.total() - room.total()
        shown = [row for status in _ORDER for row in rows[status][: room[status]]]
        return [*self.heading(), *shown, *[f"  … and {more} more"] * bool(more)]

    def __str__(self) -> str:
        return ", ".join(f"{self.statuses[status]} {status}" for status in STATUSES if self.statuses[status])


@dataclass
class Summary:
    """Counts of a batch's files and exams, and where its outputs are.

    Attributes:
        remarks: How many files each remark, such as "in no exam", is true of.
        passed_over: How many things of each kind a search of folders left out.
        unsaved: The files with an output that could not be written.
        resumed: The files that an earlier run had finished.
        outputs: Paths by their titles, such as "Report".
    """

    out: Path
    files: Tally = field(default_factory=lambda: Tally("file"))
    exams: Tally = field(default_factory=lambda: Tally("exam"))
    remarks: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    unsaved: int = 0
    resumed: int = 0
    devices: set[str] = field(default_factory=set)
    outputs: dict[str, Path | str] = field(default_factory=dict)

    @property
    def faults(self) -> int:
        return self.files.statuses["error"] + self.exams.statuses["error"] + self.unsaved

    def remark_lines(self) -> list[str]:
        """Sentences that depend on the results alone, and not on how the run went."""
        remarks = {"with an output that could not be saved; see their reason": self.unsaved, **self.remarks}
        return [f"{count} {words}" for words, count in remarks.items() if count] + passed_over_lines(self.passed_over)

    def print(self) -> None:
        encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows cannot take every name
        print(str(self).encode(encoding, "backslashreplace").decode(encoding))

    def __str__(self) -> str:
        facts = {
            "Resumed": f"{self.resumed} were already done" if self.resumed else "",
            "Device": ", ".join(sorted(self.devices)),
            "Results": self.out / saving.TABLE_NAME,
            **self.outputs,
        }
        if self.files.statuses["review"] or self.exams.statuses["review"]:
            folder = f'"{self.out}"' if " " in str(self.out) else self.out
            facts["Review"] = f"calipers review {folder}"
        places = [f"{name + ':':9} {value}" for name, value in facts.items() if value]
        paragraphs = [self.exams.lines(), self.files.lines(), self.remark_lines(), places]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
