"""The state folder: one SQLite database, one writer, and one transaction for each checkpoint."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec
import numpy as np

from phrasetide.state.changes import Changes, Span
from phrasetide.state.errors import StateError

FORMAT = 1
KEPT_REJECTS = 1000
_FILE = "state.sqlite"
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, data BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE spellings (id INTEGER PRIMARY KEY, data BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE spans (
    id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, documents INTEGER NOT NULL,
    checksum INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE INDEX spans_by_bucket ON spans (bucket);
CREATE TABLE rejects (id INTEGER PRIMARY KEY, input TEXT NOT NULL, position INTEGER NOT NULL, reason TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Reject(NamedTuple):
    """A record that was set aside: its input, its line or offset there, and why."""

    input: str
    position: int
    reason: str


class Checkpoint(NamedTuple):
    changes: Changes
    facts: dict[str, bytes]
    """Small named values, such as the input offsets and the snapshot. Each replaces its forerunner."""
    rejects: list[Reject]


class Store:
    """The one writer of a state folder. The lock ends with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # the tokens are users' text
            self._lock = filelock.FileLock(folder / "lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise StateError(
                    f"{folder} is in use by another miner; stop it, or choose another --state"
                ) from None
            self._database = sqlite3.connect(folder / _FILE, isolation_level=None, check_same_thread=False)
            try:
                self._database.execute("PRAGMA synchronous = FULL")
                self._database.execute("PRAGMA journal_size_limit = 16777216")
                if not _has_schema(self._database, folder):
                    self._database.execute("PRAGMA page_size = 16384")
                    self._database.executescript(_SCHEMA)
            except BaseException:
                self.close()
                raise

    def fact(self, name: str) -> bytes | None:
        with _explained(self.folder):
            return _fact(self._database, self.folder, name)

    def spellings(self) -> list[str]:
        """Every spelling at the index of its id, with "" for the ids that are free."""
        spellings: list[str] = []
        with _explained(self.folder):
            for data, checksum in self._database.execute("SELECT data, checksum FROM spellings ORDER BY id"):
                ids, texts = msgspec.msgpack.decode(_verified(data, checksum, self.folder))
                spellings += [""] * (max(ids) + 1 - len(spellings))
                for number, text in zip(ids, texts, strict=True):
                    spellings[number] = text
        return spellings

    def spans(self) -> Iterator[Span]:
        with _explained(self.folder):
            query = "SELECT bucket, documents, data, checksum FROM spans ORDER BY id"
            for bucket, documents, data, checksum in self._database.execute(query):
                _verified(data, checksum, self.folder, _span_seed(bucket, documents))
                yield Span(bucket, documents, np.frombuffer(data, "<i4"))

    def commit(self, checkpoint: Checkpoint) -> None:
        """Store all of it or, if the process dies first, none."""
        with _explained(self.folder), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            self._write_spellings(checkpoint.changes)
            self._write_spans(checkpoint.changes)
            self._write_rejects(checkpoint.rejects)
            self._write_facts(checkpoint.facts)

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def _write_spellings(self, changes: Changes) -> None:
        if changes.replaces_spellings:
            self._database.execute("DELETE FROM spellings")
        if changes.spellings:
            data = msgspec.msgpack.encode((changes.spelling_ids.tolist(), changes.spellings))
            self._database.execute("INSERT INTO spellings VALUES (NULL, ?, ?)", (data, zlib.crc32(data)))

    def _write_spans(self, changes: Changes) -> None:
        self._database.executemany("DELETE FROM spans WHERE bucket = ?", zip(changes.expired))
        for bucket, documents, tokens in changes.spans:
            data = tokens.astype("<i4", copy=False).data
            row = (bucket, documents, zlib.crc32(data, _span_seed(bucket, documents)), data)
            self._database.execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?)", row)

    def _write_rejects(self, rejects: list[Reject]) -> None:
        if rejects:
            self._database.executemany("INSERT INTO rejects VALUES (NULL, ?, ?, ?)", rejects)
            self._database.execute("DELETE FROM rejects WHERE id <= last_insert_rowid() - ?", (KEPT_REJECTS,))

    def _write_facts(self, facts: dict[str, bytes]) -> None:
        rows = [(name, data, zlib.crc32(data)) for name, data in facts.items()]
        self._database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)


def read_fact(folder: Path, name: str) -> bytes | None:
    """Read from the last checkpoint, whether or not a miner is running."""
    with _reading(folder) as database:
        return _fact(database, folder, name) if _has_schema(database, folder) else None


def read_rejects(folder: Path) -> list[Reject]:
    with _reading(folder) as database:
        query = "SELECT input, position, reason FROM rejects ORDER BY id"
        return [Reject(*row) for row in database.execute(query)] if _has_schema(database, folder) else []


@contextmanager
def _reading(folder: Path) -> Iterator[sqlite3.Connection]:
    with _explained(folder):
        if not (folder / _FILE).is_file():
            raise StateError(f"{folder} holds no state; name the folder of a `phrasetide run` with --state")
        with closing(
            sqlite3.connect(f"{(folder / _FILE).absolute().as_uri()}?mode=ro", uri=True)
        ) as database:
            yield database


def _has_schema(database: sqlite3.Connection, folder: Path) -> bool:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise StateError(
            f"{folder} is in format {version}, and this version reads {FORMAT}; upgrade phrasetide"
        )
    return bool(version)


def _fact(database: sqlite3.Connection, folder: Path, name: str) -> bytes | None:
    row = database.execute("SELECT data, checksum FROM facts WHERE name = ?", (name,)).fetchone()
    return _verified(row[0], row[1], folder) if row else None


def _span_seed(bucket: int, documents: int) -> int:
    return zlib.crc32(f"{bucket} {documents}".encode())


def _verified(data: bytes, checksum: int, folder: Path, seed: int = 0) -> bytes:
    if not isinstance(data, bytes) or zlib.crc32(data, seed) != checksum:
        raise StateError(
            f"{folder} is damaged (a checksum differs); restore a backup, or choose another --state"
        )
    return data


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StateError(
            f"cannot use the state in {folder} ({error}); mend that, or choose another --state"
        ) from error
