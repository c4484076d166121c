"""Read a workbook or a Parquet file as JSON Lines, so that it is cut into records and resumed like any other file."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, islice
from logging import WARNING
from typing import Any

import msgspec

from phrasetide.sources.documents import Fields
from phrasetide.sources.fields import names
from phrasetide.sources.formats.tables import HEAD_ROWS, column_names, find_header_row
from phrasetide.support.errors import InputError
from phrasetide.support.files.text import BLOCK, PARQUET_MAGIC, ZIP_MAGIC
from phrasetide.support.limits import MAX_RECORD_BYTES, MAX_SHARED_BYTES, MB

_MAX_PARQUET_ROWS = 1024
_STREAMED_PARTS = re.compile(r"xl/(?:worksheets/[^/]*|calcChain\.xml|(?:media|embeddings|pivotCache)/.*)")


def as_json_lines(file: BufferedReader, name: str, fields: Fields) -> BufferedReader | None:
    """Open a binary table as a stream of JSON Lines. Gives None for any other file."""
    if not file.seekable():
        return None
    if (head := file.peek(4)).startswith(PARQUET_MAGIC):
        return BufferedReader(_Stream(_parquet_lines(file, name), name, "Parquet file"))
    if head.startswith(ZIP_MAGIC):
        return BufferedReader(_Stream(_workbook_lines(file, name, fields), name, "workbook"))
    return None


class _Stream(io.RawIOBase):
    """The bytes that a library makes of a file, as a file of their own."""

    def __init__(self, pieces: Iterator[bytes], name: str, kind: str) -> None:
        self._pieces, self._name, self._kind = pieces, name, kind
        self._ready = bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while len(self._ready) < len(buffer) and (piece := next(self._pieces, None)) is not None:
                self._ready += piece
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each library raises whatever it trips on
            raise InputError(
                f"{self._name} is a damaged or unfinished {self._kind} ({error!s:.100}); "
                "fetch it again, or save it as CSV"
            ) from error
        size = min(len(buffer), len(self._ready))
        buffer[:size] = self._ready[:size]
        del self._ready[:size]
        return size


def _workbook_lines(file: BufferedReader, name: str, fields: Fields) -> Iterator[bytes]:
    """Yield a line for each row of the sheets that hold documents. The first one's lines are its row numbers."""
    import openpyxl

    _check_workbook(file, name)
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    sheets = {sheet.title: _Sheet(sheet, fields) for sheet in book.worksheets}
    merits = {title: sheet.merit for title, sheet in sheets.items() if any(sheet.header)}
    chosen = [title for title, merit in merits.items() if merit == max(merits.values())]
    others = (title for title in merits if title not in chosen)
    fields.notes.say(
        name, "passing over the sheet {}; to read it, save it as a file of its own", others, WARNING
    )
    for title in chosen:
        yield from sheets[title].lines()


class _Sheet:
    """A worksheet, whose header is found as that of a CSV file is."""

    def __init__(self, sheet: Any, fields: Fields) -> None:
        self._sheet = sheet
        sheet.reset_dimensions()  # many programs write wrong ones, and rows beyond them would be lost
        head = list(islice(self._rows(), 5 * HEAD_ROWS))
        index = find_header_row(head[:HEAD_ROWS], fields.layout)
        self.header, is_data = column_names(head[index] if head else [], fields.layout)
        self._first_row = index + (not is_data)
        found = fields.layout.find([self._record(cells) for cells in head[self._first_row :]])
        is_named = any(name in fields.layout.text or name in names.TITLE for name in self.header)
        self.merit = (any(chain(found.titles, found.bodies)), is_named, is_named or len(self.header) > 1)
        """How like a table of documents it is, and unlike a sheet of notes or totals."""

    def lines(self) -> Iterator[bytes]:
        for index, cells in enumerate(self._rows()):
            is_record = index >= self._first_row and cells != self.header and any(map(str.strip, cells))
            yield json.dumps(self._record(cells)).encode() + b"\n" if is_record else b"\n"

    def _record(self, cells: list[str]) -> dict[str, str]:
        beyond = {
            f"column {number}": cell for number, cell in enumerate(cells, 1) if number > len(self.header)
        }
        return dict.fromkeys(self.header, "") | dict(zip(self.header, cells, strict=False)) | beyond

    def _rows(self) -> Iterator[list[str]]:
        from openpyxl.utils.escape import unescape

        for row in self._sheet.iter_rows(values_only=True):
            yield ["" if cell is None else unescape(str(cell)) for cell in row]


def _check_workbook(file: BufferedReader, name: str) -> None:
    """Refuse a zip file that is no workbook, or that has more than a limit in what is held in memory at once."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                f"{name} is a zip archive, and no .xlsx workbook; unpack it and give the folder, or save it as CSV"
            )
        parts = archive.infolist()
        if (
            sum(part.file_size for part in parts if not _STREAMED_PARTS.fullmatch(part.filename))
            > MAX_SHARED_BYTES
        ):
            raise InputError(
                f"{name} has over {MAX_SHARED_BYTES // MB} MB of text and styles; save it as CSV"
            )
        for part in parts:
            if part.filename.startswith("xl/worksheets/") and part.file_size > MAX_RECORD_BYTES:
                with archive.open(part) as sheet:
                    _check_rows(iter(lambda: sheet.read(BLOCK), b""), name)


def _check_rows(blocks: Iterable[bytes], name: str) -> None:
    size = 0
    for block in blocks:
        if (size := 0 if b"row>" in block else size + len(block)) > MAX_RECORD_BYTES:
            raise InputError(f"{name} has a row of over {MAX_RECORD_BYTES // MB} MB; save it as CSV")


def _parquet_lines(file: BufferedReader, name: str) -> Iterator[bytes]:
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f"{name} is a Parquet file, which needs an extra; pip install 'phrasetide[parquet]'"
        ) from None

    table, encoder = (
        parquet.ParquetFile(file, buffer_size=BLOCK, pre_buffer=False),
        msgspec.json.Encoder(enc_hook=str),
    )
    for group in range(table.num_row_groups):
        size = _rows_at_once(table.metadata.row_group(group))
        for batch in table.iter_batches(size, [group], use_threads=False):
            keys, rows = batch.schema.names, zip(*map(_as_values, batch.columns), strict=True)
            yield encoder.encode_lines([dict(zip(keys, row, strict=True)) for row in rows])


def _rows_at_once(group: Any) -> int:
    """Choose how many rows to unpack at once. Any of them may repeat the longest entry of a column's dictionary."""
    longest = group.total_byte_size // max(group.num_rows, 1)
    for column in map(group.column, range(group.num_columns)):
        if column.has_dictionary_page:
            packed = column.data_page_offset - column.dictionary_page_offset
            longest = max(
                longest, packed * column.total_uncompressed_size // max(column.total_compressed_size, 1)
            )
    return int(max(1, min(_MAX_PARQUET_ROWS, MAX_RECORD_BYTES // max(longest, 1))))


def _as_values(column: Any) -> list[Any]:
    """Give a column as values that JSON can hold. Bytes that are no text, such as pictures, are left out."""
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):  # Python has no nanoseconds
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    elif pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        texts = (None if value is None else value.decode(errors="replace") for value in column.to_pylist())
        return [None if text and "\ufffd" in text else text for text in texts]
    return list(column.to_pylist())
