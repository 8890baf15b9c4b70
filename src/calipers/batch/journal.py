"""The record, in an output folder, of the jobs that are done."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from calipers.batch import upgrade
from calipers.batch.corrections import History
from calipers.batch.decisions import Decision
from calipers.batch.jobs import Job, Outcome
from calipers.errors import CalipersError
from calipers.images.names import folded

JOURNAL_NAME = ".calipers-journal"
STARTING_AFRESH = (
    "measure into another folder. To keep a corrected mask, then copy it over the one that the new results.csv names "
    "for its input, and measure again"
)
MEASURE_AGAIN = "give the same `calipers measure` command again, which keeps every corrected mask"

# The lock is held until the connection closes or its process dies, so it also keeps a second run out.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = OFF;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
COMMIT;
"""
_VERSION = 1
_TABLES = """
BEGIN;
CREATE TABLE IF NOT EXISTS outcomes (stem TEXT PRIMARY KEY, key TEXT, outcome TEXT);
CREATE TABLE IF NOT EXISTS kinds (kind TEXT PRIMARY KEY);
CREATE TABLE exam_tables (name TEXT PRIMARY KEY, sha256 TEXT);
CREATE TABLE claims (stem TEXT PRIMARY KEY, source BLOB, place BLOB);
CREATE TABLE decisions (stem TEXT PRIMARY KEY, decision TEXT);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
"""
_ADD_CLAIM = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?)"
_ADD_FACT = "INSERT OR REPLACE INTO facts VALUES (?, ?)"


class Claim(NamedTuple):
    """An input's hold on a name.

    Attributes:
        stem: The start of its outputs' paths, inside each kind's folder.
        source: The input's real path.
        place: The end of its path, from the name of the folder that is mirrored.
    """

    stem: str
    source: str
    place: str

    def stored(self) -> tuple[str, bytes, bytes]:
        return self.stem, os.fsencode(self.source), os.fsencode(self.place)  # a path need not be text


@dataclass
class Journal:
    """Outcomes by the name of their outputs, whose each name is, people's decisions, and which kinds are ours."""

    connection: sqlite3.Connection

    def last(self, stem: str) -> tuple[str, Outcome | None]:
        """The key and the outcome of the last job of that name. The key is empty if its files are no longer whole."""
        found = self.connection.execute("SELECT key, outcome FROM outcomes WHERE stem = ?", (stem.casefold(),))
        for key, text in found:
            values = json.loads(text)
            return key, Outcome(**values | {"history": History(*values["history"])})
        return "", None

    def __getitem__(self, job: Job) -> Outcome:
        key, outcome = self.last(job.stem)
        if outcome is None or key != job.key:
            raise KeyError(job.file)
        return outcome

    def key(self, stem: str) -> str:
        return self.connection.execute("SELECT key FROM outcomes WHERE stem = ?", (stem.casefold(),)).fetchone()[0]

    def decision(self, stem: str) -> Decision | None:
        found = self.connection.execute("SELECT decision FROM decisions WHERE stem = ?", (stem.casefold(),)).fetchone()
        return found and Decision(**json.loads(found[0]))

    def has_decisions(self) -> bool:
        return bool(self.connection.execute("SELECT 1 FROM decisions").fetchone())

    def add_decision(self, stem: str, decision: Decision) -> None:
        self.write(
            "INSERT OR REPLACE INTO decisions VALUES (?, ?)", [(stem.casefold(), json.dumps(decision._asdict()))]
        )

    def remove_decision(self, stem: str) -> None:
        self.write("DELETE FROM decisions WHERE stem = ?", [(stem.casefold(),)])

    def history(self, stem: str) -> History:
        _, outcome = self.last(stem)
        return outcome.history if outcome else History()

    def add(self, done: Iterable[tuple[Job, Outcome]]) -> None:
        rows = ((job.stem.casefold(), job.key, json.dumps(vars(outcome))) for job, outcome in done)
        self.write("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", rows)

    def outdate(self, jobs: Iterable[Job]) -> None:
        self.write("UPDATE outcomes SET key = '' WHERE stem = ?", ((job.stem.casefold(),) for job in jobs))

    def claims(self) -> dict[str, Claim]:
        """By their folded stems."""
        rows = self.connection.execute("SELECT stem, source, place FROM claims")
        return {folded(stem): Claim(stem, os.fsdecode(source), os.fsdecode(place)) for stem, source, place in rows}

    def add_claims(self, claims: Iterable[Claim], **facts: object) -> None:
        """Store both, or neither."""
        with self.connection:
            self.connection.executemany(_ADD_CLAIM, map(Claim.stored, claims))
            self.add_facts(**facts)

    def fact(self, name: str, default: Any) -> Any:
        found = self.connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(found[0]) if found else default

    def add_facts(self, **facts: object) -> None:
        self.write(_ADD_FACT, ((name, json.dumps(value, default=_plain)) for name, value in facts.items()))

    def kinds(self) -> set[str]:
        return {kind for (kind,) in self.connection.execute("SELECT kind FROM kinds")}

    def add_kinds(self, kinds: Iterable[str]) -> None:
        self.write("INSERT OR IGNORE INTO kinds VALUES (?)", ((kind,) for kind in kinds))

    def write(self, statement: str, rows: Iterable[tuple[str, ...]]) -> None:
        with self.connection:
            self.connection.executemany(statement, rows)


