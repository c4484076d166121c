"""Cut text into records as it arrives, in bounded memory."""

import logging
from collections.abc import Iterator
from typing import Any

from phrasetide.sources.documents import Fault, Fields, Record
from phrasetide.sources.formats.buffer import Unread
from phrasetide.sources.formats.detect import choose_format
from phrasetide.sources.formats.lines_and_json import (
    EndFinder,
    Format,
    Parsed,
)
from phrasetide.sources.formats.mark import Mark, Nesting
from phrasetide.sources.formats.tables import HEAD_ROWS
from phrasetide.support.errors import InputError
from phrasetide.support.limits import LONG_RECORD, MAX_EMPTY_LINES, MAX_GAP_BYTES, MAX_RECORD_BYTES, MB

log = logging.getLogger(__name__)


class Records:
    """Cuts a file's text into rows. They are behind the `mark` by the time that they are handed out.

    The format is detected, unless `form` gives it.
    """

    def __init__(
        self, unread: Unread, name: str, fields: Fields, *, is_pipe: bool, form: Format | None = None
    ) -> None:
        self.count = 0
        self._unread = unread
        self._name = name
        self._fields = fields
        self._head_lines = 1 if is_pipe else HEAD_ROWS
        self._format = form
        self._nesting: Nesting = ()
        self._gap_start, self._last_place = (0, 1), 1
        self._is_mid_line = False
        self._reported_line = 0
        self._find_end: EndFinder | None = None
        """The finder of a long record's end, while that record is arriving."""
        self._dropped_from = 0
        """The line of a record that is too long to keep, while it is passed over."""

    def decode(self, rows: list[Any]) -> list[Record]:
        return self._format.decode(rows) if self._format and rows != [Fault.TOO_LONG] else rows

    def mark(self) -> Mark:
        unread = self._unread
        return Mark(
            unread.offset, unread.line, self.count, unread.checksum(), self._is_mid_line, self._nesting
        )

    def seek(self, mark: Mark) -> bool:
        """Go on from a mark. If the text before it has changed, say False and be of no further use."""
        unread = self._unread
        while not self._has_head(self._head_lines) and unread.extend() is not None:
            pass
        self._format = self._format or self._choose_format()
        self._format.parse(bytes(unread.data), unread.line, False)  # a table learns its header
        self.count, self._is_mid_line, self._nesting = mark.records, mark.is_mid_line, mark.nesting
        self._gap_start, self._last_place = (mark.offset, mark.line), mark.line
        return unread.seek(mark)

    def whole(self) -> Iterator[Parsed]:
        """Yield the records up to the present end, but for one that may still be being written."""
        while (block := self._unread.extend()) is not None:
            if self._format or self._has_head(self._head_lines):
                yield from self._cut(block)
            self._check_gap()
        if self._format or self._has_head(1):
            yield from self._cut(b"")

    def last(self) -> Iterator[Parsed]:
        """Yield the records at the present end that look whole, though nothing has ended them."""
        rest, form = self._unread.rest(), self._format or self._choose_format()
        if self._is_mid_line or self._is_too_long(rest, form):
            return
        if (parsed := form.parse(rest, self._unread.line, True, self._nesting)).rows:
            self._format, self._find_end, self._is_mid_line = form, None, parsed.is_unended
            yield self._take(parsed)

    def unfinished(self) -> tuple[Fault, int]:
        """Say what is wrong with the rest that `last` has left, if there is one, and give its line."""
        rest, line, form = self._unread.rest(), self._unread.line, self._format or self._choose_format()
        if self._is_too_long(rest, form):
            return Fault.TOO_LONG, self._dropped_from or line
        done = form.parse(rest, line, True, self._nesting)
        rest, line = rest[done.size :], line + done.lines
        return form.unfinished(rest, line) if rest.strip() else Fault.NONE, line

    def _has_head(self, lines: int) -> bool:
        """Drop leading blank lines, and say whether enough has arrived to choose a format by."""
        data = self._unread.data
        self._unread.drop(data.rfind(b"\n", 0, len(data) - len(data.lstrip())) + 1)
        return data.count(b"\n") >= lines or len(data) >= LONG_RECORD

    def _choose_format(self) -> Format:
        return choose_format(self._name, bytes(self._unread.data), self._unread.line, self._fields)

    def _cut(self, block: bytes) -> Iterator[Parsed]:
        """Yield the records that `block` completes. It is the end of the unread data already."""
        data, form = self._unread.data, self._format or self._choose_format()
        self._format = form
        if self._is_mid_line:
            self._pass_rest_of_line()
        if self._find_end:
            if not (end := self._find_end(block)):
                if self._dropped_from or len(data) > MAX_RECORD_BYTES:
                    self._dropped_from = self._dropped_from or self._unread.line
                    self._unread.drop(len(data))
                return
            if (parsed := self._take(self._long_record(len(data) - len(block) + end, form))).rows:
                yield parsed
        if (parsed := self._take(form.parse(bytes(data), self._unread.line, False, self._nesting))).rows:
            yield parsed
        if len(data) > LONG_RECORD:
            self._find_end = form.end_finder(self._unread.line)
            yield from self._cut(bytes(data))

    def _long_record(self, size: int, form: Format) -> Parsed:
        record, line = bytes(memoryview(self._unread.data)[:size]), self._unread.line
        is_kept = not self._is_too_long(record, form)
        refusal = Parsed(
            [Fault.TOO_LONG], [self._dropped_from or line], size, record.count(b"\n"), nesting=self._nesting
        )
        self._find_end, self._dropped_from = None, 0
        return (
            parsed if is_kept and (parsed := form.parse(record, line, True, self._nesting)).size else refusal
        )

    def _is_too_long(self, record: bytes, form: Format) -> bool:
        if self._dropped_from or len(record) > MAX_RECORD_BYTES:
            return True
        return len(record) > LONG_RECORD and form.is_crowded(record)

    def _take(self, parsed: Parsed) -> Parsed:
        self._unread.drop(parsed.size, parsed.lines)
        self._nesting = parsed.nesting
        if parsed.rows:
            self.count += len(parsed.rows)
            self._gap_start = (self._unread.offset, self._unread.line)
            self._last_place = parsed.places[-1]
        return parsed

    def _pass_rest_of_line(self) -> None:
        rest, end, _ = self._unread.data.partition(b"\n")
        if rest.strip(b", \t\r") and self._reported_line != self._unread.line:
            self._reported_line = self._unread.line
            log.warning(
                "%s, line %d: it has grown since it was counted; leaving out its rest",
                self._name,
                self._unread.line,
            )
        self._is_mid_line = not end
        self._unread.drop(len(rest))

    def _check_gap(self) -> None:
        """Stop the run if no record has ended for too many bytes or lines."""
        offset, line = self._gap_start
        if self._unread.offset - offset > MAX_GAP_BYTES:
            gap = f"{MAX_GAP_BYTES // MB:,} MB"
        elif self._unread.line - line > MAX_EMPTY_LINES:
            gap = f"{MAX_EMPTY_LINES:,} lines"
        else:
            return
        raise InputError(
            f"{self._name}: no record ends in over {gap} after line {self._last_place}; mend it there"
        )
