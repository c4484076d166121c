"""Reads and writes knowledge bases: plain lists, Wikipedia's title dump, and a compiled form that loads at once."""

import logging
import mmap
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from phrasetide.ranking.knowledge.base import KnowledgeBase, built_in_knowledge, from_phrases, merged
from phrasetide.settings import File
from phrasetide.support.errors import InputError
from phrasetide.support.files.packed_arrays import packed, unpacked
from phrasetide.support.files.text import explained, is_comment, read_list

log = logging.getLogger(__name__)

_MAGIC = b"\x89phrasetide kb\r\n"
_FORMAT = 2
_HEADER = struct.Struct("<16sII40x")
_QUALIFIER = re.compile(r"\s*[(（][^()（）]*[)）]$")
_MAX_ENTRY_CHARACTERS = 1000
_CSV_CELL = re.compile(r'\s*("[^"]*"|[^,;\t|]+)')
_TAB_CELL = re.compile(r"\s*([^\t]+)")
_LETTER = re.compile(r"[^\W\d_]")
_NUMBERS_AFTER = re.compile(r'(?:[,;][\s"]*+[\d.]*+[\s"]*+)+$')


def read_knowledge(paths: Sequence[File]) -> KnowledgeBase:
    """Read all the files as one knowledge base. With no files, give the built-in one."""
    if not paths:
        return built_in_knowledge()
    compiled = [path for path in paths if _is_compiled(path)]
    bases = list(map(_load, compiled))
    if lists := [path for path in paths if path not in compiled]:
        bases.append(from_phrases(chain.from_iterable(map(_entries, lists))))
        if not len(bases[-1].keys):
            log.warning("%s holds no phrase; write one on each line", ", ".join(map(str, lists)))
    return merged(bases)


def compile_knowledge(knowledge: KnowledgeBase) -> bytes:
    """Encode a `.kb` file: a header with the format's version and a checksum, then the packed arrays."""
    body = packed(knowledge)
    return _HEADER.pack(_MAGIC, _FORMAT, zlib.crc32(body)) + body


def _entries(path: File) -> Iterator[str]:
    """Read the phrases of a list, a spreadsheet or a title dump, which loses its qualifiers and lists."""
    lines = (line for line in read_list(path) if 0 < len(line) <= _MAX_ENTRY_CHARACTERS)
    first = next(lines, "")
    if first.strip() == "page_title":  # the dump's header
        titles = (line.replace("_", " ") for line in lines if not line.startswith(("List_of_", "Lists_of_")))
        return (_QUALIFIER.sub("", title) if title.endswith((")", "）")) else title for title in titles)
    cell = _CSV_CELL if ".csv" in Path(str(path).lower()).suffixes else _TAB_CELL
    return (_phrase(cell.findall(line)) for line in chain([first], lines) if not is_comment(line))


def _phrase(cells: list[str]) -> str:
    """Pick a row's first cell that has a letter. Others may hold the row's number, a count or a note."""
    return _NUMBERS_AFTER.sub("", next(filter(_LETTER.search, cells), cells[0] if cells else ""))


def _is_compiled(path: File) -> bool:
    if not Path(path).is_file():  # a pipe, which a look would use up
        return False
    with explained(str(path)), Path(path).open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _load(path: File) -> KnowledgeBase:
    """Map a compiled file into memory, and check its version and checksum."""
    with explained(str(path)), Path(path).open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _, version, checksum = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size))
    if version not in (1, _FORMAT) or zlib.crc32(memoryview(data)[_HEADER.size :]) != checksum:
        raise InputError(f"{path} is damaged, or from a newer version; build it again with `phrasetide kb`")
    return KnowledgeBase(*(_values_of_format_1 if version == 1 else unpacked)(data, _HEADER.size))


def _values_of_format_1(data: mmap.mmap, start: int) -> list[Any]:
    """Read the body of an earlier file: an index's length, the index, and the arrays from a multiple of 64 on."""
    stop = start + 8 + int.from_bytes(data[start : start + 8], "little")
    index, body = msgspec.msgpack.decode(data[start + 8 : stop]), stop + -stop % 64
    return [np.frombuffer(data, kind, value[0], body + value[1]) if kind else value for kind, value in index]
