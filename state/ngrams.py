"""Exact N-gram counts that can be added to and subtracted from.

The counts form a trie. An edge, keyed by (parent node, word), leads either to a node or, while
its N-gram has occurred only once, just to that place in the token log. Nothing below such an edge
is counted until a second occurrence comes, and then the first is read back from the log. This is
the streaming form of Apriori pruning, and loses nothing.

Tokens are counted a chunk at a time and a length at a time, so that a kernel knows its next few
memory accesses and can wait for them all at once.
"""

from typing import NamedTuple

import numpy as np

from phrasetide.state.arrays import Ints, Longs, with_room
from phrasetide.state.compiled import helper, kernel, prefetch
from phrasetide.state.table import VALUE, empty_table, find, home, put, remove, reserve
from phrasetide.state.tokenlog import POSITIONS, TokenLog
from phrasetide.state.tokens import (
    ARTICLE,
    CAPITALISED,
    CLOSES_QUOTE,
    ENDS_SENTENCE,
    LOWER_CASE,
    OPENS_QUOTE,
    PREPOSITION,
    STARTS_DOCUMENT,
    STOP,
)
from phrasetide.state.vocabulary import TRAITS, VARIANT, WORD

# A node is one row, and one cache line. Node 0 is the root.
PARENT, LAST_WORD, COUNT, DOCUMENTS, FIRST_SPELLING, _LAST_DOCUMENT = range(6)
# The other columns count occurrences by their surroundings.
AFTER_BREAK, BEFORE_BREAK, AFTER_STOP, BEFORE_STOP = range(6, 10)
ENCLOSED = 10
"""With a break or a stop word on both sides."""
QUOTED = 11
AFTER_ARTICLE = 12
AFTER_PREPOSITION = 13
IN_PROSE = 14
"""Inside a sentence and beside a lower-case word, where capitals mean something."""
AS_NAME = 15
"""In prose, with capitals on the first word and the last."""
_COLUMNS = 16

# Entries of `_sizes`.
_EDGES, _RESPELLINGS, _NODES, _TOP, _FREE = range(5)
# Columns of the work lists.
_POSITION, _NODE, _DOCUMENT, _NEXT_WORD = range(4)

_CHUNK = 1 << 13
_AHEAD = 16
_WRAP = POSITIONS - 1


class Frequent(NamedTuple):
    """A copy of the frequent nodes. Row 0 is the root, and PARENT refers to these rows."""

    nodes: Ints
    respellings: Ints
    """Rows of (node, spelling code, count) for the spellings other than a node's first."""


class NgramCounts:
    """The counts of all N-grams of up to `depth` words.

    One that occurs just once has a node only with `keep_singles`.
    """

    def __init__(self, depth: int, *, keep_singles: bool = False) -> None:
        self._depth = depth
        self._keep_singles = keep_singles
        self._edges = empty_table()
        self._respellings = empty_table()
        self._nodes: Ints = np.zeros((1, _COLUMNS), np.int32)
        self._sizes: Longs = np.array([0, 0, 0, 1, 0], np.int64)
        self._work: Ints = np.zeros((2, 2 * _CHUNK + _AHEAD, 4), np.int32)

    def __len__(self) -> int:
        return int(self._sizes[_EDGES])

    @property
    def nbytes(self) -> int:
        return self._edges.nbytes + self._respellings.nbytes + int(self._sizes[_TOP]) * _COLUMNS * 4

    def update(self, log: TokenLog, start: int, stop: int, spellings: Ints, sign: int) -> None:
        """Add (`sign` 1) or subtract (-1) the whole documents between two positions of the log.

        Documents are added in the order of the log, and may be subtracted in any.
        """
        document = 0
        while start < stop:
            if sign > 0:
                self._make_room(min(stop - start, _CHUNK))
            tables = (self._edges, self._respellings, self._nodes, self._sizes, self._work)
            rules = (sign, self._depth, self._keep_singles)
            start, document = _count(log.ring, start, stop, document, spellings, *tables, *rules)

    def frequent(self, min_count: int) -> Frequent:
        nodes = self._nodes[: self._sizes[_TOP]]
        renumbered = np.zeros(len(nodes), np.int32)
        copy = np.empty((_renumber(nodes, min_count, renumbered), _COLUMNS), np.int32)
        respellings = np.empty((self._sizes[_RESPELLINGS], 3), np.int32)
        kept = _copy(nodes, self._respellings, renumbered, copy, respellings)
        return Frequent(copy, respellings[:kept])

    def _make_room(self, tokens: int) -> None:
        most = 2 * tokens * self._depth
        self._edges = reserve(self._edges, int(self._sizes[_EDGES]) + most)
        self._respellings = reserve(self._respellings, int(self._sizes[_RESPELLINGS]) + most)
        self._nodes = with_room(self._nodes, int(self._sizes[_NODES]) + 1 + most)


