"""Read one open file or pipe as batches."""

from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from phrasetide.sources.base import Batch, Lane
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.feed_items import LARGEST_FEED, is_feed, parse_feed
from phrasetide.sources.formats import Format, choose_format
from phrasetide.sources.lines import Lines
from phrasetide.state.errors import InputError

_ENOUGH_LINES = 20


class Reader:
    def __init__(
        self, file: BufferedReader, name: str, lane: Lane, fields: Fields, encoding: str | None
    ) -> None:
        self.file = file
        self._name = name
        self._lane = lane
        self._fields = fields
        self._lines = Lines(file, name, encoding)
        self._format: Format | None = None
        self._head: list[bytes] = []
        self._records = 0

    def __iter__(self) -> Iterator[Batch]:
        """Every record, up to the end."""
        yield from self.whole_lines()
        if batch := self.last_line():
            yield batch
        self._fields.finish(self._name)

    def whole_lines(self) -> Iterator[Batch]:
        """The records up to the present end, but for one that may still be being written."""
        if self._format is None and not self._head and not self._records and is_feed(self._lines.peek()):
            yield from self._feed()
        while (lines := self._lines.read()) is not None:
            if batch := self._parse(lines, final=False):
                yield batch

    def last_line(self) -> Batch | None:
        unended = self._lines.flush()
        batch = self._parse(unended, final=True)
        if batch and unended and batch.faults[-1] in (Fault.BAD_JSON, Fault.BAD_ENCODING):
            # It may be half written, so a later run reads it again.
            self._records -= 1
            batch.cursors[-1] -= 1
        return batch

    def _feed(self) -> Iterator[Batch]:
        if len(data := self._lines.read_raw(LARGEST_FEED + 1)) > LARGEST_FEED:
            raise InputError(
                f"{self._name} is a feed of over {LARGEST_FEED >> 20} MB; convert it to JSON Lines"
            )
        if items := parse_feed(data, self._name).items:
            self._records, self._fields.trusted = len(items), True
            numbers = np.arange(1, len(items) + 1)
            yield Batch.of(
                Fields(None, None, dated=bool(self._fields.time), check=False).read(items, self._name),
                self._lane,
                numbers,
                numbers,
            )

    def _parse(self, lines: list[bytes], final: bool) -> Batch | None:
        if self._format is None:
            lines = self._head = self._head + lines
            can_wait = not final and self.file.seekable() and len(lines) < _ENOUGH_LINES and self.file.peek(1)
            if can_wait or not any(map(bytes.strip, lines)):
                return None
            self._format, self._head = choose_format(self._name, lines, self._fields), []
        records, places = self._format.parse(lines, final)
        if not records:
            return None
        cursors = np.arange(self._records + 1, self._records + len(records) + 1)
        self._records += len(records)
        return Batch.of(self._fields.read(records, self._name), self._lane, places, cursors)
