"""Keeps the `quality` scorer from favouring a language.

Raw scores are not comparable between languages: each has curves of its own, some have no dictionary, and a
minority's PMI is inflated by the text of all the others. So each language's scores are shifted until, well down
the list, it has the share of the rows that it has of the documents. The top of the list is left to merit.
"""

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.candidates import Candidates, is_long_enough
from phrasetide.state.log.tokens import LANGUAGES
from phrasetide.support.arrays import Bools, Floats, Longs, code_points
from phrasetide.text.languages.scripts import WRITTEN_IN, Script, scripts

_DEPTH = 400
"""How many rows of the list are shared out."""
_MIN_ROWS = 10
_MAX_SHIFT = 5.0
_FAMILIES = 2 * len(Script)


def language_shifts(found: Candidates, scores: Floats, presentable: Bools) -> Floats:
    """Compute what to add to each score. The language with the most documents keeps its scores."""
    of_words = _families_of_words(found.grams)
    families = np.maximum(of_words[found.first], of_words[found.last])
    shifts = np.zeros(_FAMILIES)
    if np.count_nonzero(np.bincount(families)) > 1:
        listed = presentable & is_long_enough(found, None)
        best = {
            family: _best(scores[listed & (families == family)]) for family in np.unique(families[listed])
        }
        shares = _shares(found.grams, of_words)
        main = max(best, key=lambda family: shares[family], default=0)
        for family in best.keys() - {main}:
            shifts[family] = _shift(best[family], best[main], shares[family], shares[main])
    return shifts[families]


def _family(script: Longs | int, is_foreign: Bools | bool) -> Longs:
    """Number the languages as far as a word shows them: by script, and by whether it is English or Chinese."""
    return np.asarray(
        2 * np.where(script == Script.KANA, Script.HAN, np.maximum(script, Script.LATIN)) + is_foreign
    )


def _families_of_words(grams: Grams) -> Longs:
    chars = code_points("\0".join(["", *grams.words.texts]))
    initials = chars[np.flatnonzero(chars == 0) + 1]
    return _family(scripts().of[initials].astype(np.int64), grams.words.is_foreign)


def _shares(grams: Grams, of_words: Longs) -> Floats:
    """Compute each family's share of the documents.

    Words stand in where a document's language is unknown, and for the English in documents of other scripts.
    """
    words = np.bincount(of_words, grams.count[grams.unigrams], _FAMILIES)
    words = words / words.sum()
    counts = grams.window_counts.languages
    documents = counts[0] * words
    for script, codes in WRITTEN_IN.items():
        for code in set(codes) - {"und"} if script != Script.KANA else ():
            documents[_family(script, code not in ("en", "zh"))] += counts[LANGUAGES.index(code)]
    shares: Floats = np.where(documents > 0, documents / max(documents.sum(), 1), words)
    english = _family(Script.LATIN, False)
    if shares[english] < words[english]:
        shares *= (1 - words[english]) / (1 - shares[english])
        shares[english] = words[english]
    return shares


def _best(scores: Floats) -> Floats:
    """Sort the scores that any comparison needs, from the highest down."""
    return np.sort(scores)[: -10 * _DEPTH - 1 : -1]


def _shift(own: Floats, main: Floats, own_share: float, main_share: float) -> float:
    """Compare a language's best scores with as many more of the main one's as that has more documents.

    The fewer there are to compare, the less it moves.
    """
    ratio = main_share / own_share
    rows = min(max(_DEPTH * own_share, _MIN_ROWS), len(own), len(main) / ratio)
    gap = main[: max(round(rows * ratio), 1)].mean() - own[: max(round(rows), 1)].mean()
    return float(np.clip(gap, -_MAX_SHIFT, _MAX_SHIFT)) * min(rows / _MIN_ROWS, 1)
