"""A temporary file for arrays that do not fit in memory. It has no name, and so ends with the process."""

import sqlite3
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from phrasetide.support.errors import StateError
from phrasetide.support.files.packed_arrays import unpacked, write_packed

Arrays = tuple[NDArray[Any], ...]
_LENGTH_BYTES = 8
_PIECE_BYTES = 4 << 20


class TempArrays:
    """A sequence of tuples of arrays, on disk. One thread at a time may use it.

    Each tuple is its length in bytes, and then its packed arrays. Checkpoints hold these bytes, as `pieces` gives
    them, so reading raises ValueError on damage, and allocates no more than the file holds.
    """

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        with writing_temp_file():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.writelines(pieces)
        self._size = self._file.tell()

    def append(self, arrays: Iterable[NDArray[Any]]) -> None:
        file, start = self._file, self._size + _LENGTH_BYTES
        with writing_temp_file():
            file.seek(start)
            write_packed(file, arrays)
            stop = file.tell()
            file.seek(self._size)
            file.write((stop - start).to_bytes(_LENGTH_BYTES))
            file.flush()
        self._size = stop

    def __iter__(self) -> Iterator[Arrays]:
        at = 0
        while at < self._size:
            self._file.seek(at)
            length = int.from_bytes(self._file.read(_LENGTH_BYTES))
            if (at := at + _LENGTH_BYTES + length) > self._size:
                raise ValueError("an array is cut short")
            self._file.readinto(data := bytearray(length))
            yield tuple(unpacked(data))

    def pieces(self) -> Iterator[bytes]:
        """Yield the file's bytes in pieces, from which it can be made again."""
        for at in range(0, self._size, _PIECE_BYTES):
            self._file.seek(at)
            yield self._file.read(_PIECE_BYTES)


@contextmanager
def writing_temp_file() -> Iterator[None]:
    """Turn the failure of a temporary file or database into an error that says how to mend it."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StateError(
            f"cannot write a temporary file for text that does not fit in memory ({error}); "
            "make room in the temporary folder, or name another in TMPDIR"
        ) from error
