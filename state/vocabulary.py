"""Ids for spellings ("Issues") and for the folded words that they spell ("issue")."""

from collections.abc import Callable
from itertools import count, filterfalse

import numpy as np

from phrasetide.state.arrays import Bools, Chars, Hashes, Ints, Longs, as_text, code_points, with_room
from phrasetide.state.compiled import kernel, prefetch
from phrasetide.state.table import VALUE, empty_table, find, halves, home, insert_all, put, reserve, table_of
from phrasetide.state.tokens import Tokens

Fold = Callable[[list[str]], tuple[list[str], Ints]]
"""From spellings to their folded words and their traits."""

# Columns of `Vocabulary.rows`. VARIANT tells apart the spellings of one word.
# KEY is a hash of the word, which unlike its id is the same after a restart.
WORD, VARIANT, TRAITS, KEY = range(4)
_LAST_VARIANT = 62
_NO_WORD = -1
_STEP = 1 << 16


class Vocabulary:
    """Spellings are known by a 64-bit hash, so that a known one costs no Python object."""

    def __init__(self, fold: Fold, *, saved: bool = False) -> None:
        self.spellings: list[str] = []
        self.words: list[str] = []
        self.rows: Ints = np.zeros((16, 4), np.int32)
        self._fold = fold
        self._slots = empty_table()
        self._word_ids: dict[str, int] = {}
        self._variants_in_use: Longs = np.zeros(16, np.int64)
        self._free_spellings: Ints = np.zeros(0, np.int32)
        self._free_words: list[int] = []
        self._saved = saved
        self._unsaved: list[Ints] = []
        self._swept = False

    def __len__(self) -> int:
        return len(self.spellings) - len(self._free_spellings)

    def intern(self, tokens: Tokens) -> Ints:
        """The stored form of `tokens`, with a new id for each spelling that had none."""
        ids = tokens.starts.copy()
        firsts = np.empty(len(ids), np.int32)
        done = new = 0
        while done < len(ids):
            room = min(_STEP, len(ids) - done)
            self._slots = reserve(self._slots, len(self) + new + room)
            fresh = (self._free_spellings, len(self.spellings))
            new = _look_up(self._slots, tokens.hashes, ids, done, done + room, *fresh, firsts, new)
            done += room
        if new:
            starts, ends = tokens.starts[firsts[:new]], tokens.ends[firsts[:new]]
            joined = np.zeros(int((ends - starts).sum()) + new, np.uint32)
            _join(tokens.chars, starts, ends, joined)
            self._free_spellings = self._free_spellings[new:]
            self._define(ids[firsts[:new]], as_text(joined[:-1]).split("\0"))
            if self._saved:
                self._unsaved.append(ids[firsts[:new]])
        return ids

    def words_of(self, ids: Ints) -> Ints:
        """Each token's folded word. A break stays as it is."""
        return np.where(ids < 0, ids, self.rows[ids.clip(0), WORD])

    def restore(self, spellings: list[str]) -> None:
        """Fill an empty vocabulary. A spelling's id is its index, and "" marks a free id."""
        lengths = np.fromiter(map(len, spellings), np.int32, len(spellings))
        ids = np.flatnonzero(lengths).astype(np.int32)
        self._slots = table_of(_hash_texts(spellings)[ids], ids + 1)
        self.spellings = list(spellings)
        self.rows = np.full((len(spellings) + 1, 4), _NO_WORD, np.int32)
        self._free_spellings = np.flatnonzero(lengths == 0).astype(np.int32)
        if len(ids):
            self._define(ids, list(filter(None, spellings)))

    def sweep(self, in_use: Bools) -> None:
        """Free every spelling that is not in use, and every word that is left with none."""
        rows = self.rows[: len(self.spellings)]
        for spelling in np.flatnonzero(~in_use).tolist():
            self.spellings[spelling] = ""
        rows[~in_use, WORD] = _NO_WORD
        self._free_spellings = np.flatnonzero(~in_use).astype(np.int32)
        entries = self._slots[self._slots[:, VALUE] != 0]
        self._slots = empty_table(2 * len(self))
        insert_all(self._slots, entries[in_use[entries[:, VALUE] - 1]])

        self._variants_in_use[:] = 0
        np.bitwise_or.at(self._variants_in_use, rows[in_use, WORD], np.int64(1) << rows[in_use, VARIANT])
        self._free_words = np.flatnonzero(self._variants_in_use[: len(self.words)] == 0).tolist()
        for word in self._free_words:
            self.words[word] = ""
        self._word_ids = {word: number for number, word in enumerate(self.words) if word}
        self._swept = True

    def take_unsaved(self) -> tuple[bool, Ints, list[str]]:
        """The spellings that are new since the last call, or, with `True`, all of them."""
        whole, self._swept = self._swept, False
        ids = np.concatenate([np.zeros(0, np.int32), *self._unsaved])
        self._unsaved = []
        if whole:
            ids = np.flatnonzero(self.rows[: len(self.spellings), WORD] != _NO_WORD).astype(np.int32)
        return whole, ids, list(map(self.spellings.__getitem__, ids.tolist()))

    def _define(self, ids: Ints, spellings: list[str]) -> None:
        reused = int(np.count_nonzero(ids < len(self.spellings)))  # free ids are handed out first
        for number, spelling in zip(ids[:reused].tolist(), spellings, strict=False):
            self.spellings[number] = spelling
        self.spellings += spellings[reused:]

        words, traits = self._fold(spellings)
        unseen = list(dict.fromkeys(filterfalse(self._word_ids.__contains__, words)))
        while unseen and self._free_words:
            word, number = unseen.pop(), self._free_words.pop()
            self._word_ids[word], self.words[number] = number, word
        self._word_ids.update(zip(unseen, count(len(self.words))))
        self.words += unseen

        self.rows = with_room(self.rows, len(self.spellings))
        self.rows[ids, WORD] = np.fromiter(map(self._word_ids.__getitem__, words), np.int32, len(words))
        self.rows[ids, TRAITS] = traits
        self.rows[ids, KEY] = _hash_texts(words).astype(np.int32)
        self._variants_in_use = with_room(self._variants_in_use, len(self.words))
        _number_variants(ids, self.rows, self._variants_in_use)


