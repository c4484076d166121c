"""The tokenizer's two kernels: one drops invisible characters, and the other cuts text into words and breaks.

A run of Chinese, Japanese, Korean or Thai leaves here as one token, for a segmenter to cut.
"""

import numpy as np

from phrasetide.state.log.tokens import (
    BREAK,
    CLOSES_QUOTE,
    ENDS_SENTENCE,
    OPENS_QUOTE,
    STARTS_DOCUMENT,
    STARTS_QUOTATION,
)
from phrasetide.support.arrays import Bytes, Chars, Ints, Longs
from phrasetide.support.jit import helper, kernel
from phrasetide.text.characters import (
    EMOJI_TAIL,
    HAN,
    LETTER,
    LOWER,
    NEWLINE,
    SPACE,
    SYMBOL,
)
from phrasetide.text.word_rules import (
    MAX_WORD_CHARACTERS,
    address_end,
    han_end,
    handle_end,
    is_hangul,
    is_katakana,
    is_retweet_mark,
    starts_address,
    starts_word,
    starts_www,
    sticker_end,
    suffix_end,
    word_end,
)

MARGIN = 8
"""The number of NULs before and after the text, so that a rule can look around without checking bounds."""

_WRAPPED_WIDTH = (60, 82)

_SLASH, _HASH, _AT, _OPEN_BRACKET, _LINE_FEED, _RETURN, _BLANK, _BAR = map(ord, "/#@[\n\r |")


def _flag_table() -> Bytes:
    """Build the table from a punctuation mark to the flags that it gives its break."""
    table = np.zeros(0x3020, np.uint8)
    roles = (
        (".!?:|。…؟۔։।॥\u2029", ENDS_SENTENCE),
        ("\"'`#“‘„«《〈「『【", OPENS_QUOTE),
        ("\"'#”»》〉」』】", CLOSES_QUOTE),
    )
    for chars, flag in roles:
        table[[ord(char) for char in chars]] |= flag
    return table


_FLAGS = _flag_table()
_REPLY = tuple(map(ord, "回复"))


@kernel
def compact(raw: Chars, kinds: Bytes, chars: Chars, dropped: Ints) -> tuple[int, int]:
    """Copy `raw` without what a reader does not see. Returns the new end and the number left out.

    `dropped` lists, for each character left out, the index in `chars` of the one that follows it.
    """
    at = line_start = MARGIN
    left_out = 0
    for index in range(len(raw)):
        char = raw[index]
        kind = kinds[char]
        if kind >= HAN or kind <= SPACE:
            chars[np.uint64(at)] = char
            at += 1
            line_start = line_start if char else at
            continue
        following = raw[min(index + 1, len(raw) - 1)]
        if kind == NEWLINE and (char != _RETURN or following != _LINE_FEED):
            wraps = kinds[following] == HAN and not is_hangul(following)
            wraps = wraps and _ends_full_chinese_line(chars, kinds, line_start, at)
            line_start = at + (not wraps)
            if not wraps:
                chars[at] = _LINE_FEED
                at += 1
                continue
        elif kind == EMOJI_TAIL and kinds[chars[at - 1]] >= HAN:
            chars[at - 1] = _BAR  # the digit of a keycap is part of the emoji
        dropped[left_out] = at
        left_out += 1
    return at, left_out


@helper
def _ends_full_chinese_line(chars: Chars, kinds: Bytes, start: int, stop: int) -> bool:
    """Tell whether a line ends in Chinese and is as wide as hard-wrapped text, so that its end is no break."""
    if kinds[chars[stop - 1]] != HAN or stop - start > _WRAPPED_WIDTH[1]:
        return False
    width = 0
    for index in range(start, stop):
        width += 2 if chars[index] >= 0x2E80 else 1
    return _WRAPPED_WIDTH[0] <= width <= _WRAPPED_WIDTH[1]


@kernel
def scan(
    chars: Chars, stop: int, kinds: Bytes, plain: Chars, starts: Ints, ends: Ints, bounds: Longs
) -> tuple[int, bool]:
    """Cut `chars[MARGIN:stop]`, where a NUL ends each document, into tokens.

    Returns how many there are, and whether any needs a segmenter.
    """
    at, count, documents = MARGIN, 0, 0
    pending = BREAK | STARTS_DOCUMENT
    in_topic = any_han = after_han = False
    while at < stop:
        char = chars[np.uint64(at)]
        kind = kinds[char]
        if kind == SPACE:
            at += 1
            continue
        start = at
        if kind >= LETTER or (kind == SYMBOL and starts_word(chars, kinds, plain, at)):
            at, after_dot = word_end(chars, kinds, plain, at + 1)
            retweet = is_retweet_mark(chars, start, at)
            skip = retweet or at - start > MAX_WORD_CHARACTERS
            if kinds[chars[at]] == SYMBOL or after_dot:
                if starts_address(chars, kinds, at, after_dot) or (starts_www(chars, start) and after_dot):
                    at, skip = address_end(chars, kinds, at), True
                elif chars[at] == _AT and kinds[chars[at + 1]] >= LOWER and not skip:  # an e-mail address
                    domain_end, has_dot = word_end(chars, kinds, plain, at + 1)
                    at, skip = (domain_end, True) if has_dot else (at, False)
                else:
                    at = suffix_end(chars, kinds, plain, start, at, in_topic)
                    skip |= at - start > MAX_WORD_CHARACTERS
            if skip:
                pending |= BREAK | STARTS_QUOTATION * retweet
                continue
            after_han = False
        elif kind == HAN:
            at = han_end(chars, kinds, plain, at)
            if at - start == 2 and chars[at] == _AT and (plain[char], plain[chars[start + 1]]) == _REPLY:
                continue
            # Chinese puts no spaces between words, so a space parts clauses. Korean does, and katakana may.
            is_spaced = is_hangul(char) or (is_katakana(char) and is_katakana(chars[start - 2]))
            pending |= BREAK if after_han and not is_spaced else 0
            any_han = after_han = True
        elif kind == NEWLINE:
            at += 1
            while kinds[chars[at]] == SPACE:
                at += 1
            if kinds[chars[at]] == NEWLINE or after_han:
                pending |= BREAK | ENDS_SENTENCE
            in_topic = False
            continue
        elif char == 0:
            if pending & STARTS_DOCUMENT:
                starts[count] = -pending
                count += 1
            starts[count] = -(pending & ~STARTS_DOCUMENT | BREAK)
            count += 1
            documents += 1
            bounds[documents] = count
            pending, in_topic, after_han = BREAK | STARTS_DOCUMENT, False, False
            at += 1
            continue
        else:
            symbol = plain[char]
            flags = _FLAGS[symbol] if symbol < len(_FLAGS) else 0
            # A quote closes right after a word, or after its comma, and opens right before one.
            flags &= ~(CLOSES_QUOTE if kinds[chars[at - 1]] == SPACE else 0)
            flags &= ~(OPENS_QUOTE if kinds[chars[at + 1]] < HAN else 0)
            pending |= BREAK | flags
            if symbol == _HASH:
                in_topic = not in_topic and kinds[chars[at + 1]] == HAN
            if symbol == _AT:
                slash = at - 1 - (chars[at - 1] == _BLANK)
                pending |= STARTS_QUOTATION * (plain[chars[slash]] == plain[chars[slash - 1]] == _SLASH)
                at = handle_end(chars, kinds, at)
            else:
                at = sticker_end(chars, kinds, at) if char == _OPEN_BRACKET else at + 1
            continue
        starts[count] = -pending
        count += pending != 0
        starts[count], ends[count] = start, at
        count += 1
        pending = 0
    return count, any_han
