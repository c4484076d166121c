"""Replay a folder in order of time, then watch it for new files."""

import hashlib
import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from phrasetide.sources.documents import Fields
from phrasetide.sources.files.folder import FolderReader, files_in
from phrasetide.sources.files.position import FILE_KEY_BYTES, FilePosition, FolderPosition
from phrasetide.sources.files.replay import SETTLED_S
from phrasetide.sources.files.replayed_source import ReplayedSource
from phrasetide.sources.files.sorting import sorted_by_time
from phrasetide.sources.files.survey import Survey
from phrasetide.sources.protocol import Batch, Position
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Longs
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.files.text import explained, name_of

log = logging.getLogger(__name__)

_SAMPLED_TIMES = 64
_EVERY_RECORD = 1 << 62


class FolderSource(ReplayedSource):
    """Reads each file of a folder once. The files that one look finds are a round, which is sorted by time."""

    def __init__(
        self, path: Path, fields: Fields, encoding: str | None, *, follow: bool, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        super().__init__(name_of(path.resolve()), follow=follow, clock=clock)
        self._path = path
        self._reader = FolderReader(str(path), fields, encoding)
        self._position = FolderPosition(self._name)
        self._round_records = 0
        self._reported: set[Path] = set()

    def open(self, saved: Mapping[str, Position]) -> list[Position]:
        self._position = FolderPosition.among(saved).get(self._position.name, self._position)
        self._batches = self._read()
        next(self._batches)
        return []

    def size(self) -> int:
        return sum(status.st_size for _, status in self._look().values())

    def progress(self) -> float:
        return min(1.0, (self._position.cursor - self._position.round_start) / max(self._round_records, 1))

    def digest(self) -> bytes:
        digest = hashlib.sha1()
        for key, (path, _) in self._look().items():
            with suppress(OSError), path.open("rb") as file:  # it is named when it is skipped
                digest.update(key + hashlib.file_digest(file, "sha1").digest())
        return digest.digest()

    def _read(self) -> Generator[Batch | None, None, None]:
        """Yield None once the first round is sorted, and then the batches, with None whenever there is none."""
        batches = chain(self._round(), self._round() if self._position.round_files else ())
        first = list(islice(batches, 1))
        self._span = self._position.span
        yield None
        yield from chain(first, batches)
        while self._follow:
            due = self._clock.monotonic() + SETTLED_S
            while self._clock.monotonic() < due:
                yield None
            yield from self._round()

    def _round(self) -> Iterator[Batch]:
        """Finish the round that a restart has cut short, or else read the files that are new."""
        present, position = self._look(), self._position
        self._report_changes(present)
        if not position.round_files:
            known = set(position.file_keys())
            limit = (self._clock.now() / 1000 - SETTLED_S) if self._follow else np.inf
            new = {
                key: status
                for key, (_, status) in present.items()
                if key not in known and status.st_mtime < limit
            }
            if not new:
                return
            changed = max(position.changed, *(status.st_mtime_ns for status in new.values()))
            files = position.files + b"".join(new)
            position = replace(
                position, files=files, round_files=len(new), round_start=position.cursor, changed=changed
            )
        keys = position.file_keys()[-position.round_files :]
        if gone := sum(key not in present for key in keys):
            log.warning(
                "%s: %d files were removed while they were read, so others may be miscounted",
                self._path,
                gone,
            )
        times: list[Longs] = []
        batches = self._sampling(self._reader.read(present[key][0] for key in keys if key in present), times)
        for batch in sorted_by_time(batches, FilePosition("", sorted_records=_EVERY_RECORD), str(self._path)):
            if times:
                position.span = max(position.span, Survey(0, np.concatenate(times)).span())
                times.clear()
            batch.cursors[:] += position.round_start
            if batch := batch[batch.cursors > position.cursor]:
                self._position = position = replace(position, cursor=int(batch.cursors[-1]))
                batch.positions.fill(position)
                yield batch
        self._position = replace(position, round_files=0)
        yield Batch.moving(self._position, position.cursor)

    def _sampling(self, batches: Iterable[Batch], times: list[Longs]) -> Iterator[Batch]:
        """Count the records of a round, and add some of their times to `times`."""
        self._round_records = 0
        for batch in batches:
            self._round_records += len(batch)
            times.append(batch.times[batch.times != UNDATED][:: len(batch) // _SAMPLED_TIMES + 1].copy())
            yield batch

    def _look(self) -> dict[bytes, tuple[Path, os.stat_result]]:
        """List the folder's files, each under a hash of its path within the folder."""
        found = {}
        for path in files_in(self._path):
            key = hashlib.blake2b(
                os.fsencode(path.relative_to(self._path)), digest_size=FILE_KEY_BYTES
            ).digest()
            with explained(str(path)), suppress(FileNotFoundError):
                found[key] = path, path.stat()
        return found

    def _report_changes(self, present: Mapping[bytes, tuple[Path, os.stat_result]]) -> None:
        known = filter(None, map(present.get, self._position.file_keys()))
        changed = {path for path, status in known if status.st_mtime_ns > self._position.changed}
        if new := sorted(changed - self._reported):
            self._reported |= changed
            log.warning(
                "%s%s changed after it was read, and is not read again; to follow a file, give it as an --input",
                new[0],
                f" (like {len(new) - 1} more)" * (len(new) > 1),
            )
