"""Turns decoded records into documents: it finds the text and the time, and says what is rejected."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from phrasetide.sources.fields import names
from phrasetide.sources.fields.columns import Columns
from phrasetide.sources.fields.layout import Layout
from phrasetide.sources.fields.notes import Notes
from phrasetide.sources.fields.outlets import sources_of
from phrasetide.sources.fields.values import without_removed
from phrasetide.sources.times.dates import AMBIGUOUS, IMPOSSIBLE, UNREADABLE, Dates
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Bytes, Longs
from phrasetide.support.errors import InputError
from phrasetide.support.limits import MAX_DOCUMENT_CHARACTERS, MAX_RECORD_BYTES, MB

log = logging.getLogger(__name__)

TITLE_END = "\n\n"

_SAMPLE = 100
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


class Fields:
    """Reads documents out of records, a column at a time.

    With `check`, it stops an input whose first records all lack the text field.
    Unless it is `quiet`, as for records that we have made, it logs which fields it reads.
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
        quiet: bool = False,
        dates: Dates | None = None,
    ) -> None:
        self.dates = dates or Dates()
        self.layout = Layout(text, time, author, dated=dated)
        self.notes = Notes(self.layout)
        self.trusted = not check
        self._is_quiet = quiet
        self.stamps: list[Any] = []
        """The times of the last batch as they were written. Empty if it had none."""
        self._sampled = 0
        self._complained: set[int] = set()
        self._seen: dict[str, None] = {}

    def read(self, records: Sequence[Record], origin: str) -> Documents:
        faults = np.zeros(len(records), np.uint8)
        kinds, self.stamps = set(map(type, records)), []
        if kinds <= {str}:
            documents = _checked(
                without_removed(cast(list[str], records)), np.full(len(records), UNDATED), faults
            )
        else:
            rows: Sequence[Any] = records if kinds == {dict} else self._as_mappings(records, faults)
            documents = self._read_mappings(rows, faults, origin)
        if not self.trusted:
            self._sample(records, documents, origin)
        return documents

    def read_times(self, records: Sequence[Record]) -> Longs:
        """Read only the times of records, with no warning. One that cannot be read is UNDATED."""
        rows = [record if isinstance(record, Mapping) else {} for record in records]
        times = self.dates.read(self.layout.find(rows).stamps or [None] * len(rows))
        return np.where(np.isin(times, list(TIME_FAULTS)), UNDATED, times)

    def check_anew(self) -> None:
        """Prepare for another file of the same input, which must have a text field of its own."""
        self.trusted, self._sampled, self._seen = False, 0, {}

    def finish(self, origin: str) -> None:
        """Raise if no record so far had the text field. Call it when an input ends, even before the sample is full."""
        if not self.trusted and self._seen:
            fields = ", ".join(map(repr, list(self._seen)[:30]))
            wanted = f"the field {named!r}" if (named := self.layout.named_text) else "a text field"
            raise InputError(
                f"{origin}: none of the first {self._sampled} records has {wanted} "
                f"(they have: {fields}). Name it with --text-field."
            )

    def _as_mappings(self, records: Sequence[Record], faults: Bytes) -> list[Mapping[str, Any]]:
        rows: list[Mapping[str, Any]] = []
        for index, record in enumerate(map(as_record, records)):
            if isinstance(record, Fault):
                faults[index] = record
            rows.append(record if isinstance(record, Mapping) else {self.layout.named_text or "text": record})
        return rows

    def _read_mappings(self, rows: Sequence[Mapping[str, Any]], faults: Bytes, origin: str) -> Documents:
        columns, titles, bodies, stamps, _ = found = self.layout.find(rows)
        if not self._is_quiet:
            self.notes.note(origin, found)
        texts, self.stamps = bodies or [None] * len(rows), stamps
        if titles:
            texts = list(map(_with_title, titles, texts))
        times = self.dates.read(stamps, origin) if stamps else np.full(len(rows), UNDATED)
        documents, urls = _checked(texts, times, faults), columns.first(names.URL)
        return documents._replace(
            ids=columns.first(names.ID),
            authors=self.layout.authors(rows, columns),
            urls=urls,
            titles=titles,
            keyphrases=columns.first(names.KEYPHRASES),
            sources=sources_of(columns.first(names.SOURCE), urls),
            time_faults=self._time_faults(documents.times, stamps, origin),
        )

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
        layout, fields = self.layout, ", ".join(map(repr, list(_paths(rows[0]))[:30]))

        def lack(name: str) -> str | None:
            if any(value is not None for value in Columns(rows).first(names.Names(name))):
                return None
            return f"{origin}: none of the first {len(rows)} records has the field {name!r} (they have: {fields})."

        if layout.named_time and (problem := lack(layout.named_time)):
            raise InputError(f"{problem} Correct --time-field.")
        if layout.named_text and (problem := lack(layout.named_text)):
            log.warning("%s Only their titles are read; check --text-field.", problem)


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
