"""The stored form of text.

A document is a run of int32 tokens that starts and ends with a break. A token of zero or more is
the id of a spelling. A negative one is a break, which no N-gram crosses: minus the sum of these flags.
The break that opens a document also holds its language. Checkpoints hold tokens and spellings,
so the flags, the languages and the marks keep their values.
"""

from typing import NamedTuple

import numpy as np

from phrasetide.support.arrays import Bytes, Chars, Hashes, Ints, Longs

BREAK = 1
STARTS_DOCUMENT = 2
ENDS_SENTENCE = 4
OPENS_QUOTE = 8
CLOSES_QUOTE = 16
STARTS_QUOTATION = 32
"""The rest of the document is a repost of another."""
LANGUAGE_SHIFT = 6
LANGUAGES = (
    "und en zh ja ko th af ar bg bn br ca cs da de el eo es et eu fa fi fr ga gl gu ha he hi hr hu hy id it ku la "
    "lt lv mr ms nl no pl pt ro ru sk sl so st sv sw tl tr uk ur vi yo zu"
).split()
"""The ISO 639 codes, by the number that stands above the flags. The first means undetermined."""

# A spelling in a language other than English and Chinese ends in a mark, which says how it was read there.
# COMMON_NOUN is for one whose capital is no sign of a name, as in German.
CONTENT_WORD, STOP_WORD, PROPER_NOUN, COMMON_NOUN = range(1, 5)
MARK_BASE = 0xFDD0
"""A mark is stored as this code point plus its number. These are noncharacters, which no word can hold."""
MARKS = "".join(chr(MARK_BASE + mark) for mark in range(CONTENT_WORD, COMMON_NOUN + 1))

# What a spelling is like. These traits are worked out anew at each start, and never stored.
STOP = 1
CAPITALISED = 2
LOWER_CASE = 4
ARTICLE = 8
PREPOSITION = 16
NUMBER = 32
PLURAL = 64
FOREIGN = 128
"""It is of a language other than English and Chinese."""
HOMOGRAPH = 256
"""It is another word than the English or Chinese one with its letters, as the German "die" is."""


class Tokens(NamedTuple):
    """Documents cut into words and breaks, before the words have ids."""

    chars: Chars
    starts: Ints
    """For a word, where it starts in `chars`; for a break, the token itself."""
    ends: Ints
    hashes: Hashes
    bounds: Longs
    """Document i is the tokens from `bounds[i]` up to `bounds[i + 1]`."""
    dropped: Ints
    """For each invisible character that `chars` lacks, the index of the one that followed it."""
    marks: Bytes | None = None
    """Each token's mark or 0, if any has one. A mark is part of the spelling, and so of its hash."""


def document_starts(tokens: Ints) -> Longs:
    """Find where each document opens in a run of stored tokens."""
    return np.flatnonzero((tokens < 0) & (-tokens & STARTS_DOCUMENT != 0))


def document_languages(tokens: Ints) -> list[str]:
    """Give the code of each document's language, from stored tokens or from `Tokens.starts`."""
    return [LANGUAGES[number] for number in (-tokens[document_starts(tokens)] >> LANGUAGE_SHIFT).tolist()]


def unmarked(spelling: str) -> str:
    """Give a spelling as it was written."""
    return spelling.rstrip(MARKS)
