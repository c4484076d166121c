"""The counts of the documents in a sliding window, and what changed since they were last saved."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from sortedcontainers import SortedDict

from phrasetide.state.arrays import Ints, Longs
from phrasetide.state.changes import Changes, Saved, Span
from phrasetide.state.compiled import kernel
from phrasetide.state.copies import Copies
from phrasetide.state.examples import Examples
from phrasetide.state.ngrams import Frequent, NgramCounts
from phrasetide.state.seasons import HOUR, Seasons
from phrasetide.state.tokenlog import TOKEN, TokenLog
from phrasetide.state.tokens import STARTS_DOCUMENT, Tokens
from phrasetide.state.vocabulary import Fold, Vocabulary

_FIRST_SWEEP = 20_000
_SMALL_EXTENT = 1000


class Cut(NamedTuple):
    """A copy of all that ranking needs. It stays as it is while the window moves on."""

    frequent: Frequent
    documents: int
    min_count: int
    words: list[str]
    spellings: list[str]
    spelling_rows: Ints


class Arrivals(NamedTuple):
    """What is known of each document of a batch, beside its text."""

    buckets: Longs
    starts: Longs
    """Where the window began as it arrived, or UNDATED if nothing expires."""
    authors: Ints


class Extent(NamedTuple):
    """A stretch of the log that belongs to one bucket."""

    start: int
    stop: int
    bucket: int
    words: int
    texts: int
    """Documents that have any word left."""
    authors: Ints

    def joined(self, later: "Extent") -> "Extent":
        authors = np.concatenate([self.authors, later.authors])
        return Extent(
            self.start, later.stop, self.bucket, self.words + later.words, self.texts + later.texts, authors
        )


class Window:
    """Equals a fresh count of the documents that were added and have not expired.

    `min_count` gives the lowest count that a cut will ask for, in a window of so many words.
    """

    def __init__(
        self,
        depth: int,
        fold: Fold,
        min_count: Callable[[int], int],
        *,
        slides: bool,
        keep_copies: bool,
        saved: Saved | None,
    ) -> None:
        self._saves = saved is not None
        self.vocabulary = Vocabulary(fold, saved=self._saves)
        self.ngrams = NgramCounts(depth)
        self.log = TokenLog()
        self.copies = None if keep_copies else Copies()
        self.seasons = Seasons(saved.periods if saved else (), saved=self._saves)
        self.examples = Examples(saved.shelves if saved else ())
        self.documents = self.texts = self.words = 0
        self._depth = depth
        self._min_count = min_count
        self._slides = slides
        self._floor = 1
        self._handed_out = 0
        self._buckets: SortedDict[int, list[Extent]] = SortedDict()
        self._unsaved: list[Span] = []
        self._expired: list[int] = []
        self._sweep_at = _FIRST_SWEEP
        if saved:
            self._restore(saved)

    def encode(self, tokens: Tokens, arrivals: Arrivals) -> list[Span]:
        """Give the words ids, and take out the copies. Each run of equal buckets is a span.

        This may run on one thread while `add` and `expire` run on another.
        """
        ids, bounds, buckets = self.vocabulary.intern(tokens), tokens.bounds, arrivals.buckets
        prints, print_bounds = np.zeros(0, np.uint64), np.zeros_like(bounds)
        if self.copies is not None:
            ids, bounds, prints, print_bounds = self.copies.discount(
                ids, bounds, self.vocabulary.rows, *arrivals[:2]
            )
        edges = np.concatenate([[0], np.flatnonzero(buckets[1:] != buckets[:-1]) + 1, [len(buckets)]])
        ranges = (pairwise(each.tolist()) for each in (edges, bounds[edges], print_bounds[edges]))
        spans = [
            Span(
                int(buckets[first]),
                ids[start:stop],
                arrivals.authors[first:last],
                prints[first_print:last_print],
            )
            for (first, last), (start, stop), (first_print, last_print) in zip(*ranges, strict=True)
        ]
        for span in spans:
            self.seasons.add(span, self.vocabulary.rows)
        return spans

    def add(self, spans: list[Span], expired: range = range(0)) -> None:
        """Count the spans, but for those whose buckets have already left the window."""
        spans = sorted((span for span in spans if span.bucket not in expired), key=lambda span: span.bucket)
        self._count(spans)
        if self._saves:
            self._unsaved += spans

    def expire(self, buckets: range) -> None:
        """Subtract the documents of these buckets, and free what only they used."""
        gone = list(self._buckets.irange(buckets.start, buckets.stop - 1))
        if not gone:
            return
        extents = sorted((extent for bucket in gone for extent in self._buckets.pop(bucket)), key=_position)
        for extent in extents:
            self._tally(extent, -1)
        for start, stop in _stretches(extents):
            self.ngrams.subtract(self.log, start, stop, self.vocabulary.rows)
        self.log.drop_before(
            min((extents[0].start for extents in self._buckets.values()), default=self.log.stop)
        )
        if self._min_count(self.words) < self._floor:
            self._rebuild()
        if self._saves:
            self._unsaved = [span for span in self._unsaved if span.bucket not in buckets]
            self._expired += gone

    def extents(self, since: int | None = None) -> list[Extent]:
        """In order of time. These will not grow any more."""
        self._handed_out = self.log.stop
        return [extent for bucket in self._buckets.irange(since) for extent in self._buckets[bucket]]

    def oldest_bucket(self) -> int | None:
        return next(iter(self._buckets), None)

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
        others = (self.seasons.take_unsaved(), *self.examples.take_unsaved(), *self.vocabulary.take_unsaved())
        changes = Changes(_joined_spans(self._unsaved), self._expired, *others)
        self._unsaved, self._expired = [], []
        return changes

    def _restore(self, saved: Saved) -> None:
        self.vocabulary.restore(saved.spellings)
        newest: list[Span] = []

        def noted(span: Span) -> Span:
            if self.copies is not None and len(span.fingerprints):
                self.copies.restore(span.fingerprints, span.bucket)
            if newest and span.bucket // HOUR > newest[0].bucket // HOUR:
                newest.clear()
            if not newest or span.bucket // HOUR == newest[0].bucket // HOUR:
                newest.append(span)
            return span

        self._count(map(noted, saved.spans))
        for span in newest:  # the hour that was still open
            self.seasons.add(span, self.vocabulary.rows)

    def _count(self, spans: Iterable[Span]) -> None:
        start = self.log.stop
        for span in spans:
            position = self.log.stop
            self.log.append(span.tokens)
            extent = Extent(position, self.log.stop, span.bucket, *_measure(span.tokens), span.authors.copy())
            self._tally(extent, 1)
            extents = self._buckets.setdefault(span.bucket, [])
            # A trickle would otherwise make an extent of each document.
            if (
                extents
                and extents[-1].stop == position > self._handed_out
                and len(extents[-1].authors) < _SMALL_EXTENT
            ):
                extent = extents.pop().joined(extent)
            extents.append(extent)
        self._add_to_table(start, self.log.stop)

    def _tally(self, extent: Extent, sign: int) -> None:
        self.documents += sign * len(extent.authors)
        self.texts += sign * extent.texts
        self.words += sign * extent.words

    def _add_to_table(self, start: int, stop: int) -> None:
        # The higher the floor, the smaller the table. A sliding window leaves room for its traffic to ebb.
        floor = self._min_count(self.words // 3 if self._slides else self.words)
        self._floor = max(self._floor, floor)
        self.ngrams.add(self.log, start, stop, self.vocabulary.rows, self._floor)

    def _rebuild(self) -> None:
        """Count anew with a lower floor, which also returns the memory of a window that was thrice as large."""
        self.ngrams, self._floor = NgramCounts(self._depth), 1
        for start, stop in _stretches(sorted(self.extents(), key=_position)):
            self._add_to_table(start, stop)

    def tokens(self, extents: list[Extent]) -> Ints:
        """A copy of these extents, one after another."""
        return np.concatenate(
            [np.zeros(0, np.int32), *(self.log.read(*stretch) for stretch in _stretches(extents))]
        )


def _joined_spans(spans: list[Span]) -> list[Span]:
    """Join each run of small spans of one bucket."""
    runs = (
        list(run)
        for _, run in groupby(
            spans, key=lambda span: (span.bucket, len(span.tokens) < _SMALL_EXTENT or id(span))
        )
    )
    return [
        run[0]
        if len(run) == 1
        else Span(run[0].bucket, *map(np.concatenate, list(zip(*run, strict=True))[1:]))
        for run in runs
    ]


def _position(extent: Extent) -> int:
    return extent.start


def _stretches(extents: list[Extent]) -> Iterator[tuple[int, int]]:
    """Join the extents that follow each other in the log."""
    start = None
    for extent, following in zip(extents, [*extents[1:], None], strict=False):
        start = extent.start if start is None else start
        if following is None or following.start != extent.stop:
            yield start, extent.stop
            start = None


@kernel
def _measure(tokens: Ints) -> tuple[int, int]:
    """The words, and the documents that have any."""
    words = texts = 0
    for at in range(1, len(tokens)):
        words += tokens[at] >= 0
        texts += (tokens[at] >= 0) & (min(tokens[at - 1], 0) * -1 & STARTS_DOCUMENT != 0)
    return words, texts
