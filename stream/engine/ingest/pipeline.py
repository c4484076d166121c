"""Tokenizes, encodes and counts texts on other threads, and keeps the window within its memory limit."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from phrasetide.sources.protocol import Batch
from phrasetide.state.changes import Span
from phrasetide.state.encoder import Arrivals
from phrasetide.state.event_time import is_provisional
from phrasetide.state.examples import Arrived
from phrasetide.state.log.numbering import PortableTokens
from phrasetide.state.log.tokens import Tokens
from phrasetide.state.window import Window
from phrasetide.support.threads import Pipeline
from phrasetide.text.boilerplate.remover import BoilerplateRemover

_LOCAL_BATCH_CHARACTERS = 1 << 20
_SHARED_BATCH_CHARACTERS = 1 << 21
"""Batches for workers are larger, since a call to one costs as much as counting many characters."""
_MAX_PIECES = 256


class IngestPipeline:
    """Gathers texts into batches, and passes each through the threads that tokenize, encode and count it.

    Whether to sweep or to prune never depends on how far the threads have come, so results repeat.
    """

    def __init__(
        self, window: Window, tokenize: Callable[[list[str]], Tokens | PortableTokens], *, keep_copies: bool
    ) -> None:
        self.window = window
        self.has_expired = False
        """Whether any document has expired. Until one has, a sweep of the vocabulary would free nothing."""
        self._boilerplate = None if keep_copies else BoilerplateRemover()
        self._has_learnt = False
        self._tokenize = tokenize
        shards = window.table.shards
        self._pipeline = Pipeline(2 * max(shards, 1))
        self._batch_characters = (
            min(_SHARED_BATCH_CHARACTERS, 2 * window.budget.characters_between_checks)
            if shards
            else min(_LOCAL_BATCH_CHARACTERS, window.budget.characters_between_checks)
        )
        self._texts: list[str] = []
        self._arrivals: list[Arrivals] = []
        self._characters = 0
        self._expired = self._subtracted = range(0)
        self._vocabulary_sizes: deque[int] = deque()
        self._unseen_batches = self._unseen_characters = 0
        self._pipeline.then(partial(tokenize, ["warm"]))  # Numba takes a while over its first call

    def settled(self) -> Window:
        """Wait until all that has been handed over is counted, and return the window."""
        self._submit()
        self._pipeline.drain()
        return self.window

    def close(self) -> None:
        self._pipeline.close()

    def resume(self, boilerplate: bytes) -> None:
        """Go on from what a checkpoint knows of boilerplate."""
        self._boilerplate = self._boilerplate and BoilerplateRemover(boilerplate)

    def copy_of_boilerplate(self) -> BoilerplateRemover | None:
        """Copy what is known of boilerplate, or give None if boilerplate is kept."""
        return self._boilerplate and BoilerplateRemover(self._boilerplate.to_bytes())

    def take_boilerplate(self) -> bytes:
        """Give what a checkpoint must store of boilerplate, or nothing if that is the same as at the last call."""
        has_learnt, self._has_learnt = self._has_learnt, False
        return self._boilerplate.to_bytes() if self._boilerplate and has_learnt else b""

    def expect(self, entries: int) -> None:
        """Size the N-gram table for so many entries."""
        self._pipeline.then(partial(self.window.expect, entries))

    def expire(self, buckets: range) -> None:
        """Note all the buckets that have left the window so far. Their counts go with the next batch."""
        if buckets != self._expired:
            self._expired = buckets
            self.window.examples.expire(buckets)

    def take_back(self, bucket: int) -> None:
        """Remove one bucket's documents from the window at once."""
        self.settled().take_back(range(bucket, bucket + 1))

    def clear(self) -> None:
        self.settled().clear()
        self._expired = self._subtracted = range(0)
        self._boilerplate = self._boilerplate and BoilerplateRemover()

    def add(self, batch: Batch, arrivals: Arrivals) -> None:
        """Keep the texts as examples, and queue them to be counted without their boilerplate."""
        texts = batch.texts.tolist()
        sizes, start = np.concatenate([[0], np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))]), 0
        while start < len(texts):
            stop = int(np.searchsorted(sizes[:-1], sizes[start] + self._batch_characters - self._characters))
            piece, buckets = batch[start:stop], arrivals.buckets[start:stop]
            labels = (piece.ids.tolist(), piece.urls.tolist(), piece.sources_or_inputs())
            arrived = Arrived(buckets, sizes[start : stop + 1], piece.times, texts[start:stop], *labels)
            self.window.examples.add(arrived, self._expired)
            self._texts += self._content(piece, int(buckets[0]))
            self._arrivals.append(Arrivals._make(column[start:stop] for column in arrivals))
            self._characters, start = self._characters + int(sizes[stop] - sizes[start]), stop
            if self._characters >= self._batch_characters or len(self._arrivals) >= _MAX_PIECES:
                self._submit()
        if not self.window.table.shards:
            self._submit()

    def _content(self, batch: Batch, bucket: int) -> list[str]:
        """Give the texts without boilerplate. Documents that will be taken back teach nothing, as they come again."""
        texts, titles, sources = (column.tolist() for column in (batch.texts, batch.titles, batch.sources))
        if self._boilerplate is None:
            return list(texts)
        self._has_learnt = True
        return self._boilerplate.strip(texts, titles, sources, learn=not is_provisional(bucket))

    def _submit(self) -> None:
        """Hand the pending expiry and the queued texts to the threads."""
        window, pipeline = self.window, self._pipeline
        if self._subtracted != self._expired:
            self._subtracted = self._expired
            pipeline.then(partial(window.expire, self._expired))
        if self._texts:
            arrivals = Arrivals._make(map(np.concatenate, zip(*self._arrivals, strict=True)))
            stages = partial(self._tokenize, self._texts), partial(self._encode, arrivals=arrivals)
            characters, self._characters, self._texts, self._arrivals = self._characters, 0, [], []
            pipeline.submit(*stages, partial(window.count, expired=self._expired), characters)
            self._sweep_if_due()
            self._make_room_if_due(characters)

    def _encode(self, tokens: Tokens | PortableTokens, arrivals: Arrivals) -> list[Span]:
        spans = self.window.encode(tokens, arrivals)
        self._vocabulary_sizes.append(self.window.spellings)
        return spans

    def _sweep_if_due(self) -> None:
        """Free the unused words once the vocabulary is large, going by a batch that is sure to be done."""
        self._unseen_batches += 1
        if self._unseen_batches > self._pipeline.depth:  # so the oldest of them is done
            self._unseen_batches -= 1
            if self.window.is_sweep_due(self._vocabulary_sizes.popleft()) and self.has_expired:
                self.settled().sweep()
                self._vocabulary_sizes.clear()
                self._unseen_batches = 0

    def _make_room_if_due(self, characters: int) -> None:
        """Check the memory limit every so many characters, and make room if the window is at it."""
        self._unseen_characters += characters
        if self._unseen_characters >= self.window.budget.characters_between_checks:
            self._unseen_characters = 0
            if characters > 2 * self._batch_characters or self.window.is_full(self._pipeline.weight):
                self.settled().make_room()
