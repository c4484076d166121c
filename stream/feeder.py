"""Texts on their way into a window: through the pipeline, and within the memory ceiling."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from phrasetide.pipeline import Pipeline
from phrasetide.state.arrays import Longs, Objects
from phrasetide.state.changes import Shelf, Span
from phrasetide.state.numbering import Worded
from phrasetide.state.tokens import Tokens
from phrasetide.state.window import Arrivals, Window

_CHARACTERS_AT_ONCE = 1 << 21


class Feeder:
    """Whether to sweep or to prune never depends on how far the threads have come, so results repeat."""

    def __init__(
        self, window: Window, tokenize: Callable[[list[str]], Tokens | Worded], tokenizers: int
    ) -> None:
        self.window = window
        self.has_expired = False
        """Until it has, a sweep would free nothing."""
        self._tokenize = tokenize
        self._pipeline = Pipeline(tokenizers)
        self._vocabulary_sizes: deque[int] = deque()
        self._unseen_batches = self._unseen_characters = 0

    def settled(self) -> Window:
        """The window, once every batch that has been handed over is counted."""
        self._pipeline.drain()
        return self.window

    def warm_up(self) -> None:
        """Numba takes a while over its first call, which can pass while the input is opened."""
        self._pipeline.then(partial(self._tokenize, ["warm"]))

    def expire(self, buckets: range) -> None:
        self.window.examples.expire(buckets)
        self._pipeline.then(partial(self.window.expire, buckets))

    def add(
        self, texts: list[str], times: Longs, arrivals: Arrivals, ids: Objects, urls: Objects, expired: range
    ) -> None:
        window, start = self.window, 0
        at_once = min(_CHARACTERS_AT_ONCE, window.budget.between_looks)
        sizes = np.concatenate([[0], np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))])
        while start < len(texts):
            rows = slice(start, start := int(np.searchsorted(sizes[:-1], sizes[start] + at_once)))
            characters = int(sizes[rows.stop] - sizes[rows.start])
            encode = partial(self._encode, arrivals=Arrivals._make(column[rows] for column in arrivals))
            self._pipeline.submit(
                partial(self._tokenize, texts[rows]), encode, partial(window.add, expired=expired), characters
            )
            changes = np.flatnonzero(np.diff(arrivals.buckets[rows])) + rows.start + 1
            for first, stop in pairwise([rows.start, *changes.tolist(), rows.stop]):
                if (bucket := int(arrivals.buckets[first])) not in expired:
                    columns = (
                        times[first:stop].copy(),
                        texts[first:stop],
                        ids[first:stop].tolist(),
                        urls[first:stop].tolist(),
                    )
                    window.examples.add(Shelf(0, bucket, *columns), int(sizes[stop] - sizes[first]))
            self._tidy(characters, is_large=characters > 2 * at_once)

    def _encode(self, tokens: Tokens | Worded, arrivals: Arrivals) -> list[Span]:
        spans = self.window.encode(tokens, arrivals)
        self._vocabulary_sizes.append(len(self.window.vocabulary))
        return spans

    def _tidy(self, characters: int, *, is_large: bool) -> None:
        window = self.window
        self._unseen_batches += 1
        self._unseen_characters += characters
        if self._unseen_batches > self._pipeline.depth:  # so the oldest of them is done
            self._unseen_batches -= 1
            if self._vocabulary_sizes.popleft() >= window.sweep_at and self.has_expired:
                self.settled().sweep()
                self._vocabulary_sizes.clear()
                self._unseen_batches = 0
        if self._unseen_characters >= window.budget.between_looks:
            self._unseen_characters = 0
            if is_large or window.is_full(self._pipeline.weight):
                self.settled().make_room()
