"""Picks the frequent N-grams that are scored, and computes the QPMSF paper's four features of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.pmi import merged_pmi
from phrasetide.settings import Settings
from phrasetide.state.ngrams.nodes import AS_NAME, DOCUMENTS, IN_PROSE, QUOTED
from phrasetide.support.arrays import Bools, Floats, Ints, Longs
from phrasetide.text.languages.lexicon import WordClass

_LONG_CHINESE_WORD = 4
_MIN_NAME_SHARE = 0.8


@dataclass(frozen=True)
class Candidates:
    """A selection of rows of `grams`, with the PMI of each."""

    grams: Grams
    rows: Longs
    pmi: Floats

    @cached_property
    def count(self) -> Ints:
        return self.grams.count[self.rows]

    @cached_property
    def length(self) -> NDArray[np.int8]:
        return self.grams.length[self.rows]

    @cached_property
    def first(self) -> Ints:
        return self.grams.first[self.rows]

    @cached_property
    def last(self) -> Ints:
        return self.grams.last[self.rows]

    @cached_property
    def _nodes(self) -> Ints:
        return self.grams.nodes.take(self.rows, axis=0)

    def column(self, column: int) -> Ints:
        """Give one column of the N-gram table, such as `DOCUMENTS`, for these rows."""
        return self._nodes[:, column]

    def where(self, kept: Bools | Longs | slice) -> "Candidates":
        return Candidates(self.grams, self.rows[kept], self.pmi[kept])

    def in_order(self, max_rows: int | None = None) -> "Candidates":
        """Sort by key, so that sums come out the same to the last bit whatever the table's history.

        The first `max_rows` are a fair sample, and much the same one at the next publish.
        """
        # Chinese that was cut in two ways has one key.
        keys = self.grams.key[self.rows] + self.grams.words.keys.characters[self.last].astype(np.uint64)
        chosen = (
            np.argpartition(keys, max_rows)[:max_rows]
            if max_rows and max_rows < len(keys)
            else np.arange(len(keys))
        )
        return self.where(chosen[np.argsort(keys[chosen])])


def from_rows(grams: Grams, rows: Longs, settings: Settings) -> Candidates:
    """Make candidates of these rows. A single word has no PMI, and gets the lowest that passes."""
    pmi = merged_pmi(grams, rows, settings.max_words)
    return Candidates(grams, rows, np.where(grams.length[rows] == 1, settings.min_pmi, pmi))


def short_enough(grams: Grams, settings: Settings) -> Longs:
    """List the rows that have from one word to `max_words`."""
    return np.flatnonzero(grams.length <= settings.max_words)[1:]


def passes_filters(found: Candidates, settings: Settings) -> Bools:
    """Tell which candidates reach `min_pmi` and, if they are single words, pass the spell check."""
    return np.asarray(
        (found.pmi >= settings.min_pmi) & ((found.length > 1) | found.grams.words.listed[found.last]),
        np.bool_,
    )


def between_content_words(grams: Grams, rows: Longs) -> Longs:
    """Keep the rows that neither start nor end with a stop word."""
    is_stop = grams.words.is_stop
    return np.asarray(rows[~(is_stop[grams.first[rows]] | is_stop[grams.last[rows]])], np.int64)


def paper_candidates(grams: Grams, settings: Settings) -> Candidates:
    """Pick the candidates of the `paper` scorer."""
    found = from_rows(grams, between_content_words(grams, short_enough(grams, settings)), settings)
    return found.where(passes_filters(found, settings)).in_order()


def is_name(found: Candidates) -> Bools:
    """Tell which are names: mostly capitalised in mid-sentence, or listed as names in the Chinese dictionary."""
    words = found.grams.words
    word_class = words.classes[found.last]
    capitalised = found.column(AS_NAME) >= np.maximum(_MIN_NAME_SHARE * found.column(IN_PROSE), 2)
    # The dictionary lists many common words of two characters as names.
    listed = words.keys.ends_han[found.last] & (words.keys.characters[found.last] > 2)
    listed &= np.isin(word_class, (WordClass.NAME, WordClass.PLACE, WordClass.ORGANISATION))
    name: Bools = capitalised | (listed & (found.length == 1))
    return name


def is_long_enough(found: Candidates, min_words: int | None) -> Bools:
    """Tell which have `min_words` words or, by default, are phrases, names or long Chinese words."""
    grams, words = found.grams, found.grams.words
    chinese = words.keys.starts_han[found.first] & words.keys.ends_han[found.last]
    characters = grams.sum_over_words(words.keys.characters)[found.rows]
    if min_words is not None:
        return np.where(chinese & (characters == 2), 1, found.length) >= min_words
    is_proper = ~np.isin(
        words.classes[found.last], (WordClass.TIME, WordClass.ADJECTIVE, WordClass.NUMBER)
    ) & (characters > 1)
    # Two Chinese characters are one word, even where the segmenter does not know it.
    several = (found.length > 1) & (~chinese | (characters > 2) | (2 * found.column(QUOTED) > found.count))
    is_long_word = chinese & (characters >= _LONG_CHINESE_WORD) & ~words.is_foreign[found.last]
    enough: Bools = several | is_long_word | (is_name(found) & is_proper)
    return enough


def frequency(found: Candidates) -> Floats:
    return found.count.astype(np.float64)


def pmi(found: Candidates) -> Floats:
    return found.pmi


def idf(found: Candidates) -> Floats:
    """Compute the inverse document frequency, ln(documents / df), as in Equation 4."""
    return np.log(found.grams.window_counts.documents / found.column(DOCUMENTS))


def completeness(found: Candidates) -> Floats:
    """Compare a phrase's count f with the mean count of its extensions, as in Equation 5.

    That is n · f / Σ f(Q) over the n frequent N-grams Q that are one word longer, or f if n is 0.
    """
    extensions, total = found.grams.extensions.take(found.rows, axis=0).T
    return np.where(extensions > 0, extensions * frequency(found) / np.maximum(total, 1), found.count)


Feature = Callable[[Candidates], Floats]
PAPER_FEATURES: tuple[Feature, ...] = (frequency, pmi, idf, completeness)
