"""The rules that say where a word, a URL, a handle or a sticker starts and ends. `docs/text.md` lists them.

Only kernels call them. They read around `at` with no check of bounds, so the text needs NULs on both sides.
"""

import numpy as np

from phrasetide.support.arrays import Bytes, Chars, Longs
from phrasetide.support.jit import helper
from phrasetide.text.characters import (
    DIGIT,
    HAN,
    LETTER,
    LOWER,
    MARK,
    NEWLINE,
    SPACE,
    SYMBOL,
    UPPER,
)

MAX_WORD_CHARACTERS = 64
_MAX_HANDLE_CHARACTERS = 30
_MAX_STICKER_CHARACTERS = 8

_DOT, _COMMA, _COLON, _SLASH, _HYPHEN, _APOSTROPHE, _AMPERSAND, _UNDERSCORE = map(ord, ".,:/-'&_")
_PLUS, _HASH, _PERCENT, _AT, _EQUALS, _CLOSE_BRACKET, _NAME_DOT, _BLANK, _S = map(ord, "+#%@=]· s")


def _packed(words: str) -> Longs:
    """Pack each short ASCII word into an integer, which a kernel can compare."""
    return np.array([int.from_bytes(word.encode(), "big") for word in words.split()], np.int64)


_TITLES = _packed("Mr Mrs Ms Dr St Mt Ft Prof Gen Gov Sen Rep Rev Lt Col Sgt Capt vs")
_DOMAINS = _packed("com org net edu gov cn io ly co me be gl tv uk de fr jp ru us info app dev")
_WWW, _RT, _NET = _packed("www RT net").tolist()
_CURRENCIES = np.array([ord(char) for char in "$£€¥"], np.int64)


@helper
def _short_word(chars: Chars, start: int, stop: int) -> int:
    """Pack a word of up to four ASCII characters as `_packed` does. Any other gives 0."""
    if stop - start > 4:
        return 0
    value = 0
    for index in range(start, stop):
        if chars[index] > 127:
            return 0
        value = value << 8 | chars[index]
    return value


@helper
def _among(value: int, values: Longs) -> bool:
    found = False
    for index in range(len(values)):
        found |= values[index] == value
    return found


