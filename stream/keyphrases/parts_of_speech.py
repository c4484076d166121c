"""Gives every token a part of speech: from the dictionaries, and in English corrected by its neighbours."""

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from phrasetide.state.log.tokens import (
    ARTICLE,
    CAPITALISED,
    ENDS_SENTENCE,
    FOREIGN,
    NUMBER,
    PREPOSITION,
    STARTS_DOCUMENT,
    STOP,
    unmarked,
)
from phrasetide.support.arrays import Bools, Bytes, Hashes, Ints
from phrasetide.text.keys import is_listed, locate, word_keys
from phrasetide.text.languages.lexicon import WORD_CLASSES, WordClass, is_quantity, lexicon
from phrasetide.text.languages.wordlists import english_parts_of_speech
from phrasetide.text.table_cache import cached_table


class PartOfSpeech(IntEnum):
    """A token's part of speech: the word classes that a keyphrase has or avoids, then stop words and breaks."""

    UNLISTED = 0
    """A word that no dictionary has, which is taken for a noun."""
    NOUN = 1
    NAME = 2
    ADJECTIVE = 3
    VERBAL_NOUN = 4
    VERB = 5
    PAST = 6
    IDIOM = 7
    NUMBER = 8
    TIME = 9
    ADVERB = 10
    OTHER = 11
    DETERMINER = 12
    PREPOSITION = 13
    OF = 14
    CONJUNCTION = 15
    AUXILIARY = 16
    STOP = 17
    PAUSE = 18
    FULL_STOP = 19


@cache
def among(*members: PartOfSpeech) -> Bools:
    """Make a table that, indexed with parts of speech, tells which are among `members`."""
    return np.isin(np.arange(len(PartOfSpeech)), members)


NOUNS = among(
    PartOfSpeech.UNLISTED, PartOfSpeech.NOUN, PartOfSpeech.NAME, PartOfSpeech.VERBAL_NOUN, PartOfSpeech.IDIOM
)
VERBS = among(PartOfSpeech.VERB, PartOfSpeech.PAST)
CONTENT = np.arange(len(PartOfSpeech)) <= PartOfSpeech.OTHER
"""The table of content words, which are all but stop words and breaks."""

_RENAMED = {
    WordClass.UNKNOWN: PartOfSpeech.UNLISTED,
    WordClass.PLACE: PartOfSpeech.NAME,
    WordClass.ORGANISATION: PartOfSpeech.NAME,
    WordClass.FUNCTION: PartOfSpeech.OTHER,
    WordClass.UNIT: PartOfSpeech.NUMBER,
}
_OF_CLASS = np.array(
    [_RENAMED[each] if each in _RENAMED else PartOfSpeech[each.name] for each in WordClass], np.uint8
)
_STOP_WORDS = {
    PartOfSpeech.DETERMINER: "this these those each every some any another several many such no",
    PartOfSpeech.OF: "of 的 之",
    PartOfSpeech.CONJUNCTION: "and or & 和 与 及 或 以及",
    PartOfSpeech.AUXILIARY: "is are was were be been being has have had 是 了",
}
_BEFORE_VERBS = "i we you he she they it which who can could may might must shall should will would not"
_ENDING = re.compile(
    r"(?P<ADJECTIVE>(?:al|ive|ous|ble|ful|less|ic|ary|-like|-free|-wide|-.*ed)$)"
    r"|(?P<ADVERB>ly$)|(?P<PAST>ed$)|(?P<VERBAL_NOUN>ing$)"
)


class Inflections(NamedTuple):
    """The word classes of unfolded English words in lower case, sorted by key.

    "shows" is a verb, though it folds to the noun "show".
    """

    keys: Hashes
    classes: Bytes


@cached_table(Inflections)
def inflections() -> Inflections:
    labels = {
        word: label for word, label in english_parts_of_speech().items() if word.isalpha() and word.islower()
    }
    keys = word_keys(list(labels)).keys
    classes = np.array([WORD_CLASSES.get(label, WordClass.FUNCTION) for label in labels.values()], np.uint8)
    return Inflections(np.sort(keys), classes[np.argsort(keys)])


