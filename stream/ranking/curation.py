"""Apply the user's block and alias lists to the frequent N-grams of one cut."""

from typing import NamedTuple

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.scorers import Scored
from phrasetide.state.arrays import Bools, Hashes, Ints
from phrasetide.state.nodes import DOCUMENTS


class Alias(NamedTuple):
    """Several phrases as one, with the counts of any of them."""

    name: str
    keys: list[int]
    occurrences: int
    documents: int


class Curated(NamedTuple):
    """Arrays over the rows of `Grams`."""

    blocked: Bools
    same: Ints
    """The row that stands for each: itself, or the best of its aliases."""
    counts: Ints
    documents: Ints
    names: dict[int, str]


def curate(scored: Scored, blocked_keys: Hashes, aliases: list[Alias]) -> Curated:
    grams = scored.found.grams
    blocked = _holding(grams, blocked_keys)
    same = np.arange(len(grams.count), dtype=np.int32)
    counts, documents = grams.count.copy(), grams.nodes[:, DOCUMENTS].copy()
    names = {}
    if aliases:
        scores = np.full(len(same), -np.inf)
        scores[scored.found.rows] = scored.scores - 1e9 * ~scored.presentable
        listed = np.flatnonzero(
            np.isin(grams.key, np.array([key for each in aliases for key in each.keys], np.uint64))
        )
        for alias in aliases:
            rows = listed[np.isin(grams.key[listed], np.array(alias.keys, np.uint64))]
            if len(rows):
                best = int(rows[np.lexsort((grams.key[rows], scores[rows], grams.length[rows] > 1))[-1]])
                same[rows], names[best] = best, alias.name
                counts[best], documents[best] = alias.occurrences, alias.documents
                blocked[rows] = np.isin(np.array(alias.keys, np.uint64), blocked_keys).any()
    return Curated(blocked, same, counts, documents, names)


def _holding(grams: Grams, keys: Hashes) -> Bools:
    """The N-grams that are one of these phrases, or have one among their words."""
    holds = np.isin(grams.key, keys)
    if holds.any():
        for level in grams.levels[1:]:
            holds[level] |= holds[grams.prefix[level]] | holds[grams.suffix[level]]
    return holds
