"""Exact N-gram counts that can be added to and subtracted from. `counting.py` holds the kernel."""

from typing import NamedTuple

import numpy as np

from phrasetide.state.arrays import Ints, Longs, with_room
from phrasetide.state.compiled import helper, kernel, prefetch
from phrasetide.state.counting import (
    CHUNK,
    EDGES,
    LONGEST_CHAIN,
    NODES,
    RESPELLINGS,
    TOP,
    Rules,
    Trie,
    Work,
    count_chunk,
    work_lists,
)
from phrasetide.state.nodes import COLUMNS, COUNT, PARENT, increments
from phrasetide.state.table import MAX_LOAD, VALUE, empty_table, find, home, put, remove, reserve
from phrasetide.state.tokenlog import TokenLog


class Frequent(NamedTuple):
    """A copy of the frequent nodes. Row 0 is the root, and PARENT refers to these rows."""

    nodes: Ints
    respellings: Ints
    """Rows of (node, spelling code, count) for the spellings other than a node's first."""
    variant_bits: int
    """A spelling code packs the variant of each word into this many bits, the first word highest."""


class NgramCounts:
    """The counts of all N-grams of up to `depth` words, and of the spellings of all but the longest."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._variant_bits = min(6, 31 // max(depth - 1, 1))
        self._edges = empty_table()
        self._nodes: Ints = np.zeros((1, COLUMNS), np.int32)
        self._sizes: Longs = np.zeros(5, np.int64)
        self._sizes[TOP] = 1
        self._respellings = empty_table()
        self._work = work_lists(depth)

    def __len__(self) -> int:
        return int(self._sizes[EDGES])

    @property
    def nbytes(self) -> int:
        return self._edges.nbytes + self._respellings.nbytes + int(self._sizes[TOP]) * COLUMNS * 4

    def add(self, log: TokenLog, start: int, stop: int, spellings: Ints, floor: int) -> None:
        """Count whole documents, in the order of the log.

        N-grams rarer than `floor` are kept but cannot be read. It may rise from call to call, but never fall.
        """
        self._update(log, start, stop, spellings, 1, min(floor, LONGEST_CHAIN + 1))

    def subtract(self, log: TokenLog, start: int, stop: int, spellings: Ints) -> None:
        """Take back the whole documents between two positions of the log, in any order."""
        self._update(log, start, stop, spellings, -1, 0)

    def frequent(self, min_count: int) -> Frequent:
        nodes = self._nodes[: self._sizes[TOP]]
        renumbered = np.zeros(len(nodes), np.int32)
        copy = np.empty((_renumber(nodes, min_count, renumbered), COLUMNS), np.int32)
        respellings = np.empty((self._sizes[RESPELLINGS], 3), np.int32)
        kept = _copy(nodes, self._respellings, renumbered, copy, respellings)
        return Frequent(copy, respellings[:kept], self._variant_bits)

    def _update(self, log: TokenLog, start: int, stop: int, spellings: Ints, sign: int, burst: int) -> None:
        sizes, document, respelt = self._sizes, 0, 0
        while start < stop or respelt:
            tokens = min(stop - start, CHUNK) * (sign > 0)
            self._edges = reserve(self._edges, len(self) + tokens * (burst + self._depth))
            self._nodes = with_room(self._nodes, int(sizes[NODES]) + 1 + tokens * self._depth)
            self._respellings = reserve(self._respellings, int(sizes[RESPELLINGS]) + respelt)
            trie = Trie(self._edges, self._nodes, self._nodes.view(np.int64), sizes, log.ring, spellings)
            rules = Rules(sign, burst, self._depth, self._variant_bits)
            tables = (trie, self._respellings, increments(), self._work)
            start, document, respelt = _count(*tables, rules, start, stop, document, respelt)


@kernel
def _count(
    trie: Trie,
    respellings: Ints,
    increments: Longs,
    work: Work,
    rules: Rules,
    start: int,
    stop: int,
    document: int,
    respelt: int,
) -> tuple[int, int, int]:
    """Count chunks until a table needs room. Each return to Python may mean a wait for the GIL."""
    sizes = trie.sizes
    while sizes[RESPELLINGS] + respelt <= len(respellings) * MAX_LOAD:
        sizes[RESPELLINGS] += _tally_respellings(respellings, work.respelt[:respelt], rules.sign)
        tokens = min(stop - start, CHUNK) * (rules.sign > 0)
        edges_fit = sizes[EDGES] + tokens * (rules.burst + rules.depth) <= len(trie.edges) * MAX_LOAD
        if start == stop or not edges_fit or sizes[NODES] + 1 + tokens * rules.depth > len(trie.nodes):
            return start, document, 0
        chunk_stop = min(stop, start + CHUNK)
        document, respelt = count_chunk(trie, increments, work, rules, start, chunk_stop, document)
        start = chunk_stop
    return start, document, respelt


@helper
def _tally_respellings(respellings: Ints, found: Ints, sign: int) -> int:
    """Returns by how many entries the table has grown."""
    grown = 0
    for row in range(len(found)):
        ahead = min(row + 16, len(found) - 1)
        prefetch(respellings, home(respellings, found[ahead, 0], found[ahead, 1]))
        slot = find(respellings, found[row, 0], found[row, 1])
        before = respellings[slot, VALUE]
        if before + sign == 0:
            remove(respellings, slot)
            grown -= 1
        else:
            put(respellings, slot, found[row, 0], found[row, 1], before + sign)
            grown += before == 0
    return grown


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
            for column in range(COLUMNS):
                copy[row, column] = nodes[node, column]
            copy[row, PARENT] = renumbered[nodes[node, PARENT]]
    kept = 0
    for slot in range(len(respellings)):
        if respellings[slot, VALUE] and renumbered[respellings[slot, 0]]:
            row = renumbered[respellings[slot, 0]]
            put(respellings_copy, kept, row, respellings[slot, 1], respellings[slot, VALUE])
            kept += 1
    return kept
