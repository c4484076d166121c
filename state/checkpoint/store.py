"""The one writer of a state folder, with one transaction for each checkpoint."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec

from phrasetide.state.changes import Changes, ExampleChunk, Period, Span
from phrasetide.state.checkpoint import manifest, records, rows
from phrasetide.state.checkpoint.earlier_formats import spans_of_format_1
from phrasetide.state.checkpoint.manifest import Manifest
from phrasetide.state.checkpoint.reader import FILE, WAL, Reject, StateReader, explained, file_size
from phrasetide.state.checkpoint.records import FORMAT
from phrasetide.state.checkpoint.validation import checked
from phrasetide.state.event_time import UNDATED
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import StateError
from phrasetide.support.files.temp_arrays import TempArrays
from phrasetide.support.threads import in_groups

log = logging.getLogger(__name__)

KEPT_REJECTS = 1000
KEPT_PERIODS = 16 * 24 + 1
MAX_WAL_BYTES = 1 << 30
"""A longer write-ahead log stops the run, once a reader has held it for `READER_PATIENCE_S`."""
READER_PATIENCE_S = 600.0
_ROWS_AT_ONCE, _ROW_WEIGHT = 150, 5000


class Checkpoint(NamedTuple):
    """What one commit stores."""

    changes: Changes | None
    facts: dict[str, bytes]
    """Small named values, which `records.py` lists. Each replaces its forerunner, and an empty one is deleted."""
    rejects: list[Reject]


class Recut(NamedTuple):
    """How a migration cuts the stored text anew."""

    span: Callable[[Span], Span]
    changes: Changes | None
    """For a state that has an image: the changes with a new one, which has counted the spans in their new cut."""


class Store(StateReader):
    """The one writer of a state folder, for one thread at a time. Its lock ends with the process, however that ends.

    Only these methods touch the folder, so a store that has none overrides them: `_lock_folder`,
    `_unlock_folder`, `_read_receipt`, `_write_receipt`, `_new_connection`, `_restrict_permissions`,
    `_use_wal` and `_empty_wal`.
    """

    def __init__(self, folder: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self.folder = folder
        self._clock = clock
        self._held_since: float | None = None
        self._has_warned = False
        with explained(folder), ExitStack() as undo:
            self._lock_folder()
            undo.callback(self._unlock_folder)
            self._receipt = self._read_receipt()
            self._connect("mode=rwc")
            undo.callback(self._database.close)
            self._prepare()
            undo.pop_all()
        self.was_restored = self._receipt == 0 or (self._receipt is None and self.commits > 0)
        """Whether later checkpoints than this may have been made, and their snapshots sent."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Store all of a checkpoint or, if the process dies first, none of it."""
        assert self.format == FORMAT, "an older state must be migrated first"
        with explained(self.folder, malformed=()):
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                if changes := checkpoint.changes:
                    self._delete_buckets("spans", changes.expired)
                    self._write_spans(changes.spans)
                    self._write_image(changes)
                    self._insert("facts", records.ENTRIES, data=b"%d" % changes.entries)
                    if changes.boilerplate:
                        self._insert("facts", records.BOILERPLATE, data=changes.boilerplate)
                    self._write_examples(changes)
                    self._write_periods(changes.periods)
                self._write_rejects(checkpoint.rejects)
                self._write_facts(checkpoint.facts)
                written = self._write_manifest()
            self._manifest = written
            self._write_receipt(self.commits)
            self._empty_wal()

    def migrate(
        self,
        facts: dict[str, bytes],
        renamed: Mapping[str, str],
        chunks: Iterable[ExampleChunk],
        recut: Recut | None = None,
    ) -> None:
        """Bring the state up to date in one transaction, with these facts and only these examples.

        `renamed` maps the old names of inputs to their new ones.
        """
        if self.format < FORMAT:
            log.info("bringing %s from format %d to format %d", self.folder, self.format, FORMAT)
        with explained(self.folder):
            self._restrict_permissions()
            manifest.stop_tracking(self._database)
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                if self.format == 1:
                    self._give_spans_their_spellings()
                elif self.format == 2:
                    self._replace_image(self._image())
                if recut:
                    self._recut(recut)
                self._write_facts(facts)
                self._database.execute("DELETE FROM examples")
                self._write_chunks(chunks)
                self._database.executemany("UPDATE rejects SET input = ?2 WHERE input = ?1", renamed.items())
                self._database.execute(f"PRAGMA user_version = {FORMAT}")
                summaries = self._fresh_summaries()
                if self._manifest:
                    self._manifest = Manifest(self.commits, summaries)
                    self._insert("facts", records.MANIFEST, data=msgspec.json.encode(self._manifest))
            self.format = FORMAT
            manifest.track_summaries(self._database, summaries)
            self._empty_wal()

    def replace_with(self, reader: StateReader) -> None:
        """Replace all that is stored by another state's checkpoint, in one transaction, and mark it as restored.

        A damaged checkpoint is refused before anything changes. One of an older format still needs `migrate`.
        """
        reader.verify()
        with explained(self.folder):
            # This comes first, or a crash could leave a receipt for more commits than the new contents have.
            self._write_receipt(0)
            self._receipt, self._is_audited, self.was_restored = 0, False, True
            manifest.stop_tracking(self._database)
            try:
                reader._database.backup(self._database)
            finally:
                self._prepare()
            self._empty_wal()

    def close(self) -> None:
        super().close()
        self._unlock_folder()

    def _lock_folder(self) -> None:
        """Make the folder if need be, and keep other writers out of it."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' text
        self._lock = filelock.FileLock(self.folder / "lock", mode=0o600, thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise StateError(
                f"{self.folder} is in use by another miner; stop it, or choose another --state"
            ) from None

    def _unlock_folder(self) -> None:
        self._lock.release()

    def _write_receipt(self, commits: int) -> None:
        manifest.write_receipt(self.folder, commits)

    def _new_connection(self, mode: str) -> sqlite3.Connection:
        if self._receipt is None and not (self.folder / FILE).exists():
            (self.folder / FILE).touch(0o600)  # SQLite gives its other files the same permissions
        return super()._new_connection(mode)

    def _restrict_permissions(self) -> None:
        """Let only their owner read the files, which older versions left open to others."""
        for path in (self.folder / "lock", *self.folder.glob(f"{FILE}*")):
            with suppress(OSError):  # not every file system has permissions
                path.chmod(0o600)

    def _use_wal(self) -> None:
        """Turn on the write-ahead log, and make each commit durable."""
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = FULL")
        # On macOS, a plain fsync leaves the data in the drive's cache.
        self._database.execute("PRAGMA fullfsync = ON")

    def _prepare(self) -> None:
        """Make the tables of a new state, check those of an old one, and start to track their summaries."""
        if not self._has_schema():
            self._database.execute("PRAGMA page_size = 16384")
            self._use_wal()
            self._database.executescript(";".join(["BEGIN", *records.SCHEMA, "COMMIT"]))
            self.format = FORMAT
        self._read_manifest()
        self._audit()
        self._use_wal()
        self._database.execute("PRAGMA secure_delete = ON")  # what expires leaves the file too
        self._database.execute("PRAGMA temp_store = MEMORY")
        if self.format == FORMAT:
            manifest.track_summaries(
                self._database, self._manifest.summaries if self._manifest else self._fresh_summaries()
            )

    def _fresh_summaries(self) -> dict[str, tuple[int, int]]:
        return {table: manifest.summarise(self._database, table) for table in self._tables()}

    def _give_spans_their_spellings(self) -> None:
        for statement in (
            "DROP INDEX spans_by_bucket",
            "ALTER TABLE spans RENAME TO old",
            *records.TABLES_OF_FORMAT_2,
        ):
            self._database.execute(statement)
        spans = spans_of_format_1(self._blobs("spellings ORDER BY id"), self._blobs("old ORDER BY id"))
        self._write_spans(checked(span, -UNDATED) for span in spans)
        for statement in ("DROP TABLE old", "DROP TABLE spellings"):
            self._database.execute(statement)

    def _recut(self, recut: Recut) -> None:
        for (number,) in self._database.execute("SELECT id FROM spans ORDER BY id").fetchall():
            (old,) = map(rows.unpack_span, self._blobs("spans WHERE id = ?", str(number)))
            if (new := recut.span(old)) is not old:
                self._insert("spans", number, new.bucket, len(new.tokens), data=rows.pack_span(new))
        if recut.changes:
            self._write_image(recut.changes)

    def _empty_wal(self) -> None:
        """Move the write-ahead log into the database, so that the last good state seldom rests on two files."""
        self._pragma("busy_timeout = 0")  # a reader is not waited for
        is_held = self._pragma("wal_checkpoint(TRUNCATE)")
        self._pragma("busy_timeout = 5000")
        if not is_held:
            self._held_since, self._has_warned = None, False
            return
        if self._held_since is None:
            self._held_since = self._clock.monotonic()
        if self._clock.monotonic() - self._held_since < READER_PATIENCE_S:
            return
        problem = (
            f"another process keeps {self.folder / FILE} open for reading, so {WAL} grows; end that process"
        )
        if file_size(self.folder / WAL) > MAX_WAL_BYTES:
            raise StateError(problem)
        if not self._has_warned:
            log.warning("%s", problem)
        self._has_warned = True

    def _insert(self, table: str, *columns: object, data: bytes) -> None:
        self._insert_all(table, [(*columns, data)])

    def _insert_all(self, table: str, entries: Iterable[tuple[Any, ...]]) -> None:
        """Insert rows that each end with their data. Small ones share a statement, since each waits for the GIL."""
        for group in in_groups(
            entries, lambda entry: len(entry[-1]) + _ROW_WEIGHT, _ROWS_AT_ONCE * _ROW_WEIGHT
        ):
            values = [value for *columns, data in group for value in (*columns, zlib.crc32(data), data)]
            marks = ", ".join([f"({', '.join('?' * (len(group[0]) + 1))})"] * len(group))
            self._database.execute(f"INSERT OR REPLACE INTO {table} VALUES {marks}", values)

    def _delete_buckets(self, table: str, buckets: list[int]) -> None:
        if buckets:
            listed = msgspec.json.encode(buckets).decode()
            self._database.execute(
                f"DELETE FROM {table} WHERE bucket IN (SELECT value FROM json_each(?))", (listed,)
            )

    def _write_spans(self, spans: Iterable[Span]) -> None:
        self._insert_all(
            "spans", ((None, span.bucket, len(span.tokens), rows.pack_span(span)) for span in spans)
        )

    def _write_image(self, changes: Changes) -> None:
        """Store the new image, if there is one, and delete the spans that it stands for."""
        if changes.image is None:
            return
        self._database.execute(
            "DELETE FROM spans WHERE id IN (SELECT id FROM "
            "(SELECT id, sum(tokens) OVER (ORDER BY id DESC) - tokens AS later FROM spans) WHERE later >= ?)",
            (changes.tokens_in_memory,),
        )
        self._replace_image(changes.image)
        (kept,) = self._database.execute("SELECT coalesce(sum(tokens), 0) FROM spans").fetchone()
        self._insert("facts", records.TOKENS_IN_IMAGE, data=b"%d" % kept)

    def _replace_image(self, image: TempArrays) -> None:
        self._database.execute("DELETE FROM image")
        for piece in image.pieces():
            self._insert("image", None, data=piece)

    def _write_examples(self, changes: Changes) -> None:
        self._delete_buckets("examples", changes.expired)
        self._database.execute("DELETE FROM examples WHERE id < ?", (changes.oldest_chunk,))
        self._write_chunks(changes.chunks)

    def _write_chunks(self, chunks: Iterable[ExampleChunk]) -> None:
        self._insert_all("examples", ((each.number, each.bucket, rows.pack_chunk(each)) for each in chunks))

    def _write_periods(self, periods: list[Period]) -> None:
        self._insert_all("periods", ((None, rows.pack_period(period)) for period in periods))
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
        written = Manifest(self.commits + 1, manifest.tracked_summaries(self._database))
        self._insert("facts", records.MANIFEST, data=msgspec.json.encode(written))
        if self._manifest is None:
            self._database.execute(f"PRAGMA application_id = {records.APPLICATION_ID}")
        return written
