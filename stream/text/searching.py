"""Finds phrases as a search of the text would: also inside Chinese words, and across the punctuation that they have."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from phrasetide.state.log.tokens import ENDS_SENTENCE, STARTS_DOCUMENT
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.support.arrays import Bools, Ints, Longs, as_text, code_points
from phrasetide.support.jit import helper, kernel
from phrasetide.text.fold import fold
from phrasetide.text.keys import WordKeys, extended, key_text, word_keys
from phrasetide.text.languages.chinese import Segmenter, is_ideograph
from phrasetide.text.languages.scripts import Script, scripts
from phrasetide.text.matching import FIRST, LAST, PHRASE, PREFIX, WHOLE, Index, PhraseSet, flags_of, number_of
from phrasetide.text.tokenizer import tokenize

DOCUMENT, IS_ALIGNED = range(3, 5)
PLACES_A_TOKEN = 1 << 10
"""A match's FIRST and LAST are places: this times the token, plus the number of the unit in its word."""
BREAK_MARKS = "\u2028\u2029"
"""These stand in a folded phrase for a break inside a sentence, and for the end of one."""
_READINGS = ("en", "de", "fr", "it", "ca", "ja")
"""Every language folds a phrase as one of these does."""


class Units(NamedTuple):
    """Words taken apart into units: single Chinese characters, and the runs of other characters between them."""

    starts: Longs
    """Word i has the units from `starts[i]` up to `starts[i + 1]`."""
    table: WordKeys
    """The units' keys. Those of `BREAK_MARKS` come last."""

    @classmethod
    def of(cls, words: Sequence[str]) -> "Units":
        chars = code_points("\0".join([*words, ""]))
        is_han, is_end = is_ideograph(chars), chars == 0
        is_cut = (is_han | np.roll(is_han, 1)) & ~(is_end | np.roll(is_end, 1))
        units = as_text(np.insert(chars, np.flatnonzero(is_cut), 0)).split("\0")[:-1]
        return cls._with_marks(np.append(0, np.cumsum(is_cut | is_end)[is_end]), word_keys(units))

    @classmethod
    def whole(cls, table: WordKeys) -> "Units":
        """Take each word as one unit."""
        return cls._with_marks(np.arange(len(table.keys) + 1), table)

    @classmethod
    def _with_marks(cls, starts: Longs, table: WordKeys) -> "Units":
        marks = word_keys(BREAK_MARKS)
        marks.starts_han[:] = marks.ends_han[:] = True  # no space stands beside one
        columns: Iterable[tuple[Any, Any]] = zip(table, marks, strict=True)
        return cls(starts, WordKeys._make(map(np.concatenate, columns)))