def variant_bits(length: int) -> int:
    """A spelling code packs the variant of each word into this many bits, the first word highest."""
    return min(6, 31 // length)


_variant_bits = helper(variant_bits)


@helper
def _token(ring: Ints, position: int) -> int:
    return ring[np.uint64(position & (len(ring) - 1))]  # type: ignore[no-any-return]


@helper
def _new_node(nodes: Ints, sizes: Longs, parent: int, word: int) -> int:
    node: int = sizes[_FREE]
    if node:
        sizes[_FREE] = nodes[node, PARENT]
    else:
        node = sizes[_TOP]
        sizes[_TOP] += 1
    sizes[_NODES] += 1
    nodes[node, PARENT] = parent
    nodes[node, LAST_WORD] = word
    return node


@helper
def _free_node(edges: Ints, nodes: Ints, sizes: Longs, node: int) -> None:
    remove(edges, find(edges, nodes[node, PARENT], nodes[node, LAST_WORD]))
    nodes[node, PARENT] = sizes[_FREE]
    sizes[_FREE] = node
    sizes[_NODES] -= 1
    sizes[_EDGES] -= 1


@helper
def _note(work: Ints, row: int, position: int, node: int, document: int) -> int:
    work[row, _POSITION] = position
    work[row, _NODE] = node
    work[row, _DOCUMENT] = document
    return row + 1


@helper
def _descend(
    waiting: Ints,
    size: int,
    arrived: Ints,
    edges: Ints,
    nodes: Ints,
    sizes: Longs,
    sign: int,
    keep_singles: bool,
) -> int:
    """Move each waiting occurrence down one edge, and list in `arrived` those that reach a node."""
    reached = 0
    for row in range(size):
        prefetch(edges, home(edges, waiting[row + _AHEAD, _NODE], waiting[row + _AHEAD, _NEXT_WORD]))
        position, document = waiting[row, _POSITION], waiting[row, _DOCUMENT]
        parent, word = waiting[row, _NODE], waiting[row, _NEXT_WORD]
        slot = find(edges, parent, word)
        target = edges[slot, VALUE]
        if target > 0:
            reached = _note(arrived, reached, position, target, document)
        elif sign < 0:
            remove(edges, slot)
            sizes[_EDGES] -= 1
        elif target == 0 and not keep_singles:
            put(edges, slot, parent, word, ~position)
            sizes[_EDGES] += 1
        else:
            node = _new_node(nodes, sizes, parent, word)
            put(edges, slot, parent, word, node)
            if target == 0:
                sizes[_EDGES] += 1
            else:
                first = ~target
                same_document = (first - document) & _WRAP < (position - document) & _WRAP
                # No document starts at a word, so the position will do as the mark of another.
                reached = _note(arrived, reached, first, node, document if same_document else first)
            reached = _note(arrived, reached, position, node, document)
    return reached


@helper
def _tally_surroundings(
    ring: Ints, position: int, length: int, spellings: Ints, counts: Ints, sign: int
) -> None:
    before, after = _token(ring, position - 1), _token(ring, position + length)
    left_break, right_break = max(-before, 0), max(-after, 0)
    left = spellings[max(before, 0), TRAITS] * (before >= 0)
    right = spellings[max(after, 0), TRAITS] * (after >= 0)
    first = spellings[_token(ring, position), TRAITS]
    last = spellings[_token(ring, position + length - 1), TRAITS]
    in_prose = (left_break & (ENDS_SENTENCE | STARTS_DOCUMENT) == 0) & ((left | right) & LOWER_CASE != 0)
    counts[AFTER_BREAK] += sign * (before < 0)
    counts[BEFORE_BREAK] += sign * (after < 0)
    counts[AFTER_STOP] += sign * (left & STOP != 0)
    counts[BEFORE_STOP] += sign * (right & STOP != 0)
    counts[ENCLOSED] += sign * ((left_break | left & STOP != 0) & (right_break | right & STOP != 0))
    counts[QUOTED] += sign * ((left_break & OPENS_QUOTE != 0) & (right_break & CLOSES_QUOTE != 0))
    counts[AFTER_ARTICLE] += sign * (left & ARTICLE != 0)
    counts[AFTER_PREPOSITION] += sign * (left & PREPOSITION != 0)
    counts[IN_PROSE] += sign * in_prose
    counts[AS_NAME] += sign * (in_prose & (first & last & CAPITALISED != 0))


@helper
def _spelling_code(ring: Ints, position: int, length: int, spellings: Ints, bits: int) -> int:
    code = 0
    for offset in range(length):
        variant = spellings[_token(ring, position + offset), VARIANT]
        code = code << bits | (variant if variant >> bits == 0 else 0)
    return code


@helper
def _tally_respelling(respellings: Ints, sizes: Longs, node: int, code: int, sign: int) -> None:
    slot = find(respellings, node, code)
    before = respellings[slot, VALUE]
    if before + sign == 0:
        remove(respellings, slot)
        sizes[_RESPELLINGS] -= 1
    else:
        put(respellings, slot, node, code, before + sign)
        sizes[_RESPELLINGS] += before == 0


@kernel
def _count(
    ring: Ints,
    start: int,
    stop: int,
    document: int,
    spellings: Ints,
    edges: Ints,
    respellings: Ints,
    nodes: Ints,
    sizes: Longs,
    work: Ints,
    sign: int,
    depth: int,
    keep_singles: bool,
) -> tuple[int, int]:
    """Count the N-grams that start in the next chunk. Returns where to go on, and in which document.

    A document is known by the position of its opening break.
    """
    waiting, arrived = work[0], work[1]
    stop = min(stop, start + _CHUNK)
    size = 0
    for position in range(start, stop):
        token = _token(ring, position)
        if token >= 0:
            waiting[size, _NEXT_WORD] = spellings[token, WORD]
            size = _note(waiting, size, position & _WRAP, 0, document)
        elif -token & STARTS_DOCUMENT:
            document = position & _WRAP

    for length in range(1, depth + 1):
        reached = _descend(waiting, size, arrived, edges, nodes, sizes, sign, keep_singles)
        bits = _variant_bits(length)
        size = 0
        for row in range(reached):
            prefetch(nodes, arrived[row + _AHEAD, _NODE])
            prefetch(ring, arrived[row + _AHEAD, _POSITION] & (len(ring) - 1))
            position, node = arrived[row, _POSITION], arrived[row, _NODE]
            counts = nodes[node]
            code = _spelling_code(ring, position, length, spellings, bits)
            if counts[COUNT] == 0:
                counts[FIRST_SPELLING] = code
            elif code != counts[FIRST_SPELLING]:
                _tally_respelling(respellings, sizes, node, code, sign)
            mark = arrived[row, _DOCUMENT] if sign > 0 else ~arrived[row, _DOCUMENT]
            counts[DOCUMENTS] += sign * (counts[COUNT] == 0 or counts[_LAST_DOCUMENT] != mark)
            counts[_LAST_DOCUMENT] = mark
            counts[COUNT] += sign
            _tally_surroundings(ring, position, length, spellings, counts, sign)
            if counts[COUNT] == 0:
                _free_node(edges, nodes, sizes, node)
            following = _token(ring, position + length)
            waiting[size, _NEXT_WORD] = spellings[max(following, 0), WORD]
            _note(waiting, size, position, node, arrived[row, _DOCUMENT])
            size += following >= 0
    return stop, document


@kernel
def _renumber(nodes: Ints, min_count: int, renumbered: Ints) -> int:
    rows = 1
    for node in range(1, len(nodes)):
        if nodes[node, COUNT] >= min_count:
            renumbered[node] = rows
            rows += 1
    return rows


@kernel
def _copy(nodes: Ints, respellings: Ints, renumbered: Ints, copy: Ints, respellings_copy: Ints) -> int:
    for node in range(len(nodes)):
        row = renumbered[node]
        if row or node == 0:
            for column in range(_COLUMNS):
                copy[row, column] = nodes[node, column]
            copy[row, PARENT] = renumbered[nodes[node, PARENT]]
    kept = 0
    for slot in range(len(respellings)):
        if respellings[slot, VALUE] and renumbered[respellings[slot, 0]]:
            row = renumbered[respellings[slot, 0]]
            put(respellings_copy, kept, row, respellings[slot, 1], respellings[slot, VALUE])
            kept += 1
    return kept
