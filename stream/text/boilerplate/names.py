"""Tells a name in the news from a label: it also stands inside sentences, where boilerplate never does.

A short segment is watched from its second sighting on. A filter holds the hashes of the watched ones and of their
first words. It may hold others too, which costs a look-up and changes nothing.
"""

import numpy as np

from phrasetide.support.arrays import Bools
from phrasetide.support.jit import helper
from phrasetide.text.boilerplate.memory import HORIZON, Table, faded, find, salted
from phrasetide.text.boilerplate.parts import NAME, NOTHING, ON, SOME, Columns, Part
from phrasetide.text.boilerplate.segments import WORD, extended, next_word
from phrasetide.text.characters import DIGIT, HAN, LOWER, MARK, SPACE

MAX_NAME = 4 * WORD
_LEAD = 250
_BITS = 16
_SHIFT = np.uint64(64 - _BITS)


def filter_of(table: Table) -> Bools:
    """Make the filter anew. A watched entry keeps its two places in it as its context."""
    watched = np.zeros(1 << _BITS, np.bool_)
    watched[np.ascontiguousarray(table["context"]).view(np.uint16)] = True
    return watched


@helper
def is_name(columns: Columns, part: Part, start: int, stop: int, digest: np.uint64, weight: float) -> bool:
    """Watch a short segment that is common at an edge, and tell whether it is inside sentences a quarter as often."""
    if weight <= 1 or weight < SOME * min(part.stream[2], part.source[2]):
        return False
    tick = part.tick
    first = _next_unit(columns, next_word(columns.chars, columns.kinds, start, stop, ON), NOTHING)[1]
    columns.watched[first >> _SHIFT] = columns.watched[digest >> _SHIFT] = True
    faded(columns.table, salted(NOTHING, NAME), tick)
    entry = columns.table[faded(columns.table, salted(digest, NAME), tick)]
    entry["context"] = first >> _SHIFT << np.uint64(_BITS) | digest >> _SHIFT
    return bool(entry["weight"] - 1 >= max(1.5, weight / 4))


@helper
def note_mentions(columns: Columns, at: int, stop: int, tick: int) -> None:
    """Count the watched segments that another word follows in a document's lead, if any was at an edge of late."""
    chars, kinds, table = columns.chars, columns.kinds, columns.table
    latest = find(table, salted(NOTHING, NAME))
    if latest < 0 or (tick - table[latest]["tick"]) & 0xFFFFFFFF > HORIZON:
        return
    stop = min(stop, at + _LEAD)
    while at < stop:
        kind = kinds[chars[np.uint64(at)]]
        if kind < HAN or kind == LOWER or (kind > HAN and kinds[chars[at - 1]] >= MARK):
            at += 1
            continue
        end, digest, size, at = at, NOTHING, 0, at + 1
        while size < MAX_NAME:
            is_han = kinds[chars[end]] == HAN
            end, digest = _next_unit(columns, end, digest)
            end += not is_han and kinds[chars[end]] == SPACE
            is_watched = columns.watched[digest >> _SHIFT]
            if kinds[chars[end]] < HAN or not (size or is_watched):
                break
            size += 1 if is_han else WORD
            if is_watched and digest and find(table, salted(digest, NAME)) >= 0:
                table[faded(table, salted(digest, NAME), tick)]["weight"] += 1


@helper
def _next_unit(columns: Columns, at: int, digest: np.uint64) -> tuple[int, np.uint64]:
    """Add the word or the Chinese character at `at` to a hash, as `measure` would. Also returns where it ends."""
    chars, kinds = columns.chars, columns.kinds
    if kinds[chars[at]] == HAN:
        return at + 1, extended(digest, chars[at])
    while kinds[chars[at]] >= MARK:
        digest = digest if kinds[chars[at]] == DIGIT else extended(digest, chars[at])
        at += 1
    return at, digest
