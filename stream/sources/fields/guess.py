"""Find the body and the time of a record whose fields have none of the usual names, by their values."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from phrasetide.sources.fields import names
from phrasetide.sources.fields.columns import Columns, Row
from phrasetide.sources.fields.values import as_text, has_letters, is_epoch, is_prose, is_time

MAX_DEPTH = 4
_MAX_SCANNED_KEYS = 50
_MIN_BODY_BYTES = 100
_MIN_BODY_IN_TITLES = 3
_WORDLESS = {int, float, bool, datetime, type(None)}
_OTHER_ROLES = (names.TITLE, names.AUTHOR, names.ID, names.URL, names.SOURCE, names.KEYPHRASES)


def leaves(row: Row, prefix: str = "", depth: int = MAX_DEPTH) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path, the key and the value of each field, also of those in nested objects that are no asides."""
    for key, value in row.items():
        if type(value) is str or not isinstance(value, Mapping) or "$date" in value:
            yield f"{prefix}{key}", key, value
        elif depth and may_enclose(key) and not str(next(iter(value), "")).isdecimal():
            yield from leaves(value, f"{prefix}{key}.", depth - 1)


@lru_cache(maxsize=4096)
def may_enclose(key: object) -> bool:
    """Whether an object or a list of this name may hold the document itself."""
    if names.BORROWED.occur_in(key) or (has_other_role(key) and key != "_source"):
        return False
    is_aside = names.OWNERS.occur_in(key) or names.ASIDES.occur_in(key)
    return not is_aside or names.TEXT_HINTS.end(key) or names.POSTS.end(key)


@lru_cache(maxsize=4096)
def has_other_role(key: object) -> bool:
    return any(key in role for role in _OTHER_ROLES)


@lru_cache(maxsize=4096)
def is_spare(key: object) -> bool:
    """Whether a field of this name could be, or could hold, the body or the time."""
    return may_enclose(key) and not names.LABELS.end(key)


def may_hold_text(columns: Columns) -> bool:
    """Whether any of these records may have a body under an unusual name. It is far quicker than looking for one."""
    keys = [key for key in columns.keys if may_enclose(key)]
    if len(keys) > _MAX_SCANNED_KEYS:
        return True
    for key in keys:
        column: list[Any] = [value for row in columns.rows if type(value := row.get(key)) not in _WORDLESS]
        if not set(map(type, column)) <= {str}:
            return True
        text = "".join(column) if is_spare(key) and key not in names.TIME else ""
        if names.TEXT_HINTS.end(key) or not text.isascii() or re.search(r"[\s<]", text):
            return True
    return False


def guess_text(row: Row, title: str = "", *, takes_short: bool = False) -> dict[str, str]:
    """Pick the fields that hold prose, by their paths.

    All of them are taken, since the longest is not the same one in every record. With `takes_short`, a record
    with no prose gives its longest field of a few words.
    """
    found: dict[str, str] = {}
    short = {}
    for path, key, value in leaves(row):
        if isinstance(value, list) and value and is_prose(value[0]):
            value = as_text(value)
        if isinstance(value, str) and is_spare(key) and key not in names.TIME and value not in found.values():
            if title and not _may_follow(title, path, key, value):
                continue
            if is_prose(value) or (names.TEXT_HINTS.end(key) and has_letters(value)):
                found[path] = value
            elif takes_short and is_prose(value, min_words=2):
                short[path] = value
    return found or dict(sorted(short.items(), key=lambda item: -len(item[1]))[:1])


def _may_follow(title: str, path: str, key: object, value: str) -> bool:
    """Whether a field beside a title may be the body. Most that have a few words are a section or a publisher."""
    if names.TEXT_HINTS.end(key):
        return not _is_related(path)
    if path != str(key):
        return False
    if names.SUMMARY_HINTS.end(key):
        return not names.RELATED.occur_in(key)
    return (
        len(value) > _MIN_BODY_IN_TITLES * len(title)
        and len(value.encode(errors="replace")) >= _MIN_BODY_BYTES
    )


def _is_related(path: str) -> bool:
    return any(map(names.RELATED.end, path.split(".")[:-1]))


def may_hold_time(columns: Columns) -> bool:
    """Whether any of these records may have a time under an unusual name."""
    return (
        any(_time_rank(key) is not None and key not in names.TIME for key in columns.keys)
        or columns.has_objects()
    )


def guess_time(row: Row) -> tuple[str, Any] | None:
    """Pick the path and the value of the field that is most likely the time at which the record was written."""
    found = [
        (rank, path, value)
        for path, key, value in leaves(row)
        if (rank := _time_rank(key)) is not None and is_time(value) and not _is_related(path)
        if _names_a_time(key) or not is_epoch(value)  # a phone number or an ISBN looks the same
    ]
    return min(found, key=lambda each: (each[0], is_epoch(each[2])))[1:] if found else None


@lru_cache(maxsize=4096)
def _names_a_time(key: object) -> bool:
    """Whether the name alone says that a field is a time, as `sent` does, but not `bytes_sent`."""
    is_hinted = names.TIME_HINTS.occur_in(key) or names.LATER_TIMES.occur_in(key)
    return key in names.TIME or (is_hinted and not names.LABELS.occur_in(key))


@lru_cache(maxsize=4096)
def _time_rank(key: object) -> int | None:
    if not is_spare(key) or key in names.TEXT or names.OTHER_TIMES.occur_in(key):
        return None
    if names.LATER_TIMES.occur_in(key):
        return 2
    return 0 if key in names.TIME else 1 if names.TIME_HINTS.occur_in(key) else 3