class PhraseSearch(PhraseSet):
    """A set of folded phrases, which may hold `BREAK_MARKS`, and may start or end inside a Chinese word."""

    def search(self, words: Ints, units: Units) -> Longs:
        """Search whole documents, and give rows (FIRST, LAST, PHRASE, DOCUMENT, IS_ALIGNED) in order of place.

        A match is aligned if it is an N-gram of whole words.
        """
        may_start = np.logical_or.reduceat(self.flags(units.table.keys) != 0, units.starts)
        found = np.empty((len(words) // 8 + 16, 5), np.int64)
        while (count := _search(words, units, may_start, self.index, found)) > len(found):
            found = np.empty((count, 5), np.int64)
        return found[:count]

    def find(self, words: Ints, table: WordKeys) -> Ints:
        """Find the phrases in words that need not be taken apart, such as those that `ByCharacter` cuts."""
        found = self.search(words, Units.whole(table))
        found[:, [FIRST, LAST]] //= PLACES_A_TOKEN
        return found[:, : PHRASE + 1].astype(np.int32)


def typed_forms(phrases: Sequence[str], segmenter: Segmenter, max_words: int) -> list[tuple[str, ...]]:
    """Fold each phrase that a user has typed into the texts that count as it: closed up, and with its breaks.

    It has no language, so it is folded in each way that a language would, English first.
    One with no word, or with over `max_words`, has none.

    >>> typed_forms(["Heat Pumps", "巴黎 奥运", "?"], Segmenter(), 10)
    [('heat pump', 'heat pumps'), ('巴黎奥运', '巴黎\\u2028奥运'), ()]
    >>> typed_forms(["Washington, D.C."], Segmenter(), 10)
    [('washington dc', 'washington\\u2028dc', 'washington d.c', 'washington\\u2028d.c')]
    >>> typed_forms(["Países Bajos"], Segmenter(), 10)
    [('paíse bajo', 'países bajos')]
    """
    readings = (_forms_in(language, phrases, segmenter, max_words) for language in _READINGS)
    return [tuple(dict.fromkeys(chain(*forms))) for forms in zip(*readings, strict=True)]


def _forms_in(
    language: str, phrases: Sequence[str], segmenter: Segmenter, max_words: int
) -> list[tuple[str, ...]]:
    tokens, vocabulary = tokenize(phrases, segmenter, language), Vocabulary(fold)
    words = vocabulary.words_of(vocabulary.intern(tokens)).tolist()
    runs = (words[start + 1 : stop - 1] for start, stop in pairwise(tokens.bounds.tolist()))
    # The Chinese segmenter makes a token of each letter of these scripts, which says nothing of the words.
    letters = {
        number for number, word in enumerate(vocabulary.words) if scripts().of[ord(word[0])] > Script.HAN
    }
    return [
        _forms(run, vocabulary.words) if run and sum(word not in letters for word in run) <= max_words else ()
        for run in runs
    ]


def _forms(run: list[int], words: list[str]) -> tuple[str, ...]:
    breaks = [at for at, word in enumerate(run) if word < 0]
    clauses = [[words[word] for word in run[a + 1 : b]] for a, b in pairwise([-1, *breaks, len(run)])]
    marks = [BREAK_MARKS[bool(-run[at] & ENDS_SENTENCE)] for at in breaks]
    marked = "".join(key_text(clause) + mark for clause, mark in zip(clauses, [*marks, ""], strict=True))
    return tuple(dict.fromkeys([key_text([word for clause in clauses for word in clause]), marked]))


@kernel
def _search(words: Ints, units: Units, may_start: Bools, index: Index, found: Longs) -> int:
    """Try each unit that may start a phrase. Returns the number of matches, even beyond `found`."""
    starts, table = units
    count, document = 0, -1
    for start in range(len(words)):
        word = words[start]
        if word < 0:
            document += -word & STARTS_DOCUMENT != 0
            continue
        if not may_start[word]:
            continue
        for first in range(starts[word], starts[word + 1]):
            if first == starts[word] or table.starts_han[first]:
                count = _extend(words, units, index, start, first, document, found, count)
    return count


@helper
def _extend(
    words: Ints, units: Units, index: Index, start: int, first: int, document: int, found: Longs, count: int
) -> int:
    """List the matches that begin with one unit of the token at `start`. Returns the new number of matches."""
    starts, table = units
    at, unit, key = start, first, table.keys[first]
    is_aligned = first == starts[words[start]]
    while True:
        flags, ends_word = flags_of(index, key), unit + 1 == starts[words[at] + 1]
        phrase = number_of(index, key) if flags & WHOLE else -1
        if phrase >= 0 and (ends_word or table.ends_han[unit]):
            if count < len(found):
                found[count, FIRST] = start * PLACES_A_TOKEN + first - starts[words[start]]
                found[count, LAST] = at * PLACES_A_TOKEN + unit - starts[words[at]]
                found[count, PHRASE], found[count, DOCUMENT] = phrase, document
                found[count, IS_ALIGNED] = is_aligned and ends_word
            count += 1
        if not flags & PREFIX:
            return count
        at += ends_word
        if words[at] < 0:
            if at + 1 == len(words) or words[at + 1] < 0:  # the end of the document
                return count
            mark = starts[-1] + (-words[at] & ENDS_SENTENCE != 0)
            key = extended(table, key, unit, mark)
            unit, at, is_aligned = mark, at + 1, False
        following = starts[words[at]] if ends_word else unit + 1
        key = extended(table, key, unit, following)
        unit = following
