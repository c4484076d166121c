"""Finds phrases in a run of words by their keys, and so however their Chinese was cut."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from phrasetide.support.arrays import Bools, Bytes, Hashes, Ints, Longs
from phrasetide.support.jit import helper, kernel
from phrasetide.text.keys import WordKeys, extended, word_keys

Matches = TypeVar("Matches", Ints, Longs)

FIRST, LAST, PHRASE = range(3)
WHOLE, PREFIX = 1, 2
_WORD_EDGE = re.compile(r" |(?=[^\0-\x7f])|(?<=[^\0-\x7f])(?=.)")
"""Where a word of a phrase may end: at a space, or beside a character that could be Chinese."""
_MIX = np.uint64(0x9FB21C651E98DF25)


class Index(NamedTuple):
    """The arrays of a `PhraseSet`, as kernels take them."""

    keys: Hashes
    phrases: Ints
    """The phrase of each of the sorted `keys`."""
    flags: Bytes
    """A Bloom filter with one hash. It rules out nearly every word at a glance."""
    shift: np.uint64


class PhraseSet:
    """A set of folded phrases that can be found in runs of words. `texts` are as `key_text` gives them."""

    def __init__(self, texts: Sequence[str]) -> None:
        keys = word_keys(texts).keys
        order = np.argsort(keys, kind="stable").astype(np.int32)
        prefixes = word_keys(
            [text[: edge.start()] for text in texts for edge in _WORD_EDGE.finditer(text, 1)]
        ).keys
        bits = max(16 * (len(keys) + len(prefixes)), 1024).bit_length()
        flags, shift = np.zeros(1 << bits, np.uint8), np.uint64(64 - bits)
        flags[prefixes * _MIX >> shift] = PREFIX
        flags[keys * _MIX >> shift] |= WHOLE
        self.index = Index(keys[order], order, flags, shift)

    def flags(self, keys: Hashes) -> Bytes:
        """Tell of each key whether it may be that of a WHOLE phrase, or of the PREFIX of one."""
        return self.index.flags[keys * _MIX >> self.index.shift]

    def find(self, words: Ints, table: WordKeys) -> Ints:
        """Find where the phrases occur, as rows (FIRST, LAST, PHRASE) in order of place. PHRASE indexes `texts`."""
        found = np.empty((len(words) // 8 + 16, 3), np.int32)
        while (count := _match(words, table, self.index, found)) > len(found):
            found = np.empty((count, 3), np.int32)
        return found[:count]


def without_overlaps(found: Matches) -> Matches:
    """Resolve overlapping matches: keep the one that starts first, and then the longest."""
    found = found[np.lexsort((-found[:, LAST], found[:, FIRST]))]
    kept = np.zeros(len(found), np.bool_)
    _keep_apart(found, kept)
    return found[kept]


@helper
def flags_of(index: Index, key: np.uint64) -> int:
    flags: int = index.flags[key * _MIX >> index.shift]
    return flags


@helper
def number_of(index: Index, key: np.uint64) -> int:
    """Find the phrase that has a key, or give -1."""
    keys, low, high = index.keys, 0, len(index.keys) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return int(index.phrases[low]) if keys[low] == key else -1


@kernel
def _match(words: Ints, table: WordKeys, index: Index, found: Ints) -> int:
    """Extend each N-gram while it may start a phrase. Returns the number of matches, even beyond `found`'s room."""
    count = 0
    for start in range(len(words)):
        if words[start] < 0:
            continue
        key, at = table.keys[words[start]], start
        while True:
            flags = flags_of(index, key)
            phrase = number_of(index, key) if flags & WHOLE else -1
            if phrase >= 0:
                if count < len(found):
                    found[count, FIRST], found[count, LAST], found[count, PHRASE] = start, at, phrase
                count += 1
            if not flags & PREFIX or words[at + 1] < 0:
                break
            key, at = extended(table, key, words[at], words[at + 1]), at + 1
    return count


@kernel
def _keep_apart(found: Matches, kept: Bools) -> None:
    """Mark each match that starts after the last marked one has ended."""
    free_from = 0
    for row in range(len(found)):
        if found[row, FIRST] >= free_from:
            kept[row], free_from = True, found[row, LAST] + 1
