"""The state folder: one SQLite database, one writer, and one transaction for each checkpoint."""

import json
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec
import numpy as np

from phrasetide.state.changes import Changes, Period, Saved, Shelf, Span
from phrasetide.state.errors import StateError

FORMAT = 1
KEPT_REJECTS = 1000
KEPT_PERIODS = 16 * 24 + 1
LONGEST_EXAMPLE = 2000
_FILE = "state.sqlite"
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE spellings (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE spans (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX spans_by_bucket ON spans (bucket);
CREATE TABLE examples (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX examples_by_bucket ON examples (bucket);
CREATE TABLE periods (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE rejects (id INTEGER PRIMARY KEY, input TEXT NOT NULL, position INTEGER NOT NULL, reason TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SPAN = struct.Struct("<qII")
"""The bucket and the numbers of fingerprints and documents. The fingerprints, authors and tokens follow."""
_PERIOD = struct.Struct("<qq")
"""The start and the documents. The keys and as many counts follow."""


class Reject(NamedTuple):
    """A record that was set aside: its input, its line or offset there, and why."""

    input: str
    position: int
    reason: str


class Checkpoint(NamedTuple):
    changes: Changes | None
    facts: dict[str, bytes]
    """Small named values, such as the input offsets and the snapshot. Each replaces its forerunner."""
    rejects: list[Reject]


class StateReader:
    """Sees one checkpoint whole, whether or not a miner is running."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder):
            if not (folder / _FILE).is_file():
                raise StateError(
                    f"{folder} holds no state; name the folder of a `phrasetide run` with --state"
                )
            address = f"{(folder / _FILE).absolute().as_uri()}?mode=ro"
            self._database = sqlite3.connect(address, uri=True, isolation_level=None)
            self._database.execute("BEGIN")
            if not self._has_schema():
                raise StateError(f"{folder} holds no state yet; try again once the miner has started")

    def fact(self, name: str) -> bytes | None:
        return next(self._blobs("facts WHERE name = ?", name), None)

    def saved(self) -> Saved:
        spellings: list[str] = []
        for ids, texts in map(msgspec.msgpack.decode, self._blobs("spellings ORDER BY id")):
            spellings += [""] * (max(ids) + 1 - len(spellings))
            for number, text in zip(ids, texts, strict=True):
                spellings[number] = text
        periods = list(map(_unpack_period, self._blobs("periods ORDER BY id")))
        shelves = list(map(_unpack_shelf, self._blobs("examples ORDER BY id")))
        return Saved(spellings, map(_unpack_span, self._blobs("spans ORDER BY id")), periods, shelves)

    def rejects(self) -> list[Reject]:
        with _explained(self.folder):
            return [
                Reject(*row) for row in self._database.execute("SELECT input, position, reason FROM rejects")
            ]

    def close(self) -> None:
        self._database.close()

    def _has_schema(self) -> bool:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise StateError(
                f"{self.folder} is in format {version}, and this version reads {FORMAT}; upgrade phrasetide"
            )
        return bool(version)

    def _blobs(self, source: str, *parameters: str) -> Iterator[bytes]:
        with _explained(self.folder):
            for checksum, data in self._database.execute(f"SELECT checksum, data FROM {source}", parameters):
                if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                    raise StateError(
                        f"{self.folder} is damaged (a checksum differs); restore a backup, or choose another --state"
                    )
                yield data


class Store(StateReader):
    """The one writer of a state folder. The lock ends with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' text
            self._lock = filelock.FileLock(folder / "lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise StateError(
                    f"{folder} is in use by another miner; stop it, or choose another --state"
                ) from None
            self._database = sqlite3.connect(folder / _FILE, isolation_level=None, check_same_thread=False)
            try:
                if not self._has_schema():
                    self._database.executescript(_SCHEMA)
                self._database.execute("PRAGMA synchronous = FULL")
                self._database.execute("PRAGMA secure_delete = ON")  # what expires leaves the file too
                self._database.execute("PRAGMA journal_size_limit = 16777216")
            except BaseException:
                self.close()
                raise

    def commit(self, checkpoint: Checkpoint) -> None:
        """Store all of it or, if the process dies first, none."""
        with _explained(self.folder), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if changes := checkpoint.changes:
                self._write_spellings(changes)
                self._write_spans(changes)
                self._write_examples(changes)
                self._write_periods(changes.periods)
            self._write_rejects(checkpoint.rejects)
            self._write_facts(checkpoint.facts)

    def close(self) -> None:
        super().close()
        self._lock.release()

    def _insert(self, table: str, *columns: object, data: bytes) -> None:
        marks = ", ".join("?" * (len(columns) + 2))
        self._database.execute(
            f"INSERT OR REPLACE INTO {table} VALUES ({marks})", (*columns, zlib.crc32(data), data)
        )

    def _write_spellings(self, changes: Changes) -> None:
        if changes.replaces_spellings:
            self._database.execute("DELETE FROM spellings")
        if changes.spellings:
            self._insert(
                "spellings",
                None,
                data=msgspec.msgpack.encode((changes.spelling_ids.tolist(), changes.spellings)),
            )

    def _write_spans(self, changes: Changes) -> None:
        self._database.executemany("DELETE FROM spans WHERE bucket = ?", zip(changes.expired))
        for span in changes.spans:
            self._insert("spans", None, span.bucket, data=_pack_span(span))

    def _write_examples(self, changes: Changes) -> None:
        self._database.executemany("DELETE FROM examples WHERE bucket = ?", zip(changes.expired))
        self._database.execute("DELETE FROM examples WHERE id < ?", (changes.oldest_shelf,))
        for shelf in changes.shelves:
            self._insert("examples", shelf.number, shelf.bucket, data=_pack_shelf(shelf))

    def _write_periods(self, periods: list[Period]) -> None:
        for period in periods:
            columns = np.array([period.keys, period.counts], "<i4").tobytes()
            self._insert("periods", None, data=_PERIOD.pack(period.start, period.documents) + columns)
        if periods:
            self._database.execute("DELETE FROM periods WHERE id <= last_insert_rowid() - ?", (KEPT_PERIODS,))

    def _write_rejects(self, rejects: list[Reject]) -> None:
        if rejects:
            self._database.executemany("INSERT INTO rejects VALUES (NULL, ?, ?, ?)", rejects)
            self._database.execute("DELETE FROM rejects WHERE id <= last_insert_rowid() - ?", (KEPT_REJECTS,))

    def _write_facts(self, facts: dict[str, bytes]) -> None:
        for name, data in facts.items():
            self._insert("facts", name, data=data)


def _pack_span(span: Span) -> bytes:
    columns = (
        np.asarray(span.fingerprints, "<u8"),
        np.asarray(span.authors, "<i4"),
        np.asarray(span.tokens, "<i4"),
    )
    return b"".join(
        [_SPAN.pack(span.bucket, len(span.fingerprints), span.documents), *(each.data for each in columns)]
    )


def _unpack_span(data: bytes) -> Span:
    bucket, fingerprints, documents = _SPAN.unpack_from(data)
    integers = np.frombuffer(data, "<i4", offset=_SPAN.size + 8 * fingerprints).copy()
    return Span(
        bucket,
        integers[documents:],
        integers[:documents],
        np.frombuffer(data, "<u8", fingerprints, _SPAN.size),
    )


def _unpack_period(data: bytes) -> Period:
    start, documents = _PERIOD.unpack_from(data)
    keys, counts = np.frombuffer(data, "<i4", offset=_PERIOD.size).reshape(2, -1)
    return Period(start, documents, keys, counts)


def _pack_shelf(shelf: Shelf) -> bytes:
    texts = [text[:LONGEST_EXAMPLE] for text in shelf.texts]
    labels = ([label(value) for value in column] for column in (shelf.ids, shelf.urls))
    # The standard library's JSON can hold a lone surrogate.
    return json.dumps([shelf.number, shelf.bucket, shelf.times.tolist(), texts, *labels]).encode()


def _unpack_shelf(data: bytes) -> Shelf:
    number, bucket, times, texts, ids, urls = json.loads(data)
    return Shelf(number, bucket, np.array(times, np.int64), texts, ids, urls)


def label(value: Any) -> str | None:
    """A document's id or URL, which may be any JSON value, as short text."""
    return None if value is None or value == "" else str(value)[:LONGEST_EXAMPLE]


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StateError(
            f"cannot use the state in {folder} ({error}); mend that, or choose another --state"
        ) from error
