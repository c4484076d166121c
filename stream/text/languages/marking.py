"""Marks the words of languages other than English and Chinese, so that each is folded and stopped by its own rules."""

from functools import cache

import numpy as np

from phrasetide.state.log.numbering import as_tokens, hash_marks, hash_spellings
from phrasetide.state.log.tokens import COMMON_NOUN, CONTENT_WORD, LANGUAGES, STOP_WORD, Tokens
from phrasetide.support.arrays import Bools, Bytes, Chars, Hashes, Ints, Longs
from phrasetide.support.jit import kernel
from phrasetide.text.characters import HAN, SPACE, UPPER, characters
from phrasetide.text.languages.detection import ABSENT, CHINESE, ENGLISH, among, row_of, tokens_in
from phrasetide.text.languages.profiles import profiles
from phrasetide.text.languages.segmenting import marks_of, replaced
from phrasetide.text.languages.stop_words import ELIDING, GERMAN_DETERMINERS

_FOREIGN = ~among(ENGLISH, CHINESE, ABSENT)
_ELIDING = among(*map(LANGUAGES.index, ELIDING))
_APOSTROPHE = ord("'")
_GERMAN = LANGUAGES.index("de")


def mark_foreign(tokens: Tokens, languages: Bytes) -> Tokens:
    """Give each foreign word its mark, where `languages` is as `detect` gives it."""
    rows, spoken = tokens_in(_FOREIGN, tokens, languages)
    if not len(rows):
        return tokens
    elides = _ELIDING[spoken]
    if elides.any() and (split := _split_elisions(tokens, rows[elides], spoken[elides])):
        tokens = split
        rows, spoken = tokens_in(_FOREIGN, tokens, languages)
    kinds = characters().kinds[tokens.chars[tokens.starts[rows]]]
    known, marks = _rows_of(tokens.hashes[rows]), marks_of(tokens)
    marks[rows] = marks[rows].clip(CONTENT_WORD)  # a segmenter may have marked it already
    marks[_after_determiners(tokens, rows[(spoken == _GERMAN) & (kinds == UPPER)])] = COMMON_NOUN
    marks[rows[_is_stop(known, spoken)]] = STOP_WORD
    _keep_spaces(tokens, rows[kinds == HAN])
    hash_marks(tokens.hashes, marks, np.flatnonzero(marks != 0))
    return tokens._replace(marks=marks)


def _is_stop(known: Ints, spoken: Bytes) -> Bools:
    is_stop: Bools = profiles().stops[known] >> spoken & 1 != 0
    return is_stop


def _after_determiners(tokens: Tokens, rows: Longs) -> Longs:
    """Keep the German nouns that follow a word such as "der", as names seldom do unless they are acronyms."""
    rows = rows[np.isin(tokens.hashes[rows - 1], _determiners())]
    nouns: Longs = rows[characters().kinds[tokens.chars[tokens.starts[rows] + 1]] != UPPER]
    return nouns


@cache
def _determiners() -> Hashes:
    return as_tokens("\0".join([*GERMAN_DETERMINERS, *map(str.capitalize, GERMAN_DETERMINERS)])).hashes


def _split_elisions(tokens: Tokens, rows: Longs, spoken: Bytes) -> Tokens | None:
    """Cut these tokens after an elided stop word, as in "l'Ukraine". Gives None if none has one."""
    starts, ends = tokens.starts[rows], tokens.ends[rows]
    cuts = np.empty_like(starts)
    _find_apostrophes(tokens.chars, characters().plain, starts, ends, cuts)
    elided = np.flatnonzero(cuts < ends)
    elided = elided[
        _is_stop(_rows_of(hash_spellings(tokens.chars, starts[elided], cuts[elided])), spoken[elided])
    ]
    if not len(elided):
        return None
    halves = (np.column_stack(pair)[elided].ravel() for pair in ((starts, cuts), (cuts, ends)))
    new_starts, new_ends = halves
    no_marks = np.zeros(len(new_starts), np.uint8)
    return replaced(tokens, rows[elided], np.full(len(elided), 2), new_starts, new_ends, no_marks)


def _keep_spaces(tokens: Tokens, rows: Longs) -> None:
    """Make the space before each of these segmented words, and that after it, part of the next word's spelling."""
    starts, chars = tokens.starts, tokens.chars
    rows = np.union1d(rows, rows + 1)
    rows = rows[(starts[rows] >= 0) & (starts[rows - 1] >= 0)]
    rows = rows[(characters().kinds[chars[starts[rows] - 1]] == SPACE) & (chars[starts[rows]] != ord(" "))]
    starts[rows] -= 1
    chars[starts[rows]] = ord(" ")
    tokens.hashes[rows] = hash_spellings(chars, starts[rows], tokens.ends[rows])


def _rows_of(hashes: Hashes) -> Ints:
    rows = np.empty(len(hashes), np.int32)
    _look_up(profiles().slots, hashes, rows)
    return rows


@kernel
def _look_up(slots: Ints, hashes: Hashes, rows: Ints) -> None:
    for token in range(len(hashes)):
        rows[token] = row_of(slots, hashes[token])


@kernel
def _find_apostrophes(chars: Chars, plain: Chars, starts: Ints, ends: Ints, cuts: Ints) -> None:
    """Find the place after each word's first apostrophe, or else its end."""
    for token in range(len(starts)):
        at = starts[token] + 1
        while at < ends[token] and plain[chars[at - 1]] != _APOSTROPHE:
            at += 1
        cuts[token] = at
