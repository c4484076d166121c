"""Indexes a window's frequent N-grams: the links between them, and what is known of their words."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phrasetide.ranking.words import Words
from phrasetide.settings import MAX_WORDS
from phrasetide.state.ngrams.nodes import COUNT, LAST_WORD, PARENT
from phrasetide.state.window_counts import WindowCounts
from phrasetide.support.arrays import Hashes, Ints, Longs
from phrasetide.support.hash_table import VALUE, empty_table, find, home, put
from phrasetide.support.jit import kernel, prefetch
from phrasetide.text.fold import fold_words
from phrasetide.text.keys import WordKeys, extended, word_keys


class Links(NamedTuple):
    """The arrays of `Grams` that kernels walk, as one argument."""

    prefix: Ints
    suffix: Ints
    first: Ints
    last: Ints
    length: NDArray[np.int8]
    occurrences: Ints


class Grams:
    """The frequent N-grams as parallel arrays, over the rows of `window_counts.frequent`.

    Row 0 is the empty N-gram. Every part of a frequent N-gram is frequent, so `prefix` and `suffix` lead to
    all of its parts.
    """

    def __init__(self, window_counts: WindowCounts) -> None:
        self.window_counts = window_counts = (
            window_counts._replace(frequent=window_counts.frequent.closed(window_counts.depth))
            if window_counts.max_error
            else window_counts
        )
        self.nodes = window_counts.frequent.nodes
        size = len(self.nodes)
        self.count: Ints = np.empty(size, np.int32)
        self.prefix: Ints = np.empty(size, np.int32)
        """The row of the N-gram without its last word."""
        self.suffix: Ints = np.zeros(size, np.int32)
        """The row of the N-gram without its first word."""
        self.first: Ints = np.zeros(size, np.int32)
        self.last: Ints = np.empty(size, np.int32)
        """This and `first` are numbers in `words`."""
        self.length = np.zeros(size, np.int8)
        self.key: Hashes = np.zeros(size, np.uint64)
        self.order: Ints = np.empty(size, np.int32)
        """The rows from the shortest N-gram to the longest."""

        starts = np.zeros(MAX_WORDS + 4, np.int64)
        _sort_by_length(self.nodes, self.count, self.prefix, self.last, self.length, self.order, starts)
        self.levels = [self.order[start:stop] for start, stop in pairwise(starts[1:]) if start < stop]
        """The rows of each length, from one word up."""
        self.unigrams = self.order[starts[1] : starts[2]]
        self.words = Words(window_counts, self.unigrams)
        numbers = np.zeros(len(window_counts.words) + 1, np.int32)
        numbers[self.last[self.unigrams]] = np.arange(len(self.unigrams))
        self.last = numbers[self.last]
        self.first[self.unigrams] = self.last[self.unigrams]
        self.key[self.unigrams] = self.words.keys.keys
        for shorter, level in pairwise(self.levels):
            edges = empty_table(len(shorter) * 3 // 2)
            _link(shorter, level, edges, self.links, self.key, self.words.keys)

    @property
    def links(self) -> Links:
        return Links(self.prefix, self.suffix, self.first, self.last, self.length, self.count)

    @cached_property
    def extensions(self) -> Ints:
        """For each row, the number of frequent N-grams that add a word on either side, and their total count."""
        extensions = np.zeros((len(self.count), 2), np.int32)
        _count_extensions(self.prefix, self.suffix, self.count, extensions)
        return extensions

    @cached_property
    def english_key(self) -> Hashes:
        """The key that each row would have if all its words were folded as English or Chinese ones are."""
        if not self.words.is_foreign.any():
            return self.key
        texts = np.array(self.words.texts, np.object_)
        texts[self.words.is_foreign] = fold_words(texts[self.words.is_foreign].tolist())
        words = word_keys(texts.tolist())
        keys = self.key.copy()
        _rekey(self.order[1:], self.prefix, self.last, words, keys)
        return keys

    def sum_over_words(self, values: Ints) -> Ints:
        """Sum a value that each word has over the words of each N-gram."""
        sums = np.zeros(len(self.count), np.int32)
        _accumulate(self.order[1:], self.prefix, self.last, values, sums)
        return sums

    def path(self, row: int) -> list[int]:
        """List the rows of an N-gram's prefixes, from its first word to itself."""
        return [*self.path(int(self.prefix[row])), row] if row else []

    def folded(self, row: int) -> list[str]:
        """List an N-gram's words in their folded form."""
        return [self.words.texts[self.last[step]] for step in self.path(row)]


@kernel
def _sort_by_length(
    nodes: Ints, count: Ints, prefix: Ints, last: Ints, length: NDArray[np.int8], order: Ints, starts: Longs
) -> None:
    """Counting-sort the rows by their number of words, and copy three columns out of `nodes`.

    The rows of length n are then `order[starts[n]:starts[n + 1]]`.
    """
    for row in range(len(nodes)):
        count[row], prefix[row], last[row] = nodes[row, COUNT], nodes[row, PARENT], nodes[row, LAST_WORD]
    for row in range(len(nodes)):
        steps, above = 0, row
        while above and not length[above]:  # a parent nearly always comes before its children
            steps, above = steps + 1, prefix[above]
        length[row] = length[above] + steps
        starts[length[row] + 2] += 1
    for words in range(1, len(starts)):
        starts[words] += starts[words - 1]
    for row in range(len(nodes)):
        order[starts[length[row] + 1]] = row
        starts[length[row] + 1] += 1


@kernel
def _link(shorter: Ints, level: Ints, edges: Ints, links: Links, key: Hashes, words: WordKeys) -> None:
    """Fill in the suffix, first word and key of the N-grams of one length, from those one word shorter.

    `edges` is an empty hash table, which comes to lead from a prefix and a word to a row of `shorter`.
    """
    prefix, suffix, first, last, _, _ = links
    for index, row in enumerate(shorter):
        ahead = shorter[min(index + 16, len(shorter) - 1)]
        prefetch(edges, home(edges, prefix[ahead], last[ahead]))
        put(edges, find(edges, prefix[row], last[row]), prefix[row], last[row], row)
    for row in level:
        above = prefix[row]
        suffix[row], first[row] = suffix[above], first[above]
        key[row] = extended(words, key[above], last[above], last[row])
    for index, row in enumerate(level):
        ahead = level[min(index + 16, len(level) - 1)]
        prefetch(edges, home(edges, suffix[ahead], last[ahead]))
        suffix[row] = edges[find(edges, suffix[row], last[row]), VALUE]


@kernel
def _count_extensions(prefix: Ints, suffix: Ints, count: Ints, extensions: Ints) -> None:
    """Credit each N-gram, and its count, to its prefix and to its suffix."""
    for row in range(len(count)):
        # "ha ha ha" extends "ha ha" on both sides, and counts once.
        for part in (np.int64(prefix[row]), np.int64(suffix[row] if suffix[row] != prefix[row] else 0)):
            if part:
                extensions[part, 0] += 1
                extensions[part, 1] += count[row]


@kernel
def _accumulate(order: Ints, prefix: Ints, last: Ints, values: Ints, sums: Ints) -> None:
    """Sum `values` along each N-gram. `order` must have each prefix before its extensions."""
    for row in order:
        sums[row] = sums[prefix[row]] + values[last[row]]


@kernel
def _rekey(order: Ints, prefix: Ints, last: Ints, words: WordKeys, keys: Hashes) -> None:
    """Compute each N-gram's key from other keys of its words. `order` is as for `_accumulate`."""
    for row in order:
        above = prefix[row]
        keys[row] = extended(words, keys[above], last[above], last[row]) if above else words.keys[last[row]]
