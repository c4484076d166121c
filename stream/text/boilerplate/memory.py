"""Remembers how often each segment has stood at an edge of a source's documents, in a table of a fixed size.

The table holds hashes and no text. Where it is full, what was seen least and longest ago gives way.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phrasetide.support.jit import helper

Table = NDArray[Any]

HORIZON = 1000
"""A sighting weighs 1/e as much once its source has had so many more documents."""
_ENTRY = np.dtype(
    [
        ("context", "<u8"),  # the sketch of the last document that had the segment
        ("key", "<u4"),
        ("tick", "<u4"),  # when that was, among the documents of all sources
        ("weight", "<f4"),
        ("place", "<u2"),  # and among those of its own
        ("row", "<u2"),
        ("is_varied", "u1"),  # whether two of its documents in a row have been unrelated
        ("streak", "u1"),  # how many documents in a row have had it, up to _HABIT
    ]
)
_MAX_DIFFERENCE = 4
"""Two documents whose sketches differ in no more bits are one text with a word or two changed."""
_HABIT, _YOUNG = 20, 150
"""A segment is its source's habit if it came among the first `_YOUNG` documents, or has been in `_HABIT` in a row."""
_ROWS, _WAYS = 1 << 14, 4
_STALE = 20_000
"""An entry that has not been seen for so many documents is worth half as much to keep."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


def to_bytes(table: Table) -> bytes:
    """Pack the rows that are in use."""
    return bytes(table[table["key"] != 0].tobytes())


def from_bytes(data: bytes) -> Table:
    """Unpack a table. Any bytes make one that is safe to use, and no bytes an empty one."""
    table, rows = np.zeros(_ROWS, _ENTRY), np.frombuffer(data, _ENTRY, len(data) // _ENTRY.itemsize)
    table[rows["row"] % _ROWS] = rows
    table["row"] = np.arange(_ROWS)
    return table


@helper
def salted(digest: np.uint64, salt: int) -> np.uint64:
    mixed = (digest ^ (digest >> np.uint64(32)) ^ np.uint64(salt)) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


@helper
def note_document(table: Table, key: np.uint64, tick: int) -> tuple[int, float]:
    """Count one more document of a source. Returns its place among them, and the weight of them all."""
    entry = table[_row(table, key, tick)]
    entry["place"] += 1
    entry["weight"], entry["tick"] = entry["weight"] * math.exp(-1 / HORIZON) + 1, tick
    return entry["place"], entry["weight"]


@helper
def note_sighting(
    table: Table, key: np.uint64, tick: int, place: int, documents: float, context: np.uint64
) -> tuple[float, bool]:
    """Count a segment in the document at `place`, unless that repeats the last.

    Returns its weight, but at most 2 while its documents are all much alike, and whether it is a habit.
    """
    entry = table[_row(table, key, tick)]
    if entry["weight"] == 0:
        entry["weight"], entry["is_varied"] = 1, 0
        entry["streak"] = _HABIT if documents < _YOUNG else 1
    elif entry["place"] != place:
        if entry["streak"] < _HABIT:
            entry["streak"] = entry["streak"] + 1 if (place - entry["place"]) & 0xFFFF == 1 else 1
        entry["weight"] *= math.exp(-((place - entry["place"]) & 0xFFFF) / HORIZON)
        difference = entry["context"] ^ context
        entry["weight"] += difference != 0
        for _ in range(_MAX_DIFFERENCE):
            difference &= difference - np.uint64(1)
        entry["is_varied"] |= difference != 0
    entry["place"], entry["context"], entry["tick"] = place, context, tick
    weight: float = entry["weight"]
    return weight if entry["is_varied"] else min(weight, 2.0), entry["streak"] == _HABIT


@helper
def faded(table: Table, key: np.uint64, tick: int) -> int:
    """Bring up to `tick` an entry that counts in the documents of all sources, and return its row. It starts at 1."""
    row = _row(table, key, tick)
    entry = table[row]
    entry["weight"] = 1 + max(entry["weight"] - 1, 0) * math.exp(
        -((tick - entry["tick"]) & 0xFFFFFFFF) / HORIZON
    )
    entry["tick"] = tick
    return row


@helper
def find(table: Table, key: np.uint64) -> int:
    """Find a key's row, or -1."""
    first = _first_row(table, key)
    for row in range(first, first + _WAYS):
        if table[row]["key"] == np.uint32(key | np.uint64(1)):
            return row
    return -1


@helper
def _first_row(table: Table, key: np.uint64) -> int:
    return int(np.int64(key >> np.uint64(40)) * _WAYS & (len(table) - 1))  # a power of two


@helper
def _row(table: Table, key: np.uint64, tick: int) -> int:
    """Find a key's row, or give it an empty one in place of the row that is worth least."""
    poorest, first, short = find(table, key), _first_row(table, key), np.uint32(key | np.uint64(1))
    if poorest >= 0:
        return poorest
    poorest, lowest = int(first), math.inf
    for row in range(first, first + _WAYS):
        worth = table[row]["weight"] / (_STALE + ((tick - table[row]["tick"]) & 0xFFFFFFFF))
        if worth < lowest:
            poorest, lowest = row, worth
    table[poorest]["key"], table[poorest]["weight"], table[poorest]["place"] = short, 0, 0
    return poorest
