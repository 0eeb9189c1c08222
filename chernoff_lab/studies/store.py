"""A study's folder. Its results are JSON in one SQLite file, which makes each write all or nothing.

The layout is described in the manual's page on studies, and is only ever added to.
"""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1
FILE = "results.sqlite"
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS tallies (
        key TEXT, start INTEGER, stop INTEGER, value TEXT, PRIMARY KEY (key, start, stop)
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_PATIENCE = 600
"""The seconds to wait for another run's write."""


class Halted(RuntimeError):
    """The run cannot go on, through no fault of any cell."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Finished work is kept: mend this and run again to go on.")


def encoded(value: Any) -> str:
    """JSON, with NaN and Infinity spelled so."""

    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.dumps(value, default=plain)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Each file is replaced whole, or left as it was."""
    for name, content in files.items():
        path = folder / name
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            raise Halted(f"Cannot write {path}: {error.strerror}") from error
        finally:
            draft.unlink(missing_ok=True)


class Store:
    """Any number of threads and processes may use one folder at once."""

    def __init__(self, folder: str | os.PathLike[str], create: bool = False) -> None:
        self.folder = Path(folder)
        self.path = self.folder / FILE
        if not (create or self.path.is_file()):
            raise ValueError(f"{self.folder} has no {FILE}. Give the folder of a study's results.")
        if self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"{self.folder} is a file. Give a folder for the results.")
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.format,) = self._first("PRAGMA user_version")
        if self.format > FORMAT:
            raise ValueError(
                f"{self.path} is in format {self.format}, and this release reads up to {FORMAT}. "
                "Upgrade chernoff-lab, or use another folder."
            )
        if self.format == 0:
            with self._transaction() as database:
                database.executescript(_SCHEMA)
            self.format = FORMAT

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, _PATIENCE)) as database, database:
                yield database
        except sqlite3.OperationalError as error:
            raise Halted(f"Cannot use {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise Halted(f"{self.path} is damaged ({error}); restore or delete it") from error

    def _first(self, query: str, *values: Any) -> Any:
        with self._transaction() as database:
            return database.execute(query, values).fetchone()

    def _value(self, query: str, *values: Any) -> Any:
        row = self._first(f"SELECT value FROM {query}", *values)
        return row and json.loads(row[0])

    def answer(self, key: str) -> Any:
        return self._value("answers WHERE key = ?", key)

    def keep_answer(self, key: str, value: Any) -> Any:
        """Returns the answer as stored: of two runs, the first to finish gives it to both."""
        self._first("INSERT OR IGNORE INTO answers VALUES (?, ?)", key, encoded(value))
        return self.answer(key)

    def tally(self, key: str, start: int, end: int) -> Any:
        """The longest stored stretch of trials that begins at `start` and does not pass `end`."""
        query = "tallies WHERE key = ? AND start = ? AND stop <= ? ORDER BY stop DESC"
        return self._value(query, key, start, end)

    def keep_tallies(self, start: int, stop: int, tallies: Mapping[str, Any]) -> None:
        rows = [(key, start, stop, encoded(tally)) for key, tally in tallies.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO tallies VALUES (?, ?, ?, ?)", rows)

    def results(self) -> Any:
        return self._value("results WHERE name = 'latest'")

    def publish(self, results: Any, files: Mapping[str, bytes]) -> None:
        """The files are written under the database's lock, so they all come from one run."""
        with self._transaction() as database:
            database.execute("REPLACE INTO results VALUES ('latest', ?)", [encoded(results)])
            write_files(self.folder, files)
            # An earlier run's figure may show a verdict that no longer stands.
            earlier = database.execute("SELECT value FROM results WHERE name = 'files'").fetchone()
            for name in set(json.loads(earlier[0]) if earlier else ()) - set(files):
                if (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                    (self.folder / name).unlink(missing_ok=True)
            database.execute("REPLACE INTO results VALUES ('files', ?)", [encoded(list(files))])
