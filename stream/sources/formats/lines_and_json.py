"""What a format is, and the formats that have a record on each line."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from phrasetide.sources.documents import Fault, Record, decode_json, decode_json_lines, decode_text
from phrasetide.sources.formats.mark import Nesting
from phrasetide.support.limits import LONG_RECORD, MAX_VALUES

UNDECODED = re.compile("[\udc80-\udcff]")
_NO_DATA = re.compile(rb":|(?:event|id|retry):|data:\s*(?:\[DONE\]|\d*|\{\})\s*$")
"""Matches a line of an event stream that has no record: a comment, another field, a heartbeat or a bare id."""
_OPEN_DATA = re.compile(rb"data:\s*+\{(?!.*\}\s*$)")
"""Matches the first line of a JSON object that is spread over several."""
_JSON_TOKEN = re.compile(rb'"[^"]*+("?)|[\[\]{},]')

EndFinder = Callable[[bytes], int]
"""A function that is given a record's blocks in turn, and says how much of each ends it, or 0 if it goes on."""


class Parsed(NamedTuple):
    """The whole records that were found at the start of some bytes."""

    rows: list[Any]
    """Records that `decode` has yet to finish."""
    places: Sequence[int]
    """The line on which each starts."""
    size: int
    """The number of bytes that are done with."""
    lines: int
    """The number of line ends in those bytes."""
    is_unended: bool = False
    """Whether the last row was taken without its line end."""
    nesting: Nesting = ()
    """What is open after those bytes, which the next `parse` must be given."""


class Format(Protocol):
    """A way of cutting bytes into records, and of decoding them."""

    def parse(self, data: bytes, line: int, final: bool, nesting: Nesting = ()) -> Parsed:
        """Cut the whole records from the start of `data`. With `final`, one that looks whole needs no line end."""

    def decode(self, rows: list[Any]) -> list[Record]: ...

    def end_finder(self, line: int) -> EndFinder:
        """Make an `EndFinder` for a record so long that parsing it again at each block would be slow."""

    def is_crowded(self, record: bytes) -> bool:
        """Whether a record has over `MAX_VALUES` values."""

    def unfinished(self, rest: bytes, line: int) -> Fault:
        """Say what is wrong with a rest that `parse` has left at the very end."""


def line_end(block: bytes) -> int:
    return block.find(b"\n") + 1


class TextLines:
    """The format that has a text on each line."""

    def parse(self, data: bytes, line: int, final: bool, nesting: Nesting = ()) -> Parsed:
        lines = io.BytesIO(data).readlines()  # faster than `split`
        is_unended = bool(lines) and not data.endswith(b"\n")
        size, ends = len(data), len(lines) - is_unended
        if is_unended and (not final or self.unfinished(lines[-1], line)):
            size -= len(lines.pop())
        numbers: Sequence[int] = range(line, line + len(lines))
        if any(map(bytes.isspace, lines)):
            numbers = [number for number, each in zip(numbers, lines, strict=True) if each.strip()]
            lines = list(filter(bytes.strip, lines))
        return Parsed(lines, numbers, size, ends, is_unended and size == len(data))

    def decode(self, rows: list[bytes]) -> list[Record]:
        return [decode_text(row.removesuffix(b"\n")) for row in rows]

    def end_finder(self, line: int) -> EndFinder:
        return line_end

    def is_crowded(self, record: bytes) -> bool:
        return False

    def unfinished(self, rest: bytes, line: int) -> Fault:
        (record,) = self.decode([rest])
        return record if record is Fault.BAD_JSON or record is Fault.BAD_ENCODING else Fault.NONE


class JsonLines(TextLines):
    """The format that has a JSON value on each line."""

    def decode(self, rows: list[bytes]) -> list[Record]:
        return decode_json_lines(rows)

    def is_crowded(self, record: bytes) -> bool:
        return is_crowded_json(record)


class Events(JsonLines):
    """The format of server-sent events, which has a record after each "data:"."""

    def parse(self, data: bytes, line: int, final: bool, nesting: Nesting = ()) -> Parsed:
        parsed = super().parse(data, line, final)
        events: list[list[bytes]] = []
        places: list[int] = []
        goes_on_at = 0
        for row, place in zip(parsed.rows, parsed.places, strict=True):
            if place == goes_on_at and row.startswith(b"data:"):
                events[-1].append(row.removeprefix(b"data:"))
                goes_on_at += 1
            elif not _NO_DATA.match(row):
                events.append([row])
                places.append(place)
                goes_on_at = place + 1 if _OPEN_DATA.match(row) else 0
        rows = list(map(b"".join, events))
        if goes_on_at == line + parsed.lines and not final:  # the last event may have more lines to come
            rest = data.split(b"\n", done := places[-1] - line)[-1]
            if len(rest) < LONG_RECORD // 2:
                return Parsed(rows[:-1], places[:-1], len(data) - len(rest), done)
        return parsed._replace(rows=rows, places=places)

    def decode(self, rows: list[bytes]) -> list[Record]:
        payloads = (row.removeprefix(b"data:").strip() for row in rows)
        return [
            decode_json(each) if each.startswith((b"{", b'"')) else decode_text(each) for each in payloads
        ]


class JsonScanner:
    """Follows the strings and brackets of one value, and builds nothing."""

    def __init__(self) -> None:
        self._tokens = self._depth = 0
        self._carried = b""

    @property
    def is_crowded(self) -> bool:
        return self._tokens > 2 * MAX_VALUES  # each with its comma

    def end(self, block: bytes) -> int:
        """Return how much of this block ends the value, or 0 if it goes on."""
        carried, self._carried = self._carried, b""
        data = (carried + block).replace(b"\\\\", b"..").replace(b'\\"', b"..")
        for token in _JSON_TOKEN.finditer(data):
            if token[1] == b"":  # the block ends inside a string
                self._carried = b'"\\' if data.endswith(b"\\") else b'"'
                break
            first = data[token.start()]
            self._depth += (first in b"[{") - (first in b"]}")
            self._tokens += 1
            if self._depth <= 0 or self.is_crowded:
                return token.end() - len(carried)
        return 0


def is_crowded_json(data: bytes) -> bool:
    value = JsonScanner()
    value.end(data)
    return value.is_crowded


def size_of(text: str) -> int:
    """Count the bytes from which a text was decoded."""
    return len(text.encode(errors="surrogateescape"))
