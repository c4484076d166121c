"""Which frequent N-grams are scored, and the paper's four features of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.pmi import merged_pmi
from phrasetide.settings import Settings
from phrasetide.state.arrays import Bools, Floats, Ints, Longs
from phrasetide.state.nodes import AS_NAME, DOCUMENTS, IN_PROSE
from phrasetide.text.lexicon import Part

_LONG_CHINESE_WORD = 4
_NAME_SHARE = 0.8


@dataclass(frozen=True)
class Candidates:
    """Rows of `grams` in the order of their keys, so that sums over them come out the same to the last bit."""

    grams: Grams
    rows: Longs
    pmi: Floats

    @cached_property
    def count(self) -> Ints:
        return self.grams.count[self.rows]

    @cached_property
    def length(self) -> Ints:
        return self.grams.length[self.rows]

    @cached_property
    def first(self) -> Ints:
        return self.grams.first[self.rows]

    @cached_property
    def last(self) -> Ints:
        return self.grams.last[self.rows]

    @cached_property
    def _tallies(self) -> Ints:
        return self.grams.nodes.take(self.rows, axis=0)

    def tally(self, column: int) -> Ints:
        return self._tallies[:, column]

    def where(self, kept: Bools | Longs | slice) -> "Candidates":
        return Candidates(self.grams, self.rows[kept], self.pmi[kept])


def frequent_grams(grams: Grams, allowed: Bools, settings: Settings) -> Candidates:
    rows = np.flatnonzero(allowed & (grams.length >= 1) & (grams.length <= settings.max_words))
    # Chinese that was cut in two ways has one key.
    rows = rows[np.argsort(grams.key[rows] + grams.key[grams.prefix[rows]] % np.uint64(1021))]
    pmi = merged_pmi(grams, rows, settings.max_words)
    return Candidates(grams, rows, np.where(grams.length[rows] == 1, settings.min_pmi, pmi))


def between_content_words(grams: Grams) -> Bools:
    is_stop = np.append(grams.words.is_stop, True)  # so that row 0 has a word even when there are none
    between: Bools = ~(is_stop[grams.first] | is_stop[grams.last])
    return between


def paper_candidates(grams: Grams, settings: Settings) -> Candidates:
    found = frequent_grams(grams, between_content_words(grams), settings)
    return found.where(
        (found.pmi >= settings.min_pmi) & ((found.length > 1) | grams.words.listed[found.last])
    )


def is_name(found: Candidates) -> Bools:
    """Mostly written with capitals where they are not called for, or a name in the Chinese dictionary."""
    words = found.grams.words
    part = words.parts[found.last]
    capitalised = found.tally(AS_NAME) >= np.maximum(_NAME_SHARE * found.tally(IN_PROSE), 2)
    listed = words.keys.ends_han[found.last] & np.isin(part, (Part.NAME, Part.PLACE, Part.ORGANISATION))
    name: Bools = capitalised | (listed & (found.length == 1))
    return name


def is_long_enough(found: Candidates, min_words: int | None) -> Bools:
    if min_words is not None:
        return found.length >= min_words
    keys = found.grams.words.keys
    long_word = keys.ends_han[found.last] & (keys.characters[found.last] >= _LONG_CHINESE_WORD)
    is_proper = ~np.isin(found.grams.words.parts[found.last], (Part.TIME, Part.ADJECTIVE, Part.NUMBER))
    enough: Bools = (found.length > 1) | long_word | (is_name(found) & is_proper & (keys.characters[found.last] > 1))
    return enough


def frequency(found: Candidates) -> Floats:
    return found.count.astype(np.float64)


def pmi(found: Candidates) -> Floats:
    return found.pmi


def idf(found: Candidates) -> Floats:
    """Equation 4."""
    return np.log(found.grams.cut.documents / found.tally(DOCUMENTS))


def completeness(found: Candidates) -> Floats:
    """n · f / Σ f(Q) over the n frequent N-grams Q that are one word longer (Equation 5), or f if n is 0."""
    extensions, total = (column[found.rows] for column in found.grams.extensions)
    return np.where(extensions > 0, extensions * frequency(found) / np.maximum(total, 1), found.count)


Feature = Callable[[Candidates], Floats]
PAPER_FEATURES: tuple[Feature, ...] = (frequency, pmi, idf, completeness)
