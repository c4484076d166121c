"""The forms that a file's records come in. Each takes lines as they arrive, and returns whole records."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Protocol

from phrasetide.sources.documents import (
    LONGEST_DOCUMENT,
    Fault,
    Fields,
    Record,
    as_record,
    decode_json,
    decode_json_lines,
    decode_text,
    field_key,
)
from phrasetide.state.errors import InputError

_DELIMITERS = ",\t;|"
_HEADER_SEARCH = 20
_SEPARATORS = re.compile(r"[\s,\[\]]*")
_UNDECODED = re.compile("[\udc80-\udcff]")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_DOCUMENT))

Parsed = tuple[list[Record], Sequence[int]]
"""Records, and the line on which each starts."""


class Format(Protocol):
    def parse(self, lines: list[bytes], final: bool) -> Parsed:
        """The records that these lines complete. With `final`, no more lines are to be expected."""


def choose_format(name: str, lines: list[bytes], fields: Fields) -> Format:
    """By a file's first lines and, where they leave doubt, by the ending of its name."""
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    head = [line.strip() for line in lines[:200] if line.strip()][:_HEADER_SEARCH]
    start = b"\n".join(head)[:200]
    is_json = suffix in (".json", ".jsonl", ".ndjson")
    if re.match(rb'\[\s*(\{\s*"|"[^"]*"\s*[,\]]|\]?$)|\{\s*\n', start) or (
        suffix == ".json" and start[:1] == b"["
    ):
        return _JsonValues(name)
    objects = sum(line[:1] == b"{" and not isinstance(decode_json(line), Fault) for line in head)
    if is_json or 2 * objects > len(head) or (objects and head[0][:1] == b"{"):
        return _EachLine(decode_json_lines)
    is_table = suffix in (".csv", ".tsv", ".tab")
    header = _find_header(lines[:_HEADER_SEARCH] if is_table else lines[:1], fields, is_table)
    if header is None and is_table:
        first = next(number for number, line in enumerate(lines) if line.strip())
        header = first, max(_DELIMITERS, key=lambda delimiter: lines[first].count(delimiter.encode()))
    return _Table(*header) if header else _EachLine(lambda lines: list(map(decode_text, lines)))


def _find_header(lines: list[bytes], fields: Fields, is_table: bool) -> tuple[int, str] | None:
    """The line that names most of our fields, and its delimiter."""
    text_names = set(map(field_key, (*fields.text, *fields.title)))
    best, found = (0, 0), None
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            text = line[:10_000].decode(errors="replace").replace("\r", "")
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            named = text_names.intersection(map(field_key, cells))
            like_names = is_table or (len(cells) > 1 and all(len(cell.split()) <= 3 for cell in cells))
            if named and like_names and (score := (len(named), sum(map(bool, cells)))) > best:
                best, found = score, (number, delimiter)
        if found and best[1] > 1:
            break
    return found


class _EachLine:
    def __init__(self, decode: Callable[[list[bytes]], list[Record]]) -> None:
        self._decode = decode
        self._line = 1

    def parse(self, lines: list[bytes], final: bool) -> Parsed:
        numbers: Sequence[int] = range(self._line, self._line + len(lines))
        self._line += len(lines)
        if not all(lines) or any(map(bytes.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = [line for line in lines if line.strip()]
        return self._decode(lines), numbers


class _JsonValues:
    """An array of records, or pretty-printed records one after another."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._text = ""
        self._line = 1

    def parse(self, lines: list[bytes], final: bool) -> Parsed:
        text = self._text + b"\n".join([*lines, b""]).decode(errors="surrogateescape")
        decode = json.JSONDecoder(strict=False).raw_decode
        records: list[Record] = []
        numbers = []
        at = 0
        while (start := _SEPARATORS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line = self._line + text.count("\n", at, start)
            try:
                value, at = decode(text, start)
            except (ValueError, RecursionError) as error:
                if not final and len(text) - start < 4 * LONGEST_DOCUMENT:
                    break
                # Without line ends to go by, there is no telling where the next record starts.
                cause = getattr(error, "msg", "nested too deeply")
                raise InputError(
                    f"{self._name}: the JSON record at line {line} is broken ({cause}); mend it"
                ) from None
            records.append(Fault.BAD_ENCODING if _UNDECODED.search(text, start, at) else as_record(value))
            numbers.append(line)
            self._line = line + text.count("\n", start, at)
        self._text = text[at:]
        return records, numbers


class _Table:
    """CSV or TSV with a header. A stray quote spoils one line, not the rest of the file."""

    def __init__(self, header_index: int, delimiter: str) -> None:
        self._header_line = header_index + 1
        self._delimiter = delimiter
        self._header: list[str] = []
        self._waiting: list[str] = []
        self._line = 1

    def parse(self, lines: list[bytes], final: bool) -> Parsed:
        self._waiting += [line.decode(errors="surrogateescape") + "\n" for line in lines]
        damaged = any(map(_UNDECODED.search, self._waiting))
        records: list[Record] = []
        numbers = []
        for number, cells in self._rows(final):
            if number == self._header_line:
                self._header = cells
            elif number > self._header_line and cells != self._header and any(map(str.strip, cells)):
                records.append(
                    Fault.BAD_ENCODING
                    if damaged and _UNDECODED.search("".join(cells))
                    else self._record(cells)
                )
                numbers.append(number)
        return records, numbers

    def _record(self, cells: list[str]) -> Record:
        if len(self._header) == 1:
            return {self._header[0]: self._delimiter.join(cells)}
        if len(cells) > len(self._header) and any(map(str.strip, cells[len(self._header) :])):
            return Fault.BAD_CSV
        return dict(zip(self._header, cells, strict=False))

    def _rows(self, final: bool) -> Iterator[tuple[int, list[str]]]:
        lines, done = self._waiting, 0
        while done < len(lines):
            rest = map(lines.__getitem__, range(done, len(lines)))
            reader = csv.reader(rest, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            base = done
            try:
                for cells in reader:
                    yield self._line + done, cells
                    done = base + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not final:
                    break
                yield self._line + done, lines[done].rstrip("\r\n").split(self._delimiter)
                done += 1
        self._line += done
        self._waiting = lines[done:]
