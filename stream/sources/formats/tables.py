"""Parse CSV or TSV. A stray quote spoils one line, not the rest of the file."""

import _csv
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import median_low

from phrasetide.sources.documents import Fault, Record
from phrasetide.sources.fields import names
from phrasetide.sources.fields.guess import has_other_role
from phrasetide.sources.fields.layout import Layout
from phrasetide.sources.fields.names import field_key
from phrasetide.sources.fields.values import is_prose, is_time
from phrasetide.sources.formats.lines_and_json import UNDECODED, EndFinder, Parsed, size_of
from phrasetide.sources.formats.mark import Nesting
from phrasetide.support.limits import LONG_RECORD, MAX_RECORD_BYTES, MAX_VALUES

DELIMITERS = ",\t;|"
HEAD_ROWS = 20
"""The number of rows among which the header is looked for."""
_ROW = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')
_EVIDENCE = 1000
"""The number of lines after an open quote that tell whether it is a slip."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def find_header(lines: list[bytes], layout: Layout, is_table: bool) -> tuple[int, str] | None:
    """Find the index of the header among a file's first lines, and its delimiter.

    A file that is not known to be a table is one only if its first line is a list of names.
    """
    texts = [line[:10_000].decode(errors="replace").replace("\r", "") for line in lines]
    candidates = texts if is_table else texts[:1]
    tables = {
        delimiter: [
            next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []) for text in candidates
        ]
        for delimiter in DELIMITERS
    }
    found = [(find_header_row(rows, layout), delimiter) for delimiter, rows in tables.items()]

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int]:
        cells, *below = tables[choice[1]][choice[0] :]
        below = list(filter(None, below))
        fitting = sum(len(row) == len(cells) for row in below)
        return (
            _text_columns(cells, layout),
            len(cells) > 1 and 2 * fitting >= len(below),
            sum(map(bool, cells)),
        )

    index, delimiter = max(found, key=merit)
    if is_table:
        return index, delimiter
    return (index, delimiter) if _is_header(tables[delimiter][index], delimiter, texts, layout) else None


def _is_header(cells: list[str], delimiter: str, lines: list[str], layout: Layout) -> bool:
    """Whether the first line is a list of names, as `review,rating` and `评论,时间` are, but not "Review, part two"."""
    if len(cells) < 2 or any(len(cell.split()) > 3 for cell in cells):
        return False
    if any(_is_plain_name(cell, layout) for cell in cells):
        return True
    line, below = lines[0], list(filter(str.strip, lines[1:-1]))  # the last may be cut short
    is_label = bool(cells[0]) and any(
        each.startswith(cells[0] + delimiter) and each != line for each in below[:1]
    )
    if is_label or (below and not any(delimiter in each for each in below)):
        return False
    known = sum(_is_known(cell, layout) for cell in cells)
    is_terse = line.isascii() and not re.search("[,;|] ", line)
    if _text_columns(cells, layout):
        return known > 1 or (is_terse and all(" " not in cell or _is_known(cell, layout) for cell in cells))
    is_hinted = any(names.TEXT_HINTS.end(cell) or names.TIME_HINTS.end(cell) for cell in cells)
    return len(cells) > 2 and (known > 1 or (is_terse and " " not in line and (known > 0 or is_hinted)))


def find_header_row(rows: Sequence[list[str]], layout: Layout) -> int:
    """Find the header among a table's first rows: the one that names a text, or else the first of full width."""
    widths = [sum(map(bool, map(str.strip, cells))) for cells in rows]
    best, found = (0, 0), None
    for index, cells in enumerate(rows):
        # A cell of a later row may well be the word "comment".
        is_plain = any(_is_plain_name(cell, layout) for cell in cells)
        is_data = index and not is_plain and any(_is_value(cell) or is_prose(cell) for cell in cells)
        if not is_data and (score := (_text_columns(cells, layout), widths[index])) > best and score[0]:
            best, found = score, index
        if found is not None and best[1] > 1:
            break
    if found is not None:
        return found
    usual = median_low(filter(None, widths)) if any(widths) else 0
    return next((index for index, width in enumerate(widths) if width and 3 * width > 2 * usual), 0)


def column_names(cells: list[str], layout: Layout) -> tuple[list[str], bool]:
    """Name the columns by the header's cells, and say whether those are data instead, so that there is no header."""
    is_data = not any(_is_known(cell, layout) for cell in cells) and (
        any(map(is_prose, cells))
        and (any(map(_is_value, cells)) or (len(cells) == 1 and not cells[0].endswith(("?", "？"))))
    )
    return [f"column {number}" for number in range(1, len(cells) + 1)] if is_data else cells, is_data


def _is_plain_name(cell: str, layout: Layout) -> bool:
    return cell in layout.plain_text or field_key(cell) == "title"


def _is_text_name(cell: str, layout: Layout) -> bool:
    return cell in layout.text or cell in names.TITLE


