"""Find the files that a path has led to before: those of a rotated log, or of a link that moves on."""

import os
import re
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from phrasetide.sources.files.identity import holds
from phrasetide.sources.files.position import FilePosition
from phrasetide.support.files.unzip import ZIPPED_SUFFIX, unzipped_name

_NUMBER = re.compile(r"([0-9]+)")
_YEAR_FIRST = re.compile(r"(?<![0-9])(?:19|20)[0-9]{2}[-_./]?[01][0-9]")
_SUFFIX = "[-_.][-_.0-9]+"
_UNREAD_SUFFIXES = (".lz4", ".zip", ".7z")
_LABEL = re.compile(r"[^\W\d_]{2}[-_.]?$")
"""The letters that come before the number of a host or a shard."""


def find_old(position: FilePosition) -> Path | None:
    """Find the position's file: where it was, or beside that as `news.log.1`, `news.log.2.gz` or `news-0131.log`."""
    path = position.location
    if holds(path, position):
        return path
    stem = path.name.partition(".")[0]
    with suppress(OSError):
        others = (other for other in sorted(path.parent.iterdir()) if other.name.startswith(stem))
        return next((other for other in others if holds(other, position)), None)
    return None


def unread_copy(position: FilePosition) -> Path | None:
    """Find a file beside the position's that may be its copy, but is compressed in a form that is not read."""
    path = position.location
    stem = path.name.partition(".")[0]
    others = (other for other in sorted(path.parent.glob("*")) if other.name.startswith(stem))
    return next((other for other in others if other.suffix in _UNREAD_SUFFIXES), None)


def files_between(position: FilePosition, old: Path | None, current: Path) -> list[Path]:
    """List the files that came after the position's, which is now at `old`, and before `current`, oldest first.

    They are named as the old one is, but for their numbers. Dates that start with the year give their
    order, and otherwise the times of their last changes do.
    """
    was = position.location
    has_moved = was != current
    model = _unzipped_name(old or was)
    series = _series(model, _unzipped_name(current)) if old or has_moved else re.escape(model) + _SUFFIX
    times = _matching(f"{series}(?:{ZIPPED_SUFFIX})?")
    if has_moved and current not in times:  # a link has turned to something else altogether
        return []
    shared = len(
        os.path.commonpath([was.parent, current.parent]) if has_moved else str(was).removesuffix(was.suffix)
    )
    is_dated = bool(_YEAR_FIRST.search(model, shared))

    def order(path: Path) -> tuple[int, ...]:
        numbers = [int(number) for number in _NUMBER.findall(_unzipped_name(path), shared)]
        if is_dated:
            return tuple(numbers)
        is_countdown = str(path).startswith(f"{was}.")  # news.log.2 came before news.log.1
        return (times[path], *(-number if is_countdown else number for number in numbers))

    if is_dated or old in times:
        first = order(old or was)
    elif position.origin and position.origin[1]:  # a position of version 0.2.0 has no such time
        first = (position.origin[1] + 1,)
    else:
        return []
    later = [path for path in times if path not in (old, current) and first <= order(path)]
    age = _age(old, was) if old else 0
    lower = [path for path in times if 0 < _age(path, was) < age]
    if age and set(lower) <= set(
        later
    ):  # the numbers may count down, and compressing an older file renews its time
        later = [
            path
            for path in later
            if _age(path, was) < age or not (lower or _unzipped_name(path) != str(path))
        ]
    return sorted((path for path in later if not has_moved or order(path) < order(current)), key=order)


def _age(path: Path, live: Path) -> int:
    """Return the N of a rotation that is named `live.N`, or else 0. A long number is a time, and counts upwards."""
    found = re.fullmatch(rf"{re.escape(str(live))}\.([0-9]{{1,3}})", _unzipped_name(path))
    return int(found[1]) if found else 0


def _unzipped_name(path: Path) -> str:
    return unzipped_name(str(path))


def _series(old: str, current: str) -> str:
    """Make a pattern for the paths that differ from `old` only in the numbers that may change with time.

    >>> _series("web1/2027/01/31/shard2", "web1/2027/03/31/shard2")
    'web1/2027/[0-9]+/[0-9]+/shard2'
    """
    pattern, is_shared, before = "", True, ""
    pieces = _NUMBER.split(old)
    for index, (piece, other) in enumerate(zip_longest(pieces, _NUMBER.split(current)[: len(pieces)])):
        is_shared &= piece == other
        is_fixed = index % 2 == 0 or is_shared or (piece == other and _LABEL.search(before))
        pattern += re.escape(piece) if is_fixed else "[0-9]+"
        before = piece
    return pattern


def _matching(pattern: str) -> dict[Path, int]:
    """Find the files whose absolute paths match a pattern, each with the time of its last change."""
    paths = [Path("/")]
    for part in pattern.split("/")[1:]:
        paths = [found for path in paths for found in _children(path, part)]
    times = {}
    for path in paths:
        with suppress(OSError):  # it may be rotated away just now
            times[path] = path.stat().st_mtime_ns
    return times


def _children(folder: Path, pattern: str) -> list[Path]:
    name = re.sub(r"\\(.)", r"\1", pattern)
    if re.escape(name) == pattern:  # a folder on the way need not be listable
        return [folder / name]
    return [path for path in folder.glob("*") if re.fullmatch(pattern, path.name)]
