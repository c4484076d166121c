"""Read one open file or pipe as batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedReader

import numpy as np

from phrasetide.sources.documents import Fields, Record
from phrasetide.sources.feeds.secrets import Secrets
from phrasetide.sources.formats.binary_tables import as_json_lines
from phrasetide.sources.formats.buffer import Unread
from phrasetide.sources.formats.feed_items import is_feed, parse_feed
from phrasetide.sources.formats.lines_and_json import JsonLines, Parsed
from phrasetide.sources.formats.mark import Mark
from phrasetide.sources.formats.records import Records
from phrasetide.sources.protocol import Batch, Position
from phrasetide.sources.times.feed_times import FeedTimes
from phrasetide.support.arrays import Bools, Longs
from phrasetide.support.errors import InputError
from phrasetide.support.files.text import Text
from phrasetide.support.limits import MAX_FEED_BYTES, MB

_MAX_ROWS = 20_000


class Reader:
    """Reads the records of an open file or pipe, in whatever format, and decodes them into batches."""

    def __init__(
        self, file: BufferedReader, name: str, position: Position, fields: Fields, encoding: str | None
    ) -> None:
        self.file = file
        self.wanted: Callable[[Longs], Bools] | None = None
        """A function that is given cursors and says which records to decode. The others are only counted."""
        self._name = name
        self._position = position
        self._fields = fields
        converted = as_json_lines(file, name, fields)
        self._text = Text(converted, name, "utf-8") if converted else Text(file, name, encoding)
        self._unread = Unread(self._text)
        self._records = Records(
            self._unread, name, fields, is_pipe=not file.seekable(), form=JsonLines() if converted else None
        )
        self._is_feed: bool | None = None

    @property
    def count(self) -> int:
        """The number of records that have been read."""
        return self._records.count

    def __iter__(self) -> Iterator[Batch]:
        """Yield every record, up to the end."""
        yield from self.whole_records()
        yield from self.last_records()
        yield from self.unfinished_record()
        self._fields.finish(self._name)

    def whole_records(self) -> Iterator[Batch]:
        """Yield the records up to the present end, but for one that may still be being written."""
        if self._is_feed is None and (head := self._text.peek()):
            self._is_feed = is_feed(head)
            if self._is_feed:
                yield from self._feed()
        if self._is_feed and self._text.read_raw().strip():
            raise InputError(
                f"{self._name} is a feed, and has grown since it was read; "
                "write it under another name and then rename it, or give its URL"
            )
        if self._is_feed is False:
            yield from self._batches(self._records.whole())

    def last_records(self) -> Iterator[Batch]:
        """Yield the records at the present end that look whole, though no line end or closing quote follows."""
        return self._batches(self._records.last())

    def unfinished_record(self) -> Iterator[Batch]:
        """Yield the rest at the very end as a reject. It has no cursor of its own, so a later run reads it again."""
        self._text.check_end()
        fault, line = self._records.unfinished()
        if fault:
            yield self._batch([fault], [line], np.array([self.count]))

    def is_waiting(self) -> bool:
        """Whether the present end is inside a record, or inside a compressed stream."""
        return self._text.is_unfinished or bool(self._unread.rest().strip())

    def mark(self) -> Mark | None:
        """Return the place after record number `count`. A feed has none, as it is read whole."""
        return None if self._is_feed else self._records.mark()

    def seek(self, mark: Mark) -> bool:
        """Go on from a mark. Returns False, and is of no further use, if the text before the mark has changed."""
        self._is_feed = False
        return self._records.seek(mark)

    def _feed(self) -> Iterator[Batch]:
        data = bytearray()
        for block in iter(self._text.read_raw, b""):
            data += block
            if len(data) > MAX_FEED_BYTES:
                raise InputError(
                    f"{self._name} is a feed of over {MAX_FEED_BYTES // MB} MB; convert it to JSON Lines"
                )
        self._text.check_end()
        feed, secrets = parse_feed(bytes(data), self._name, times=FeedTimes(self._fields.dates)), Secrets("")
        title = secrets.title(feed.title)
        if items := [item | {"source": secrets.source(item, title)} for item in feed.items]:
            self._records.count, self._fields.trusted = len(items), True
            numbers = np.arange(1, len(items) + 1)
            fields = Fields(
                None,
                None,
                dated=self._fields.layout.is_dated,
                check=False,
                quiet=True,
                dates=self._fields.dates,
            )
            batch = Batch.of(fields.read(items, self._name), self._position, numbers, numbers)
            self._fields.stamps = fields.stamps
            yield batch

    def _batches(self, pieces: Iterable[Parsed]) -> Iterator[Batch]:
        for rows, places, *_ in pieces:
            cursors = np.arange(self.count - len(rows) + 1, self.count + 1)
            if self.wanted:
                chosen = np.flatnonzero(self.wanted(cursors)).tolist()
                rows, places, cursors = (
                    [rows[i] for i in chosen],
                    [places[i] for i in chosen],
                    cursors[chosen],
                )
            for start in range(0, len(rows), _MAX_ROWS):
                some = slice(start, start + _MAX_ROWS)
                yield self._batch(self._records.decode(rows[some]), places[some], cursors[some])

    def _batch(self, records: list[Record], places: Sequence[int], cursors: Longs) -> Batch:
        return Batch.of(self._fields.read(records, self._name), self._position, places, cursors)