def _hash_texts(texts: list[str]) -> Hashes:
    chars = code_points("\0".join([*texts, ""])).copy()
    ends = np.flatnonzero(chars == 0).astype(np.int32)
    return hash_spellings(chars, np.append(np.int32(0), ends[:-1] + 1)[: len(ends)], ends)


def hash_spellings(chars: Chars, starts: Ints, ends: Ints) -> Hashes:
    hashes = np.empty(len(starts), np.uint64)
    _hash(chars, starts, ends, hashes)
    return hashes


@kernel
def _hash(chars: Chars, starts: Ints, ends: Ints, hashes: Hashes) -> None:
    for token in range(len(starts)):
        value = np.uint64(0x243F6A8885A308D3)
        if starts[token] >= 0:
            for index in range(starts[token], ends[token]):
                value = (value ^ np.uint64(chars[np.uint64(index)])) * np.uint64(0x9FB21C651E98DF25)
                value ^= value >> np.uint64(31)
        hashes[token] = value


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
def _join(chars: Chars, starts: Ints, ends: Ints, joined: Chars) -> None:
    at = 0
    for token in range(len(starts)):
        for index in range(starts[token], ends[token]):
            joined[at] = chars[index]
            at += 1
        at += 1


@kernel
def _number_variants(ids: Ints, rows: Ints, in_use: Longs) -> None:
    for spelling in ids:
        word, variant = rows[spelling, WORD], 0
        while variant < _LAST_VARIANT and in_use[word] >> variant & 1:
            variant += 1
        in_use[word] |= 1 << variant
        rows[spelling, VARIANT] = variant