@helper
def _joins(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> bool:
    """Tell whether the symbol at `at`, between two word characters, is part of the word."""
    symbol, before, after = plain[chars[at]], kinds[chars[at - 1]], kinds[chars[at + 1]]
    if symbol in (_HYPHEN, _AMPERSAND, _UNDERSCORE, _NAME_DOT):
        return True
    if symbol == _APOSTROPHE:
        return not _is_possessive(chars, kinds, plain, at)
    if symbol == _DOT:  # "Node.js" and "U.S", but not "prices fell.Banks rose"
        return not (after == UPPER and kinds[chars[at + 2]] != UPPER and kinds[chars[at - 2]] >= MARK)
    if symbol == _SLASH:  # "TCP/IP" and "24/7", but not "rail/bus"
        return bool(before >= UPPER and after >= UPPER and kinds[chars[at + 2]] != LOWER)
    return bool(symbol in (_COMMA, _COLON) and before == DIGIT and after == DIGIT)


@helper
def _is_possessive(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> bool:
    return bool(plain[chars[at]] == _APOSTROPHE and chars[at + 1] | 32 == _S and kinds[chars[at + 2]] < MARK)


@helper
def word_end(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> tuple[int, int]:
    """Find where the word that runs through `at` ends, and where the part after its last dot starts."""
    after_dot = 0
    while True:
        while kinds[chars[np.uint64(at)]] >= MARK:
            at += 1
        if kinds[chars[at]] != SYMBOL or chars[at] == 0 or kinds[chars[at + 1]] < LETTER:
            return at, after_dot
        if starts_address(chars, kinds, at, after_dot) or not _joins(chars, kinds, plain, at):
            return at, after_dot
        at += 1
        after_dot = at if chars[at - 1] == _DOT else after_dot


@helper
def starts_address(chars: Chars, kinds: Bytes, at: int, after_dot: int) -> bool:
    """Tell whether the word that ends at `at` is a URL's scheme or its host."""
    if chars[at] == _COLON:
        return bool(chars[at + 1] == _SLASH and chars[at + 2] == _SLASH and kinds[chars[at - 1]] != DIGIT)
    return bool(chars[at] == _SLASH and after_dot > 0 and _among(_short_word(chars, after_dot, at), _DOMAINS))


@helper
def address_end(chars: Chars, kinds: Bytes, at: int) -> int:
    """Find the end of a URL. Chinese ends one with no space, unless it is a value or part of a deep path."""
    slashes = 0
    while True:
        char, before = chars[at], chars[at - 1]
        inside = kinds[before] == HAN or before == _EQUALS or (before == _SLASH and slashes > 1)
        if not (32 < char < 127 or kinds[char] >= MARK or (kinds[char] == HAN and inside)):
            return at
        slashes += char == _SLASH and before != _SLASH and before != _COLON
        at += 1


@helper
def suffix_end(chars: Chars, kinds: Bytes, plain: Chars, start: int, at: int, in_topic: bool) -> int:
    """Find the end of a word with its "++", "#", "%" or abbreviating dot."""
    symbol, last = plain[chars[at]], kinds[chars[at - 1]]
    if symbol == _PLUS and plain[chars[at + 1]] == _PLUS:
        return word_end(chars, kinds, plain, at + 2)[0] if kinds[chars[at + 2]] == DIGIT else at + 2
    if symbol == _PLUS:
        return at + int(kinds[chars[at + 1]] < MARK)
    if symbol == _HASH:
        return at + (at - start == 1 and last != DIGIT and not in_topic)
    if symbol == _PERCENT:
        return at + int(last == DIGIT)
    if symbol != _DOT or chars[at + 1] == _DOT:
        return at
    if at - start >= 3 and chars[at - 2] == _DOT and last != DIGIT and kinds[chars[at - 3]] != DIGIT:
        return at + 1
    return at + (_is_initial(chars, kinds, start, at) or _among(_short_word(chars, start, at), _TITLES))


@helper
def _is_initial(chars: Chars, kinds: Bytes, start: int, at: int) -> bool:
    """Tell whether a letter is an initial, as in "John F. Kennedy" but not "take vitamin C. Doctors agree"."""
    if at - start != 1 or kinds[chars[start]] != UPPER or not SPACE <= kinds[chars[at + 1]] <= NEWLINE:
        return False
    previous = start - 1
    while kinds[chars[previous - 1]] >= MARK and start - previous < MAX_WORD_CHARACTERS:
        previous -= 1
    return bool(kinds[chars[at + 2]] == UPPER and kinds[chars[previous]] != LOWER)


@helper
def starts_word(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> bool:
    """Tell whether a symbol is the first character of a word, as in ".NET", "$5", "'s" and a spaced "&"."""
    symbol, before, after = plain[chars[at]], kinds[chars[at - 1]], kinds[chars[at + 1]]
    if symbol == _APOSTROPHE:
        return bool((before >= MARK or chars[at - 1] == _DOT) and _is_possessive(chars, kinds, plain, at))
    if symbol == _AMPERSAND:
        return bool(before == SPACE and SPACE <= after <= NEWLINE)
    if symbol == _DOT:
        is_net = _short_word(chars, at + 1, at + 4) | 0x202020 == _NET and kinds[chars[at + 4]] < MARK
        return bool(is_net and before < MARK and chars[at - 1] != _DOT)
    return bool(after == DIGIT and _among(symbol, _CURRENCIES))


@helper
def handle_end(chars: Chars, kinds: Bytes, at: int) -> int:
    """Find the end of the name that follows an "@" at `at`."""
    stop = at + 1
    while stop - at <= _MAX_HANDLE_CHARACTERS:
        inner = chars[stop] in (_UNDERSCORE, _HYPHEN) or (
            chars[stop] == _DOT and kinds[chars[stop + 1]] == LOWER
        )
        if kinds[chars[stop]] < HAN and not inner:
            break
        stop += 1
    return stop


@helper
def sticker_end(chars: Chars, kinds: Bytes, at: int) -> int:
    """Find the end of a sticker such as "[加油]" or "[doge]" that opens at `at`, or else of just the bracket."""
    stop = at + 1
    while HAN <= kinds[chars[stop]] <= LOWER and stop - at <= _MAX_STICKER_CHARACTERS:
        stop += 1
    return stop + 1 if chars[stop] == _CLOSE_BRACKET else at + 1


@helper
def is_retweet_mark(chars: Chars, start: int, stop: int) -> bool:
    """Tell whether a word is an "RT" that opens the text, or that a colon or a handle follows."""
    if stop - start != 2 or _short_word(chars, start, stop) != _RT:
        return False
    following = stop + 1 if chars[stop] == _BLANK else stop
    return bool(chars[start - 1] == 0 or chars[following] in (_COLON, _AT))


@helper
def han_end(chars: Chars, kinds: Bytes, plain: Chars, at: int) -> int:
    """Find the end of a run of Chinese, which may hold the middle dot of a foreign name."""
    while True:
        while kinds[chars[np.uint64(at)]] == HAN:
            at += 1
        if plain[chars[at]] != _NAME_DOT or kinds[chars[at + 1]] != HAN:
            return at
        at += 1


@helper
def starts_www(chars: Chars, start: int) -> bool:
    return bool(chars[start + 3] == _DOT and _short_word(chars, start, start + 3) | 0x202020 == _WWW)


@helper
def is_hangul(char: int) -> bool:
    return 0xAC00 <= char <= 0xD7A3 or 0x1100 <= char <= 0x11FF


@helper
def is_katakana(char: int) -> bool:
    return 0x30A1 <= char <= 0x30FC
