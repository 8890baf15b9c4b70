"""The record, in an output folder, of the jobs that are done."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from calipers.batch.jobs import Job, Outcome
from calipers.errors import CalipersError

JOURNAL_NAME = ".calipers-journal"

# The lock is held until the connection closes or its process dies, so it also keeps a second run out.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = OFF;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
COMMIT;
"""
# Each takes a journal from the version at its index to the next. A new journal goes through them all.
_MIGRATIONS = (
    # An outcome of version 0 lacks what exams need. Without its key it is measured again, and its files are known.
    """
    CREATE TABLE IF NOT EXISTS outcomes (stem TEXT PRIMARY KEY, key TEXT, outcome TEXT);
    CREATE TABLE IF NOT EXISTS kinds (kind TEXT PRIMARY KEY);
    CREATE TABLE exam_tables (name TEXT PRIMARY KEY, sha256 TEXT);
    UPDATE outcomes SET key = '';
    """,
)


@dataclass
class Journal:
    """Outcomes by the name of their outputs, and the kinds of output whose folders are ours."""

    connection: sqlite3.Connection

    def get(self, job: Job, *, any_key: bool = False) -> Outcome | None:
        """The job's outcome, unless it is out of date. With `any_key`, whichever one's files have the job's name."""
        query = "SELECT outcome FROM outcomes WHERE stem = ? AND (key = ? OR ?)"
        found = self.connection.execute(query, (job.stem.casefold(), job.key, any_key)).fetchone()
        return found and Outcome(**json.loads(found[0]))

    def __getitem__(self, job: Job) -> Outcome:
        if outcome := self.get(job):
            return outcome
        raise KeyError(job.file)

    def add(self, done: Iterable[tuple[Job, Outcome]]) -> None:
        rows = ((job.stem.casefold(), job.key, json.dumps(vars(outcome))) for job, outcome in done)
        self.write("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", rows)

    def forget(self, jobs: Iterable[Job]) -> None:
        self.write("DELETE FROM outcomes WHERE stem = ?", ((job.stem.casefold(),) for job in jobs))

    def kinds(self) -> set[str]:
        return {kind for (kind,) in self.connection.execute("SELECT kind FROM kinds")}

    def add_kinds(self, kinds: Iterable[str]) -> None:
        self.write("INSERT OR IGNORE INTO kinds VALUES (?)", ((kind,) for kind in kinds))

    def write(self, statement: str, rows: Iterable[tuple[str, ...]]) -> None:
        with self.connection:
            self.connection.executemany(statement, rows)


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """Lock the folder, and bring its journal up to the present version."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / JOURNAL_NAME
    try:
        with closing(sqlite3.connect(path, timeout=0.5)) as connection:
            connection.executescript(_SETUP)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(_MIGRATIONS):
                raise CalipersError(f"{out} was written by a newer Calipers; upgrade, or choose another folder")
            for reached, script in enumerate(_MIGRATIONS[version:], start=version + 1):
                connection.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")
            yield Journal(connection)
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise CalipersError(f"another run is writing to {out}; wait for it, or choose another folder") from error
        raise CalipersError(f"cannot write to {out}: the disk is full or the folder is read-only ({error})") from error
    except sqlite3.DatabaseError as error:
        raise CalipersError(f"{path} is damaged; choose another folder to measure everything again") from error
