"""What the rule's kernels share: a batch as columns, and a title or a body with the counts of its source."""

from typing import NamedTuple, cast

import numpy as np

from phrasetide.support.arrays import Bools, Bytes, Chars, Hashes, Longs
from phrasetide.support.jit import helper
from phrasetide.text.boilerplate.memory import Table, note_document, note_sighting, salted
from phrasetide.text.boilerplate.segments import sketch

GAP = 2
"""The NULs after each document, so that no look around a mark reaches the next."""
SIGHTINGS = 2.5
"""Three, of which the first have faded a little."""
SOME, MANY, MOST = 0.05, 0.1, 0.75
"""Shares of a source's documents. The more a segment's place is like that of a name in the news, the more it needs."""
# The two directions, and salts that keep the kinds of key apart. Numba would compile a helper anew for each plain int.
BACK, ON, TITLE, BODY, OUTLET_SLOT, NEW_OUTLET, ECHO, PROBE, NAME = cast(
    list[int], list(np.array([-1, *range(1, 9)]))
)
NOTHING = np.uint64(0)


class Columns(NamedTuple):
    """A batch as the kernel takes it. Places are indices into `chars`, which also holds the sources' names."""

    chars: Chars
    kinds: Bytes
    plain: Chars
    starts: Longs
    """Where each document starts, and where one more would."""
    title_ends: Longs
    sources: Longs
    """Each document's row in `names`."""
    names: Longs
    """A row for each source: a hash of it, or 0 for none, and where its name starts and stops."""
    table: Table
    watched: Bools
    """The filter of `names.py`."""
    sketches: Hashes
    """Each document's sketch, or 0 until one is needed."""


class Part(NamedTuple):
    """A title or a body, with its place among those of the whole stream and among those of its source."""

    start: int
    stop: int
    tick: int
    document: int
    is_headline: bool
    stream: tuple[np.uint64, int, float]
    source: tuple[np.uint64, int, float]
    """A key, and the result of `note_document` for it. With no source, the key is 0."""


class Sighting(NamedTuple):
    """What is known of a segment, in its source or in the stream, whichever has it more."""

    weight: float
    share: float
    share_as_habit: float
    """The share where it is a habit. A slogan, unlike a footer, comes late and is not in every document."""


@helper
def noted(table: Table, start: int, stop: int, tick: int, document: int, role: int, source: int) -> Part:
    """Count one more title or body of the stream and of a source."""
    of_stream, of_source = salted(NOTHING, role), salted(np.uint64(source), role) if source else NOTHING
    place, weight = note_document(table, of_stream, tick)
    own_place, own_weight = note_document(table, of_source, tick) if source else (place, weight)
    scopes = (of_stream, place, weight), (of_source, own_place, own_weight)
    return Part(start, stop, tick, document, role == TITLE, scopes[0], scopes[1])


@helper
def context_of(columns: Columns, part: Part) -> np.uint64:
    """Give the sketch of a part's document, by which two sightings are known to be unrelated."""
    chars, kinds, document = columns.chars, columns.kinds, part.document
    if not columns.sketches[document]:
        start, middle, stop = (
            columns.starts[document],
            columns.title_ends[document],
            columns.starts[document + 1],
        )
        # The title's bits are moved, or a body that repeats it would flip them back.
        columns.sketches[document] = sketch(chars, kinds, start, middle, TITLE) ^ sketch(
            chars, kinds, middle, stop - GAP, BODY
        )
    context: np.uint64 = columns.sketches[document]
    return context


@helper
def sight(
    table: Table, part: Part, digest: np.uint64, salt: int, sightings: float, context: np.uint64
) -> Sighting:
    """Note a segment. Its shares are 0 until it has had so many `sightings`."""
    highest = share = share_as_habit = 0.0
    for key, place, documents in (part.stream, part.source):
        if key:
            weight, is_habit = note_sighting(
                table, salted(digest + key, salt), part.tick, place, documents, context
            )
            own = weight / documents * (weight >= sightings)
            highest, share, share_as_habit = (
                max(highest, weight),
                max(share, own),
                max(share_as_habit, own * is_habit),
            )
    return Sighting(highest, share, share_as_habit)
