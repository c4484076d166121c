"""Finds the Chinese words that the dictionary lacks, such as most names, among the N-grams of their pieces."""

from typing import NamedTuple

import numpy as np

from phrasetide.ranking.grams import Grams, Links
from phrasetide.ranking.words import Words
from phrasetide.support.arrays import Bools, Bytes, Ints, Longs
from phrasetide.support.jit import helper, kernel
from phrasetide.text.languages.lexicon import WordClass

INSEPARABLE = 0.85
"""An N-gram that is this often inside a longer one is the same phrase, cut short or padded."""
MAX_PIECES = 5
"""An unlisted word of up to this many pieces is found whatever `max_words` is."""
NEVER_FIRST = "我你他她在是的了有也就都还又被把将已愿不没很太和与及为这每各哪某该此"
NEVER_LAST = "我你他她在是的了着吗呢吧啊称说与及被把将已"

_NAME_DOT = "·"
_MAX_CHARACTERS = 6
_MIN_SHARE_OF_RARER, _MIN_SHARE_OF_COMMONER = 0.5, 0.2

STARTS_INSIDE, ENDS_INSIDE = 1, 2

# Bits that describe a word.
_LOOSE, _STOP, _NEVER_FIRST, _NEVER_LAST, _DOTTED, _UNFIT, _UNIT = (1 << bit for bit in range(7))


class Unlisted(NamedTuple):
    """What the words that the dictionary lacks make of each N-gram."""

    is_word: Bools
    """Whether it is one such word."""
    edges: Bytes
    """Whether it STARTS_INSIDE one or ENDS_INSIDE one, as 张本智 does in 张本智和, and 俄关系 in 中俄关系."""


def table_depth(max_words: int) -> int:
    """Give the most words that a counted N-gram has. Completeness looks at one more than any phrase."""
    return max(max_words, MAX_PIECES) + 1


def unlisted_words(grams: Grams) -> Unlisted:
    """Find the N-grams that are one Chinese word, which the segmenter has left in pieces, and those that cut one.

    Such pieces are cohesive, and at each joint one of them is a lone character or holds the dot of a foreign name.
    """
    size = len(grams.count)
    found, kinds = Unlisted(np.zeros(size, np.bool_), np.zeros(size, np.uint8)), _kinds(grams.words)
    if not (kinds & _LOOSE).any():
        return found
    unfit, dots, loose = (
        grams.sum_over_words(each.astype(np.int32))
        for each in (kinds & _UNFIT, kinds & _DOTTED, kinds & (_LOOSE | _STOP) == _LOOSE)
    )
    characters = grams.sum_over_words(grams.words.keys.characters)
    fits = (unfit == 0) & (loose > 0) & ((characters <= _MAX_CHARACTERS) | (dots > 0))
    _mark_words(np.flatnonzero(fits), grams.links, kinds, characters, found.is_word)
    _mark_edges(grams.links, kinds, characters, found, np.zeros((size, 2), np.int32))
    return found


def _kinds(words: Words) -> Ints:
    is_han = words.keys.starts_han & words.keys.ends_han & ~words.is_foreign
    is_dotted = is_han & np.array([_NAME_DOT in text for text in words.texts], np.bool_)
    is_loose = is_dotted | (is_han & (words.keys.characters == 1))
    kinds = {
        _LOOSE: is_loose,
        _STOP: words.is_stop,
        _NEVER_FIRST: words.among(" ".join(NEVER_FIRST)),
        _NEVER_LAST: words.among(" ".join(NEVER_LAST)),
        _DOTTED: is_dotted,
        _UNIT: is_loose & np.isin(words.classes, (WordClass.UNIT, WordClass.TIME)),
        _UNFIT: ~is_han | (words.is_stop & ~is_loose) | words.among("的 了"),
    }
    return np.asarray(sum(bit * holds for bit, holds in kinds.items()), np.int32)


def are_cohesive(grams: Grams, rows: Longs) -> Bools:
    """Tell whether, at every joint, an N-gram accounts for most uses of one side.

    Where both sides could be words by themselves, it must account for a fair share of the other's too.
    """
    cohesive = np.zeros(len(rows), np.bool_)
    _mark_cohesive(rows, grams.links, grams.sum_over_words(grams.words.keys.characters), cohesive)
    return cohesive


@helper
def _is_cohesive(row: int, links: Links, characters: Ints) -> bool:
    prefix, suffix, _, _, length, count = links
    left = prefix[row]
    while left:
        right = suffix[row]
        for _ in range(length[left] - 1):
            right = suffix[right]
        rarer, commoner = min(count[left], count[right]), max(count[left], count[right])
        commoner *= min(characters[left], characters[right]) > 1
        if count[row] < max(_MIN_SHARE_OF_RARER * rarer, _MIN_SHARE_OF_COMMONER * commoner):
            return False
        left = prefix[left]
    return True


@kernel
def _mark_cohesive(rows: Longs, links: Links, characters: Ints, cohesive: Bools) -> None:
    for index, row in enumerate(rows):
        cohesive[index] = _is_cohesive(row, links, characters)


@kernel
def _mark_words(rows: Longs, links: Links, kinds: Ints, characters: Ints, found: Bools) -> None:
    prefix, suffix, first, last, length, count = links
    for row in rows:
        head, tail = kinds[first[row]], kinds[last[row]]
        if length[row] == 1:
            found[row] = tail & _DOTTED != 0
            continue
        fits = not (head & _NEVER_FIRST or tail & _NEVER_LAST)
        # A stop word at an edge, as in 张本智和 and 任嘉伦, belongs to it only if the rest is seldom without.
        for edge, rest in ((head, suffix[row]), (tail, prefix[row])):
            fits &= not edge & _STOP or count[row] >= INSEPARABLE * count[rest]
        part = row
        while prefix[part]:
            before, after = kinds[last[prefix[part]]], kinds[last[part]]
            # After a whole word, a stop word starts the next one, as in 电池很久.
            fits &= before & _LOOSE != 0 or after & (_LOOSE | _STOP) == _LOOSE
            part = np.int64(prefix[part])
        found[row] = fits and _is_cohesive(row, links, characters)


@kernel
def _mark_edges(links: Links, kinds: Ints, characters: Ints, found: Unlisted, glued: Ints) -> None:
    """Mark each edge at which a lone character nearly always goes on with an N-gram.

    For an unlisted word, which any verb may follow, it must be the same character. `glued` is scratch space.
    """
    prefix, suffix, first, last, length, count = links
    for row in range(len(count)):
        for side in range(2 if length[row] > 1 else 0):
            part = prefix[row] if side else suffix[row]
            added = kinds[last[row] if side else first[row]]
            beside = kinds[last[part] if side else first[part]]
            if found.is_word[row]:
                is_glued = length[part] > 1 or characters[part] < 3  # a long word of the dictionary is whole
            elif side and added & _UNIT:
                is_glued = length[part] > 1  # 中国品牌日, 当地时间5日
            else:
                is_glued = added & (_LOOSE | (_NEVER_LAST if side else _NEVER_FIRST)) == _LOOSE and (
                    beside & (_LOOSE | _STOP) == _LOOSE or (length[part] > 2 and not added & _STOP)
                )
            if is_glued:
                glued[part, side] = count[row] + (0 if found.is_word[part] else glued[part, side])
                if glued[part, side] >= INSEPARABLE * count[part]:
                    found.edges[part] |= ENDS_INSIDE if side else STARTS_INSIDE
