"""Turns tokens into lists of strings, with the words of each phrase joined into one."""

from itertools import pairwise, repeat

import numpy as np

from phrasetide.state.log.numbering import Numbering, hash_spellings
from phrasetide.state.log.tokens import MARKS, Tokens
from phrasetide.support.arrays import Ints, Longs, with_room
from phrasetide.support.jit import kernel
from phrasetide.text.fold import fold_words
from phrasetide.text.keys import WordKeys, word_keys
from phrasetide.text.matching import FIRST, LAST, PhraseSet, without_overlaps


class PhraseJoiner:
    """Joins phrases in one batch of tokens after another. Equal tokens share a string, so each is made only once."""

    def __init__(self, phrases: PhraseSet, delimiter: str) -> None:
        self._phrases = phrases
        self._delimiter = delimiter
        self._numbering = Numbering()
        """A number for each spelling of a word or a phrase, which is its row in `_keys` and `_strings`."""
        self._keys = word_keys([])
        self._strings = np.empty(0, np.object_)

    def join(self, tokens: Tokens) -> list[list[str]]:
        """Give the words and the joined phrases of each document."""
        words = self._number(tokens, are_phrases=False)
        found = self._phrases.find(words, self._keys)
        found = without_overlaps(found[found[:, LAST] > found[:, FIRST]])
        starts, ends = tokens.starts[found[:, FIRST]], tokens.ends[found[:, LAST]]
        hashes = hash_spellings(tokens.chars, starts, ends)
        runs = tokens._replace(starts=starts, ends=ends, hashes=hashes, marks=None)
        numbers, bounds = np.empty(len(words), np.int64), tokens.bounds.copy()
        _replace_runs(words, found, self._number(runs, are_phrases=True), numbers, bounds)
        strings = self._strings[numbers[: bounds[-1]]].tolist()
        return [strings[start:stop] for start, stop in pairwise(bounds.tolist())]

    def _number(self, tokens: Tokens, *, are_phrases: bool) -> Ints:
        """Number some tokens, and make the string and the key of each new spelling."""
        numbers, new, spellings = self._numbering.number(tokens)
        if not spellings:
            return numbers
        rows = slice(new[0], new[0] + len(new))
        if rows.stop > len(self._strings):
            self._strings = np.append(self._strings, np.empty(rows.stop, np.object_))
        if are_phrases:
            self._strings[rows] = [self._delimiter.join(spelling.split()) for spelling in spellings]
        else:  # a spelling may bring its own space, and a mark
            self._strings[rows] = list(map(str.strip, spellings, repeat(" " + MARKS)))
        self._keys = WordKeys._make(with_room(column, rows.stop) for column in self._keys)
        columns: tuple[np.ndarray, ...] = self._keys
        for column, values in zip(columns, word_keys(fold_words(spellings)), strict=True):
            column[rows] = values
        return numbers


@kernel
def _replace_runs(words: Ints, found: Ints, phrases: Ints, numbers: Longs, bounds: Longs) -> None:
    """Copy the words to `numbers`, with no breaks, and with a phrase in place of each match. Move `bounds` to fit."""
    at = size = match = 0
    for document in range(1, len(bounds)):
        while at < bounds[document]:
            number = words[at]
            if match < len(found) and found[match, FIRST] == at:
                number, at, match = phrases[match], found[match, LAST], match + 1
            numbers[size] = number
            size, at = size + (number >= 0), at + 1
        bounds[document] = size
