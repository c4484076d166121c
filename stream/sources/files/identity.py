"""A file is known by its first bytes, so one that has been moved or rotated is not counted twice."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from phrasetide.sources.files.position import FilePosition
from phrasetide.support.files.unzip import DamagedError, Unzipped

_HEAD = 4096


def head_of(file: BufferedReader) -> bytes:
    return os.pread(file.fileno(), _HEAD, 0)


def identity(head: bytes) -> str:
    """Make a position's identity from the first bytes of its file."""
    return f"file {len(head)} {zlib.crc32(head)}"


def is_same_file(position: FilePosition, head: bytes) -> bool:
    """Whether a file that starts with `head` is the position's, perhaps grown since."""
    return position.identity.startswith("file ") and position.identity == identity(
        head[: int(position.identity.split()[1])]
    )


def heads_at(path: Path) -> list[bytes]:
    """Read the first bytes of a file, as they are and unzipped. There are none if it cannot be read."""
    heads = []
    with suppress(OSError, DamagedError):
        if path.is_file():  # to open a pipe would wait
            with path.open("rb") as file:
                heads.append(head_of(file))
                heads.append(Unzipped(file).read(_HEAD))
    return heads


def holds(path: Path, position: FilePosition) -> bool:
    """Whether the position's file is at this path, perhaps compressed since."""
    return any(is_same_file(position, head) for head in heads_at(path))


def furthest(positions: Iterable[FilePosition], *heads: bytes) -> FilePosition | None:
    """Of the positions in a file that starts so, under any name, return the one that has counted most."""
    same = (
        position
        for position in positions
        if position.cursor and any(is_same_file(position, head) for head in heads)
    )
    return max(same, key=lambda position: position.cursor, default=None)