def spelling_pos(spellings: list[str], keys: Hashes, traits: Ints, is_han: Bools) -> Bytes:
    """Give each spelling its commonest part of speech, or guess it from the ending.

    `keys` are those of the folded words.
    """
    is_foreign = traits & FOREIGN != 0
    joined = "\0".join(map(unmarked, spellings) if is_foreign.any() else spellings)
    lowered = joined.lower().replace(" ", "").split("\0")[: len(spellings)]
    known, places = locate(keys, lexicon().keys)
    classes = known * lexicon().classes[places]
    inflected, places = locate(word_keys(lowered).keys, inflections().keys)
    inflected &= ~np.isin(classes, (WordClass.TIME, WordClass.UNIT, WordClass.NUMBER))
    pos: Bytes = _OF_CLASS[np.where(inflected, inflections().classes[places], classes)]
    pos[is_foreign] = PartOfSpeech.NOUN  # the dictionaries say nothing true of another language's words
    for row in np.flatnonzero((pos == PartOfSpeech.UNLISTED) & ~is_han).tolist():
        if ending := _ENDING.search(lowered[row]):
            pos[row] = PartOfSpeech[ending.lastgroup or ""]
    for row in np.flatnonzero((traits & NUMBER != 0) & ~is_han).tolist():
        if is_quantity(lowered[row]):  # whatever the dictionary says, for which "4" is a preposition
            pos[row] = PartOfSpeech.NUMBER
    for trait, given in (
        (STOP, PartOfSpeech.STOP),
        (PREPOSITION, PartOfSpeech.PREPOSITION),
        (ARTICLE, PartOfSpeech.DETERMINER),
    ):
        pos[(traits & trait != 0) & (traits & STOP != 0)] = given
    for given, listing in _STOP_WORDS.items():
        pos[is_listed(keys, listing) & (traits & STOP != 0) & ~is_foreign] = given
    return pos


def token_pos(ids: Ints, pos: Bytes, keys: Hashes, traits: Ints, is_han: Bools) -> Bytes:
    """Give each token its spelling's part of speech, and correct English ones by rules of context.

    The arguments after `ids` are by spelling, with one row more at the end that stands for a break.
    """
    rows = np.maximum(ids, -1)
    ends_sentence = -ids & (ENDS_SENTENCE | STARTS_DOCUMENT) != 0
    own = np.where(ids < 0, np.uint8(PartOfSpeech.PAUSE) + ends_sentence, pos[rows])
    before, after, english = np.roll(own, 1), np.roll(own, -1), (~is_han & (traits & FOREIGN == 0))[rows]
    subject, to = (np.roll(is_listed(keys, each)[rows], 1) for each in (_BEFORE_VERBS, "to"))
    in_noun_phrase = (
        among(PartOfSpeech.DETERMINER, PartOfSpeech.ADJECTIVE, PartOfSpeech.OF, PartOfSpeech.PREPOSITION)[
            before
        ]
        & ~to
    )
    ends_noun_phrase = (
        NOUNS[before] & among(PartOfSpeech.OF, PartOfSpeech.AUXILIARY, PartOfSpeech.FULL_STOP)[after]
    )
    is_name = (traits & CAPITALISED != 0)[rows] & (traits & (CAPITALISED | STOP) == 0)[np.roll(rows, 1)]
    rules = (
        (
            PartOfSpeech.NOUN,
            PartOfSpeech.VERB,
            subject | (to & (after == PartOfSpeech.DETERMINER)),
        ),  # "we model", "to control the"
        (
            PartOfSpeech.VERB,
            PartOfSpeech.NOUN,
            in_noun_phrase | ends_noun_phrase,
        ),  # "the return", "a tax return of"
        (PartOfSpeech.VERB, PartOfSpeech.NAME, is_name & (before < PartOfSpeech.PAUSE)),  # "met Bill"
        (
            PartOfSpeech.PAST,
            PartOfSpeech.ADJECTIVE,
            NOUNS[after] & ~(NOUNS[before] | subject | (before == PartOfSpeech.AUXILIARY)),
        ),
        (
            PartOfSpeech.VERBAL_NOUN,
            PartOfSpeech.VERB,
            (after == PartOfSpeech.DETERMINER) | (before == PartOfSpeech.AUXILIARY),
        ),  # "using a"
    )
    corrected: Bytes = own.copy()
    for wrong, right, applies in rules:
        corrected[(own == wrong) & applies & english] = right
    return corrected
