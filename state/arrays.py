"""Names for the array types in use, and growth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Chars = NDArray[np.uint32]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Objects = NDArray[np.object_]


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array` itself if it has `rows` rows, else a longer copy that is padded with zeros."""
    if rows <= len(array):
        return array
    grown = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def code_points(text: str) -> Chars:
    """A read-only array of the characters of `text`, lone surrogates included."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def as_text(chars: Chars) -> str:
    return str(chars.data, "utf-32-le", "surrogatepass")
