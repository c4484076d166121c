"""Tell a JSON record from a wrapper, such as `{"status": "ok", "articles": […]}`, which only holds records."""

import json
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import islice
from typing import Any

from phrasetide.sources.fields import names
from phrasetide.sources.fields.guess import guess_text, is_spare, may_enclose
from phrasetide.sources.fields.layout import Layout
from phrasetide.sources.fields.values import is_prose

_MAX_DEPTH = 6
_SAMPLE = 20
_MIN_KEYED = 3
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{},"]', re.DOTALL)
_MAX_HEAD_DEPTH = 100


class Role(StrEnum):
    """What a JSON value is to the reader. Each is one character, so that a `Mark` can store it with a key."""

    RECORD = "r"
    LIST = "l"
    """An array of records."""
    KEYED = "k"
    """An object of records, each under its id."""
    WRAPPER = "w"
    """An object, some of whose members hold records."""
    FRAME = "f"
    """A table as pandas writes it: by columns, or split into names and rows."""
    OTHER = "o"


class Wrappers:
    """Gives JSON values their roles, by the fields that a `Layout` looks for."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._body_key: object = None
        """The key of the last record's body, by which most others are known at a glance."""

    def is_like_the_last(self, value: Any) -> bool:
        """Whether a value is surely a record, were it in a list. This is far quicker than `role`."""
        return type(value) is dict and type(value.get(self._body_key)) is str

    def role(self, value: Any, within: Role = Role.LIST, key: str = "", *, is_alone: bool = False) -> Role:
        """Give the role of a value in a container of the role `within`, under `key` if that is an object.

        An object with a title or a description is a wrapper only in another one, or if it `is_alone` in its file.
        """
        if within == Role.OTHER or (within == Role.WRAPPER and not _may_hold(key, value)):
            return Role.OTHER
        if isinstance(value, list):
            return Role.LIST if within != Role.WRAPPER or self._lists_records(key, value) else Role.OTHER
        if not isinstance(value, dict):
            return Role.RECORD if within == Role.LIST else Role.OTHER
        role = self._object_role(value)
        if role == Role.WRAPPER and within != Role.WRAPPER and not is_alone and self._layout.is_headed(value):
            return Role.RECORD
        if role == Role.RECORD and within == Role.WRAPPER:
            return role if may_enclose(key) and self._encloses_body(value) else Role.OTHER
        return role

    def role_of_head(
        self, text: str, within: Role = Role.LIST, key: str = "", *, is_alone: bool = False
    ) -> Role:
        """Give the role of a value of which only the start is known. A RECORD must be judged again when it is whole."""
        value = _closed(text)
        role = self.role(value, within, key, is_alone=is_alone)
        if isinstance(value, dict) and value and within != Role.OTHER:
            # Its records may come later, as after a long list of users.
            if role == Role.OTHER and _may_hold(key, value):
                return Role.WRAPPER
            if role == Role.RECORD and not may_enclose([*value][-1]) and not self._is_record(value):
                return Role.WRAPPER
        return role

    def records(self, value: Any) -> Iterator[Any]:
        """Yield the records in a value that is held whole, each followed by its replies."""
        waiting = [(value, Role.LIST, "")]
        while waiting:
            value, within, key = waiting.pop()
            inner: Iterable[tuple[Any, Any]] = ()
            match role := self.role(value, within, key):
                case Role.RECORD:
                    record, inner = self._without_replies(value)
                    role = Role.WRAPPER
                    yield record
                case Role.FRAME:
                    yield from _frame_rows(value)
                case Role.LIST | Role.KEYED | Role.WRAPPER:
                    inner = enumerate(value) if isinstance(value, list) else value.items()
            waiting += reversed([(each, role, str(name)) for name, each in inner])

    def _without_replies(self, record: Any) -> tuple[Any, list[tuple[str, Any]]]:
        """Take the replies out of a record, or out of its envelope as Reddit has them. A named text field has none."""
        if not isinstance(record, dict) or self._layout.named_text:
            return record, []
        inner = record = dict(record)
        for key in self._layout.envelope(record) or ():
            inner[key] = dict(inner[key])
            inner = inner[key]
        keys = [key for key in names.REPLIES if self.role(inner.get(key), Role.WRAPPER, key) != Role.OTHER]
        return record, [(key, inner.pop(key)) for key in keys]

    def _object_role(self, value: dict[str, Any], depth: int = 0) -> Role:
        layout = self._layout
        if _is_frame(value):
            return Role.FRAME
        if depth > _MAX_DEPTH or layout.has_body(value, layout.firm_text):
            self._body_key = next((key for key in value if key in layout.firm_text), None)
            return Role.RECORD
        members = {key: each for key, each in value.items() if _may_hold(key, each)}
        if not members:
            return Role.RECORD
        if self._is_keyed(value):
            return Role.KEYED
        # A post may have comments, so an object with a text of its own needs the usual name for its records.
        has_text = self._has_own_text(value)
        is_described = has_text or self._encloses_body(value)
        for key, member in members.items():
            if is_described and key not in names.RECORD_LISTS and (has_text or key not in names.REPLIES):
                continue
            if isinstance(member, dict):
                if self._object_role(member, depth + 1) != Role.RECORD:
                    return Role.WRAPPER
            elif self._lists_records(key, member, depth, by_name=not is_described):
                return Role.WRAPPER
        return Role.RECORD

    def _lists_records(self, key: str, items: list[Any], depth: int = 0, *, by_name: bool = True) -> bool:
        """Whether a list holds records. With `by_name`, its usual name is enough, so an empty page is no record."""
        is_usual = key in names.RECORD_LISTS
        if is_usual and by_name and (not items or isinstance(items[0], dict)):
            return True
        return any(
            self._is_record(item) or self._object_role(item, depth + 1) != Role.RECORD
            if isinstance(item, dict)
            else is_usual and is_prose(item)
            for item in items[:_SAMPLE]
        )

    def _is_keyed(self, value: dict[str, Any]) -> bool:
        first = list(islice(value.values(), _MIN_KEYED))
        return (
            len(first) == _MIN_KEYED
            and all(isinstance(each, dict) and each.keys() == first[0].keys() for each in first)
            and all(map(self._is_record, first))
            and not any(key in self._layout.text or key in names.TITLE for key in value)
        )

    def _is_record(self, value: dict[str, Any]) -> bool:
        return self._layout.envelope(value) is not None or bool(guess_text(value))

    def _encloses_body(self, value: dict[str, Any]) -> bool:
        return self._layout.envelope(value, self._layout.firm_text) is not None

    def _has_own_text(self, value: dict[str, Any]) -> bool:
        layout = self._layout
        return layout.has_title(value) or any(
            is_spare(key) and (is_prose(each) or (key in layout.plain_text and isinstance(each, str)))
            for key, each in value.items()
        )


