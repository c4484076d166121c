"""The bytes of each kind of row in a checkpoint.

Kernels do not check their indices, so nothing is unpacked on trust: a row that no miner could
have written raises one of `MALFORMED`, even if its checksum holds.
"""

import json
import struct
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from phrasetide.state.changes import ExampleChunk, Period, Span
from phrasetide.state.event_time import is_time

MAX_EXAMPLE_CHARACTERS = 2000
MALFORMED = (ValueError, struct.error, msgspec.DecodeError, RecursionError)

_SPAN = struct.Struct("<qIIII")
"""A span starts with its bucket, and the lengths of its fingerprints, authors, tokens and UTF-8 spellings."""
_FEW_SPELLINGS = (1 << 15) - 1
"""In a span with fewer spellings than this, a token takes two bytes."""
_PERIOD = struct.Struct("<qq")
"""An hour starts with its time and its number of documents. The keys and as many counts follow."""


class _StoredChunk(NamedTuple):
    """An example chunk as JSON has it."""

    number: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    bucket: int
    times: list[int]
    texts: list[Any]
    ids: list[Any]
    urls: list[Any]
    sources: Sequence[Any] = ()


def pack_span(span: Span) -> bytes:
    kind = "<i2" if span.spellings.count("\0") < _FEW_SPELLINGS else "<i4"
    columns = (
        np.asarray(span.fingerprints, "<u8"),
        np.asarray(span.authors, "<i4"),
        np.asarray(span.tokens, kind),
    )
    sizes = (
        len(span.fingerprints),
        span.documents,
        len(span.tokens),
        len(spellings := span.spellings.encode()),
    )
    return b"".join([_SPAN.pack(span.bucket, *sizes), *(each.data for each in columns), spellings])


def unpack_span(data: bytes) -> Span:
    bucket, fingerprints, documents, tokens, text = _SPAN.unpack_from(data)
    spellings, at = data[len(data) - text :].decode(), _SPAN.size + 8 * fingerprints
    kind = "<i2" if spellings.count("\0") < _FEW_SPELLINGS else "<i4"
    return Span(
        bucket,
        np.frombuffer(data, kind, tokens, at + 4 * documents).astype(np.int32),
        np.frombuffer(data, "<i4", documents, at),
        np.frombuffer(data, "<u8", fingerprints, _SPAN.size),
        spellings,
    )


def pack_period(period: Period) -> bytes:
    return (
        _PERIOD.pack(period.start, period.documents) + np.array([period.keys, period.counts], "<i4").tobytes()
    )


def unpack_period(data: bytes) -> Period:
    start, documents = _PERIOD.unpack_from(data)
    keys, counts = np.frombuffer(data, "<i4", offset=_PERIOD.size).reshape(2, -1)
    require(
        is_time(start) and documents > 0 < len(keys) and counts.min() > 0 and (keys[:-1] < keys[1:]).all(),
        "an hour's counts are impossible",
    )
    return Period(start, documents, keys, counts)


def pack_chunk(chunk: ExampleChunk) -> bytes:
    texts = list(chunk.texts)  # whole, since a blocked phrase anywhere in one keeps it from being shown
    labels = ([label(value) for value in column] for column in (chunk.ids, chunk.urls, chunk.sources))
    # The standard library's JSON can hold a lone surrogate.
    return json.dumps([chunk.number, chunk.bucket, chunk.times.tolist(), texts, *labels]).encode()


def unpack_chunk(data: bytes) -> ExampleChunk:
    number, bucket, times, texts, ids, urls, sources = msgspec.convert(json.loads(data), _StoredChunk)
    require(
        len(times) == len(texts) == len(ids) == len(urls) > 0
        and len(sources) in (0, len(texts))
        and all(map(is_time, (bucket, min(times), max(times))))
        and all(isinstance(text, str) for text in texts),
        "an example is no document",
    )
    return ExampleChunk(number, bucket, np.array(times, np.int64), texts, ids, urls, sources)


def label(value: Any) -> str | None:
    """Turn a document's id, URL or source, which may be any JSON value, into short text."""
    return None if value is None or value == "" else str(value)[:MAX_EXAMPLE_CHARACTERS]


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
