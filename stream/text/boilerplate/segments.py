"""Cuts a text into segments: the stretches between the marks that set a label, a sentence or a footer apart.

Only kernels call these. They read a few characters around `at` with no check, so the text needs NULs on both sides.
"""

import numpy as np

from phrasetide.support.arrays import Bytes, Chars
from phrasetide.support.jit import helper
from phrasetide.text.characters import DIGIT, HAN, INVISIBLE, LETTER, LOWER, MARK, NEWLINE, SPACE, UPPER
from phrasetide.text.word_rules import is_hangul

# The kinds of mark. NO_MARK is also what the edge of a title or a body has.
NO_MARK, COLON, OPENING, PAUSE, CLOSING, BAR = range(6)
"""A PAUSE ends a sentence or a line. OPENING and CLOSING are brackets, and a BAR is a bar or a dash."""
WORD = 2
"""Sizes are measured in half words: a Chinese character is one, and any other word two."""

_DOT, _SLASH, _HYPHEN, _COLON, _HASH, _AT, _TITLE_QUOTE, _HAN_BAR, _T = map(ord, "./-:#@《丨T")
_SENTENCE_END, _DASH, _JOINT = range(6, 9)
_FIRST_HAN = 0x3007
_MIX = np.uint64(0x9FB21C651E98DF25)


def _mark_table() -> Bytes:
    table = np.zeros(0x3020, np.uint8)
    for chars, kind in (
        (":", COLON),
        ("。…\u2029", PAUSE),
        ("([【", OPENING),
        (")]】", CLOSING),
        ("|—―»©", BAR),
        (".!?", _SENTENCE_END),
        ("-–·/~", _DASH),
        ("_", _JOINT),
    ):
        table[[ord(char) for char in chars]] = kind
    return table


_MARKS = _mark_table()


@helper
def _ends_abbreviation(chars: Chars, kinds: Bytes, at: int) -> bool:
    """Whether the word before a dot is short, and has a capital or a dot before it, as "Mr" and "U.S" do."""
    start = at
    while at - start < 4 and kinds[chars[start - 1]] >= LETTER:
        start -= 1
    return bool(0 < at - start < 4 and (kinds[chars[start]] == UPPER or chars[start - 1] == _DOT))


@helper
def mark_at(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> int:
    """Tell which kind of mark a character that is no part of a word makes, if any."""
    kind, before, after = kinds[chars[at]], kinds[chars[at - 1]], kinds[chars[at + 1]]
    if kind == SPACE:  # Chinese has spaces between clauses, and around a number or a foreign word
        return (
            PAUSE
            if before == HAN
            and HAN in (after, kinds[chars[at + 2]])
            and after != DIGIT
            and not is_hangul(chars[at - 1])
            else NO_MARK
        )
    if kind == NEWLINE:  # a line that was only wrapped goes on in lower case
        return NO_MARK if after == LOWER else PAUSE
    symbol = plain[chars[at]]
    mark: int = _MARKS[symbol] if symbol < len(_MARKS) else NO_MARK
    if mark == COLON:
        return NO_MARK if before == DIGIT and after == DIGIT else COLON
    if mark == _SENTENCE_END:
        if symbol != _DOT or _DOT in (chars[at - 1], chars[at + 1]):
            return PAUSE if after < MARK else NO_MARK
        return PAUSE if after < MARK and not _ends_abbreviation(chars, kinds, at) else NO_MARK
    if mark == _DASH:
        is_spaced = before in (SPACE, INVISIBLE) and after in (SPACE, NEWLINE, INVISIBLE)
        is_doubled = symbol == _HYPHEN and _HYPHEN in (chars[at - 1], chars[at + 1])
        return BAR if is_spaced or is_doubled or (symbol == _HYPHEN and before == after == HAN) else NO_MARK
    if mark == _JOINT:
        return BAR if before == HAN else NO_MARK
    return mark


@helper
def next_word(chars: Chars, kinds: Bytes, at: int, limit: int, step: int) -> int:
    """Go from `at` towards `limit` to the first character of a word, or to `limit` if there is none."""
    while at != limit and (kinds[chars[np.uint64(at)]] < HAN or chars[at] == _HAN_BAR):
        at += step
    return at


@helper
def next_mark(chars: Chars, kinds: Bytes, plain: Chars, at: int, limit: int, step: int) -> tuple[int, int]:
    """Go from `at` towards `limit` to the first mark. Returns its place and its kind, or `limit` and NO_MARK."""
    while at != limit:
        kind = kinds[chars[np.uint64(at)]]
        if chars[np.uint64(at)] == _HAN_BAR:
            return at, BAR
        # One branch, which the spaces of English never take.
        if (kind < HAN) & ((kind != SPACE) | (chars[np.uint64(at - 1)] >= _FIRST_HAN)):
            mark = mark_at(chars, kinds, plain, at)
            if mark:
                return at, mark
        at += step
    return at, NO_MARK


@helper
def extended(digest: np.uint64, char: np.uint32) -> np.uint64:
    """Add a letter to a hash, in which the case of ASCII does not matter."""
    return (digest + np.uint64(char | 32)) * _MIX


@helper
def measure(chars: Chars, kinds: Bytes, start: int, stop: int) -> tuple[np.uint64, int]:
    """Hash the letters of a stretch, whatever numbers it has, and measure it in half words."""
    digest, size, was_letter = np.uint64(0), 0, False
    for at in range(start, stop):
        char = chars[np.uint64(at)]
        kind = kinds[char]
        is_letter = (kind >= MARK) & (kind != DIGIT)
        size += (kind == HAN) + WORD * (is_letter & (not was_letter))
        was_letter = is_letter
        mixed = extended(digest, char)
        digest = mixed if is_letter | (kind == HAN) else digest
    return digest, size


@helper
def sketch(chars: Chars, kinds: Bytes, start: int, stop: int, salt: int) -> np.uint64:
    """Flip one of 64 bits for each word, so that texts differ in about as many bits as they do in words."""
    bits, digest = np.uint64(0), np.uint64(0)
    for at in range(start, stop + (start < stop)):
        char = chars[np.uint64(at)]
        kind = kinds[char]
        ends_word = np.uint64((digest != 0) & (kind <= HAN))
        bits ^= ends_word << ((digest + np.uint64(salt)) * _MIX >> np.uint64(58))
        kept = digest * np.uint64(kind > HAN)
        digest = kept if kind == DIGIT else (kept * np.uint64(31) + np.uint64(char)) * np.uint64(kind >= HAN)
    return bits


@helper
def is_a_reference(chars: Chars, start: int, stop: int, is_short: bool) -> bool:
    """Whether a stretch marks a repost, or `is_short` and has a hashtag or a quoted title. Those are never blanked."""
    for at in range(start - 2, stop):
        is_repost = chars[at] == _AT and (
            chars[at - 1] == _SLASH or (chars[at - 1] == 32 and chars[at - 2] == _T)
        )
        if is_repost or (is_short and chars[at] in (_HASH, _TITLE_QUOTE)):
            return True
    return False


@helper
def blank(chars: Chars, start: int, stop: int) -> None:
    """Put a break and spaces in place of a stretch. An address's "https://" stays, by which its rest is known."""
    if chars[stop] == _COLON and chars[stop + 1] == _SLASH:
        while stop > start and 32 < chars[stop - 1] < 127:
            stop -= 1
    if chars[start] == _SLASH and chars[start - 1] == _COLON:
        start += 2
    for at in range(start, stop):
        chars[at] = 32 if at > start else 0x2029
