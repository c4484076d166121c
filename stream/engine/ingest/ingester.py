"""Lets records into a window: it has them dated, admits them by their times, and passes them to the pipeline.

`timestamp_assigner.py` explains the words "firm" and "in doubt".
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phrasetide.engine.ingest.notices import count_faults
from phrasetide.engine.ingest.pipeline import IngestPipeline
from phrasetide.engine.ingest.steady_clock import SteadyClock
from phrasetide.engine.ingest.timestamp_assigner import Plan, TimestampAssigner
from phrasetide.sources.documents import Fault
from phrasetide.sources.protocol import Batch
from phrasetide.state.encoder import Arrivals
from phrasetide.state.event_time import KeptDocument, Timeline
from phrasetide.state.strays import Ending
from phrasetide.support.arrays import Ints, Longs, Objects

_NO_AUTHOR = frozenset({"", "[deleted]", "[removed]"})
"""What exports write in place of an account that is gone."""


class Counted(NamedTuple):
    """Records that the ingester has finished with. Their faults say which of them it rejected."""

    batch: Batch
    counts: Longs
    """The result of `count_faults`. It may also correct the counts of earlier records that were in doubt."""
    is_snapshot_due: bool


class Ingester:
    """Moves a window through time, and lets in the documents that fall inside it."""

    def __init__(self, pipeline: IngestPipeline, timeline: Timeline, clock: SteadyClock, recent: int) -> None:
        self.timeline = timeline
        self.timestamps = TimestampAssigner(timeline, clock, recent)
        self._pipeline = pipeline
        self._window = pipeline.window
        self._clock = clock

    def admit(
        self, batch: Batch | None, ending: Ending, next_snapshot: Callable[[int], int] | None = None
    ) -> Iterator[Counted]:
        """Date records and count them. Some may wait for a later call, unless `ending` says that none follow.

        With `next_snapshot`, it yields each time that event time is about to reach a snapshot's.
        """
        if batch:
            self._reject_too_long(batch)
        if plan := self.timestamps.plan(batch, ending):
            yield from self._carry_out(plan, next_snapshot)
        if ending == Ending.END or self._window.is_pruned:  # the window can no longer start afresh
            self.timeline.time.first_documents = None

    def conclude(self, next_snapshot: Callable[[int], int] | None = None) -> Iterator[Counted]:
        """Let the last few documents of an input that has ended move the window, though nothing bears them out.

        Checkpoint before this and not after, so that a later run can still find that they were outliers.
        """
        if self.timeline.time.uncounted and (plan := self.timestamps.plan(None, Ending.END, may_hold=False)):
            yield from self._carry_out(plan, next_snapshot, concludes=True)

    def ingest(self, batch: Batch, next_snapshot: Callable[[int], int] | None = None) -> int:
        """Count a batch at the times that it has, and mark the documents that the window rejects.

        Returns how many rows it took, which is all of them unless a snapshot is due first.
        """
        self._reject_too_long(batch)
        good, before = np.flatnonzero(batch.faults == Fault.NONE), self.timeline.time.now
        consumed, taken, late = self.timeline.admit(batch.times[good], next_snapshot)
        batch.faults[good[late]] = Fault.LATE
        counted = batch if len(taken) == len(batch) else batch[good[taken]]
        self._count(counted, self.timeline.buckets(counted.times), before)
        return int(good[consumed]) if consumed < len(good) else len(batch)

    def advance(self, now: int) -> None:
        """Move the window up to a time that no document has shown."""
        self.timeline.advance(now)
        self._expire()

    def age(self) -> None:
        """Let the clock move the window while the input is silent. An archive that has only paused expires nothing."""
        self.timestamps.notice_present()
        if (time := self.timeline.time).is_present:
            for _ in self.admit(None, Ending.PAUSE):  # the clock settles what was in doubt
                pass
            self.advance(self._clock.now())
            if time.oldest < self.timeline.start:  # their text must go with the window
                time.first_documents = None

    def _reject_too_long(self, batch: Batch) -> None:
        if max(map(len, batch.texts), default=0) > (
            max_characters := self._window.budget.max_document_characters
        ):
            batch.faults[[len(text) > max_characters for text in batch.texts]] = Fault.TOO_LONG

    def _carry_out(
        self, plan: Plan, next_snapshot: Callable[[int], int] | None, *, concludes: bool = False
    ) -> Iterator[Counted]:
        """Count a plan's rows in pieces, each of which is all new or all repeated, and all firm or all in doubt."""
        time, repeated = self.timeline.time, len(plan.repeated)
        dated = replace(plan.rows, times=plan.times)
        staying = self._take_back(plan)
        edges, done = (staying, repeated, plan.firm, len(dated)), 0
        while done < len(dated):
            piece = dated[done : min(edge for edge in edges if edge > done)]
            is_new, is_firm = done >= repeated, done < plan.firm
            is_news = is_new or concludes  # other rows have had their snapshot, and call for no second one
            before, was_unpublished = time.now, time.unpublished

            size = len(piece)
            if done < staying:
                self.advance(int(piece.times.max()))
            elif plan.holds and not is_firm:
                self._hold(piece, is_new=is_new)
            elif is_firm or not self._window.slides:
                size = self.ingest(piece, next_snapshot if is_news else None)
            else:
                self._ingest_provisionally(piece)
            if not is_news:
                time.unpublished = was_unpublished

            taken, stop = piece[:size], done + size
            counts = count_faults(taken)
            self.timestamps.record(
                plan.rows[done:stop], taken.times, before, is_firm=is_firm, is_new=is_new or plan.restarts
            )
            if not is_new:
                _subtract_reported(counts, plan.repeated[done:stop])
            done = stop
            yield Counted(taken if is_new else piece[:0], counts, is_snapshot_due=size < len(piece))
        held_before = repeated - plan.counted
        time.unpublished |= time.uncounted > held_before

    def _hold(self, batch: Batch, *, is_new: bool) -> None:
        """Leave documents out of the window until `conclude`. The timestamp assigner keeps their texts."""
        held = int(np.count_nonzero(batch.faults == Fault.NONE))
        self.timeline.time.uncounted += held
        self.timeline.time.unpublished |= is_new and held > 0

    def _take_back(self, plan: Plan) -> int:
        """Remove a plan's repeated rows from the window. Returns how many of them must stay as they are."""
        if plan.restarts:
            self._pipeline.clear()
        elif not self._window.slides:  # it may have only an image of its counts, which gives nothing back
            return plan.counted
        elif plan.counted:
            self._pipeline.take_back(self.timeline.provisional_bucket)
        return 0

    def _ingest_provisionally(self, batch: Batch) -> None:
        """Count documents that are in doubt in a bucket of their own, which can be taken back."""
        timeline, good = self.timeline, np.flatnonzero(batch.faults == Fault.NONE)
        _, taken, late = timeline.admit(batch.times[good])
        batch.faults[good[late]] = Fault.LATE
        self._count(batch[good[taken]], np.full(len(taken), timeline.provisional_bucket), timeline.time.now)

    def _expire(self) -> None:
        expired = self.timeline.expired()
        self._pipeline.expire(expired)
        self._pipeline.has_expired |= bool(expired) and self.timeline.time.oldest < expired.stop

    def _count(self, batch: Batch, buckets: Longs, before: int) -> None:
        """Expire what has left the window, and pass documents to the pipeline. Event time stood at `before`."""
        self._expire()
        arrivals = Arrivals(buckets, self.timeline.starts(batch.times, before), _author_hashes(batch.authors))
        self._pipeline.add(batch, arrivals)


def _subtract_reported(counts: Longs, repeated: list[KeptDocument]) -> None:
    """Take out of `counts` what was reported of these documents when they came, which leaves any correction."""
    late = sum(each.is_late for each in repeated)
    counts[0, Fault.NONE] -= len(repeated) - late
    counts[0, Fault.LATE] -= late


def _author_hashes(authors: Objects) -> Ints:
    """Hash each document's author. One that names none gets 0."""
    named = np.flatnonzero(authors.astype(np.bool_))
    names = (str(author).strip().casefold() for author in authors[named])
    hashes = np.zeros(len(authors), np.uint32)
    hashes[named] = [0 if name in _NO_AUTHOR else zlib.crc32(ascii(name).encode()) or 1 for name in names]
    return hashes.view(np.int32)
