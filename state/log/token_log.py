"""The window's tokens in order of arrival: a ring that grows."""

from collections.abc import Iterator

import numpy as np

from phrasetide.state.log.tokens import LANGUAGE_SHIFT, LANGUAGES, STARTS_DOCUMENT, document_starts
from phrasetide.support.arrays import Bools, Ints, Longs, drained, release, zeros
from phrasetide.support.errors import StateError
from phrasetide.support.jit import kernel

POSITIONS = 1 << 31
"""Kernels keep a position in 31 bits, so positions that are this far apart look alike."""

TOKEN, LINK = range(2)
"""The ring's columns. LINK belongs to the N-gram counts, which chain rare occurrences through it."""

_TOKENS_AT_ONCE = 1 << 20
_RELEASED_AT_ONCE = 1 << 19


class TokenLog:
    """A ring of tokens, in which each keeps its position for life, and stands at that position modulo the size.

    With `linked`, it has a column for the chains of an N-gram table.
    """

    def __init__(self, position: int = 0, *, linked: bool = True) -> None:
        self.ring: Ints = np.zeros((16, 1 + linked), np.int32)
        self.start = self.stop = position
        self._turning = False

    @property
    def nbytes(self) -> int:
        """The memory of the rows that hold a token. The others cost none."""
        return (self.stop - self.start) * self.ring.strides[0]

    def append(self, tokens: Ints) -> None:
        needed = self.stop - self.start + len(tokens)
        if needed >= POSITIONS:
            raise StateError(
                "the window has two billion words in memory; choose a shorter --window or a lower --memory"
            )
        if needed > len(self.ring):
            self._resize(needed if self._turning else min(4 * needed, POSITIONS - 1))
        self._write(tokens, self.ring[:, TOKEN])

    def drop_before(self, position: int) -> None:
        """Drop the tokens before a position, and give their memory back."""
        step = _RELEASED_AT_ONCE
        for first in range(self.start - self.start % step, position - step + 1, step):
            if first >= self.stop - len(self.ring):  # else the ring's newest tokens have come round to it
                release(self.ring, first % len(self.ring), first % len(self.ring) + step)
        self.start = position
        if not self._turning or 4 * (self.stop - self.start) < len(self.ring):
            self._resize(min((self.stop - self.start) * 5 // 4, POSITIONS - 1))
        self._turning = True

    def read(self, *stretches: tuple[int, int]) -> Ints:
        """Copy the tokens from each start to its stop, one stretch after another."""
        pieces = (self.ring[first:last, TOKEN] for each in stretches for first, last in self._rows(*each))
        return np.concatenate([self.ring[:0, TOKEN], *pieces])

    def documents(self, start: int, stop: int) -> Iterator[tuple[int, Ints]]:
        """Yield a stretch in pieces that end where a document does, each with its position."""
        size = _TOKENS_AT_ONCE
        while start < stop:
            tokens = self.read((start, min(start + size, stop)))
            whole = len(tokens) if start + size >= stop else int(document_starts(tokens).max(initial=0))
            if whole:
                yield start, tokens[:whole]
            start, size = start + whole, _TOKENS_AT_ONCE if whole else 2 * size

    def mark_ids(self, in_use: Bools) -> None:
        """Set `in_use` for each spelling that occurs in the log."""
        for first, last in self._rows(self.start, self.stop):
            _mark(self.ring, first, last, in_use)

    def count_languages(self, stretches: list[tuple[int, int]]) -> Longs:
        """Count the documents of each language in some stretches, but for those that have no word."""
        counts = np.zeros(len(LANGUAGES), np.int64)
        _count_languages(self.ring, np.array(stretches, np.int64).reshape(-1, 2), counts)
        return counts

    def _rows(self, start: int, stop: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Find the ring's rows for a stretch: those up to the ring's end, and those that wrap around."""
        at = start % len(self.ring)
        return (at, min(at + stop - start, len(self.ring))), (0, max(at + stop - start - len(self.ring), 0))

    def _resize(self, rows: int) -> None:
        old, held = self.ring, self._rows(self.start, self.stop)
        self.ring, self.stop = zeros((1 << max(rows.bit_length(), 4), old.shape[1])), self.start
        for first, last in held:
            for piece in drained(old, first, last):
                self._write(piece, self.ring)

    def _write(self, tokens: np.ndarray, column: np.ndarray) -> None:
        (first, last), (_, rest) = self._rows(self.stop, self.stop + len(tokens))
        column[first:last], column[:rest] = tokens[: last - first], tokens[last - first :]
        self.stop += len(tokens)


@kernel
def _mark(ring: Ints, first: int, last: int, in_use: Bools) -> None:
    for row in range(first, last):
        if ring[row, TOKEN] >= 0:
            in_use[ring[row, TOKEN]] = True


@kernel
def _count_languages(ring: Ints, stretches: Longs, counts: Longs) -> None:
    last_row = len(ring) - 1
    for row in range(len(stretches)):
        for position in range(stretches[row, 0], stretches[row, 1]):
            flags = -min(ring[np.uint64(position & last_row), TOKEN], 0)
            if flags & STARTS_DOCUMENT:
                counts[flags >> LANGUAGE_SHIFT] += ring[position + 1 & last_row, TOKEN] >= 0
