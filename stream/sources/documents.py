"""Turns decoded records into documents: it finds the text and the time, and says what is rejected."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from phrasetide.sources.outlets import sources_of
from phrasetide.sources.times.dates import AMBIGUOUS, IMPOSSIBLE, UNREADABLE, Dates
from phrasetide.sources.times.spellings import joined
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Bytes, Longs
from phrasetide.support.errors import InputError
from phrasetide.support.limits import MAX_DOCUMENT_CHARACTERS, MAX_RECORD_BYTES, MB

log = logging.getLogger(__name__)

TEXT_FIELDS = ("text", "content", "body", "description")
TITLE_FIELDS = ("title",)
TITLE_END = "\n\n"
KEYPHRASE_FIELDS = ("keyphrases", "keywords")
TIME_FIELDS = ("time", "timestamp", "created_at", "published", "published_at", "pubdate", "date")

_SAMPLE = 100
_NEVER_MISSING = {str, int, list, dict, datetime, type(None)}
_decode_json = msgspec.json.Decoder().decode


class Fault(IntEnum):
    """Why a record is not counted, or not at its own time. The name, in lower case, is the reason in logs."""

    NONE = 0
    NO_RECORD = 1
    """A row that only moves its input's position."""
    TOMBSTONE = 2
    BAD_ENCODING = 3
    BAD_JSON = 4
    BAD_CSV = 5
    CORRUPT = 6
    NO_TEXT_FIELD = 7
    TEXT_NOT_A_STRING = 8
    EMPTY = 9
    TOO_LONG = 10
    BAD_TIME = 11
    AMBIGUOUS_DATE = 12
    LATE = 13
    TOO_FAR_AHEAD = 14


TIME_FAULTS = {UNREADABLE: Fault.BAD_TIME, AMBIGUOUS: Fault.AMBIGUOUS_DATE, IMPOSSIBLE: Fault.TOO_FAR_AHEAD}
"""The faults that cost a document only its time, by the mark that `Dates` leaves for each."""
REASONS = {fault: fault.name.lower() for fault in Fault if fault > Fault.NO_RECORD}
ADVICE = {
    Fault.BAD_ENCODING: "name the encoding with --encoding",
    Fault.BAD_TIME: "write times as ISO 8601, or name another field with --time-field",
    Fault.AMBIGUOUS_DATE: "a date has two meanings, so write dates as 2027-01-31, or give --date-order",
    Fault.TOO_FAR_AHEAD: "they are ahead of the clock or of the others; for local times, give --time-zone",
    Fault.LATE: "they are older than the window; lengthen --window, or sort the input by time",
    Fault.NO_TEXT_FIELD: "name the field with --text-field",
    Fault.TOO_LONG: f"a document may have {MAX_DOCUMENT_CHARACTERS:,} characters, "
    f"and its record {MAX_RECORD_BYTES // MB} MB; less with a --memory under 2GB",
}

Record = Mapping[str, Any] | str | Fault


class Documents(NamedTuple):
    """Columns with a row for each record. Where there is a fault, the text and the time mean nothing."""

    texts: list[str]
    times: Longs
    faults: Bytes
    ids: Sequence[object] = ()
    """This column, like those below, is empty if no record has a value for it."""
    authors: Sequence[object] = ()
    urls: Sequence[object] = ()
    titles: Sequence[object] = ()
    """A title is also the start of its text, up to `TITLE_END`."""
    keyphrases: Sequence[object] = ()
    sources: Sequence[str | None] = ()
    """The outlet that each comes from: its field `source`, its feed's title, or its URL's host."""
    time_faults: Bytes | None = None


def decode_json(data: bytes) -> Record:
    try:
        value = _decode_json(data)
    except (ValueError, RecursionError):
        # Programs write lone surrogates and NaN, people leave a comma after a line, and join files
        # that each have a byte-order mark.
        try:
            value = json.loads(data.decode("utf-8-sig").rstrip(", \r\n"), strict=False)
        except UnicodeDecodeError:
            return Fault.BAD_ENCODING
        except (ValueError, RecursionError):
            return Fault.BAD_JSON
    return as_record(value)


def decode_json_lines(lines: list[bytes]) -> list[Record]:
    try:
        return list(map(_decode_json, lines))
    except (ValueError, RecursionError):
        return list(map(decode_json, lines))


def decode_text(data: bytes) -> Record:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return Fault.BAD_ENCODING


def as_record(value: object) -> Record:
    return value if isinstance(value, Mapping | str | Fault) else Fault.TEXT_NOT_A_STRING


@lru_cache(maxsize=4096)
def field_key(name: object) -> str:
    """Reduce a field's name so that it matches in any letter case and spacing: "Created At" is `created_at`."""
    return "".join(char for char in str(name).casefold() if char not in " _-\t\u00a0\ufeff")


