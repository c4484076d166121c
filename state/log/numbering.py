"""Numbers for strings. A string is known by a 64-bit hash, so that a known one costs no Python object."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from phrasetide.state.log.tokens import MARK_BASE, Tokens
from phrasetide.support.arrays import (
    Bools,
    Bytes,
    Chars,
    Hashes,
    Ints,
    Longs,
    as_text,
    code_points,
    with_room,
)
from phrasetide.support.hash_table import (
    VALUE,
    empty_table,
    find,
    halves,
    home,
    planned_bytes,
    put,
    refitted,
    reserve,
)
from phrasetide.support.jit import brief_kernel, helper, kernel, prefetch

_STEP = 1 << 16
_STRING = 24
"""The bytes that a string takes beside its own: what the allocator rounds up, and its place in two lists."""


class Numbering:
    """Gives each distinct string a small number, and hands out freed numbers again."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        """The string of each number, or "" where a number is free."""
        self._slots = empty_table()
        self._free: Ints = np.zeros(0, np.int32)
        self._sizes: Ints = np.zeros(16, np.int32)
        self._text_bytes = 0

    def __len__(self) -> int:
        return len(self.texts) - len(self._free)

    @property
    def nbytes(self) -> int:
        return self._text_bytes + _STRING * len(self.texts) + planned_bytes(self._slots, len(self))

    def number(self, tokens: Tokens, texts: list[str] | None = None) -> tuple[Ints, Ints, list[str]]:
        """Number the words. Returns the numbered tokens, the numbers that are new, and their strings.

        `texts` has the string of each token, if the caller has them already.
        """
        numbers, firsts = self.look_up(tokens)
        new = numbers[firsts]
        added = (
            spelt(tokens, firsts).split("\0")[: len(new)]
            if texts is None
            else list(map(texts.__getitem__, firsts.tolist()))
        )
        reused = min(len(new), len(self._free))  # free numbers are handed out first
        for number, text in zip(new[:reused].tolist(), added, strict=False):
            self.texts[number] = text
        self.texts += added[reused:]
        self._free = self._free[reused:]
        self._sizes = with_room(self._sizes, len(self.texts))
        self._sizes[new] = np.fromiter(map(str.__sizeof__, added), np.int32, len(added))
        self._text_bytes += int(self._sizes[new].sum())
        return numbers, new, added

    def keep(self, in_use: Bools) -> None:
        """Free the numbers that are not in use. The old `texts` is left as it is, for those who hold it."""
        self.texts, self._free = self.texts.copy(), np.flatnonzero(~in_use).astype(np.int32)
        for number in self._free[self._sizes[self._free] > 0].tolist():
            self.texts[number] = ""
        self._sizes[self._free] = 0
        self._text_bytes = int(self._sizes.sum())
        self._slots = refitted(self._slots, len(self), lambda entries: in_use[entries[:, VALUE] - 1])

    def look_up(self, tokens: Tokens) -> tuple[Ints, Ints]:
        """Do the first half of `number`. Returns the numbered tokens, and where each new string first stands."""
        numbers, firsts = tokens.starts.copy(), np.empty(len(tokens.starts), np.int32)
        new = 0
        for start in range(0, len(numbers), _STEP):
            stop = min(start + _STEP, len(numbers))
            self._slots = reserve(self._slots, len(self) + new + stop - start)
            new = _look_up(
                self._slots, tokens.hashes, numbers, start, stop, self._free, len(self.texts), firsts, new
            )
        return numbers, firsts[:new]


class PortableTokens(NamedTuple):
    """Tokens that bring their own spellings, and so mean the same in any process."""

    tokens: Ints
    spellings: str
    """The spellings of the ids from 0 up, with NULs between."""
    bounds: Longs

    @classmethod
    def of(cls, tokens: Tokens) -> "PortableTokens":
        numbers, firsts = Numbering().look_up(tokens)
        return cls(numbers, spelt(tokens, firsts), tokens.bounds)


def renumbered(runs: Iterable[Ints], size: int) -> Iterator[tuple[Ints, Ints]]:
    """Give each run of ids below `size` its own ids from 0 up. Yields the new run, and the old id of each."""
    numbers = np.zeros(size, np.int32)
    for run in runs:
        own, old = np.empty_like(run), np.empty_like(run)
        yield own, old[: _renumber(run, numbers, own, old)]


def translated(tokens: Ints, ids: Ints) -> Ints:
    """Copy the tokens, with `ids[token]` in place of each word."""
    result = np.empty_like(tokens)
    _translate(tokens, ids, result)
    return result


def as_tokens(joined: str) -> Tokens:
    """Make a token of each of the strings that NULs part."""
    chars = code_points(joined + "\0" * bool(joined)).copy()
    ends = np.flatnonzero(chars == 0).astype(np.int32)
    starts = np.append(np.int32(0), ends[:-1] + 1)[: len(ends)]
    return Tokens(
        chars, starts, ends, hash_spellings(chars, starts, ends), np.array([0, len(ends)]), ends[:0]
    )


def spelt(tokens: Tokens, rows: Ints) -> str:
    """Join the spellings of the tokens in these rows, with NULs between."""
    starts, ends = tokens.starts[rows], tokens.ends[rows]
    marks = np.zeros(len(rows), np.uint8) if tokens.marks is None else tokens.marks[rows]
    joined = np.zeros(int((ends - starts).sum()) + np.count_nonzero(marks) + len(rows), np.uint32)
    _join(tokens.chars, starts, ends, marks, joined)
    return as_text(joined[:-1])


def hash_spellings(chars: Chars, starts: Ints, ends: Ints) -> Hashes:
    hashes = np.empty(len(starts), np.uint64)
    _hash(chars, starts, ends, hashes)
    return hashes


@kernel
def hash_marks(hashes: Hashes, marks: Bytes, rows: Longs) -> None:
    """Turn the hashes of the bare spellings in some rows into those of the spellings with their marks."""
    for token in rows:
        hashes[token] = _mixed(hashes[token], MARK_BASE + marks[token])


@helper
def _mixed(value: np.uint64, char: int) -> np.uint64:
    value = (value ^ np.uint64(char)) * np.uint64(0x9FB21C651E98DF25)
    return value ^ value >> np.uint64(31)


@helper
def hash_spelling(chars: Chars, start: int, stop: int) -> np.uint64:
    value = np.uint64(0x243F6A8885A308D3)
    for index in range(start, stop):
        value = _mixed(value, chars[np.uint64(index)])
    return value


@kernel
def _hash(chars: Chars, starts: Ints, ends: Ints, hashes: Hashes) -> None:
    for token in range(len(starts)):
        hashes[token] = (
            hash_spelling(chars, starts[token], ends[token]) if starts[token] >= 0 else np.uint64(0)
        )


@kernel
def _look_up(
    slots: Ints,
    hashes: Hashes,
    ids: Ints,
    start: int,
    stop: int,
    free: Ints,
    top: int,
    firsts: Ints,
    new: int,
) -> int:
    """Replace the words in `ids[start:stop]`. `firsts[:new]` lists where new spellings first stood."""
    for token in range(start, stop):
        high, low = halves(hashes[min(token + 16, stop - 1)])
        prefetch(slots, home(slots, high, low))
        if ids[token] < 0:
            continue
        high, low = halves(hashes[token])
        slot = find(slots, high, low)
        if slots[slot, VALUE] == 0:
            put(slots, slot, high, low, 1 + (free[new] if new < len(free) else top + new - len(free)))
            firsts[new] = token
            new += 1
        ids[token] = slots[slot, VALUE] - 1
    return new


@kernel
def _join(chars: Chars, starts: Ints, ends: Ints, marks: Bytes, joined: Chars) -> None:
    at = 0
    for token in range(len(starts)):
        for index in range(starts[token], ends[token]):
            joined[at] = chars[index]
            at += 1
        if marks[token]:
            joined[at] = MARK_BASE + marks[token]
            at += 1
        at += 1


@brief_kernel
def _renumber(run: Ints, numbers: Ints, own: Ints, old: Ints) -> int:
    """Renumber one run, and return how many ids it has. `numbers` is scratch space, all 0 before and after."""
    count = 0
    for at in range(len(run)):
        token = own[at] = run[at]
        if token >= 0:
            if numbers[np.uint64(token)] == 0:
                old[count] = token
                numbers[token] = count = count + 1
            own[at] = numbers[np.uint64(token)] - 1
    for token in old[:count]:
        numbers[token] = 0
    return count


@brief_kernel
def _translate(tokens: Ints, ids: Ints, result: Ints) -> None:
    for at in range(len(tokens)):
        result[at] = ids[np.uint64(tokens[at])] if tokens[at] >= 0 else tokens[at]
