"""The window's tokens in order of arrival: a ring that grows."""

import numpy as np

from phrasetide.state.arrays import Ints, zeros
from phrasetide.state.errors import StateError

POSITIONS = 1 << 31
"""Kernels keep a position in 31 bits, so positions that are this far apart look alike."""

TOKEN, LINK = range(2)
"""The ring's columns. LINK belongs to the N-gram counts, which chain rare occurrences through it."""


class TokenLog:
    """A token keeps its position for life, and stands at that position modulo the ring's size."""

    def __init__(self, position: int = 0) -> None:
        self.ring: Ints = np.zeros((16, 2), np.int32)
        self.start = self.stop = position
        self._turning = False

    def append(self, tokens: Ints) -> None:
        needed = self.stop - self.start + len(tokens)
        if needed >= POSITIONS:
            raise StateError("the window has outgrown two billion words; choose a shorter --window")
        if needed > len(self.ring):
            # Rows cost no memory until they are written, so a ring that is not yet turning grows in leaps.
            self._resize(needed if self._turning else min(4 * needed, POSITIONS - 1))
        self._write(tokens, self.ring[:, TOKEN])

    def drop_before(self, position: int) -> None:
        self.start = position
        if not self._turning or 4 * (self.stop - self.start) < len(self.ring):
            self._resize(min((self.stop - self.start) * 5 // 4, POSITIONS - 1))
        self._turning = True

    def pieces(self) -> tuple[Ints, Ints]:
        """Views that together hold every row from `start` to `stop`."""
        at = self.start % len(self.ring)
        first = self.ring[at : at + self.stop - self.start]
        return first, self.ring[: self.stop - self.start - len(first)]

    def read(self, start: int, stop: int) -> Ints:
        at = start % len(self.ring)
        first = self.ring[at : at + stop - start, TOKEN]
        return np.concatenate([first, self.ring[: stop - start - len(first), TOKEN]])

    def _resize(self, rows: int) -> None:
        held = self.pieces()
        self.ring, self.stop = zeros((1 << max(rows.bit_length(), 4), 2)), self.start
        for piece in held:
            self._write(piece.view(np.int64)[:, 0], self.ring.view(np.int64)[:, 0])

    def _write(self, tokens: np.ndarray, column: np.ndarray) -> None:
        at = self.stop % len(self.ring)
        fits = min(len(tokens), len(self.ring) - at)
        column[at : at + fits] = tokens[:fits]
        column[: len(tokens) - fits] = tokens[fits:]
        self.stop += len(tokens)