class Fields:
    """Reads documents out of records, a column at a time.

    With `check`, it stops an input whose first records all lack the text field.
    `dates` reads the input's times, and remembers how it writes them.
    """

    def __init__(
        self,
        text: str | None,
        time: str | None,
        author: str | None = None,
        *,
        dated: bool = True,
        check: bool = True,
        dates: Dates | None = None,
    ) -> None:
        self.dates = dates or Dates()
        self.text = (text,) if text else TEXT_FIELDS
        self.title = tuple(name for name in TITLE_FIELDS if field_key(name) != field_key(text))
        self.time = ((time,) if time else TIME_FIELDS) if dated else ()
        self.author = (author or "author",)
        self.trusted = not check
        self._named_time = time if dated else None
        self.stamps: list[Any] = []
        """The times of the last batch as they were written. Empty if it had none."""
        self._sampled = 0
        self._complained: set[int] = set()
        self._seen: dict[str, None] = {}

    def read(self, records: Sequence[Record], origin: str) -> Documents:
        faults = np.zeros(len(records), np.uint8)
        kinds, self.stamps = set(map(type, records)), []
        if kinds <= {str}:
            documents = _checked(list(records), np.full(len(records), UNDATED), faults)
        else:
            rows: Sequence[Any] = records if kinds == {dict} else self._as_mappings(records, faults)
            documents = self._read_mappings(rows, faults, origin)
        if not self.trusted:
            self._sample(records, documents, origin)
        return documents

    def read_times(self, records: Sequence[Record]) -> Longs:
        """Read only the times of records, with no warning. One that cannot be read is UNDATED."""
        rows = [record if isinstance(record, Mapping) else {} for record in records]
        times = self.dates.read(self._stamps(rows, sorted(set().union(*rows), key=str)) or [None] * len(rows))
        return np.where(np.isin(times, list(TIME_FAULTS)), UNDATED, times)

    def finish(self, origin: str) -> None:
        """Raise if no record so far had the text field. Call it when an input ends, even before the sample is full."""
        if not self.trusted and self._seen:
            fields = ", ".join(map(repr, list(self._seen)[:30]))
            wanted = "a text field" if self.text == TEXT_FIELDS else f"the field {self.text[0]!r}"
            raise InputError(
                f"{origin}: none of the first {self._sampled} records has {wanted} "
                f"(they have: {fields}). Name it with --text-field."
            )

    def _as_mappings(self, records: Sequence[Record], faults: Bytes) -> list[Mapping[str, Any]]:
        rows: list[Mapping[str, Any]] = []
        for index, record in enumerate(map(as_record, records)):
            if isinstance(record, Fault):
                faults[index] = record
            rows.append(record if isinstance(record, Mapping) else {self.text[0]: record})
        return rows

    def _read_mappings(self, rows: Sequence[Mapping[str, Any]], faults: Bytes, origin: str) -> Documents:
        keys = sorted(set().union(*rows), key=str)
        texts = _column(rows, keys, self.text) or [None] * len(rows)
        if titles := _column(rows, keys, self.title):
            texts = list(map(_with_title, titles, texts))
        stamps = self.stamps = self._stamps(rows, keys)
        documents = _checked(
            texts, self.dates.read(stamps, origin) if stamps else np.full(len(rows), UNDATED), faults
        )
        documents = documents._replace(time_faults=self._time_faults(documents.times, stamps, origin))
        names = (("id",), self.author, ("url", "link"), KEYPHRASE_FIELDS)
        ids, authors, urls, keyphrases = (_column(rows, keys, each) for each in names)
        # Elasticsearch's `_source` is the record itself.
        sources = sources_of(_column(rows, [key for key in keys if key != "_source"], ("source",)), urls)
        return documents._replace(
            ids=ids, authors=authors, urls=urls, titles=titles, keyphrases=keyphrases, sources=sources
        )

    def _stamps(self, rows: Sequence[Mapping[str, Any]], keys: list[str]) -> list[Any]:
        """Collect the times as they are written. A time of day in `time` is joined to the day in `date`."""
        stamps, halves = _column(rows, keys, self.time), {"date", "time"}
        if halves <= set(map(field_key, keys)) and halves & set(map(field_key, self.time)):
            pairs = map(joined, _column(rows, keys, ("date",)), _column(rows, keys, ("time",)))
            return [pair or stamp for pair, stamp in zip(pairs, stamps, strict=True)]
        return stamps

    def _time_faults(self, times: Longs, stamps: list[Any], origin: str) -> Bytes:
        """Take the times that are bad as missing, and show the first of each kind."""
        faults = np.zeros(len(times), np.uint8)
        for mark, fault in TIME_FAULTS.items():
            if (rows := np.flatnonzero(times == mark)).size:
                times[rows], faults[rows] = UNDATED, fault
                if mark not in self._complained and (self.dates.may_guess or fault != Fault.AMBIGUOUS_DATE):
                    self._complained.add(mark)
                    complaint = self.dates.complaint(stamps[rows[0]], mark)
                    log.warning("%s: %s. Such documents count at the stream's time.", origin, complaint)
        return faults

    def _sample(self, records: Sequence[Record], documents: Documents, origin: str) -> None:
        """Look among the first records for one that has a text, and note the fields of those that have none."""
        for record, fault in zip(records, documents.faults.tolist(), strict=True):
            if fault == Fault.NONE:
                self._check_named_fields(records, origin)
                self.trusted = True
                return
            if fault in (Fault.NO_TEXT_FIELD, Fault.TEXT_NOT_A_STRING) and isinstance(record, Mapping):
                self._seen |= dict.fromkeys(
                    _paths(record) if fault == Fault.NO_TEXT_FIELD else _nested(record)
                )
            self._sampled += fault != Fault.NO_RECORD
            if self._sampled == _SAMPLE:
                self.finish(origin)
                self.trusted = True
                return

    def _check_named_fields(self, records: Sequence[Record], origin: str) -> None:
        """Catch a mistyped `--time-field`, and a mistyped `--text-field` that the records' titles would hide."""
        if len(rows := [record for record in records if isinstance(record, Mapping)]) < 2:
            return
        keys, fields = sorted(set().union(*rows), key=str), ", ".join(map(repr, list(_paths(rows[0]))[:30]))

        def lack(name: str) -> str | None:
            if any(value is not None for value in _column(rows, keys, (name,))):
                return None
            return f"{origin}: none of the first {len(rows)} records has the field {name!r} (they have: {fields})."

        if self._named_time and (problem := lack(self._named_time)):
            raise InputError(f"{problem} Correct --time-field.")
        if self.text != TEXT_FIELDS and (problem := lack(self.text[0])):
            log.warning("%s Only their titles are read; check --text-field.", problem)


