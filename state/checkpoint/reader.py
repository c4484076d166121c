"""The state folder: one SQLite database, and how a checkpoint is read from it. `store.py` writes it."""

import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from phrasetide.state.changes import Saved, Span
from phrasetide.state.checkpoint import manifest, records, rows
from phrasetide.state.checkpoint.manifest import RECEIPT, Manifest
from phrasetide.state.checkpoint.records import FORMAT, TABLES
from phrasetide.state.event_time import UNDATED
from phrasetide.support.errors import StateError
from phrasetide.support.files.temp_arrays import TempArrays

Value = TypeVar("Value")

FILE = "state.sqlite"
WAL = f"{FILE}-wal"
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_TOOBIG)


class Reject(NamedTuple):
    """A record that was rejected: its input, its line or offset there, and why."""

    input: str
    position: int
    reason: str


class StateReader:
    """Reads one checkpoint whole, whether or not a miner is running. Close it soon: it holds the write-ahead log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with explained(folder):
            self._receipt = self._read_receipt()  # first, so that no later commit is expected
            if not (folder / FILE).is_file() and self._receipt is None:
                raise StateError(
                    f"{folder} holds no state; name the folder of a `phrasetide run` with --state"
                )
            try:
                self._open("mode=ro")
            except sqlite3.OperationalError:
                # A reader needs room for the log's index, which a full or read-only disk lacks.
                if file_size(folder / WAL):
                    raise
                self._open("immutable=1")

    @property
    def commits(self) -> int:
        return self._manifest.commits if self._manifest else 0

    @property
    def size(self) -> int:
        """The database's size in bytes, with the write-ahead log."""
        return file_size(self.folder / FILE) + file_size(self.folder / WAL)

    def fact(self, name: str) -> bytes | None:
        """Read one of the facts that `records.py` names, or None if it is not stored."""
        return next(self._blobs("facts WHERE name = ?", name), None)

    def decoded(self, name: str, decode: Callable[[bytes], Value]) -> Value | None:
        """Read a fact and decode it, with a function that raises ValueError if it is malformed."""
        with explained(self.folder, f"its {records.describe(name)}: "):
            return decode(stored) if (stored := self.fact(name)) else None

    def saved(self, now: int = -UNDATED) -> Saved:
        """Read what a window is restored from. `now` is where event time stood, which no span can be ahead of."""
        from phrasetide.state.checkpoint.validation import (
            check_image,  # with Numba, which `top` need not wait for
        )

        with explained(self.folder):
            self._audit()
            periods = list(map(rows.unpack_period, self._blobs("periods ORDER BY id")))
            chunks = list(map(rows.unpack_chunk, self._blobs("examples ORDER BY id")))
            (newest,) = self._database.execute("SELECT coalesce(max(bucket), 0) FROM spans").fetchone()
            image, counted = None, self.decoded(records.TOKENS_IN_IMAGE, msgspec.json.Decoder(int).decode)
            if counted is not None:
                check_image(image := self._image(), counted)
            entries = max(self.decoded(records.ENTRIES, msgspec.json.Decoder(int).decode) or 0, 0)
        boilerplate = self.fact(records.BOILERPLATE) or b""
        return Saved(
            partial(self._spans, now), newest, periods, chunks, image, counted or 0, entries, boilerplate
        )

    def rejects(self) -> list[Reject]:
        with explained(self.folder):
            self._audit("rejects")
            found = self._database.execute("SELECT input, position, reason FROM rejects").fetchall()
            return msgspec.convert(found, list[Reject])

    def row_counts(self) -> dict[str, int]:
        with explained(self.folder):
            return {table: manifest.summarise(self._database, table)[0] for table in self._tables()}

    def verify(self) -> None:
        """Check the pages, the summaries and every checksum. What the rows mean is for their readers to check."""
        with explained(self.folder):
            self._audit()
            for table in TABLES:
                if "data" in manifest.columns(self._database, table):
                    for _ in self._blobs(table):
                        pass

    def copy_to(self, folder: Path) -> None:
        """Make an empty folder a state that holds this checkpoint."""
        with explained(folder):
            (folder / FILE).touch(0o600)
            with closing(sqlite3.connect(folder / FILE)) as copy:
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

    def _read_receipt(self) -> int | None:
        return manifest.read_receipt(self.folder)

    def _new_connection(self, mode: str) -> sqlite3.Connection:
        """Open the database file. Any one thread at a time may use it, and transactions are begun explicitly."""
        path = self.folder / FILE
        if self._receipt is not None and not file_size(path):
            raise ValueError(f"{FILE} is missing or empty")
        return sqlite3.connect(
            f"{path.absolute().as_uri()}?{mode}", uri=True, isolation_level=None, check_same_thread=False
        )

    def _connect(self, mode: str) -> None:
        self._database = self._new_connection(mode)
        self._database.create_function("mark", -1, manifest.row_mark, deterministic=True)
        self._is_audited = False

    def _pragma(self, text: str) -> object:
        return self._database.execute(f"PRAGMA {text}").fetchall()[0][0]

    def _has_schema(self) -> bool:
        """Read the format, and tell whether the tables have been made. A later format is refused."""
        (self.format,) = self._database.execute("PRAGMA user_version").fetchone()
        if self.format > FORMAT:
            raise StateError(
                f"{self.folder} is in format {self.format}, and this version reads {FORMAT}; upgrade phrasetide"
            )
        if self.format < 1 and (self._receipt is not None or manifest.columns(self._database, "facts")):
            raise ValueError("its format version is gone")
        return bool(self.format)

    def _read_manifest(self) -> None:
        self._manifest = self.decoded(records.MANIFEST, msgspec.json.Decoder(Manifest).decode)
        if self._manifest is None and self._pragma("application_id"):
            raise ValueError("its manifest is gone")
        if self.commits < (self._receipt or 0):
            raise StateError(
                f"{self.folder} is damaged (it ends at checkpoint {self.commits} of {self._receipt}, so {WAL} or "
                f"{FILE} was cut or replaced); restore a backup, or delete {RECEIPT} there to go on from that one"
            )

    def _audit(self, table: str | None = None) -> None:
        """Check the pages and the summary of one table, or of all."""
        if self._is_audited:
            return
        if (finding := str(self._pragma(f"integrity_check({table or 1})"))) != "ok":
            raise ValueError(finding.splitlines()[-1])
        for name in [table] if table else TABLES:
            if self._manifest:  # older versions wrote none
                expected, found = (
                    self._manifest.summaries.get(name, (0, 0)),
                    manifest.summarise(self._database, name),
                )
                if found != expected:
                    raise ValueError(
                        f"the {found[0]} rows of {name} are not the {expected[0]} that were written"
                    )
        self._is_audited = table is None

    def _tables(self) -> list[str]:
        return [table for table in TABLES if manifest.columns(self._database, table)]

    def _image(self) -> TempArrays:
        from phrasetide.state.checkpoint.earlier_formats import image_of_format_2

        return (image_of_format_2 if self.format == 2 else TempArrays)(self._blobs("image ORDER BY id"))

    def _spans(self, now: int) -> Iterator[Span]:
        from phrasetide.state.checkpoint.earlier_formats import spans_of_format_1
        from phrasetide.state.checkpoint.validation import checked

        stored = self._blobs("spans ORDER BY id")
        with explained(self.folder):
            old = self.format == 1
            for span in (
                spans_of_format_1(self._blobs("spellings ORDER BY id"), stored)
                if old
                else map(rows.unpack_span, stored)
            ):
                yield checked(span, now)

    def _blobs(self, source: str, *parameters: str) -> Iterator[bytes]:
        """Yield the `data` of the rows that an SQL source selects, once each checksum is checked."""
        with explained(self.folder):
            for checksum, data in self._database.execute(f"SELECT checksum, data FROM {source}", parameters):
                if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                    raise ValueError(f"a checksum differs in {source.split()[0]}")
                yield data


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def explained(
    folder: Path, place: str = "", malformed: tuple[type[Exception], ...] = rows.MALFORMED
) -> Iterator[None]:
    """Turn the errors of using a state into a StateError with advice. Those in `malformed` stand for damage."""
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
    """Whether a folder's disk is full. SQLite reports some writes to a full disk as mere I/O errors."""
    return folder.exists() and shutil.disk_usage(folder).free < 1 << 20
