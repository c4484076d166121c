"""The newest documents as they were written, for `explain`. They are bounded, and expire with the window."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from phrasetide.state.changes import ExampleChunk
from phrasetide.support.arrays import Longs

MAX_DOCUMENTS = 20_000
MAX_CHARACTERS = 4_000_000
_MAX_UNCUT = 32


class Arrived(NamedTuple):
    """Documents as they came, in any buckets, with the number of characters up to each and after the last."""

    buckets: Longs
    offsets: Longs
    times: Longs
    texts: Sequence[str]
    ids: Sequence[Any]
    urls: Sequence[Any]
    sources: Sequence[Any]

    @property
    def characters(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])


class Examples:
    """A bounded queue of example chunks, which the main thread owns.

    Documents are cut into chunks only when they are saved, shown or expired. In a backlog most have been pushed out
    by then, and a sparse stream would make a chunk of each.
    """

    def __init__(self, stored: Iterable[ExampleChunk] = ()) -> None:
        self._chunks: deque[tuple[ExampleChunk, int]] = deque()
        self._uncut: deque[Arrived] = deque()
        self._documents = self._characters = self._next = 0
        for chunk in stored:
            self._next = chunk.number
            self._keep(chunk, sum(map(len, chunk.texts)))
        self._saved_before = self._next

    def __iter__(self) -> Iterator[ExampleChunk]:
        self._cut()
        return (chunk for chunk, _ in self._chunks)

    def add(self, arrived: Arrived, expired: range) -> None:
        """Keep documents, but for those whose buckets have expired."""
        if expired and arrived.buckets.min() < expired.stop:
            self._cut()
            self._cut_one(arrived, expired)
            return
        self._uncut.append(arrived)
        documents = sum(len(each.texts) for each in self._uncut)
        characters = sum(each.characters for each in self._uncut)
        while self._chunks and _is_excess(self._documents + documents, self._characters + characters):
            self._drop(*self._chunks.popleft())
        if _is_excess(documents - len(self._uncut[0].texts), characters - self._uncut[0].characters):
            self._uncut.popleft()
        elif len(self._uncut) > _MAX_UNCUT:
            self._cut()

    def expire(self, buckets: range) -> None:
        if any(each.buckets.min() < buckets.stop for each in self._uncut):
            self._cut()
        for entry in self._chunks:
            if entry[0].bucket in buckets:
                self._drop(*entry)
        self._chunks = deque(entry for entry in self._chunks if entry[0].bucket not in buckets)

    def take_pending(self) -> tuple[list[ExampleChunk], int]:
        """Return the chunks that are new since the last call, and the number of the oldest that is still kept."""
        pending = [chunk for chunk in self if chunk.number >= self._saved_before]
        self._saved_before = self._next
        return pending, self._chunks[0][0].number if self._chunks else self._next

    def _cut(self) -> None:
        while self._uncut:
            self._cut_one(self._uncut.popleft())

    def _cut_one(self, arrived: Arrived, expired: range = range(0)) -> None:
        """Keep a chunk for each run of documents in one bucket."""
        buckets, offsets, times, *lists = arrived
        for first, last in pairwise([0, *(np.flatnonzero(np.diff(buckets)) + 1).tolist(), len(times)]):
            if (bucket := int(buckets[first])) not in expired:
                columns = (column[first:last] for column in lists)
                chunk = ExampleChunk(self._next, bucket, times[first:last].copy(), *columns)
                self._keep(chunk, int(offsets[last] - offsets[first]))

    def _keep(self, chunk: ExampleChunk, characters: int) -> None:
        """Keep the next chunk, of so many characters, and drop the oldest ones that no longer fit."""
        self._chunks.append((chunk, characters))
        self._next += 1
        self._documents += len(chunk.texts)
        self._characters += characters
        while len(self._chunks) > 1 and _is_excess(self._documents, self._characters):
            self._drop(*self._chunks.popleft())

    def _drop(self, chunk: ExampleChunk, characters: int) -> None:
        self._documents -= len(chunk.texts)
        self._characters -= characters


def _is_excess(documents: int, characters: int) -> bool:
    return documents > MAX_DOCUMENTS or characters > MAX_CHARACTERS
