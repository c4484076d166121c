"""Take repeated text out of documents before they are counted.

A passage of eight words or more is a copy if the window already holds it. The passages are each
sentence, each clause, and what is left of a sentence after a dateline. A marked quotation is a copy
at any length, and a short sentence only in a document that is a copy nearly throughout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phrasetide.state.event_time import UNDATED
from phrasetide.state.log.tokens import (
    BREAK,
    CLOSES_QUOTE,
    ENDS_SENTENCE,
    LANGUAGE_SHIFT,
    OPENS_QUOTE,
    STARTS_DOCUMENT,
    STARTS_QUOTATION,
)
from phrasetide.state.log.vocabulary import KEY
from phrasetide.support.arrays import Bools, Hashes, Ints, Longs
from phrasetide.support.hash_table import (
    KEY_BITS,
    KEY_MASK,
    VALUE,
    empty_table,
    entries_of,
    find,
    halves,
    home,
    insert_all,
    planned_bytes,
    put,
    refitted,
    reserve,
)
from phrasetide.support.jit import helper, kernel, prefetch

MIN_PASSAGE_WORDS = 8
_DATELINE_CLAUSES = 4
_BASE = np.uint64(0x9E3779B97F4A7C15)
_DROPPED = -BREAK
_ENTRY_BYTES = 28
_GENERATIONS = 16

# Columns of a passage: its tokens, how many are words, and what kind it is.
_START, _STOP, _WORDS, _KIND = range(4)
_PLAIN, _SHORT = range(2)


class Discounted(NamedTuple):
    """A batch's tokens once the copies are out, with the bounds of each document."""

    tokens: Ints
    bounds: Longs
    fingerprints: Hashes
    """The hashes of the passages that were new."""
    fingerprint_bounds: Longs


