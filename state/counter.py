"""The second half of a window, which counts spans as they arrive and subtracts them as they expire."""

from collections.abc import Callable

import numpy as np

from phrasetide.state.changes import Span
from phrasetide.state.log.extents import Extent, Extents, Stretch, Totals, stretches
from phrasetide.state.log.pending_spans import PendingSpans
from phrasetide.state.log.spilled_spans import SpilledSpans
from phrasetide.state.log.token_log import TokenLog
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.state.memory_limit import EXTENT_BYTES, MemoryBudget
from phrasetide.state.ngrams.error_bound import ErrorBound
from phrasetide.state.ngrams.protocol import Counts, excerpts
from phrasetide.state.ngrams.table import NgramCounts
from phrasetide.support.arrays import Ints

_MAX_FLOOR_AT_THE_LIMIT = 4
"""A dropped chain is shorter than the floor, so a low floor keeps the error small."""


class SpanCounter:
    """Holds the token log, its extents and the N-gram table, and keeps them in step.

    The counting thread owns it. The main thread may use it only while the pipeline is drained, except that
    it may always read `totals`, `nbytes`, `error_bound` and `ngrams.size()`.

    `min_count` gives the lowest count that a view will ask for, in a window of so many words.
    `shards` makes a table in other processes.
    """

    def __init__(
        self,
        depth: int,
        vocabulary: Vocabulary,
        min_count: Callable[[int], int],
        budget: MemoryBudget,
        *,
        slides: bool,
        shards: Callable[["SpanCounter"], Counts] | None,
    ) -> None:
        self.depth = depth
        self.slides = slides
        self.budget = budget
        self.vocabulary = vocabulary
        """The encoder's vocabulary, which the counting thread only reads."""
        self.log = TokenLog(linked=shards is None)
        self.totals = Totals()
        self.error_bound = ErrorBound()
        self.spilled = SpilledSpans(slides=slides)
        self.pending: PendingSpans | None = None
        """What the next checkpoint must store, or None if no checkpoints are taken."""
        self._floor = 1
        self._min_count = min_count
        self._extents = Extents()
        self.ngrams = shards(self) if shards else NgramCounts(depth, self.log, vocabulary, budget)

    @property
    def nbytes(self) -> int:
        """The memory of the log and its extents. The table, which may be elsewhere, tells its own."""
        return self.log.nbytes + EXTENT_BYTES * len(self._extents) + 4 * self._extents.documents

    @property
    def has_extents(self) -> bool:
        """Whether any document is still in memory."""
        return bool(self._extents)

    def add(self, spans: list[Span], expired: range = range(0)) -> None:
        """Count the spans whose buckets have not expired, and note them for the next checkpoint."""
        spans = sorted((span for span in spans if span.bucket not in expired), key=lambda span: span.bucket)
        self.count(spans)
        if self.pending:
            self.pending.add(spans, self.vocabulary.spellings)

    def count(self, spans: list[Span]) -> None:
        """Count the spans in the order given, without noting them for a checkpoint."""
        start = position = self.log.stop
        if spans:
            self.log.append(np.concatenate([span.tokens for span in spans]))
        for span in spans:
            totals = Totals.of(span)
            self.totals = self.totals.plus(totals)
            stop = position + len(span.tokens)
            self._extents.add(Extent(position, stop, span.bucket, totals, span.authors.copy()))
            position = stop
        self.ngrams.add([(start, position)], self._raise_floor())

    def expire(self, buckets: range) -> None:
        """Subtract the documents of these buckets, and free what only they used."""
        extents = self._extents.take_buckets(buckets)
        gone = {extent.bucket for extent in extents}
        for extent in extents:
            self.totals = self.totals.plus(extent.totals, -1)
        if extents:
            self.ngrams.subtract(stretches(extents))
        for bucket, totals, pieces in self.spilled.take(buckets):
            gone.add(bucket)
            self.totals = self.totals.plus(totals, -1)
            for excerpt in pieces:
                self.ngrams.subtract_excerpt(excerpt)
        if not gone:
            return
        self._trim_log()
        self.error_bound.expire(self.spilled.first_position(self.log.start))
        if self._min_count(self.totals.words) < self._floor:
            self._floor = 1  # this also returns the memory of a window that was thrice as large
            self.ngrams.recount(self.stretches(), self._raise_floor())
        if self.pending:
            self.pending.expire(sorted(gone))

    def extents(self, since: int | None = None) -> list[Extent]:
        """List the extents in memory in order of time, from the bucket `since` on. They will not grow any more."""
        return self._extents.by_time(self.log.stop, since)

    def extents_by_position(self) -> list[Extent]:
        return self._extents.by_position()

    def stretches(self) -> list[Stretch]:
        """List the parts of the log whose documents have not expired."""
        return stretches(self._extents.by_position())

    def tokens(self, extents: list[Extent]) -> Ints:
        """Copy the tokens of these extents, one extent after another."""
        return self.log.read(*stretches(extents))

    def oldest_bucket(self) -> int | None:
        """Find the earliest bucket that has documents, whether in memory or spilled."""
        oldest = self._extents.oldest_bucket()
        return min([*self.spilled.buckets[:1], *([] if oldest is None else [oldest])], default=None)

    def spill(self, extents: list[Extent]) -> None:
        """Move the first extents of the log out of memory. Their N-grams that have no node are lost."""
        longest = self.ngrams.drop_chains(stretches(extents))
        self.error_bound.note_spilled(longest, extents[0].start, extents[-1].stop, self.log.stop)
        runs = ((extent.start, self.log.read(extent[:2])) for extent in extents)
        self.spilled.add(extents, excerpts(runs, self.vocabulary.rows))
        self._extents.drop_first(extents)
        self._trim_log()

    def _trim_log(self) -> None:
        self.log.drop_before(self._extents.first_position(self.log.stop))

    def _raise_floor(self) -> int:
        """Update and return the floor, which is the count from which an N-gram gets a node.

        The higher it is, the smaller the table. A sliding window leaves room for its traffic to ebb.
        """
        self._floor = max(self._floor, self._min_count(self.totals.words // (3 if self.slides else 1)))
        return min(self._floor, _MAX_FLOOR_AT_THE_LIMIT) if self.error_bound.entries else self._floor
