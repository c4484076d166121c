"""The window's tokens in order of arrival: a ring that grows."""

import numpy as np

from phrasetide.state.arrays import Ints
from phrasetide.state.errors import StateError

POSITIONS = 1 << 31
"""Kernels keep a position in 31 bits, so positions that are this far apart look alike."""


class TokenLog:
    """A token keeps its position for life, and stands at that position modulo the ring's size."""

    def __init__(self, position: int = 0) -> None:
        self.ring: Ints = np.zeros(16, np.int32)
        self.start = self.stop = position

    def append(self, tokens: Ints) -> None:
        needed = self.stop - self.start + len(tokens)
        if needed >= POSITIONS:
            raise StateError("the window has outgrown two billion words; choose a shorter --window")
        if needed > len(self.ring):
            held = self.pieces()
            self.ring, self.stop = np.zeros(1 << needed.bit_length(), np.int32), self.start
            for piece in held:
                self._write(piece)
        self._write(tokens)

    def pieces(self) -> tuple[Ints, Ints]:
        """Views that together hold every token from `start` to `stop`."""
        at = self.start % len(self.ring)
        first = self.ring[at : at + self.stop - self.start]
        return first, self.ring[: self.stop - self.start - len(first)]

    def _write(self, tokens: Ints) -> None:
        at = self.stop % len(self.ring)
        fits = min(len(tokens), len(self.ring) - at)
        self.ring[at : at + fits] = tokens[:fits]
        self.ring[: len(tokens) - fits] = tokens[fits:]
        self.stop += len(tokens)
