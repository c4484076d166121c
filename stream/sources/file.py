"""Replay a file in order of time, then follow it as it grows."""

import hashlib
import logging
import os
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from phrasetide.sources.base import Batch, Health, Lane, Source
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.lines import explained
from phrasetide.sources.reader import Reader
from phrasetide.state.arrays import Longs
from phrasetide.state.errors import InputError
from phrasetide.state.timeline import UNDATED

log = logging.getLogger(__name__)

LARGEST_SORT = 500_000_000
"""In characters of text."""

_HEAD = 4096
_SORTED_BATCH = 1 << 20
_SETTLED_S = 10


class FileSource(Source):
    live = False

    def __init__(
        self, path: Path, fields: Fields, encoding: str | None, *, window: int | None, follow: bool
    ) -> None:
        self.path = path
        self.span = 0
        """The time that the file covers, known once it is open."""
        self.progress = 0.0
        self._fields = fields
        self._encoding = encoding
        self._window = window
        self._follow = follow
        self._name = os.fsencode(path.resolve()).decode(errors="backslashreplace")
        self._batches: Iterator[Batch | None] = iter(())
        self._caught_up = False
        self._previous_time = UNDATED

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        lane = self._resume(saved)
        times = self._survey()
        if lane.cursor == 0 and self._is_out_of_order(times):
            log.info("%s is far out of order; sorting it by time", self.path)
            lane.sorted_records = len(times)
        if len(dated := times[times != UNDATED]):
            self.span = int(np.ptp(np.quantile(dated, [0.01, 0.99])))  # a stray date does not stretch it
        self._batches = self._replay(lane)
        return [lane]

    def digest(self) -> bytes:
        with explained(str(self.path)), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        if self._name in paused:
            return []
        batch = next(self._batches, None)
        self._caught_up = batch is None
        if batch is None and self._follow:
            time.sleep(timeout_s)
        return [batch] if batch else []

    def behind(self) -> set[str]:
        return set() if self._caught_up else {self._name}

    def health(self) -> list[Health]:
        return [Health(self._name)]

    def finished(self) -> bool:
        return self._caught_up and not self._follow

    def close(self) -> None:
        self._batches = iter(())

    def _identity(self, size: int = _HEAD) -> str:
        with explained(str(self.path)), self.path.open("rb") as file:
            head = file.read(size)
        return f"file {len(head)} {zlib.crc32(head)}"

    def _is_same_file(self, lane: Lane) -> bool:
        return lane.identity.startswith("file ") and lane.identity == self._identity(
            int(lane.identity.split()[1])
        )

    def _resume(self, saved: Mapping[str, Lane]) -> Lane:
        """A file is known by its first bytes, so one that has moved is not counted twice."""
        moved = [lane for lane in saved.values() if lane.cursor and not Path(lane.name).exists()]
        for lane in [*filter(None, [saved.get(self._name)]), *moved]:
            if self._is_same_file(lane):
                return Lane(self._name, self._identity(), lane.cursor, lane.sorted_records)
        if self._name in saved:
            log.warning("%s is not the file that was read before; reading it from its start", self.path)
        return Lane(self._name, self._identity())

    def _survey(self) -> Longs:
        """The time of every record, or nothing if the file does not seem to have times."""
        times: list[Longs] = []
        records = 0
        with explained(str(self.path)), self.path.open("rb") as file:
            reader = Reader(file, str(self.path), Lane(self._name), self._fields, self._encoding)
            for batch in reader:
                if (unclear := np.flatnonzero(batch.faults == Fault.AMBIGUOUS_DATE)).size:
                    raise InputError(
                        f"{self.path}: the date on line {batch.places[unclear[0]]} could have its day and month "
                        "either way round; write dates as 2027-01-31"
                    )
                if not times and (batch.times == UNDATED).all() and not batch.faults.all():
                    break
                times.append(batch.times)
                records = int(batch.cursors[-1])
        return np.concatenate([np.zeros(0, np.int64), *times])[:records]

    def _is_out_of_order(self, times: Longs) -> bool:
        """Whether more than one record in a hundred would come with half of its window gone."""
        dated = times[times != UNDATED]
        if self._window is None or len(dated) < 3:
            return False
        believed = np.maximum.accumulate(np.minimum(dated[:-1], dated[1:]))  # a lone time moves nothing
        return bool(np.mean(believed[:-1] - dated[2:] > self._window // 2) > 0.01)

    def _replay(self, lane: Lane) -> Iterator[Batch | None]:
        while True:
            with explained(str(self.path)), self.path.open("rb") as file:
                reader = Reader(file, str(self.path), lane, self._fields, self._encoding)
                yield from self._unread(self._in_order(self._read(reader, lane), lane), lane)
            if not self._follow:
                return
            log.warning("%s was replaced or truncated; reading it from its start", self.path)
            lane = Lane(self._name, self._identity())

    def _read(self, reader: Reader, lane: Lane) -> Iterator[Batch | None]:
        """Batches, with None each time that the end is reached, until the file is replaced."""
        descriptor = reader.file.fileno()
        while True:
            replaced = self._follow and self._was_replaced(reader, lane)
            if not replaced or self.path.stat().st_ino != os.fstat(descriptor).st_ino:
                for batch in reader.whole_lines():
                    self.progress = reader.file.tell() / max(os.fstat(descriptor).st_size, 1)
                    lane.identity = lane.identity if replaced else self._identity()
                    yield self._dated(batch)
            ended = replaced or not self._follow
            settled = ended or time.time() - os.fstat(descriptor).st_mtime > _SETTLED_S
            if settled and (last := reader.last_line()):
                yield self._dated(last)
            if settled:
                self._fields.finish(str(self.path))
            if ended:
                return
            yield None

    def _was_replaced(self, reader: Reader, lane: Lane) -> bool:
        try:
            now = self.path.stat()
        except FileNotFoundError:  # between the steps of a rotation
            return False
        moved = now.st_ino != os.fstat(reader.file.fileno()).st_ino
        return moved or now.st_size < reader.file.tell() or not self._is_same_file(lane)

    def _dated(self, batch: Batch) -> Batch:
        """An undated row takes the time of the row before it."""
        times = np.concatenate([[self._previous_time], batch.times])
        times = times[np.maximum.accumulate(np.arange(len(times)) * (times != UNDATED))]
        self._previous_time = int(times[-1])
        return replace(batch, times=times[1:])

    def _in_order(self, batches: Iterator[Batch | None], lane: Lane) -> Iterator[Batch | None]:
        held: list[Batch] = []
        characters = 0
        for batch in batches if lane.sorted_records else ():
            if batch is None:
                continue
            held.append(batch)
            if (characters := characters + sum(map(len, batch.texts))) > LARGEST_SORT:
                raise InputError(
                    f"{self.path} is far out of order and too large to sort here; sort it by time"
                )
            if batch.cursors[-1] >= lane.sorted_records:
                break
        if held:
            whole = Batch.joined(held)
            order = np.argsort(whole.times[: lane.sorted_records], kind="stable")
            whole = replace(
                whole[np.concatenate([order, np.arange(len(order), len(whole))])], cursors=whole.cursors
            )
            step = max(1, len(whole) * _SORTED_BATCH // (characters + 1))
            for start in range(0, len(whole), step):
                self.progress = start / len(whole)
                yield whole[start : start + step]
        yield from batches

    def _unread(self, batches: Iterator[Batch | None], lane: Lane) -> Iterator[Batch | None]:
        counted, seen = lane.cursor, 0
        for batch in batches:
            if batch is None:
                self._check_length(seen, counted)
                yield None
            elif (seen := int(batch.cursors[-1])) > counted or not counted:
                yield batch[batch.cursors > counted] if counted else batch
        self._check_length(seen, counted)

    def _check_length(self, seen: int, counted: int) -> None:
        if seen + 1 < counted:  # the last may be waiting for its line end
            raise InputError(
                f"{self.path} has {seen} records, but {counted} of it are already counted; "
                "restore the file, or choose another --state"
            )
