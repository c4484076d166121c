"""The frequent words of a window, with what the dictionaries say of each."""

import numpy as np

from phrasetide.state.log.tokens import FOREIGN, NUMBER, STOP
from phrasetide.state.log.vocabulary import KEY, TRAITS, VARIANT, WORD
from phrasetide.state.ngrams.nodes import COUNT, FIRST_SPELLING, LAST_WORD
from phrasetide.state.window_counts import WindowCounts
from phrasetide.support.arrays import Bools, Ints
from phrasetide.text.keys import is_listed, locate, word_keys
from phrasetide.text.languages.lexicon import WordClass, is_quantity, lexicon
from phrasetide.text.languages.measures import foreign_classes

_TYPICAL_USUALNESS = 8.0


class Words:
    """The frequent words, numbered from 0, with what the dictionaries say of each."""

    def __init__(self, window_counts: WindowCounts, rows: Ints) -> None:
        self.ids = ids = window_counts.frequent.nodes[rows, LAST_WORD]
        self.texts = list(map(window_counts.words.__getitem__, ids.tolist()))
        self.keys = word_keys(self.texts)
        # One spelling of each word. The extra entry takes the spellings that have been freed.
        a_spelling = np.zeros(len(window_counts.words) + 1, np.int32)
        a_spelling[window_counts.spelling_rows[:, WORD]] = np.arange(len(window_counts.spelling_rows))
        traits, self.hourly_keys = window_counts.spelling_rows[a_spelling[ids]][:, [TRAITS, KEY]].T
        self.is_stop = traits & STOP != 0
        known, places = locate(self.keys.keys, lexicon().keys)
        self.listed = known & lexicon().listed[places]
        self.classes = known * lexicon().classes[places]
        for word in np.flatnonzero(traits & NUMBER).tolist():
            if is_quantity(self.texts[word]):
                self.classes[word] = WordClass.NUMBER
        self.usualness = known * lexicon().usualness[places]
        self.is_foreign = _are_mostly_foreign(window_counts, rows)
        """Whether it is of a language that the dictionaries do not cover, in most of its occurrences."""
        if self.is_foreign.any():
            self.listed[self.is_foreign], self.usualness[self.is_foreign] = True, _TYPICAL_USUALNESS
            self.classes[self.is_foreign] = foreign_classes(self.keys.keys[self.is_foreign])

    def among(self, listing: str) -> Bools:
        """Tell which words are in `listing`, a string of folded words with spaces between."""
        return is_listed(self.keys.keys, listing)


def _are_mostly_foreign(window_counts: WindowCounts, rows: Ints) -> Bools:
    """Tell which of these single words have a foreign spelling in most of their occurrences."""
    spellings, (nodes, respellings) = window_counts.spelling_rows, window_counts.frequent
    words, variants = spellings[spellings[:, TRAITS] & FOREIGN != 0][:, [WORD, VARIANT]].T
    if not len(words):
        return np.zeros(len(rows), np.bool_)
    foreign_variants = np.zeros(len(window_counts.words) + 1, np.int64)
    np.bitwise_or.at(foreign_variants, words, np.int64(1) << variants)
    places = np.full(len(nodes), -1, np.int32)
    places[rows] = np.arange(len(rows))
    respelt, codes, counts = respellings[places[respellings[:, 0]] >= 0].T
    foreign, totals = foreign_variants[nodes[rows, LAST_WORD]], nodes[rows, COUNT]
    in_first_spelling = totals - np.bincount(places[respelt], counts, len(rows))
    occurrences = in_first_spelling * (foreign >> nodes[rows, FIRST_SPELLING] & 1)
    occurrences += np.bincount(places[respelt], counts * (foreign[places[respelt]] >> codes & 1), len(rows))
    mostly: Bools = 2 * occurrences > totals
    return mostly
