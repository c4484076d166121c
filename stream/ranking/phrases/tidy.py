"""Keeps fragments, padded phrases and near-duplicates out of the `quality` list."""

import re

import numpy as np
from numpy.typing import NDArray

from phrasetide.ranking.grams import Links
from phrasetide.ranking.phrases.candidates import Candidates, is_name
from phrasetide.ranking.phrases.shapes import HAN, STOP, TRAILING
from phrasetide.ranking.phrases.unlisted import INSEPARABLE
from phrasetide.support.arrays import Bools, Bytes, Floats, Ints
from phrasetide.support.jit import kernel
from phrasetide.text.languages.stop_words import without_inflection

_CLEARLY_BETTER = 2.0
"""A margin of score, in log-odds."""
_PADDED, _COVERED, _HOLDS_PREFIX, _HOLDS_SUFFIX, _NAME, _BESIDE_NAME = (1 << bit for bit in range(6))


def is_whole(found: Candidates, scores: Floats, roles: Ints) -> Bools:
    """Tell which candidates are neither a fragment of a longer phrase nor a shorter one with padding.

    Of N-grams that nearly always come together it keeps the longest, unless a shorter is clearly better.
    """
    grams = found.grams
    own = np.full(len(grams.count), -np.inf, np.float32)
    own[found.rows] = scores
    order = grams.order[
        len(grams.unigrams) + 1 : sum(map(len, grams.levels[: found.length.max(initial=1)])) + 1
    ]
    best_part, marks = np.full_like(own, -np.inf), np.zeros(len(own), np.uint8)
    marks[found.rows[is_name(found)]] = _NAME
    _mark_nested(order, grams.links, roles, own, best_part, marks)
    whole: Bools = marks[found.rows] & (_PADDED | _COVERED) == 0
    return whole


@kernel
def _mark_nested(
    order: Ints,
    links: Links,
    roles: Ints,
    own: NDArray[np.float32],
    best_part: NDArray[np.float32],
    marks: Bytes,
) -> None:
    """Compare each N-gram with the parts that seldom occur without it, in two passes.

    Going up in length, it marks as _PADDED an N-gram whose score (`own`) is clearly below that of its best
    such part. Going down, it marks as _COVERED those parts of each N-gram that is kept.
    """
    prefix, suffix, first, last, length, count = links
    for row in order:
        for part, added, link in (
            (prefix[row], last[row], _HOLDS_PREFIX),
            (suffix[row], first[row], _HOLDS_SUFFIX),
        ):
            if count[row] < INSEPARABLE * count[part]:
                continue
            # A name is whole, whatever common words stand around it.
            if marks[part] & (_NAME | _BESIDE_NAME) and not marks[row] & _NAME and not roles[added] & HAN:
                if not roles[added] & STOP:
                    continue
                marks[row] |= _BESIDE_NAME
            if length[part] > 1:
                # "iPhone 15 Pro" is whole, whatever Chinese stands around it.
                if roles[added] & HAN and not (roles[first[part]] | roles[last[part]]) & HAN:
                    continue
                best_part[row] = max(best_part[row], best_part[part], own[part])
            marks[row] |= link
        # A comment such as "真不错" is padding, unless it makes the phrase clearly better.
        margin = -_CLEARLY_BETTER if roles[last[row]] & TRAILING else _CLEARLY_BETTER
        marks[row] |= _PADDED * (best_part[row] > own[row] + margin and not marks[row] & _NAME)
    for row in order[::-1]:
        if marks[row] & _COVERED or (own[row] > -np.inf and not marks[row] & _PADDED):
            for part, link in ((prefix[row], _HOLDS_PREFIX), (suffix[row], _HOLDS_SUFFIX)):
                if marks[row] & link:
                    marks[part] |= _COVERED


def signature(words: list[str]) -> str:
    """Give a text that near-duplicates share.

    Such are "health care" and "health-care", or "John F. Kennedy" and "John Kennedy", or the cases of a Russian name.
    """
    words = list(map(without_inflection, words))
    inner = [word for word in words[1:-1] if not re.fullmatch("[a-z&]|'s|and", word)]
    first = [] if words[0] == "the" else words[:1]
    return "".join([*first, *inner, *words[1:][-1:]]).replace("-", "")
