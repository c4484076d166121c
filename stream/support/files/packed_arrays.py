"""The one layout of arrays in files: NumPy's own format, one array after another, each aligned for mapping."""

import math
import mmap
from collections.abc import Iterable
from io import BytesIO
from tokenize import TokenError
from typing import IO, Any

import msgspec
import numpy as np
from numpy.lib import format as npy

_MAX_HEADER_BYTES = 256


def write_packed(file: IO[bytes], values: Iterable[Any]) -> None:
    """Write arrays of numbers, and plain values. Each of those becomes an array of one opaque item, in MessagePack."""
    for value in values:
        is_array = isinstance(value, np.ndarray)
        array = np.asarray(value if is_array else np.void(msgspec.msgpack.encode(value)), order="C")
        npy.write_array(file, array, version=(1, 0), allow_pickle=False)
        file.write(bytes(-array.nbytes % npy.ARRAY_ALIGN))


def packed(values: Iterable[Any]) -> bytes:
    write_packed(file := BytesIO(), values)
    return file.getvalue()


def unpacked(data: bytes | bytearray | mmap.mmap, start: int = 0) -> list[Any]:
    """Read what was packed, with the arrays as views of `data`. Raises ValueError if it is damaged."""
    values = []
    while start < len(data):
        header = BytesIO(data[start : start + _MAX_HEADER_BYTES])
        try:
            npy.read_magic(header)
            shape, _, kind = npy.read_array_header_1_0(header)
            if min(shape, default=0) < 0:
                raise ValueError("an array's shape is impossible")
            array = np.frombuffer(data, kind, math.prod(shape), start + header.tell()).reshape(shape)
        except (SyntaxError, TokenError, TypeError, IndexError, OverflowError) as error:
            raise ValueError("an array's header is malformed") from error
        values.append(msgspec.msgpack.decode(array.tobytes()) if kind.kind == "V" else array)
        start += header.tell() + array.nbytes + -array.nbytes % npy.ARRAY_ALIGN
    return values