def _text_columns(cells: list[str], layout: Layout) -> int:
    return len({field_key(cell) for cell in cells if _is_text_name(cell, layout)})


def _is_known(cell: str, layout: Layout) -> bool:
    return cell in layout.text or cell in layout.time or has_other_role(cell)


def _is_value(cell: str) -> bool:
    return cell.strip().isdecimal() or is_time(cell)


class Table:
    """The format that has a header, and then a row of cells for each record."""

    def __init__(self, header_line: int, delimiter: str, layout: Layout) -> None:
        self._layout = layout
        self._header_line = header_line
        self._delimiter = delimiter
        self._header: list[str] = []

    def parse(self, data: bytes, line: int, final: bool, nesting: Nesting = ()) -> Parsed:
        end = data.rfind(b"\n") + 1
        if final and self._header and not UNDECODED.search(data[end:].decode(errors="surrogateescape")):
            end = len(data)
        text = data[:end].decode(errors="surrogateescape")
        is_damaged = not text.isascii() and UNDECODED.search(text)
        *ended, unended = text.split("\n")
        lines = [each + "\n" for each in ended] + [unended] * bool(unended)
        rows: list[list[str] | Fault] = []
        numbers = []
        done = 0
        for following, cells in self._rows(lines, final):
            if following > len(ended) and self._stops_before_text(cells):
                break
            number, done = line + done, following
            if number == self._header_line:
                self._header = column_names(cells, self._layout)[0]
            if number >= self._header_line and cells != self._header and any(map(str.strip, cells)):
                rows.append(Fault.BAD_ENCODING if is_damaged and UNDECODED.search("".join(cells)) else cells)
                numbers.append(number)
        size = end - size_of("".join(lines[done:]))
        return Parsed(rows, numbers, size, min(done, len(ended)), done > len(ended))

    def decode(self, rows: list[list[str] | Fault]) -> list[Record]:
        return list(map(self._record, rows))

    def end_finder(self, line: int) -> EndFinder:
        carried = b""

        def find(block: bytes) -> int:
            nonlocal carried
            if b"\n" in block and (b'"' in block or not carried) and (row := _ROW.match(carried + block)):
                return row.end() - len(carried)
            carried = b'"' * ((len(carried) + block.count(b'"')) % 2)
            return 0

        return find

    def is_crowded(self, record: bytes) -> bool:
        return record.count(self._delimiter.encode()) + record.count(b"\n") > MAX_VALUES

    def unfinished(self, rest: bytes, line: int) -> Fault:
        if not self._header and b"\n" not in rest:
            return Fault.NONE
        return (
            Fault.BAD_ENCODING if UNDECODED.search(rest.decode(errors="surrogateescape")) else Fault.BAD_CSV
        )

    def _stops_before_text(self, cells: list[str]) -> bool:
        """Whether a row has nothing from its first text column on, and so may be half written."""
        columns = [index for index, name in enumerate(self._header) if _is_text_name(name, self._layout)]
        return bool(columns) and any(cells) and not any(cells[min(columns) :])

    def _record(self, cells: list[str] | Fault) -> Record:
        if isinstance(cells, Fault):
            return cells
        if len(self._header) == 1:
            return {self._header[0]: self._delimiter.join(cells)}
        if len(cells) > len(self._header) and any(map(str.strip, cells[len(self._header) :])):
            return Fault.BAD_CSV
        return dict(zip(self._header, cells, strict=False))

    def _rows(self, lines: list[str], final: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each row, with the index of the line after it."""
        done = 0
        while done < len(lines):
            reader, base = self._reader(map(lines.__getitem__, range(done, len(lines)))), done
            try:
                for cells in reader:
                    done = base + reader.line_num
                    yield done, cells
            except csv.Error as error:
                if "end of data" in str(error) and not self._is_stray(lines[done + 1 :], final):
                    return
                # The line that ended the cell may well start a good row.
                for index in range(done, max(done + 1, base + reader.line_num - 1)):
                    done = index + 1
                    yield done, self._lone_row(lines[index])

    def _is_stray(self, after: list[str], final: bool) -> bool:
        """Whether a quote that these lines do not close is a slip, and not a cell still being written."""
        widths = [
            each.count(self._delimiter) + 1
            for each in islice(filter(str.strip, after), _EVIDENCE)
            if each.endswith("\n")
        ]
        if not self._header or (final and len(self._header) == 1):
            return bool(widths)
        are_rows = widths.count(len(self._header)) > 0.8 * len(widths)
        if final:
            return are_rows or len(widths) == _EVIDENCE
        return are_rows and len(self._header) > 1 and sum(map(len, after)) > LONG_RECORD // 4

    def _lone_row(self, line: str) -> list[str]:
        try:
            return next(self._reader([line]))
        except csv.Error:
            return line.rstrip("\r\n").split(self._delimiter)

    def _reader(self, lines: Iterable[str]) -> "_csv.Reader":
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
