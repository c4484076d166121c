"""One pass over one open file: from where it was left, in order of time, and on as it grows."""

import logging
import os
from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import chain

import msgspec

from phrasetide.sources.documents import Fields
from phrasetide.sources.files.identity import head_of, identity
from phrasetide.sources.files.position import FilePosition
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.files.sorting import sorted_by_time
from phrasetide.sources.files.survey import survey
from phrasetide.sources.protocol import Batch
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import InputError

log = logging.getLogger(__name__)

SETTLED_S = 10
"""The time without a write after which a last line needs no line end."""


class ShortFileError(InputError):
    """A file has fewer records than have been read from it."""


class Replay:
    """One pass over an open file, which hands out the records after a position and notices truncation."""

    def __init__(
        self,
        file: BufferedReader,
        name: str,
        position: FilePosition,
        fields: Fields,
        encoding: str | None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._clock = clock
        self.position = position
        """The position as of the last record handed out."""
        self.progress = 0.0
        self.is_truncated = False
        self._file = file
        self._name = name
        self._fields = fields
        self._encoding = encoding
        self._head = head_of(file)
        self._has_waited = False
        self._reader: Reader | None = None

    def plan(self, window: int | None) -> None:
        """Learn from the unread records the time that they cover, and whether to sort them."""
        reader = self._open_reader()
        start, found = reader.count, survey(reader, self._name, self._fields)
        if 0 < start == found.records:  # nothing is new, so a gzip need not be unzipped again
            self._reader, reader.wanted = reader, None
        self._fields.finish(self._name)
        self.position = msgspec.structs.replace(self.position, span=max(self.position.span, found.span()))
        if not self.position.cursor and found.is_out_of_order(window):
            log.info("%s is far out of order; sorting it by time", self._name)
            self.position.sorted_records, self.position.latest = found.records, found.latest()

    def batches(self, has_ended: Callable[[], bool]) -> Iterator[Batch | None]:
        """Yield the records not yet counted, and None each time that the present end is reached."""
        reader = self._reader or self._open_reader()
        if reader.count < self.position.sorted_records:
            yield from self._sorted(reader)
        settled_at = None
        while True:
            ended, status = has_ended(), os.fstat(self._file.fileno())
            found = reader.whole_records()
            settles = ended or (
                self._clock.now() / 1000 - status.st_mtime > SETTLED_S and settled_at != status.st_mtime_ns
            )
            if settles:
                found, settled_at = chain(found, reader.last_records()), status.st_mtime_ns
            yield from self._while_intact(found, reader)
            if self.is_truncated:
                return
            if ended:
                for batch in reader.unfinished_record():
                    batch.positions[0], batch.cursors[0] = self.position, self.position.cursor
                    yield batch
            if settles:
                self._fields.finish(self._name)
                self._check_length(reader.count + reader.is_waiting(), self.position.cursor)
            if ended:
                return
            if settles and not self._has_waited and reader.is_waiting():
                log.warning(
                    "%s ends inside a record or a compressed stream; waiting for the rest", self._name
                )
                self._has_waited = True
            self._fields.dates.order.is_learning = True
            yield None

    def _open_reader(self) -> Reader:
        """Open a reader at the position's mark if that still holds, and else at the start."""
        self._file.seek(0)
        reader = Reader(self._file, self._name, self.position, self._fields, self._encoding)
        if not (mark := self.position.mark):
            return reader
        if reader.seek(mark):
            return reader
        log.warning(
            "%s has changed in the part that was read; taking its first %d records as counted",
            self._name,
            self.position.cursor,
        )
        self.position = msgspec.structs.replace(self.position, mark=None)
        return self._open_reader()

    def _while_intact(self, batches: Iterator[Batch], reader: Reader) -> Iterator[Batch]:
        """Yield the uncounted records until the file is truncated.

        It looks before and after each read, since what follows a truncation is no sequel to what came before.
        """
        while self._is_intact():
            if (batch := next(batches, None)) is None or not self._is_intact():
                return
            self.progress = self._file.tell() / max(os.fstat(self._file.fileno()).st_size, 1)
            yield from self._uncounted(batch, reader)

    def _is_intact(self) -> bool:
        head = head_of(self._file)
        if not head.startswith(self._head) or os.fstat(self._file.fileno()).st_size < self._file.tell():
            self.is_truncated = True
        else:
            self._head = head
        return not self.is_truncated

    def _sorted(self, reader: Reader) -> Iterator[Batch]:
        def unsorted() -> Iterator[Batch]:
            for batch in chain(reader.whole_records(), reader.last_records()):
                yield batch
                if batch.cursors[-1] == reader.count >= self.position.sorted_records:
                    break
            self._check_length(reader.count, self.position.sorted_records)

        for batch in sorted_by_time(unsorted(), self.position, self._name):
            self.progress = batch.cursors[-1] / reader.count
            yield from self._uncounted(batch, reader)

    def _uncounted(self, batch: Batch, reader: Reader) -> Iterator[Batch]:
        """Yield a batch's uncounted records, each with the position to save if it is a checkpoint's last."""
        counted, last = self.position.cursor, int(batch.cursors[-1])
        if last < counted:
            return
        before = after = msgspec.structs.replace(self.position, identity=identity(self._head), cursor=last)
        if last == reader.count and (mark := reader.mark()):
            after = msgspec.structs.replace(before, mark=mark)
        self.position = after
        if last == counted:
            yield Batch.moving(after, counted)
            return
        batch = batch[batch.cursors > counted] if batch.cursors[0] <= counted else batch
        batch.positions.fill(before)
        batch.positions[-1] = after
        yield batch

    def _check_length(self, seen: int, known: int) -> None:
        if seen < known:
            raise ShortFileError(
                f"{self._name} has {seen} records, but it had {known} when it was read before; "
                "restore the file, or choose another --state"
            )
