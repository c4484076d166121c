"""Replay a file in order of time, then follow it through growth and rotation."""

import hashlib
import logging
import os
import time
from collections.abc import Collection, Generator, Mapping
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

import msgspec

from phrasetide.sources.base import Batch, Health, Lane, Source
from phrasetide.sources.documents import Fields
from phrasetide.sources.identity import find_rotated, furthest, head_of, holds, identity
from phrasetide.sources.lines import explained
from phrasetide.sources.replay import Replay, ShortFileError

log = logging.getLogger(__name__)


class FileSource(Source):
    """`inputs` are the paths of all the files of the run, each of which has a source of its own."""

    live = False

    def __init__(
        self,
        path: Path,
        fields: Fields,
        encoding: str | None,
        *,
        window: int | None,
        follow: bool,
        inputs: Collection[str] = (),
    ) -> None:
        self.path = path
        self.span = 0
        """The time that the file covers, known once it is open."""
        self._fields = fields
        self._encoding = encoding
        self._window = window
        self._follow = follow
        self._inputs = inputs
        self._name = os.fsencode(path.resolve()).decode(errors="backslashreplace")
        self._replay: Replay | None = None
        self._batches: Generator[Batch | None, None, None] | None = None
        self._caught_up = False

    @property
    def progress(self) -> float:
        return self._replay.progress if self._replay else 0.0

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        """Returns no lane: the one saved under this name may be that of a rotated file, and still be needed."""
        self._batches = self._read(saved)
        next(self._batches)
        return []

    def digest(self) -> bytes:
        with explained(str(self.path)), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        if self._name in paused or not self._batches:
            return []
        batch = next(self._batches, None)
        self._caught_up = batch is None
        if batch is None and self._follow:
            time.sleep(timeout_s)
        return [batch] if batch else []

    def behind(self) -> set[str]:
        return set() if self._caught_up else {self._name}

    def health(self) -> list[Health]:
        return [Health(self._name)]

    def finished(self) -> bool:
        return self._caught_up and not self._follow

    def close(self) -> None:
        if self._batches:
            self._batches.close()

    def _read(self, saved: Mapping[str, Lane]) -> Generator[Batch | None, None, None]:
        """Starts with a None, once the file is surveyed."""
        with explained(str(self.path)):
            lane = saved.get(self._name, Lane(self._name))
            with self.path.open("rb") as file:
                moved = [other for other in saved.values() if not holds(Path(other.name), other)]
                replay = self._plan(file, [lane, *moved])
                self.span = replay.lane.span
                yield None
                lane = yield from self._rest_of_rotated(lane)
                if head_of(file):  # an empty file may be about to get its old contents back
                    lane = yield from self._play(file, replay)
            while self._follow or replay.is_truncated:
                if replay.is_truncated:
                    lane = yield from self._rest_of_rotated(lane)
                while not self._has_successor(None):
                    yield None
                with self.path.open("rb") as file:
                    replay = self._plan(file, [lane])
                    if lane.cursor:
                        log.warning(
                            "%s was replaced; reading from its record %d", self.path, replay.lane.cursor + 1
                        )
                    lane = yield from self._play(file, replay)

    def _plan(self, file: BufferedReader, known: list[Lane]) -> Replay:
        head = head_of(file)
        lane = msgspec.structs.replace(furthest(known, head) or Lane("", identity(head)), name=self._name)
        self._replay = Replay(file, str(self.path), lane, self._fields, self._encoding)
        self._replay.plan(self._window)
        return self._replay

    def _play(self, file: BufferedReader, replay: Replay) -> Generator[Batch | None, None, Lane]:
        yield Batch.moving(replay.lane, replay.lane.cursor)
        yield from replay.batches(lambda: not self._follow or self._has_successor(os.fstat(file.fileno())))
        return replay.lane

    def _rest_of_rotated(self, lane: Lane) -> Generator[Batch | None, None, Lane]:
        """What was added to the lane's file before another took its path."""
        if not lane.cursor or holds(self.path, lane):
            return lane
        if not (rotated := find_rotated(self.path, lane)):
            log.warning(
                "%s is not the file that was read before, and no copy of that is beside it; "
                "any records after its first %d are not counted",
                self.path,
                lane.cursor,
            )
        if not rotated or str(rotated.resolve()) in self._inputs:
            return lane
        log.warning("%s was rotated; reading the rest of %s, but no file between the two", self.path, rotated)
        # A copy lacks what was written, and perhaps counted, between the copying and the truncation.
        with rotated.open("rb") as file, suppress(ShortFileError):
            replay = Replay(file, str(rotated), lane, self._fields, self._encoding)
            yield from replay.batches(lambda: True)
        return replay.lane

    def _has_successor(self, old: os.stat_result | None) -> bool:
        """Whether the path leads to a file that is not `old`. Until that has content, a writer may use the old."""
        try:
            status = self.path.stat()
        except FileNotFoundError:  # between the steps of a rotation
            return False
        return status.st_size > 0 and not (old and os.path.samestat(status, old))
