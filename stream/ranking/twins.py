"""Merges the rows of a phrase that is counted twice: in English documents, and in those of other languages."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from phrasetide.ranking.phrases.candidates import between_content_words
from phrasetide.ranking.phrases.scorers import Scored
from phrasetide.ranking.phrases.shapes import Shape
from phrasetide.ranking.spelling import spell
from phrasetide.state.ngrams.nodes import DOCUMENTS
from phrasetide.support.arrays import Ints
from phrasetide.text.fold import fold_words
from phrasetide.text.keys import key_text


def merge_languages(scored: Scored) -> tuple[Ints, Ints, Ints]:
    """Give the row that stands for each row, and each row's occurrences and documents.

    English folds "Hamas" as a plural and French does not, and "de" is a stop word only in French. So the same
    name may have two rows, of which the better takes the counts of both. Neither need be a candidate,
    since any word may trend.
    """
    grams = scored.found.grams
    same = np.arange(len(grams.count), dtype=np.int32)
    counts, documents = grams.count.copy(), grams.nodes[:, DOCUMENTS].copy()
    if not grams.words.is_foreign.any():
        return same, counts, documents
    rows = between_content_words(grams, np.arange(1, len(same)))
    keys = grams.english_key[rows]
    is_foreign = grams.sum_over_words(grams.words.is_foreign.astype(np.int32))[rows] > 0
    places = np.flatnonzero(np.isin(keys, keys[is_foreign]) & ~grams.words.keys.ends_han[grams.last[rows]])
    _, kinds, sizes = np.unique(keys[places], return_inverse=True, return_counts=True)
    places = places[sizes[kinds] > 1]
    rows, is_foreign = rows[places], is_foreign[places]
    scores, presentable = np.full(len(same), -np.inf), np.zeros(len(same), np.bool_)
    scores[scored.found.rows], presentable[scored.found.rows] = scored.scores, scored.presentable
    is_shapely = scored.shapes.by_row[rows] <= Shape.TITLE
    merits = (grams.key[rows], counts[rows], is_foreign, is_shapely, scores[rows], presentable[rows])
    best_first = rows[np.lexsort(merits)[::-1]].tolist()
    twins = defaultdict(list)
    for row, text in zip(best_first, spell(grams, best_first), strict=True):
        twins[text.casefold()].append(row)
    for group in twins.values():
        same[group] = group[0]
        counts[group[0]], documents[group[0]] = counts[group].sum(), documents[group].sum()
    return same, counts, documents


def with_other_readings(phrases: Sequence[str], readings: list[set[str]]) -> list[set[str]]:
    """Add to each name's folded texts those of languages that have not used it: with and without English plurals.

    >>> [sorted(each) for each in with_other_readings(["Red Sox Fans", "fans"], [{"red sox fan"}, {"fan"}])]
    [['red sox fan', 'red sox fans'], ['fan']]
    """
    names = {
        number: words
        for number, words in enumerate(map(str.split, phrases))
        if any(w[-1] == "s" for w in words)
        and words[0][0].isupper()
        and words[-1][0].isupper()
        and all(w[0].isalnum() for w in words)
    }
    if not names:
        return readings
    folded = iter(fold_words([word for words in names.values() for word in words]))
    readings, taken = readings.copy(), set().union(*readings)
    for number, words in names.items():
        english = [next(folded) for _ in words]
        foreign = [w.casefold() if w[-1] == "s" else each for w, each in zip(words, english, strict=True)]
        new = {key_text(english), key_text(foreign)} - taken
        readings[number] = readings[number] | new
        taken |= new
    return readings
