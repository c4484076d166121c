"""Counts the Chinese phrases that are shown by their characters, since some mentions begin or end inside a word."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.state.ngrams import nodes
from phrasetide.support.arrays import Hashes, Ints, Longs
from phrasetide.text.matching import PHRASE
from phrasetide.text.searching import DOCUMENT, IS_ALIGNED, PhraseSearch, Units


class ChineseText:
    """A frozen copy of a window's Chinese documents, as blocks of the ids of `words`.

    Near the memory limit it has only the newest.
    """

    def __init__(self, blocks: Sequence[Ints], words: Sequence[str]) -> None:
        self.blocks = blocks
        self._words = words

    @cached_property
    def units(self) -> Units:
        return Units.of(self._words)

    def counts(self, phrases: Sequence[str], aligned: Longs) -> Longs:
        """Count the occurrences and the documents of distinct folded phrases, as a row for each.

        `aligned` has those of the N-gram table, which stand in for the text that the copy lacks.
        """
        search, size = PhraseSearch(phrases), len(phrases)
        in_copy, beyond_table = np.zeros((2, size, 2), np.int64)
        for block in self.blocks:
            found = search.search(block, self.units)
            pairs = found[:, DOCUMENT] * size + found[:, PHRASE]
            holders, places = np.unique(pairs, return_inverse=True)
            mentions, as_ngram = (
                np.bincount(places),
                np.bincount(places, found[:, IS_ALIGNED]).astype(np.int64),
            )
            np.add.at(in_copy, holders % size, np.column_stack([mentions, mentions > 0]))
            np.add.at(beyond_table, holders % size, np.column_stack([mentions - as_ngram, as_ngram == 0]))
        counts: Longs = np.maximum(in_copy, aligned + beyond_table)
        return counts


def table_counts(grams: Grams, keys: Hashes) -> Longs:
    """Look up the occurrences and the documents of distinct keys in the N-gram table, as a row for each.

    A key has two N-grams where an image holds counts of text that an earlier version cut.
    """
    rows, order = np.flatnonzero(np.isin(grams.key, keys)), np.argsort(keys)
    counts = np.zeros((len(keys), 2), np.int64)
    owners = order[np.searchsorted(keys[order], grams.key[rows])]
    np.add.at(counts, owners, grams.nodes[rows][:, [nodes.COUNT, nodes.DOCUMENTS]])
    return counts
