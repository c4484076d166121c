"""The frequent N-grams of a cut, with the links between them and what is known of their words."""

import re
from functools import cache, cached_property

import numpy as np

from phrasetide.state.arrays import Bools, Floats, Hashes, Ints, Longs
from phrasetide.state.nodes import COUNT, LAST_WORD, PARENT
from phrasetide.state.table import empty_table, insert_all, look_up_all
from phrasetide.state.tokens import NUMBER, STOP
from phrasetide.state.vocabulary import TRAITS, WORD
from phrasetide.state.window import Cut
from phrasetide.text.keys import locate, word_keys
from phrasetide.text.lexicon import Part, lexicon

# "5", "$1.2bn", "3rd", "1990s" and "30-year", but not "5G" or "3D".
_QUANTITY = re.compile(r"[$£€¥]?\d[\d.,:/-]*(?:%|\+|st|nd|rd|th|s|k|m|b|bn|x|am|pm|-[a-z-]+)?|[$£€¥]\d.*")


class Words:
    """The frequent words, numbered from 0."""

    def __init__(self, cut: Cut, ids: Ints) -> None:
        self.texts = list(map(cut.words.__getitem__, ids.tolist()))
        self.keys = word_keys(self.texts)
        traits = np.zeros(len(cut.words) + 1, np.int32)  # the last takes the spellings that are free
        traits[cut.spelling_rows[:, WORD]] = cut.spelling_rows[:, TRAITS]
        self.is_stop = traits[ids] & STOP != 0
        known, places = locate(self.keys.keys, lexicon().keys)
        self.listed = known & lexicon().listed[places]
        self.parts = known * lexicon().parts[places]
        for word in np.flatnonzero((traits[ids] & NUMBER != 0) | (self.parts == Part.UNKNOWN)).tolist():
            if _QUANTITY.fullmatch(self.texts[word]):
                self.parts[word] = Part.NUMBER
        self.usualness = known * lexicon().usualness[places]

    def among(self, listing: str) -> Bools:
        """Which are in a list of folded words with spaces between."""
        return locate(self.keys.keys, _sorted_keys(listing))[0]


@cache
def _sorted_keys(listing: str) -> Hashes:
    return np.sort(word_keys(listing.split()).keys)


class Grams:
    """Arrays over the rows of `cut.frequent`. Row 0 is the empty N-gram.

    Every part of a frequent N-gram is frequent, so `prefix` and `suffix` lead to all of its parts.
    """

    def __init__(self, cut: Cut) -> None:
        self.cut = cut
        self.nodes = cut.frequent.nodes
        self.count: Ints = np.ascontiguousarray(self.nodes[:, COUNT])
        self.prefix: Ints = np.ascontiguousarray(self.nodes[:, PARENT])
        """The N-gram without its last word."""
        self.suffix: Ints = np.zeros_like(self.prefix)
        """The N-gram without its first word."""
        self.length: Ints = np.zeros_like(self.prefix)
        self.key: Hashes = np.zeros(len(self.nodes), np.uint64)

        level = np.flatnonzero(self.prefix == 0)[1:]
        self.unigrams = level
        self.words = Words(cut, self.nodes[level, LAST_WORD])
        numbers = np.zeros(len(cut.words) + 1, np.int32)
        numbers[self.nodes[level, LAST_WORD]] = np.arange(len(level))
        self.last: Ints = numbers[self.nodes[:, LAST_WORD]]
        self.first: Ints = self.last.copy()
        self.length[level] = 1
        self.key[level] = self.words.keys.keys
        self.levels = [level]
        """The rows of each length, from one word up."""

        edges = empty_table(len(self.nodes) * 3 // 2)
        insert_all(
            edges, np.column_stack([self.prefix, self.last, np.arange(len(self.nodes), dtype=np.int32)])
        )
        while len(level := np.flatnonzero(self.length[self.prefix] == len(self.levels))):
            self.levels.append(level)
            prefixes, lasts = self.prefix[level], self.last[level]
            self.length[level] = len(self.levels)
            self.first[level] = self.first[prefixes]
            self.key[level] = self.words.keys.extend(self.key[prefixes], self.last[prefixes], lasts)
            suffixes = np.empty(len(level), np.int32)
            look_up_all(edges, self.suffix[prefixes], lasts, suffixes)
            self.suffix[level] = suffixes

    @cached_property
    def extensions(self) -> tuple[Longs, Floats]:
        """How many frequent N-grams are one word longer on either side, and their total count."""
        # "ha ha ha" extends "ha ha" on both sides, and counts once.
        suffix = np.where(self.suffix == self.prefix, 0, self.suffix)
        size = len(self.count)
        number = np.bincount(self.prefix, minlength=size) + np.bincount(suffix, minlength=size)
        total = np.bincount(self.prefix, self.count, size) + np.bincount(suffix, self.count, size)
        return number, total.astype(np.float64)

    def sum_over_words(self, values: np.ndarray) -> np.ndarray:
        """For each N-gram, the sum of a value that each word has."""
        sums = np.zeros(len(self.nodes), values.dtype)
        for level in self.levels:
            sums[level] = sums[self.prefix[level]] + values[self.last[level]]
        return sums

    def path(self, row: int) -> list[int]:
        """The rows of an N-gram's prefixes, from its first word to itself."""
        return [*self.path(int(self.prefix[row])), row] if row else []

    def folded(self, row: int) -> list[str]:
        return [self.words.texts[self.last[step]] for step in self.path(row)]
