"""Names for the array types in use, and growth."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Chars = NDArray[np.uint32]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Singles = NDArray[np.float32]
Objects = NDArray[np.object_]


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.int32) -> NDArray[Any]:
    """For a table that will be outgrown. Unlike malloc's, this memory goes back to the system when it is."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 1 << 20:
        return np.zeros(shape, dtype)
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    with suppress(AttributeError, OSError):  # where there are huge pages, they speed up random access
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array` itself if it has `rows` rows, else a longer copy that is padded with zeros."""
    if rows <= len(array):
        return array
    grown = zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def code_points(text: str) -> Chars:
    """A read-only array of the characters of `text`, lone surrogates included."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def as_text(chars: Chars) -> str:
    return str(chars.data, "utf-32-le", "surrogatepass")
