"""Finds the fragments that other languages hide, by spreading the longer phrase's count over several N-grams."""

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.candidates import Candidates, is_name
from phrasetide.support.arrays import Bools, Longs
from phrasetide.text.languages.stop_words import without_inflection

_INSEPARABLE = 0.8
"""A little lower than for one N-gram, since a phrase's rarest forms are not among the frequent ones."""


def is_foreign_fragment(found: Candidates, presentable: Bools) -> Bools:
    """Tell which candidates nearly always stand inside some form of a listed phrase, or only say a word twice."""
    grams = found.grams
    if not grams.words.is_foreign.any():
        return np.zeros(len(found.rows), np.bool_)
    listed = found.rows[presentable]
    is_echo = (found.length > 1) & (found.first == found.last)
    is_part = (_inside_inflections(grams, listed)[found.rows] | is_echo) & ~is_name(found)
    fragments: Bools = (is_part & grams.words.is_foreign[found.last]) | _inside_twins(grams, listed)[
        found.rows
    ]
    return fragments


def _inside_inflections(grams: Grams, listed: Longs) -> Bools:
    """Mark the phrases that nearly always have one further word, in one inflection or another."""
    words = grams.words
    stems = np.zeros(len(words.texts), np.int64)
    foreign = np.flatnonzero(words.is_foreign & ~words.is_stop)
    texts = [without_inflection(words.texts[word]) for word in foreign.tolist()]
    stems[foreign] = 1 + np.unique(np.array(texts, np.object_), return_inverse=True)[1]
    is_listed, is_inside = np.zeros((2, len(grams.count)), np.bool_)
    is_listed[listed] = True
    for parts, added in ((grams.prefix, grams.last), (grams.suffix, grams.first)):
        rows = np.flatnonzero((grams.length > 2) & (stems > 0)[added])
        _, groups = np.unique(parts[rows].astype(np.int64) << 32 | stems[added[rows]], return_inverse=True)
        totals = np.bincount(groups, grams.count[rows])[groups]
        is_inside[parts[rows[is_listed[rows] & (totals >= _INSEPARABLE * grams.count[parts[rows]])]]] = True
    return np.asarray(is_inside)


def _inside_twins(grams: Grams, listed: Longs) -> Bools:
    """Mark the N-grams that are nearly always inside a phrase which has a row for each of two languages."""
    _, groups, sizes = np.unique(grams.english_key[listed], return_inverse=True, return_counts=True)
    is_twin = sizes[groups] > 1
    rows, totals = listed[is_twin], np.bincount(groups, grams.count[listed])[groups[is_twin]]
    is_inside = np.zeros(len(grams.count), np.bool_)
    while len(rows):
        rows, totals = np.append(grams.prefix[rows], grams.suffix[rows]), np.tile(totals, 2)
        inside = (rows > 0) & (totals >= _INSEPARABLE * grams.count[rows])
        rows, totals = rows[inside], totals[inside]
        is_inside[rows] = True
    return is_inside