class CopyFilter:
    """Remembers each passage with the time of the document in which it counted. The encode thread owns it.

    Beyond `max_bytes` it forgets those that it has not seen for longest. An entry's spare bits say in which
    generation it was last seen.
    """

    def __init__(self, max_bytes: int) -> None:
        self._slots = empty_table()
        self._size = 0
        self._purge_at = 1 << 16
        self._max_entries = max_bytes // _ENTRY_BYTES
        self._generation = self._in_generation = 0

    @property
    def nbytes(self) -> int:
        return planned_bytes(self._slots, self._size)

    def discount(
        self, tokens: Ints, bounds: Longs, spellings: Ints, buckets: Longs, starts: Longs
    ) -> Discounted:
        """Take the copied passages out of a batch, and remember the new ones.

        `starts` is where the window began as each document arrived. `tokens` is overwritten.
        """
        room = int(np.count_nonzero(tokens < 0)) * 2 + 16
        passages, keys, firsts = (
            np.empty((room, 4), np.int32),
            np.empty(room, np.uint64),
            np.zeros_like(bounds),
        )
        count = _list_passages(tokens, bounds, spellings, passages, keys, firsts)
        self._make_room(count, int(starts[0]))
        new, fingerprint_bounds = np.empty(count, np.uint64), np.zeros_like(bounds)
        times = (_seconds(buckets), _seconds(starts), starts == UNDATED)
        self._size += _drop_copies(
            self._slots,
            self._generation,
            tokens,
            passages[:count],
            keys,
            firsts,
            *times,
            new,
            fingerprint_bounds,
        )
        kept_bounds = np.zeros_like(bounds)
        _close_up(tokens, bounds, kept_bounds)
        return Discounted(
            tokens[: kept_bounds[-1]], kept_bounds, new[: fingerprint_bounds[-1]], fingerprint_bounds
        )

    def restore(self, fingerprints: Hashes, buckets: Longs) -> None:
        """Remember passages from a checkpoint, each with the bucket in which it counted."""
        self._make_room(len(fingerprints), UNDATED)
        entries = entries_of(fingerprints, _seconds(buckets))
        entries[:, 0] = entries[:, 0] & KEY_MASK | np.int64(self._generation << KEY_BITS).astype(np.int32)
        insert_all(self._slots, entries)
        self._size += len(fingerprints)

    def __len__(self) -> int:
        return self._size

    def _make_room(self, more: int, start: int) -> None:
        """Make room for `more` passages, dropping those from before `start`, and old generations if need be."""
        if self._size > self._purge_at and start != UNDATED:
            oldest = _seconds(np.array([start]))
            self._keep(lambda entries: entries[:, VALUE] - oldest >= 0)
            self._purge_at = max(1 << 16, self._size * 3 // 2)
        # Half of the generations are kept, and each has its share of the passages that are looked up.
        if self._in_generation + more > self._max_entries * 2 // _GENERATIONS and self._in_generation:
            self._generation, self._in_generation = (self._generation + 1) % _GENERATIONS, 0
            if self._size + self._max_entries * 2 // _GENERATIONS > self._max_entries:
                is_young = (self._generation - np.arange(_GENERATIONS)) % _GENERATIONS < _GENERATIONS // 2 - 1
                self._keep(lambda entries: is_young[entries[:, 0] >> KEY_BITS & _GENERATIONS - 1])
        self._in_generation += more
        self._slots = reserve(self._slots, self._size + more)

    def _keep(self, keep: Callable[[Ints], Bools]) -> None:
        def stays(entries: Ints) -> Bools:
            kept: Bools = (entries[:, VALUE] != 0) & keep(entries)
            return kept

        starts = range(0, len(self._slots), 1 << 19)
        self._size = sum(int(np.count_nonzero(stays(self._slots[at : at + starts.step]))) for at in starts)
        self._slots = refitted(self._slots, self._size, stays)


def _seconds(times: Longs) -> Ints:
    """Convert times to 32-bit seconds, which wrap around and so are compared by their difference.

    None is zero, which would mark an empty slot.
    """
    seconds = (times // 1000).astype(np.int32)
    return np.where(seconds == 0, np.int32(1), seconds)


@helper
def _list(
    passages: Ints, keys: Hashes, row: int, start: int, stop: int, words: int, kind: int, key: np.uint64
) -> int:
    """Write a passage and its key into a row, and return the next row."""
    passages[row, _START], passages[row, _STOP], passages[row, _WORDS], passages[row, _KIND] = (
        start,
        stop,
        words,
        kind,
    )
    keys[row] = key
    return row + 1


@helper
def _list_sentence(
    tokens: Ints, spellings: Ints, start: int, stop: int, quoted: bool, passages: Ints, keys: Hashes, row: int
) -> tuple[int, int, np.uint64]:
    """List a sentence's passages from its end backwards. Returns the next row, its words and a key of its last few."""
    breaks_left = 0
    for at in range(start, stop):
        breaks_left += tokens[at] < 0
    tail = clause = ending = np.uint64(0)
    words, clause_stop = 0, stop
    for at in range(stop - 1, start - 2, -1):
        if tokens[at] >= 0:
            word = np.uint64(np.uint32(spellings[np.uint64(tokens[at]), KEY]))
            tail, clause = (tail + word) * _BASE, (clause + word) * _BASE
            words += 1
            ending = tail if words == MIN_PASSAGE_WORDS else ending
            continue
        if clause_stop - at > MIN_PASSAGE_WORDS and (clause_stop < stop or breaks_left >= _DATELINE_CLAUSES):
            row = _list(passages, keys, row, at + 1, clause_stop, clause_stop - at - 1, _PLAIN, clause)
        if words >= MIN_PASSAGE_WORDS and breaks_left < _DATELINE_CLAUSES:
            row = _list(passages, keys, row, at + 1, stop, words, _PLAIN, tail)
        clause, clause_stop, breaks_left = np.uint64(0), at, breaks_left - 1
    if 0 < words < MIN_PASSAGE_WORDS:
        row = _list(passages, keys, row, start, stop, words, _PLAIN if quoted else _SHORT, tail)
    return row, words, ending if words >= MIN_PASSAGE_WORDS else tail


@kernel
def _list_passages(
    tokens: Ints, bounds: Longs, spellings: Ints, passages: Ints, keys: Hashes, firsts: Longs
) -> int:
    """List every document's passages, with each document's first row in `firsts`. Returns how many there are."""
    row = 0
    for document in range(len(bounds) - 1):
        start = bounds[document] + 1
        quoted = bool(-tokens[start - 1] & STARTS_QUOTATION)
        total, lead, whole = 0, np.uint64(0), np.uint64(0)
        for at in range(start, bounds[document + 1]):
            if tokens[at] < 0 and (
                -tokens[at] & (ENDS_SENTENCE | STARTS_QUOTATION) or at + 1 == bounds[document + 1]
            ):
                row, words, ending = _list_sentence(tokens, spellings, start, at, quoted, passages, keys, row)
                total, whole = total + words, (whole + ending) * _BASE
                lead = ending if lead == 0 and words >= MIN_PASSAGE_WORDS else lead
                quoted, start = quoted or bool(-tokens[at] & STARTS_QUOTATION), at + 1
        # A short sentence is the same only in the company of the same lead. In a short document it is free.
        kept = firsts[document]
        for each in range(kept, row):
            kind = passages[each, _KIND]
            if kind == _PLAIN or total >= MIN_PASSAGE_WORDS:
                key = keys[each] if kind == _PLAIN else keys[each] ^ (lead if lead else whole) * _BASE
                start, stop, words = passages[each, _START], passages[each, _STOP], passages[each, _WORDS]
                kept = _list(passages, keys, kept, start, stop, words, kind, key)
        row = firsts[document + 1] = kept
    return row


@kernel
def _drop_copies(
    slots: Ints,
    generation: int,
    tokens: Ints,
    passages: Ints,
    keys: Hashes,
    firsts: Longs,
    seconds: Ints,
    starts: Ints,
    endless: Bools,
    new: Hashes,
    new_bounds: Longs,
) -> int:
    """Turn the words of copies into breaks. Returns by how many entries the table has grown."""
    grown = count = 0
    for document in range(len(firsts) - 1):
        first, stop = firsts[document], firsts[document + 1]
        repeated = 0
        for row in range(stop - 1, first - 1, -1):  # a sentence before its parts
            high, low = halves(keys[min(row + 24, len(passages) - 1)])
            prefetch(slots, home(slots, high, low))
            high, low = halves(keys[row])
            if tokens[passages[row, _START]] < 0:
                continue
            slot = find(slots, high, low)
            high = slots[slot, 0] = high & KEY_MASK | generation << KEY_BITS
            seen = slots[slot, VALUE]
            if seen and (endless[document] or np.int32(seen - starts[document]) >= 0):
                repeated += passages[row, _WORDS]
                if passages[row, _KIND] == _PLAIN:
                    _drop(tokens, passages[row, _START], passages[row, _STOP])
                continue
            put(slots, slot, high, low, seconds[document])
            passages[row, _KIND] = _PLAIN
            new[count] = keys[row]
            grown, count = grown + (seen == 0), count + 1
        new_bounds[document + 1] = count
        if repeated:
            _drop_short_sentences(tokens, passages[first:stop], repeated)
    return grown


@helper
def _drop_short_sentences(tokens: Ints, passages: Ints, repeated: int) -> None:
    """Drop a document's short sentences that have been seen, if little else in it is new.

    They are the ones that are still marked short.
    """
    novel = 0
    for at in range(passages[0, _START], passages[-1, _STOP]):
        novel += tokens[at] >= 0
    for row in range(len(passages)):
        novel -= passages[row, _WORDS] * (passages[row, _KIND] == _SHORT)
    if repeated >= MIN_PASSAGE_WORDS and novel <= max(3, repeated // 6):
        for row in range(len(passages)):
            if passages[row, _KIND] == _SHORT:
                _drop(tokens, passages[row, _START], passages[row, _STOP])


@helper
def _drop(tokens: Ints, start: int, stop: int) -> None:
    for at in range(start, stop):
        tokens[at] = _DROPPED


@kernel
def _close_up(tokens: Ints, bounds: Longs, kept_bounds: Longs) -> None:
    """Merge each run of breaks into one, but leave every document its two ends."""
    size = 0
    for document in range(len(bounds) - 1):
        first = size
        for at in range(bounds[document], bounds[document + 1]):
            token = tokens[np.uint64(at)]
            if token < 0 and size > first and tokens[size - 1] < 0:
                tokens[size - 1] = -((-tokens[size - 1] | -token) & ~(OPENS_QUOTE | CLOSES_QUOTE))
            else:
                tokens[np.uint64(size)] = token
                size += 1
        if size == first + 1:
            language = -tokens[first] >> LANGUAGE_SHIFT << LANGUAGE_SHIFT
            tokens[first], tokens[size] = -(BREAK | STARTS_DOCUMENT | language), -BREAK
            size += 1
        kept_bounds[document + 1] = size
