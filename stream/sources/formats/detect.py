"""Tell the format of a file from its first lines."""

import re
from pathlib import PurePath

from phrasetide.sources.documents import Fault, Fields, decode_json
from phrasetide.sources.formats import json_values
from phrasetide.sources.formats.json_values import REPLIES, SCRIPT, JsonValues
from phrasetide.sources.formats.lines_and_json import Events, Format, JsonLines, TextLines
from phrasetide.sources.formats.tables import HEAD_ROWS, Table, find_header
from phrasetide.sources.formats.wrappers import Role, Wrappers
from phrasetide.support.files.unzip import unzipped_name

_JSON_VALUES = re.compile(rb'\[\s*(\{\s*"|"[^"]*"\s*[,\]]|\]?$)|\{\s*(\n|$)')
_SCRIPT = re.compile(rf'(?:{SCRIPT})\s*(?:\[\s*(?:\{{|"|\]?;?$)|\{{\s*(?:"|$))'.encode())
_LINE_SUFFIXES = (".jsonl", ".ndjson")
_ROTATED = re.compile(r"(?<=[a-z])[-_.][-_.0-9]++$")
"""What rotation adds to a name. The rest of `news.csv.1` must be read as its start was."""
_EVENT_FIELD = re.compile(rb"data:|(?:event|id): ?\S*$|retry: ?\d+$|: ?\S*$")


def choose_format(name: str, head: bytes, line: int, fields: Fields) -> Format:
    """Choose a format by a file's first lines and, where they leave doubt, by the ending of its name."""
    suffix = PurePath(_ROTATED.sub("", unzipped_name(name.lower()))).suffix
    lines = head.split(b"\n", 200)[:200]
    filled = [each.strip() for each in lines if each.strip()][:HEAD_ROWS]
    start = b"\n".join(filled)[:200]
    if _JSON_VALUES.match(start) or _SCRIPT.match(start) or (suffix == ".json" and start[:1] == b"["):
        before = head.partition(b"{")[0]
        return JsonValues(name, fields, None if b"[" in before else line + before.count(b"\n"))
    if start[:1] == b"{" and _may_wrap(filled, suffix, fields):
        return JsonValues(name, fields, line)
    if _are_events(filled):
        return Events()
    objects = sum(each[:1] == b"{" and not isinstance(decode_json(each), Fault) for each in filled)
    objects += lines[-1].startswith(b'{"')  # the head may end inside a record
    if suffix in (".json", *_LINE_SUFFIXES) or 2 * objects > len(filled) or (objects and start[:1] == b"{"):
        return JsonLines()
    is_table = suffix in (".csv", ".tsv", ".tab")
    if header := find_header(lines[:HEAD_ROWS], fields.layout, is_table):
        return Table(line + header[0], header[1], fields.layout)
    return TextLines()


def _may_wrap(lines: list[bytes], suffix: str, fields: Fields) -> bool:
    """Whether a first line that opens an object may be a wrapper, or a part of one, and so is not one record."""
    first = lines[0]
    head = first[: json_values.HEAD].decode(errors="replace")
    if suffix == ".json" and (
        len(first) > json_values.HEAD
        or first.endswith((b"[", b"{"))
        or (len(lines) == 1 and REPLIES.search(head))
    ):
        return True
    is_alone = suffix not in _LINE_SUFFIXES and (len(lines) == 1 or isinstance(decode_json(first), Fault))
    return Wrappers(fields.layout).role_of_head(head, is_alone=is_alone) != Role.RECORD


def _are_events(lines: list[bytes]) -> bool:
    """Whether these are server-sent events. A pipe may have given only a greeting so far."""
    if not lines or not (_EVENT_FIELD.match(lines[0]) or lines[0].startswith(b": ")):
        return False
    has_json = any(re.match(rb"data: ?\{", each) for each in lines)
    return has_json or all(map(_EVENT_FIELD.match, lines))
