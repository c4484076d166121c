"""A file is known by its first bytes, so one that has been moved or rotated is not counted twice."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from phrasetide.sources.base import Lane
from phrasetide.sources.unzip import Unzipped

_HEAD = 4096


def head_of(file: BufferedReader) -> bytes:
    return os.pread(file.fileno(), _HEAD, 0)


def identity(head: bytes) -> str:
    return f"file {len(head)} {zlib.crc32(head)}"


def is_same_file(lane: Lane, head: bytes) -> bool:
    return lane.identity.startswith("file ") and lane.identity == identity(
        head[: int(lane.identity.split()[1])]
    )


def holds(path: Path, lane: Lane) -> bool:
    """Whether the lane's file is at this path, perhaps gzipped since."""
    with suppress(OSError, zlib.error):
        if path.is_file():  # to open a pipe would wait
            with path.open("rb") as file:
                return is_same_file(lane, head_of(file)) or is_same_file(lane, Unzipped(file).read(_HEAD))
    return False


def furthest(lanes: Iterable[Lane], head: bytes) -> Lane | None:
    """Of the lanes that are this file, under any name, the one that has counted most."""
    same = (lane for lane in lanes if lane.cursor and is_same_file(lane, head))
    return max(same, key=lambda lane: lane.cursor, default=None)


def find_rotated(path: Path, lane: Lane) -> Path | None:
    """The lane's file, beside `path` under a name such as `news.log.1`, `news.log.2.gz` or `news-0131.log`."""
    stem = path.name.partition(".")[0]
    with suppress(OSError):
        others = (other for other in sorted(path.parent.iterdir()) if other.name.startswith(stem))
        return next((other for other in others if other != path and holds(other, lane)), None)
    return None
