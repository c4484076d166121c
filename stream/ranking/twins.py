"""Merges the rows of a phrase that is counted twice: in English documents, and in those of other languages."""

from collections import defaultdict

import numpy as np

from phrasetide.ranking.phrases.scorers import Scored
from phrasetide.ranking.spelling import spell
from phrasetide.state.ngrams.nodes import DOCUMENTS
from phrasetide.support.arrays import Ints


def merge_languages(scored: Scored) -> tuple[Ints, Ints, Ints]:
    """Give the row that stands for each row, and each row's occurrences and documents.

    English folds "Hamas" as a plural and French does not, and "de" is a stop word only in French. So the same
    name may have two rows, of which the better takes the counts of both.
    """
    grams, rows = scored.found.grams, scored.found.rows
    same = np.arange(len(grams.count), dtype=np.int32)
    counts, documents = grams.count.copy(), grams.nodes[:, DOCUMENTS].copy()
    if not grams.words.is_foreign.any():
        return same, counts, documents
    keys = grams.english_key[rows]
    is_foreign = grams.sum_over_words(grams.words.is_foreign.astype(np.int32))[rows] > 0
    places = np.flatnonzero(np.isin(keys, keys[is_foreign]) & ~grams.words.keys.ends_han[scored.found.last])
    _, kinds, sizes = np.unique(keys[places], return_inverse=True, return_counts=True)
    places = places[sizes[kinds] > 1]
    merits = (is_foreign[places], scored.scores[places], scored.presentable[places])
    best_first = rows[places[np.lexsort(merits)[::-1]]].tolist()
    twins = defaultdict(list)
    for row, text in zip(best_first, spell(grams, best_first), strict=True):
        twins[text.casefold()].append(row)
    for group in twins.values():
        same[group] = group[0]
        counts[group[0]], documents[group[0]] = counts[group].sum(), documents[group].sum()
    return same, counts, documents