def _column(rows: Sequence[Mapping[str, Any]], keys: list[str], names: Sequence[str]) -> list[Any]:
    """Take from each row the first of these fields that is filled in. The result is empty if no row has any."""
    merged: list[Any] = []
    for name in names:
        columns = [[row.get(key) for row in rows] for key in keys if field_key(key) == field_key(name)]
        if "." in name:
            columns.append([_dig(row, name.split(".")) for row in rows])
        for column in map(_without_missing, columns):
            pairs = zip(merged, column, strict=False)
            merged = [old if new is None or old not in (None, "") else new for old, new in pairs] or column
    return merged


def is_missing(value: object) -> bool:
    """Whether a value stands for none, as NaN, NaT and pandas's NA do."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _without_missing(column: list[Any]) -> list[Any]:
    if set(map(type, column)) <= _NEVER_MISSING:
        return column
    return [
        None if is_missing(value) else value.tolist() if type(value) is np.ndarray else value
        for value in column
    ]


def _dig(value: Any, path: list[str]) -> Any:
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(
                step if step in value else next((k for k in value if field_key(k) == field_key(step)), None)
            )
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _with_title(title: Any, text: Any) -> Any:
    if not isinstance(title, str) or not title:
        return title if text is None else text
    if text is None or text == "":
        return title
    return f"{title}{TITLE_END}{text}" if isinstance(text, str) else text


def _checked(texts: list[Any], times: Longs, faults: Bytes) -> Documents:
    """Make documents, and reject the texts that are missing, empty, too long or not strings."""
    if set(map(type, texts)) != {str}:
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                texts[index] = ""
                faults[index] = faults[index] or (
                    Fault.NO_TEXT_FIELD if text is None else Fault.TEXT_NOT_A_STRING
                )
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    for broken, fault in ((lengths == 0, Fault.EMPTY), (lengths > MAX_DOCUMENT_CHARACTERS, Fault.TOO_LONG)):
        faults[broken & (faults == Fault.NONE)] = fault
    times[faults != Fault.NONE] = UNDATED
    return Documents(texts, times, faults)


def _paths(record: Mapping[str, Any], depth: int = 2) -> Iterable[str]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value and depth:
            yield from (f"{key}.{inner}" for inner in _paths(value, depth - 1))
        else:
            yield str(key)


def _nested(record: Mapping[str, Any]) -> Iterable[str]:
    """List the paths of a record that has nested fields, as in `{"content": {"rendered": "…"}}`, or else none."""
    return _paths(record) if any(isinstance(value, Mapping) for value in record.values()) else ()