@contextmanager
def open_journal(out: Path, task: str | None = None) -> Iterator[Journal]:
    """Lock the folder, and bring its journal up to the present version. Another task's is refused unchanged.

    Without a `task`, it is that of any task, but must be of the present version.
    """
    out.mkdir(parents=True, exist_ok=True)
    path = out / JOURNAL_NAME
    try:
        with closing(sqlite3.connect(path, timeout=0.5)) as connection:
            connection.executescript(_SETUP)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise CalipersError(f"{out} was written by a newer Calipers; upgrade, or choose another folder")
            if version < _VERSION and task is None:  # its paths are from a working folder that only a run knows
                raise CalipersError(f"{out} holds results of an earlier version; {MEASURE_AGAIN}")
            journal = Journal(connection)
            with connection:
                if version < _VERSION:
                    _upgrade(connection, out)
                if task and (owner := journal.fact("task", task)) != task:
                    raise CalipersError(
                        f"{out} holds results of {owner}, which {task} would replace; choose another folder"
                    )
            yield journal
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise CalipersError(f"another run is writing to {out}; wait for it, or choose another folder") from error
        raise CalipersError(f"cannot write to {out}: the disk is full or the folder is read-only ({error})") from error
    except sqlite3.DatabaseError as error:
        raise CalipersError(f"{path} is damaged, so leave this folder as it is, and {STARTING_AFRESH}") from error


def _plain(value: Any) -> Any:
    """A caller in Python may give NumPy's numbers."""
    return value.tolist()


def _upgrade(connection: sqlite3.Connection, out: Path) -> None:
    """Make a journal from nothing, or from that of 0.2.0, whose cases are measured again. The caller commits."""
    connection.executescript(f"{_TABLES} PRAGMA user_version = {_VERSION};")
    rows = connection.execute("SELECT stem, outcome FROM outcomes ORDER BY rowid")
    outcomes = {stem: json.loads(text) for stem, text in rows}
    for stem, source, place, history in upgrade.older_cases(out, outcomes):
        older = outcomes[stem.casefold()]
        files = {kind: sizes for kind, sizes in older["files"].items() if kind != "mask"}
        text = json.dumps(vars(Outcome(row=older["row"], files=files, history=history)))
        connection.execute("UPDATE outcomes SET key = '', outcome = ? WHERE stem = ?", (text, stem.casefold()))
        connection.execute(_ADD_CLAIM, Claim(stem, source, place).stored())
        connection.execute(_ADD_FACT, ("task", json.dumps(upgrade.task_of(older["row"]))))
