"""The bytes of each kind of row in a checkpoint.

Kernels do not check their indices, so nothing is unpacked on trust: a row that no miner could
have written raises one of `MALFORMED`, even if its checksum holds.
"""

import json
import struct
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from phrasetide.state.changes import Period, Shelf, Span
from phrasetide.state.timeline import is_time
from phrasetide.state.tokens import STARTS_QUOTATION, document_starts

LONGEST_EXAMPLE = 2000
MALFORMED = (ValueError, struct.error, msgspec.DecodeError, RecursionError)

_SPAN = struct.Struct("<qII")
"""The bucket and the numbers of fingerprints and documents. The fingerprints, authors and tokens follow."""
_PERIOD = struct.Struct("<qq")
"""The start and the documents. The keys and as many counts follow."""
_BREAKS = 2 * STARTS_QUOTATION
_Id = Annotated[int, msgspec.Meta(ge=0, lt=1 << 27)]
_Spellings = tuple[list[_Id], list[str]]
_Shelf = tuple[
    Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)], int, list[int], list[Any], list[Any], list[Any]
]


def pack_spellings(ids: list[int], spellings: list[str]) -> bytes:
    return msgspec.msgpack.encode((ids, spellings))


def unpack_spellings(rows: Iterable[bytes]) -> list[str]:
    spellings: list[str] = []
    for ids, texts in map(msgspec.msgpack.Decoder(_Spellings).decode, rows):
        _require(bool(ids) and all(texts) and "\0" not in "".join(texts), "a spelling is no word")
        spellings += [""] * (max(ids) + 1 - len(spellings))
        for number, text in zip(ids, texts, strict=True):
            spellings[number] = text
    return spellings


def pack_span(span: Span) -> bytes:
    columns = (
        np.asarray(span.fingerprints, "<u8"),
        np.asarray(span.authors, "<i4"),
        np.asarray(span.tokens, "<i4"),
    )
    return b"".join(
        [_SPAN.pack(span.bucket, len(span.fingerprints), span.documents), *(each.data for each in columns)]
    )


def unpack_spans(rows: Iterable[bytes], spellings: list[str], now: int) -> Iterator[Span]:
    # Breaks are negative, and so index this from its end.
    is_token = np.append(np.fromiter(map(bool, spellings), np.bool_, len(spellings)), [True] * _BREAKS)
    for data in rows:
        bucket, fingerprints, documents = _SPAN.unpack_from(data)
        integers = np.frombuffer(data, "<i4", offset=_SPAN.size + 8 * fingerprints).copy()
        tokens = integers[documents:]
        _require(is_time(bucket) and bucket <= now, "a span lies outside the window")
        starts = document_starts(tokens)
        _require(len(starts) == documents > 0 and starts[0] == 0, "a span has miscounted its documents")
        ends = np.append(starts[1:], len(tokens)) - 1
        _require(((tokens[ends] < 0) & (ends > starts)).all(), "a document lacks its closing break")
        _require(
            tokens.min() > -_BREAKS and tokens.max() < len(spellings) and is_token[tokens].all(),
            "a span has a word that is not among the spellings",
        )
        yield Span(bucket, tokens, integers[:documents], np.frombuffer(data, "<u8", fingerprints, _SPAN.size))


def pack_period(period: Period) -> bytes:
    return (
        _PERIOD.pack(period.start, period.documents) + np.array([period.keys, period.counts], "<i4").tobytes()
    )


def unpack_period(data: bytes) -> Period:
    start, documents = _PERIOD.unpack_from(data)
    keys, counts = np.frombuffer(data, "<i4", offset=_PERIOD.size).reshape(2, -1)
    _require(
        is_time(start) and documents > 0 < len(keys) and counts.min() > 0 and (keys[:-1] < keys[1:]).all(),
        "an hour's counts are impossible",
    )
    return Period(start, documents, keys, counts)


def pack_shelf(shelf: Shelf) -> bytes:
    texts = [text[:LONGEST_EXAMPLE] for text in shelf.texts]
    labels = ([label(value) for value in column] for column in (shelf.ids, shelf.urls))
    # The standard library's JSON can hold a lone surrogate.
    return json.dumps([shelf.number, shelf.bucket, shelf.times.tolist(), texts, *labels]).encode()


def unpack_shelf(data: bytes) -> Shelf:
    number, bucket, times, texts, ids, urls = msgspec.convert(json.loads(data), _Shelf)
    _require(
        len(times) == len(texts) == len(ids) == len(urls) > 0
        and all(map(is_time, (bucket, min(times), max(times))))
        and all(isinstance(text, str) for text in texts),
        "an example is no document",
    )
    return Shelf(number, bucket, np.array(times, np.int64), texts, ids, urls)


def label(value: Any) -> str | None:
    """A document's id or URL, which may be any JSON value, as short text."""
    return None if value is None or value == "" else str(value)[:LONGEST_EXAMPLE]


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
