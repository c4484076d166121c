"""The state folder: one SQLite database, one writer, and one transaction for each checkpoint."""

import logging
import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import filelock
import msgspec

from phrasetide.state import manifest, rows
from phrasetide.state.changes import Changes, Period, Saved, Span
from phrasetide.state.errors import StateError
from phrasetide.state.image import check_image
from phrasetide.state.manifest import MANIFEST, RECEIPT, TABLES, Manifest
from phrasetide.state.migration import spans_of_format_1
from phrasetide.state.spool import Spool
from phrasetide.state.timeline import UNDATED

Value = TypeVar("Value")
log = logging.getLogger(__name__)

FORMAT = 2
KEPT_REJECTS = 1000
KEPT_PERIODS = 16 * 24 + 1
LONGEST_WAL = 1 << 30
"""In bytes, once a reader has held it for `READER_PATIENCE_S`."""
READER_PATIENCE_S = 600.0
_ENTRIES = "entries"
_IN_IMAGE = "tokens in image"
_FILE = "state.sqlite"
_WAL = f"{_FILE}-wal"
_HAS_MANIFEST = 0x50687254
"""The database's application id, from its first manifest on."""
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_TOOBIG)
_NEW_TABLES = (
    "CREATE TABLE spans (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, tokens INTEGER NOT NULL, "
    "checksum INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE INDEX spans_by_bucket ON spans (bucket)",
    "CREATE TABLE image (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL)",
)
"""Those that format 2 brought or changed."""
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
{";".join(_NEW_TABLES)};
CREATE TABLE examples (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX examples_by_bucket ON examples (bucket);
CREATE TABLE periods (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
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
    changes: Changes | None
    facts: dict[str, bytes]
    """Small named values, such as the input offsets and the snapshot. Each replaces its forerunner.
    An empty one is deleted."""
    rejects: list[Reject]


class StateReader:
    """Sees one checkpoint whole, whether or not a miner is running. Close it soon: it holds the write-ahead log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder):
            self._receipt = manifest.read_receipt(folder)  # first, so that no later commit is expected
            if not (folder / _FILE).is_file() and self._receipt is None:
                raise StateError(
                    f"{folder} holds no state; name the folder of a `phrasetide run` with --state"
                )
            try:
                self._open("mode=ro")
            except sqlite3.OperationalError:
                # A reader needs room for the log's index, which a full or read-only disk lacks.
                if _size(folder / _WAL):
                    raise
                self._open("immutable=1")

    @property
    def commits(self) -> int:
        return self._manifest.commits if self._manifest else 0

    @property
    def size(self) -> int:
        """In bytes, with the write-ahead log."""
        return _size(self.folder / _FILE) + _size(self.folder / _WAL)

    def fact(self, name: str) -> bytes | None:
        return next(self._blobs("facts WHERE name = ?", name), None)

    def decoded(self, name: str, decode: Callable[[bytes], Value]) -> Value | None:
        """A fact, read by a function that raises ValueError if it is malformed."""
        with _explained(self.folder, f"its {name}: "):
            return decode(stored) if (stored := self.fact(name)) else None

    def saved(self, now: int = -UNDATED) -> Saved:
        """`now` is where event time stood, which no span can be ahead of."""
        with _explained(self.folder):
            self._audit()
            periods = list(map(rows.unpack_period, self._blobs("periods ORDER BY id")))
            shelves = list(map(rows.unpack_shelf, self._blobs("examples ORDER BY id")))
            (newest,) = self._database.execute("SELECT coalesce(max(bucket), 0) FROM spans").fetchone()
            image, counted = None, self.decoded(_IN_IMAGE, msgspec.json.Decoder(int).decode)
            if counted is not None:
                check_image(image := Spool(self._blobs("image ORDER BY id")), counted)
            entries = max(self.decoded(_ENTRIES, msgspec.json.Decoder(int).decode) or 0, 0)
        return Saved(partial(self._spans, now), newest, periods, shelves, image, counted or 0, entries)

    def rejects(self) -> list[Reject]:
        with _explained(self.folder):
            self._audit("rejects")
            found = self._database.execute("SELECT input, position, reason FROM rejects").fetchall()
            return msgspec.convert(found, list[Reject])

    def row_counts(self) -> dict[str, int]:
        with _explained(self.folder):
            return {table: manifest.tally(self._database, table)[0] for table in self._tables()}

    def verify(self) -> None:
        """Check the pages, the tallies and every checksum. What the rows mean is for their readers to check."""
        with _explained(self.folder):
            self._audit()
            for table in TABLES:
                if "data" in manifest.columns(self._database, table):
                    for _ in self._blobs(table):
                        pass

    def copy_to(self, folder: Path) -> None:
        """Make an empty folder a state that holds this checkpoint."""
        with _explained(folder):
            (folder / _FILE).touch(0o600)
            with closing(sqlite3.connect(folder / _FILE)) as copy:
                self._database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # one file, which reading leaves alone
            manifest.write_receipt(folder, 0)

    def close(self) -> None:
        self._database.close()

    def _open(self, mode: str) -> None:
        self._connect(mode)
        try:
            self._database.execute("BEGIN")
            if not self._has_schema():
                raise StateError(f"{self.folder} holds no state yet; try again once the miner has started")
            self._read_manifest()
            self._audit("facts")
        except BaseException:
            self._database.close()
            raise

    def _connect(self, mode: str) -> None:
        path = self.folder / _FILE
        if self._receipt is not None and not _size(path):
            raise ValueError(f"{_FILE} is missing or empty")
        self._database = sqlite3.connect(
            f"{path.absolute().as_uri()}?{mode}", uri=True, isolation_level=None, check_same_thread=False
        )
        self._database.create_function("mark", -1, manifest.row_mark, deterministic=True)
        self._is_audited = False

    def _pragma(self, text: str) -> object:
        return self._database.execute(f"PRAGMA {text}").fetchall()[0][0]

    def _has_schema(self) -> bool:
        (self.format,) = self._database.execute("PRAGMA user_version").fetchone()
        if self.format > FORMAT:
            raise StateError(
                f"{self.folder} is in format {self.format}, and this version reads {FORMAT}; upgrade phrasetide"
            )
        if self.format < 1 and (self._receipt is not None or manifest.columns(self._database, "facts")):
            raise ValueError("its format version is gone")
        return bool(self.format)

    def _read_manifest(self) -> None:
        self._manifest = self.decoded(MANIFEST, msgspec.json.Decoder(Manifest).decode)
        if self._manifest is None and self._pragma("application_id"):
            raise ValueError("its manifest is gone")
        if self.commits < (self._receipt or 0):
            raise StateError(
                f"{self.folder} is damaged (it ends at checkpoint {self.commits} of {self._receipt}, so {_WAL} or "
                f"{_FILE} was cut or replaced); restore a backup, or delete {RECEIPT} there to go on from that one"
            )

    def _audit(self, table: str | None = None) -> None:
        """Check the pages and the tally of one table, or of all."""
        if self._is_audited:
            return
        if (finding := str(self._pragma(f"integrity_check({table or 1})"))) != "ok":
            raise ValueError(finding.splitlines()[-1])
        for name in [table] if table else TABLES:
            if self._manifest:  # older versions wrote none
                expected, found = (
                    self._manifest.tallies.get(name, (0, 0)),
                    manifest.tally(self._database, name),
                )
                if found != expected:
                    raise ValueError(
                        f"the {found[0]} rows of {name} are not the {expected[0]} that were written"
                    )
        self._is_audited = table is None

    def _tables(self) -> list[str]:
        return [table for table in TABLES if manifest.columns(self._database, table)]

    def _spans(self, now: int) -> Iterator[Span]:
        stored = self._blobs("spans ORDER BY id")
        with _explained(self.folder):
            old = self.format == 1
            for span in (
                spans_of_format_1(self._blobs("spellings ORDER BY id"), stored)
                if old
                else map(rows.unpack_span, stored)
            ):
                yield rows.checked(span, now)

    def _blobs(self, source: str, *parameters: str) -> Iterator[bytes]:
        with _explained(self.folder):
            for checksum, data in self._database.execute(f"SELECT checksum, data FROM {source}", parameters):
                if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                    raise ValueError(f"a checksum differs in {source.split()[0]}")
                yield data


class Store(StateReader):
    """The one writer of a state folder. The lock ends with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._held_since: float | None = None
        self._has_warned = False
        with _explained(folder), ExitStack() as undo:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' text
            self._lock = filelock.FileLock(folder / "lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise StateError(
                    f"{folder} is in use by another miner; stop it, or choose another --state"
                ) from None
            undo.callback(self._lock.release)
            self._receipt = manifest.read_receipt(folder)
            self._connect("mode=rwc")
            undo.callback(self._database.close)
            self._prepare()
            undo.pop_all()
        self.was_restored = self._receipt == 0 or (self._receipt is None and self.commits > 0)
        """Whether later checkpoints than this may have been made, and their snapshots sent."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Store all of it or, if the process dies first, none."""
        with _explained(self.folder, malformed=()):
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                if changes := checkpoint.changes:
                    self._write_spans(changes)
                    self._write_image(changes)
                    self._insert("facts", _ENTRIES, data=b"%d" % changes.entries)
                    self._write_examples(changes)
                    self._write_periods(changes.periods)
                self._write_rejects(checkpoint.rejects)
                self._write_facts(checkpoint.facts)
                written = self._write_manifest()
            self._manifest = written
            manifest.write_receipt(self.folder, self.commits)
            self._empty_wal()

    def close(self) -> None:
        super().close()
        self._lock.release()

    def _prepare(self) -> None:
        if not self._has_schema():
            self._database.executescript(_SCHEMA)
            self.format = FORMAT
        self._read_manifest()
        self._audit()
        for setting in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",  # what expires leaves the file too
            "temp_store = MEMORY",
        ):
            self._database.execute(f"PRAGMA {setting}")
        if self.format == 1:
            self._migrate()
        manifest.keep_tallies(
            self._database, self._manifest.tallies if self._manifest else self._fresh_tallies()
        )

    def _fresh_tallies(self) -> dict[str, tuple[int, int]]:
        return {table: manifest.tally(self._database, table) for table in self._tables()}

    def _migrate(self) -> None:
        """In one transaction, so that a failure leaves the state as it was."""
        log.info("bringing %s from format 1 to format %d", self.folder, FORMAT)
        with self._database:
            for statement in (
                "BEGIN IMMEDIATE",
                "DROP INDEX spans_by_bucket",
                "ALTER TABLE spans RENAME TO old",
                *_NEW_TABLES,
            ):
                self._database.execute(statement)
            for span in spans_of_format_1(
                self._blobs("spellings ORDER BY id"), self._blobs("old ORDER BY id")
            ):
                self._insert_span(rows.checked(span, -UNDATED))
            for statement in ("DROP TABLE old", "DROP TABLE spellings", f"PRAGMA user_version = {FORMAT}"):
                self._database.execute(statement)
            if self._manifest:
                self._manifest = Manifest(self.commits, self._fresh_tallies())
                self._insert("facts", MANIFEST, data=msgspec.json.encode(self._manifest))
        self.format = FORMAT

    def _empty_wal(self) -> None:
        """After each commit, so that the last good state seldom rests on more than one file."""
        self._pragma("busy_timeout = 0")  # a reader is not waited for
        is_held = self._pragma("wal_checkpoint(TRUNCATE)")
        self._pragma("busy_timeout = 5000")
        if not is_held:
            self._held_since, self._has_warned = None, False
            return
        self._held_since = self._held_since or time.monotonic()
        if time.monotonic() - self._held_since < READER_PATIENCE_S:
            return
        problem = (
            f"another process keeps {self.folder / _FILE} open for reading, so {_WAL} grows; end that process"
        )
        if _size(self.folder / _WAL) > LONGEST_WAL:
            raise StateError(problem)
        if not self._has_warned:
            log.warning("%s", problem)
        self._has_warned = True

    def _insert(self, table: str, *columns: object, data: bytes) -> None:
        marks = ", ".join("?" * (len(columns) + 2))
        self._database.execute(
            f"INSERT OR REPLACE INTO {table} VALUES ({marks})", (*columns, zlib.crc32(data), data)
        )

    def _write_spans(self, changes: Changes) -> None:
        self._database.executemany("DELETE FROM spans WHERE bucket = ?", zip(changes.expired))
        for span in changes.spans:
            self._insert_span(span)

    def _insert_span(self, span: Span) -> None:
        self._insert("spans", None, span.bucket, len(span.tokens), data=rows.pack_span(span))

    def _write_image(self, changes: Changes) -> None:
        if changes.image is None:
            return
        self._database.execute(
            "DELETE FROM spans WHERE id IN (SELECT id FROM "
            "(SELECT id, sum(tokens) OVER (ORDER BY id DESC) - tokens AS later FROM spans) WHERE later >= ?)",
            (changes.tokens_in_memory,),
        )
        self._database.execute("DELETE FROM image")
        for piece in changes.image.pieces():
            self._insert("image", None, data=piece)
        (kept,) = self._database.execute("SELECT coalesce(sum(tokens), 0) FROM spans").fetchone()
        self._insert("facts", _IN_IMAGE, data=b"%d" % kept)

    def _write_examples(self, changes: Changes) -> None:
        self._database.executemany("DELETE FROM examples WHERE bucket = ?", zip(changes.expired))
        self._database.execute("DELETE FROM examples WHERE id < ?", (changes.oldest_shelf,))
        for shelf in changes.shelves:
            self._insert("examples", shelf.number, shelf.bucket, data=rows.pack_shelf(shelf))

    def _write_periods(self, periods: list[Period]) -> None:
        for period in periods:
            self._insert("periods", None, data=rows.pack_period(period))
        if periods:
            self._database.execute("DELETE FROM periods WHERE id <= last_insert_rowid() - ?", (KEPT_PERIODS,))

    def _write_rejects(self, rejects: list[Reject]) -> None:
        if rejects:
            self._database.executemany("INSERT INTO rejects VALUES (NULL, ?, ?, ?)", rejects)
            self._database.execute("DELETE FROM rejects WHERE id <= last_insert_rowid() - ?", (KEPT_REJECTS,))

    def _write_facts(self, facts: dict[str, bytes]) -> None:
        for name, data in facts.items():
            if data:
                self._insert("facts", name, data=data)
            else:
                self._database.execute("DELETE FROM facts WHERE name = ?", (name,))

    def _write_manifest(self) -> Manifest:
        written = Manifest(self.commits + 1, manifest.kept_tallies(self._database))
        self._insert("facts", MANIFEST, data=msgspec.json.encode(written))
        if self._manifest is None:
            self._database.execute(f"PRAGMA application_id = {_HAS_MANIFEST}")
        return written


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def _explained(
    folder: Path, place: str = "", malformed: tuple[type[Exception], ...] = rows.MALFORMED
) -> Iterator[None]:
    """While reading, a ValueError stands for damage."""
    caught: tuple[type[Exception], ...] = (sqlite3.Error, OSError, *malformed)
    try:
        yield
    except caught as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        # Our statements are sound, so a plain SQL error means that the schema is not.
        if isinstance(error, OSError) or code not in _DAMAGE:
            is_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) and _is_full(folder)
            advice = "its disk is full, so make room" if is_full else "mend that"
            raise StateError(
                f"cannot use the state in {folder} ({error}); {advice}, or choose another --state"
            ) from error
        raise StateError(
            f"{folder} is damaged ({place}{error}); restore a backup, or choose another --state"
        ) from error


def _is_full(folder: Path) -> bool:
    """SQLite reports some writes to a full disk as mere I/O errors."""
    return folder.exists() and shutil.disk_usage(folder).free < 1 << 20
