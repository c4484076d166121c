"""Reads what earlier formats stored in another way: the spans of format 1, and the image of format 2."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
import numpy as np

from phrasetide.state.changes import Span
from phrasetide.state.log.pending_spans import with_spellings
from phrasetide.support.files.temp_arrays import TempArrays

_SPAN = struct.Struct("<qII")
"""A span starts with its bucket and its numbers of fingerprints and documents. Then come its arrays."""
_Spellings = tuple[list[Annotated[int, msgspec.Meta(ge=0, lt=1 << 27)]], list[str]]
_Forms = list[tuple[Literal["|u1", "<i4", "<i8"], list[int]]]


def spans_of_format_1(spelling_rows: Iterable[bytes], span_rows: Iterable[bytes]) -> Iterator[Span]:
    """Give each span its own spellings, where all shared one table of them."""
    spellings: list[str] = []
    for ids, texts in map(msgspec.msgpack.Decoder(_Spellings).decode, spelling_rows):
        spellings += [""] * (max(ids) + 1 - len(spellings))
        for number, text in zip(ids, texts, strict=True):
            spellings[number] = text
    yield from with_spellings((_unpack(data, len(spellings)) for data in span_rows), spellings)


def _unpack(data: bytes, spellings: int) -> Span:
    bucket, fingerprints, documents = _SPAN.unpack_from(data)
    integers = np.frombuffer(data, "<i4", offset=_SPAN.size + 8 * fingerprints).copy()
    if integers[documents:].max() >= spellings:
        raise ValueError("a span has a word that is not among the spellings")
    return Span(
        bucket,
        integers[documents:],
        integers[:documents],
        np.frombuffer(data, "<u8", fingerprints, _SPAN.size),
    )


def image_of_format_2(pieces: Iterable[bytes]) -> TempArrays:
    """Convert an image in which each tuple is a byte of length, a list of types and shapes, and the arrays' bytes."""
    image, data, pieces = TempArrays(), bytearray(), iter(pieces)

    def take(size: int) -> bytearray:
        while len(data) < size and (piece := next(pieces, b"")):
            data.extend(piece)
        taken = data[:size]
        del data[:size]
        return taken

    while length := take(1):
        forms = msgspec.msgpack.decode(take(length[0]), type=_Forms)
        image.append(
            [
                np.frombuffer(take(math.prod(shape) * int(kind[2])), kind).reshape(shape)
                for kind, shape in forms
            ]
        )
    return image