def _may_hold(key: str, value: Any) -> bool:
    """Whether a member may hold records. An account may have its posts, but a list of accounts has none."""
    if isinstance(value, dict):
        return may_enclose(key) or names.OWNERS.end(key)
    return isinstance(value, list) and may_enclose(key)


def _is_frame(value: dict[str, Any]) -> bool:
    if value.keys() - {"index"} == {"columns", "data"}:
        return all(isinstance(each, list) for each in value.values()) and all(
            isinstance(row, list) for row in value["data"]
        )
    if len(value) > 1 and all(isinstance(each, list) for each in value.values()):
        return len(set(map(len, value.values()))) == 1 and any(
            each and is_prose(each[0]) for each in value.values()
        )
    return bool(value) and all(
        isinstance(column, dict)
        and str(label := next(iter(column), "")).isdecimal()
        and not isinstance(column[label], dict)
        for column in value.values()
    )


def _frame_rows(frame: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if frame.keys() - {"index"} == {"columns", "data"} and isinstance(frame["data"], list):
        return (dict(zip(map(str, frame["columns"]), row, strict=False)) for row in frame["data"])
    rows: dict[object, dict[str, Any]] = {}
    for name, column in frame.items():
        for label, cell in enumerate(column) if isinstance(column, list) else column.items():
            rows.setdefault(label, {})[name] = cell
    return iter(rows.values())


def _closed(text: str) -> Any:
    """Decode the start of a JSON value, up to its last whole member. Gives None if it is malformed.

    >>> _closed('{"a": [1, {"b": 2, "c": "unfini')
    {'a': [1, {'b': 2}]}
    """
    closers, end, ending = "", 0, ""
    for token in _TOKEN.finditer(text):
        match token[0]:
            case "[" | "{":
                closers = ("]" if token[0] == "[" else "}") + closers
                end, ending = token.end(), closers
            case "]" | "}":
                closers = closers[1:]
                end, ending = token.end(), closers
            case ",":
                end, ending = token.start(), closers
            case '"':
                break
        if not 0 < len(closers) < _MAX_HEAD_DEPTH:
            break
    try:
        return json.loads(text[:end] + ending, strict=False)
    except ValueError:
        return None
