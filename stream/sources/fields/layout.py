"""Find each record's title, body and time: where the user says, else by their usual names, else by their looks."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from phrasetide.sources.fields import names
from phrasetide.sources.fields.columns import SCALARS, Columns, Row, dig
from phrasetide.sources.fields.guess import (
    MAX_DEPTH,
    guess_text,
    guess_time,
    may_enclose,
    may_hold_text,
    may_hold_time,
)
from phrasetide.sources.fields.names import Names, field_key
from phrasetide.sources.fields.values import as_name, as_text, has_letters, is_missing, without_removed
from phrasetide.sources.times.spellings import joined


class Choice(NamedTuple):
    """The paths of the fields that were read."""

    envelopes: list[str]
    titles: list[str]
    bodies: list[str]
    times: list[str]


class Found(NamedTuple):
    """The main fields of some records. A column is empty if no record has that field."""

    columns: Columns
    """The records, out of their envelopes."""
    titles: list[Any]
    bodies: list[Any]
    stamps: list[Any]
    choice: Choice


class Layout:
    """The rules by which fields are found. `text`, `time` and `author` are the paths that the user gave, if any."""

    def __init__(
        self,
        text: str | None = None,
        time: str | None = None,
        author: str | None = None,
        *,
        dated: bool = True,
    ) -> None:
        self.named_text, self.named_time, self.is_dated = text, time if dated else None, dated
        self.text = Names(text) if text else names.TEXT
        self.firm_text = self.text if text else names.FIRM_TEXT
        self.plain_text = self.text if text else names.PLAIN_TEXT
        self.time = Names(time) if time else names.TIME
        self.author = Names(author) if author else names.AUTHOR
        self._named_author = author

    def find(self, rows: Sequence[Row]) -> Found:
        given, choice = Columns(rows), Choice([], [], [], [])
        columns, bodies = given, given.first(self.text, self._as_bodies, choice.bodies)
        if (lacking := self._lacking(given, bodies)) and given.has_objects():
            columns = Columns([self._opened(row, choice.envelopes) for row in rows])
            choice.bodies.clear()
            bodies = columns.first(self.text, self._as_bodies, choice.bodies)
            lacking = self._lacking(columns, bodies)
        titles = columns.first(names.HEADLINE, self._as_titles, choice.titles)
        for index in lacking:
            row, title = columns.rows[index], str(titles[index] or "") if titles else ""
            if guessed := guess_text(row, title, takes_short=not (title or self.has_title(row))):
                bodies = bodies or [None] * len(rows)
                bodies[index] = "\n\n".join(without_removed(list(guessed.values())))
                choice.bodies.extend(guessed)
        if names.SUBJECT.among(columns.keys):
            titles = self._with_subjects(columns, titles, bodies, choice.titles)
        stamps = self._stamps(given if self.named_time else columns, choice.times) if self.is_dated else []
        return Found(columns, titles, bodies, stamps, choice)

    def authors(self, given: Sequence[Row], opened: Columns) -> list[Any]:
        columns = Columns(given) if self._named_author and opened.rows is not given else opened
        return columns.first(self.author, _as_authors)

    def has_body(self, row: Row, among: Names | None = None) -> bool:
        """Whether a record has a field for its body, though that may be empty."""
        for key, rest in (among or self.text).among(row):
            value = as_text(dig(row[key], rest))
            if is_missing(value) and rest:
                continue
            if is_missing(value) or self._is_body(key, value):
                return True
        return False

    def has_title(self, row: Row) -> bool:
        return any(isinstance(as_text(row[key]), str) for key, _ in names.TITLE.among(row))

    def is_headed(self, row: Row) -> bool:
        """Whether a record has a title or a description of its own that is filled in."""
        keys = (*names.TITLE.among(row), *self.plain_text.among(row))
        return any(has_letters(as_text(row[key])) for key, _ in keys)

    def envelope(self, row: Row, among: Names | None = None) -> list[Any] | None:
        """Find the keys that lead to the nearest object with a body, as `tweet` does in `{"tweet": {"text": …}}`."""
        level: list[tuple[list[Any], Row]] = [([], row)]
        titled = None
        for _ in range(MAX_DEPTH + 1):
            for path, inner in level:
                if self.has_body(inner, among):
                    return path
                if titled is None and not among and self.has_title(inner):
                    titled = path
            level = [
                ([*path, key], value)
                for path, inner in level
                for key, value in inner.items()
                if type(value) not in SCALARS and isinstance(value, Mapping) and may_enclose(key)
            ]
        return titled

    def _opened(self, row: Row, envelopes: list[str]) -> Row:
        """Lift the fields in a record's envelopes to its top, but for those that it has itself."""
        is_headed = self.is_headed(row)
        if not (path := self.envelope(row, self.firm_text if is_headed else None)):
            return row
        envelopes.append(".".join(map(str, path)))
        merged, inner = dict(row), row
        for key in path:
            inner = inner[key]
            merged.pop(key, None)
            own = {
                name: value for name, value in merged.items() if _is_filled(value) and name not in self.text
            }
            merged |= inner
            if is_headed:
                roles = set(map(_role, own))
                merged = {name: value for name, value in merged.items() if _role(name) not in roles}
            merged |= own
        return merged

    def _with_subjects(
        self, columns: Columns, titles: list[Any], bodies: list[Any], used: list[str]
    ) -> list[Any]:
        """Take the subject for the title of a mail, and of a record with no other text."""
        mail = {key for key, _ in names.MAIL.among(columns.keys)}
        blank = [None] * len(columns.rows)
        rows = [
            row if not title and (not mail.isdisjoint(row) or not (body or self.has_body(row))) else {}
            for row, title, body in zip(columns.rows, titles or blank, bodies or blank, strict=True)
        ]
        if not (subjects := Columns(rows).first(names.SUBJECT, self._as_titles, used)):
            return titles
        return [subject or title for subject, title in zip(subjects, titles or blank, strict=True)]

    def _lacking(self, columns: Columns, bodies: list[Any]) -> Sequence[int]:
        """List the rows that have no field for their body, if they could have one under another name."""
        if self.named_text or set(map(type, bodies)) == {str} or not may_hold_text(columns):
            return []
        if not bodies:
            return range(len(columns.rows))
        pairs = enumerate(zip(columns.rows, bodies, strict=True))
        return [index for index, (row, body) in pairs if type(body) is not str and not self.has_body(row)]

    def _is_body(self, key: object, value: object) -> bool:
        if key in self.plain_text:
            return not isinstance(value, Mapping)
        return isinstance(value, str) and (not value or key in self.firm_text or has_letters(value))

    def _as_bodies(self, key: object, column: list[Any]) -> list[Any]:
        column = _as_texts(column)
        if self.named_text or key in self.plain_text:
            return column
        if key in self.firm_text and set(map(type, column)) == {str}:
            return column
        return [value if self._is_body(key, value) else None for value in column]

    def _as_titles(self, key: object, column: list[Any]) -> list[Any]:
        if field_key(key) == field_key(self.named_text):
            return [None] * len(column)
        column = _as_texts(column)
        return (
            column if field_key(key) == "title" else [each if has_letters(each) else None for each in column]
        )

    def _stamps(self, columns: Columns, used: list[str]) -> list[Any]:
        """Collect the times as they are written. A time of day in `time` is joined to the day in `date`."""
        rows, stamps = columns.rows, columns.first(self.time, used=used)
        for halves in names.DAY_AND_CLOCK:
            if set(halves) <= set(map(field_key, columns.keys)) and any(half in self.time for half in halves):
                pairs = map(joined, *(columns.first(Names(half)) for half in halves))
                stamps = [pair or stamp for pair, stamp in zip(pairs, stamps, strict=True)]
        if self.named_time or (stamps and all(stamps)):
            return stamps
        usual = {key for key, _ in self.time.among(columns.keys)}
        if may_hold_time(columns):
            for index, row in enumerate(rows):
                if usual.isdisjoint(row) and (guessed := guess_time(row)):
                    stamps = stamps or [None] * len(rows)
                    path, stamps[index] = guessed
                    used.append(path)
        return stamps


@lru_cache(maxsize=4096)
def _role(key: object) -> object:
    """Give a value that is the same for all the names of one role."""
    roles = (names.TITLE, names.TIME, names.AUTHOR, names.ID, names.URL)
    return next((role for role in roles if key in role), key)


def _is_filled(value: object) -> bool:
    return bool(value) if isinstance(value, str) else not is_missing(value)


def _as_texts(column: list[Any]) -> list[Any]:
    if set(map(type, column)) == {str}:
        return without_removed(column)
    return [without_removed([text])[0] if isinstance(text, str) else text for text in map(as_text, column)]


def _as_authors(_key: object, column: list[Any]) -> list[Any]:
    return column if set(map(type, column)) <= SCALARS else list(map(as_name, column))
