"""Finds boilerplate that no mark sets off: after a bare space or a comma, or around the title's own words."""

import numpy as np

from phrasetide.support.arrays import Bytes, Chars
from phrasetide.support.jit import helper
from phrasetide.text.boilerplate.names import MAX_NAME, is_name
from phrasetide.text.boilerplate.parts import (
    BACK,
    ECHO,
    MANY,
    MOST,
    NOTHING,
    ON,
    SIGHTINGS,
    Columns,
    Part,
    context_of,
    sight,
)
from phrasetide.text.boilerplate.segments import WORD, blank, measure, next_mark, next_word
from phrasetide.text.characters import HAN, LOWER, MARK, SPACE, UPPER

_MIN_CLAUSE, _MIN_FOOTER, _MIN_ECHO, _MAX_AROUND_ECHO = 4 * WORD, 2 * WORD, 3 * WORD, 12 * WORD
_MAX_NEW = 6
_MAX_TITLE, _ECHO_REACH, _MIN_MATCH = 300, 200, 6
_COMMAS = tuple(map(ord, ",，"))
_LEADING = "a an the of in on at to for with from by as and or over after amid about against into its his her"
"""No headline ends in one of these words, so what follows one is no footer."""
_LEADING_WORDS = np.array([int.from_bytes(word.encode()) for word in _LEADING.split()], np.uint64)
_LOW_BITS = np.uint64(15)
_MIX = np.uint64(0x9E3779B97F4A7C15)


@helper
def run_on(columns: Columns, part: Part, start: int, stop: int, step: int) -> int:
    """Find how far boilerplate reaches into an outermost segment, from the edge where `step` starts. 0 for none."""
    chars, kinds, reach, new = columns.chars, columns.kinds, 0, 0
    for length in range(1, stop - start):
        at = start + length if step > 0 else stop - length
        first, last = (start, at) if step > 0 else (at, stop)
        needed, min_size, before = MOST, _MIN_CLAUSE, NOTHING
        if chars[at] not in _COMMAS:
            if step > 0 or kinds[chars[at]] != UPPER or kinds[chars[at - 1]] != SPACE:
                continue
            before = _word_before(chars, kinds, at)
            if _is_leading(before):
                continue
            needed, min_size = MANY if _is_sentence(chars, kinds, at) else MOST, _MIN_FOOTER
        digest, size = measure(chars, kinds, first, last)
        if size >= min_size:
            context = context_of(columns, part)
            if before:  # a footer follows any word, and the end of a name always the same one
                context = before * _MIX & ~_LOW_BITS | context * _MIX >> np.uint64(60)
            weight, _, share = sight(columns.table, part, digest, step, SIGHTINGS, context)
            is_news = size <= MAX_NAME and is_name(columns, part, first, last, digest, weight)
            reach, new = length if share >= needed and not is_news else reach, new + (weight <= 1)
            if new == _MAX_NEW:
                break
    return reach


@helper
def _word_before(chars: Chars, kinds: Bytes, at: int) -> np.uint64:
    """Pack the last eight characters before the space that precedes `at`, as far as they are of one word."""
    word = NOTHING
    for back in range(8):
        char = chars[at - 2 - back]
        if kinds[char] < HAN:
            break
        word |= np.uint64(char & 255 | 32) << np.uint64(8 * back)
    return word


@helper
def _is_leading(word: np.uint64) -> bool:
    found = False
    for index in range(len(_LEADING_WORDS)):
        found |= _LEADING_WORDS[index] == word
    return found


@helper
def _is_sentence(chars: Chars, kinds: Bytes, at: int) -> bool:
    """Whether the word at `at` is followed by one in lower case, unlike the first word of a name."""
    while kinds[chars[at]] >= MARK:
        at += 1
    return bool(kinds[chars[at]] == SPACE and kinds[chars[at + 1]] == LOWER)


@helper
def blank_echo(columns: Columns, body: Part, title_start: int) -> bool:
    """Blank a last line that is the title again with a few words around it, if many bodies end so."""
    chars, kinds, plain = columns.chars, columns.kinds, columns.plain
    if body.start - title_start > _MAX_TITLE:
        return False
    start, stop = _echo(chars, title_start, body.start, body.stop)
    if 2 * (stop - start) < body.start - title_start or measure(chars, kinds, start, stop)[1] < _MIN_ECHO:
        return False
    line = next_mark(chars, kinds, plain, start - 1, body.start - 1, BACK)[0] + 1
    around = measure(chars, kinds, line, start)[1] + measure(chars, kinds, stop, body.stop)[1]
    # A summary may start with its title and go on, but then it does so after a single space.
    is_summary = next_word(chars, kinds, body.start, line, ON) == line and _goes_on(
        chars, kinds, stop, body.stop
    )
    if (
        around > _MAX_AROUND_ECHO
        or is_summary
        or sight(columns.table, body, NOTHING, ECHO, SIGHTINGS, context_of(columns, body)).share < MANY
    ):
        return False
    blank(chars, line, body.stop)
    return True


@helper
def _goes_on(chars: Chars, kinds: Bytes, at: int, stop: int) -> bool:
    """Whether another word follows `at`, with at most one space between it and the last."""
    following, spaces = next_word(chars, kinds, at, stop, ON), 0
    for between in range(next_word(chars, kinds, at - 1, at - _MIN_MATCH, BACK), following):
        spaces += kinds[chars[between]] == SPACE
    return following < stop and spaces < 2


@helper
def _echo(chars: Chars, title_start: int, body_start: int, stop: int) -> tuple[int, int]:
    """Find the longest stretch near a body's end that is also in its title, a third of the way into that."""
    probe, best = title_start + (body_start - title_start) // 3, (0, 0)
    for at in range(max(body_start, stop - _ECHO_REACH - (body_start - probe)), stop - _MIN_MATCH):
        if chars[at] == chars[probe] and chars[at + 1] == chars[probe + 1]:
            left = right = 0
            while (
                probe + right < body_start and at + right < stop and chars[at + right] == chars[probe + right]
            ):
                right += 1
            while (
                probe - left > title_start
                and at - left > body_start
                and chars[at - left - 1] == chars[probe - left - 1]
            ):
                left += 1
            if left + right > best[1] - best[0]:
                best = (at - left, at + right)
    return best
