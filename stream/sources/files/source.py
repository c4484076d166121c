"""Replay a file in order of time, then follow it through growth and rotation."""

import hashlib
import logging
import os
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from msgspec.structs import replace

from phrasetide.sources.documents import Fields
from phrasetide.sources.files.identity import (
    furthest,
    head_of,
    heads_at,
    holds,
    identity,
    is_same_file,
)
from phrasetide.sources.files.position import FilePosition
from phrasetide.sources.files.replay import Replay, ShortFileError
from phrasetide.sources.files.replayed_source import ReplayedSource
from phrasetide.sources.files.rotation import files_between, find_old, unread_copy
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.files.text import explained, name_of

log = logging.getLogger(__name__)


class FileSource(ReplayedSource):
    """Reads whatever file a path leads to, and all that it has led to since the last checkpoint.

    `inputs` are the real paths of all the files of the run, each of which has a source of its own.
    """

    def __init__(
        self,
        path: Path,
        fields: Fields,
        encoding: str | None,
        *,
        window: int | None,
        follow: bool,
        inputs: Collection[str] = (),
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.path = path
        self._fields = fields
        self._encoding = encoding
        self._window = window
        self._inputs = inputs
        # A link keeps its own name as it moves, but one such as /dev/stdin names no series of files.
        is_descriptor = path.absolute().match("/dev/stdin") or path.match("fd/[0-9]*")
        name = name_of(path.resolve() if is_descriptor else Path(os.path.normpath(path.absolute())))
        super().__init__(name, follow=follow, clock=clock)
        self._position = FilePosition(name)
        """The position in the last file from which a record was read."""
        self._is_read = False
        """Whether nothing more is to be had from that file."""
        self._known: dict[str, FilePosition] = {}
        self._replay: Replay | None = None

    def size(self) -> int:
        return self.path.stat().st_size

    def progress(self) -> float:
        return self._replay.progress if self._replay else 0.0

    def open(self, saved: Mapping[str, Position]) -> list[Position]:
        """Survey the file. No position is returned, since the saved one may be a rotated file's, and still needed."""
        self._batches = self._read(FilePosition.among(saved))
        next(self._batches)
        return []

    def digest(self) -> bytes:
        with explained(str(self.path)), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    def _read(self, saved: Mapping[str, FilePosition]) -> Generator[Batch | None, None, None]:
        """Yield None once the file is surveyed, and then its batches, with None whenever there is nothing to read."""
        with explained(str(self.path)):
            self._known = dict(saved)
            # Version 0.2.0 named a link's position after its target.
            own = saved.get(self._name) or saved.get(name_of(self.path.resolve()))
            if own:
                self._position = replace(
                    own, name=self._name, origin=own.origin or (os.fsencode(own.name), 0)
                )
            with self._opened() as (file, path):
                replay = self._plan(file, path)
                self._span = replay.position.span
                yield None
                yield from self._catch_up(path, head_of(file))
                yield from self._play(file, replay)
            while self._follow or replay.is_truncated:
                if replay.is_truncated:
                    yield from self._rest_of_old()
                while not self._has_successor(None):
                    yield None
                with self._opened() as (file, path):
                    replay = self._plan(file, path)
                    if self._position.cursor:
                        log.warning(
                            "%s was replaced; reading from its record %d",
                            self.path,
                            replay.position.cursor + 1,
                        )
                    yield from self._catch_up(path, head_of(file))
                    yield from self._play(file, replay)

    @contextmanager
    def _opened(self) -> Iterator[tuple[BufferedReader, Path]]:
        """Open the file that the path leads to now, and give its real path too."""
        real = self.path.resolve()
        with (real if real.exists() else self.path).open("rb") as file:  # a descriptor's may have no name
            yield file, real

    def _plan(self, file: BufferedReader, path: Path) -> Replay:
        """Find how far this file has been counted, under any name, and survey the rest."""
        head = head_of(file)
        # A file that is still in its place is another one than this, even if the two start alike.
        known = [
            position
            for position in self._known.values()
            if is_same_file(position, head)
            and (position.location == path or not holds(position.location, position))
        ]
        position = self._as_own(
            furthest([self._position, *known], head) or FilePosition("", identity(head)), file, path
        )
        self._replay = Replay(file, str(self.path), position, self._fields, self._encoding, self._clock)
        self._replay.plan(self._window)
        return self._replay

    def _as_own(self, position: FilePosition, file: BufferedReader, path: Path) -> FilePosition:
        """Give a position this input's name, and the open file as its origin."""
        origin = (os.fsencode(path), os.fstat(file.fileno()).st_mtime_ns)
        return replace(position, name=self._name, origin=origin)

    def _play(self, file: BufferedReader, replay: Replay) -> Iterator[Batch | None]:
        """Read the current file until it ends, is truncated or has a successor."""
        yield from self._move_to(replay.position)
        if head_of(file):  # an empty file may be about to get its old contents back
            status = os.fstat(file.fileno())
            yield from self._records(replay, lambda: not self._follow or self._has_successor(status))
            self._is_read = not replay.is_truncated

    def _records(self, replay: Replay, has_ended: Callable[[], bool]) -> Iterator[Batch | None]:
        try:
            yield from replay.batches(has_ended)
        finally:
            if replay.position.cursor:
                self._position = replay.position

    def _move_to(self, position: FilePosition) -> Iterator[Batch]:
        """Turn to another file. Until that has a record, the last one that had any remains the place to go on."""
        old = self._position
        if position.cursor or not old.identity:
            self._position = position
        moves = [Batch.moving(self._position, self._position.cursor)]
        if old.cursor and old.location != position.location and name_of(old.location) != self._name:
            # The link may come back to that file, or it may be given as an input.
            left = replace(old, name=name_of(old.location))
            self._known[left.name] = left
            moves.append(Batch.moving(left, left.cursor))
        yield Batch.joined(moves)

    def _catch_up(self, path: Path, head: bytes) -> Iterator[Batch | None]:
        """Read all that has passed under the name before the file at `path`, which starts with `head`."""
        position = self._position
        if not position.identity or (position.cursor and is_same_file(position, head)):
            return
        old = find_old(position) if position.cursor else None
        # If the path is itself a rotated name of another input, the files in between are that one's.
        is_rotated = any(str(path).startswith(f"{other}.") for other in self._inputs)
        between = [] if is_rotated else files_between(position, old, path)
        # Each is known by its start from here on, since a further rotation may rename it meanwhile.
        later = [
            (each, FilePosition(str(each), identity(heads[-1])))
            for each in between
            if (heads := heads_at(each))
        ]
        if not self._is_read:
            yield from self._rest_of_old()
        for place, mark in later:
            if (found := find_old(mark)) is None:
                log.warning("%s was removed before it could be read; its records are not counted", place)
            elif head not in (heads := heads_at(found)) and all(heads):
                known = furthest([self._position, *self._known.values()], *heads)
                yield from self._rest_of(found, known or mark, place if position.location != path else path)

    def _rest_of_old(self) -> Iterator[Batch | None]:
        """Read what was added to the position's file before another took its path."""
        position = self._position
        if not position.cursor or holds(self.path, position):
            return
        if old := find_old(position):
            known = furthest([position, *self._known.values()], *heads_at(old))
            yield from self._rest_of(old, known or position, position.location)
        else:
            self._is_read = True
            copy = unread_copy(position)
            log.warning(
                "%s is not the file that was read before, and %s; any records after its first %d are not counted",
                self.path,
                f"{copy.name} may be its copy, but only gzip, zstd, bzip2 and xz are read"
                if copy
                else "no copy of that is beside it",
                position.cursor,
            )

    def _rest_of(self, path: Path, position: FilePosition, origin: Path) -> Iterator[Batch | None]:
        """Read an earlier file from a position to its end. It came under the real path `origin`."""
        if str(path.resolve()) in self._inputs:
            return
        log.info("%s has moved on; reading %s from its record %d", self.path, path, position.cursor + 1)
        # A copy lacks what was written, and perhaps counted, between the copying and the truncation.
        with explained(str(path)), path.open("rb") as file, suppress(ShortFileError):
            replay = Replay(
                file,
                str(path),
                self._as_own(position, file, origin),
                self._fields,
                self._encoding,
                self._clock,
            )
            yield from self._move_to(replay.position)
            yield from self._records(replay, lambda: True)
        self._is_read = False

    def _has_successor(self, old: os.stat_result | None) -> bool:
        """Whether the path leads to a file that is not `old`. Until that has content, a writer may use the old."""
        try:
            status = self.path.stat()
        except FileNotFoundError:  # between the steps of a rotation
            return False
        return status.st_size > 0 and not (old and os.path.samestat(status, old))
