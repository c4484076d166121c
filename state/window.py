"""The counts of the documents in a sliding window, and what changed since they were last saved."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sortedcontainers import SortedDict

from phrasetide.state.arrays import Ints, Longs
from phrasetide.state.changes import Changes, Span
from phrasetide.state.ngrams import Frequent, NgramCounts
from phrasetide.state.tokenlog import TOKEN, TokenLog
from phrasetide.state.tokens import Tokens
from phrasetide.state.vocabulary import Fold, Vocabulary

_FIRST_SWEEP = 20_000


class Cut(NamedTuple):
    """A copy of all that ranking needs. It stays as it is while the window moves on."""

    frequent: Frequent
    documents: int
    min_count: int
    words: list[str]
    spellings: list[str]
    spelling_rows: Ints


class _Extent(NamedTuple):
    start: int
    stop: int
    documents: int
    words: int


class Window:
    """Equals a fresh count of the documents that were added and have not expired.

    `min_count` gives the lowest count that a cut will ask for, in a window of so many words.
    """

    def __init__(
        self, depth: int, fold: Fold, min_count: Callable[[int], int], *, slides: bool, saved: bool = False
    ) -> None:
        self.vocabulary = Vocabulary(fold, saved=saved)
        self.ngrams = NgramCounts(depth)
        self._depth = depth
        self._min_count = min_count
        self._slides = slides
        self._floor = 1
        self.log = TokenLog()
        self.documents = 0
        self.words = 0
        self._buckets: SortedDict[int, list[_Extent]] = SortedDict()
        self._saved = saved
        self._unsaved: list[Span] = []
        self._expired: list[int] = []
        self._sweep_at = _FIRST_SWEEP

    def encode(self, tokens: Tokens, buckets: Longs) -> list[Span]:
        """Each run of equal `buckets` is a span, so sorted ones cost least.

        This touches only the vocabulary, and may run on one thread while `add` and `expire` run on another.
        """
        ids = self.vocabulary.intern(tokens)
        edges = [0, *(np.flatnonzero(buckets[1:] != buckets[:-1]) + 1).tolist(), len(buckets)]
        return [
            Span(int(buckets[first]), last - first, ids[tokens.bounds[first] : tokens.bounds[last]])
            for first, last in pairwise(edges)
        ]

    def add(self, spans: list[Span]) -> None:
        self._count(spans)
        if self._saved:
            self._unsaved += spans

    def restore(self, spellings: list[str], spans: Iterable[Span]) -> None:
        self.vocabulary.restore(spellings)
        self._count(spans)

    def expire(self, buckets: Iterable[int]) -> None:
        """Subtract the documents of these buckets, and free what only they used."""
        gone = {bucket for bucket in buckets if bucket in self._buckets}
        if not gone:
            return
        extents = sorted(extent for bucket in gone for extent in self._buckets.pop(bucket))
        start = extents[0].start
        for extent, following in zip(extents, [*extents[1:], None], strict=True):
            self.documents -= extent.documents
            self.words -= extent.words
            if following is None or following.start != extent.stop:
                self.ngrams.subtract(self.log, start, extent.stop, self.vocabulary.rows)
                start = following.start if following else 0
        self.log.drop_before(
            min((extents[0].start for extents in self._buckets.values()), default=self.log.stop)
        )
        if self._min_count(self.words) < self._floor:
            self._rebuild()
        if self._saved:
            self._unsaved = [span for span in self._unsaved if span.bucket not in gone]
            self._expired += gone

    def buckets_between(self, first: int, stop: int) -> list[int]:
        return list(self._buckets.irange(first, stop, inclusive=(True, False)))

    @property
    def needs_sweep(self) -> bool:
        """A sweep reads the whole log, so it waits for the vocabulary to grow by half."""
        return self.log.start > 0 and len(self.vocabulary) >= self._sweep_at

    def sweep(self) -> None:
        """Free unused spellings. Every span that has been encoded must have been added."""
        in_use = np.zeros(len(self.vocabulary.spellings), np.bool_)
        for piece in self.log.pieces():
            in_use[piece[piece[:, TOKEN] >= 0, TOKEN]] = True
        self.vocabulary.sweep(in_use)
        self._sweep_at = max(_FIRST_SWEEP, len(self.vocabulary) * 3 // 2)

    def cut(self, min_count: int) -> Cut:
        vocabulary = self.vocabulary
        rows = vocabulary.rows[: len(vocabulary.spellings)].copy()
        frequent = self.ngrams.frequent(min_count)
        return Cut(
            frequent, self.documents, min_count, vocabulary.words.copy(), vocabulary.spellings.copy(), rows
        )

    def take_changes(self) -> Changes:
        changes = Changes(self._unsaved, self._expired, *self.vocabulary.take_unsaved())
        self._unsaved, self._expired = [], []
        return changes

    def _count(self, spans: Iterable[Span]) -> None:
        start = self.log.stop
        for span in spans:
            words = int(np.count_nonzero(span.tokens >= 0))
            extent = _Extent(self.log.stop, self.log.stop + len(span.tokens), span.documents, words)
            self.log.append(span.tokens)
            extents = self._buckets.setdefault(span.bucket, [])
            if extents and extents[-1].stop == extent.start:
                last = extents.pop()
                extent = _Extent(last.start, extent.stop, last.documents + span.documents, last.words + words)
            extents.append(extent)
            self.documents += span.documents
            self.words += words
        self._add_to_table(start, self.log.stop)

    def _add_to_table(self, start: int, stop: int) -> None:
        # The higher the floor, the smaller the table. A sliding window leaves room for its traffic to ebb.
        floor = self._min_count(self.words // 3 if self._slides else self.words)
        self._floor = max(self._floor, floor)
        self.ngrams.add(self.log, start, stop, self.vocabulary.rows, self._floor)

    def _rebuild(self) -> None:
        """Count anew with a lower floor, which also returns the memory of a window that was thrice as large."""
        self.ngrams, self._floor = NgramCounts(self._depth), 1
        for extent in sorted(extent for extents in self._buckets.values() for extent in extents):
            self._add_to_table(extent.start, extent.stop)
