"""The kernel that tells boilerplate from content. `docs/text.md` states the rule.

Each document is judged by itself and those before it, so batching changes no result. A segment goes from its third
sighting on, and the two that were counted are too few to be listed or to trend.
"""

from typing import NamedTuple, cast

import numpy as np

from phrasetide.support.arrays import Bools, Bytes, Chars, Longs
from phrasetide.support.jit import helper, kernel
from phrasetide.text.boilerplate.memory import Table, note_document, note_sighting, salted
from phrasetide.text.boilerplate.segments import (
    BAR,
    BRACKET,
    COLON,
    NO_MARK,
    WORD,
    blank,
    is_a_reference,
    may_open_sentence,
    measure,
    next_mark,
    next_word,
    sketch,
)
from phrasetide.text.characters import SPACE

GAP = 2
"""The NULs after each document, so that no look around a mark reaches the next."""
_SIGHTINGS = 2.5
"""Three, of which the first have faded a little."""
_SIGHTINGS_OF_A_TITLE = 15.0
"""A whole title needs more, since a story may have a dozen updates under one."""
_SOME, _MANY, _MOST = 0.05, 0.1, 0.75
"""Shares of a source's documents. The more a segment's place is like that of a name in the news, the more it needs."""
_SEGMENTS = 4
"""How many new segments are looked at from each edge."""
_MAX_OUTER = 4 * WORD
"""A segment is still at the edge behind this much content, such as a dateline."""
_MAX_OUTLET, _MAX_AROUND_ECHO, _MIN_ECHO, _MIN_CONTENT = 6 * WORD, 12 * WORD, 3 * WORD, 2 * WORD
_MAX_SEGMENT = 300
"""A longer segment, in characters, is left to the copy filter."""
_YOUNG = 30
_FOUND, _UNMARKED = 1, 2
_PROBE, _ECHO_REACH = 6, 200
# The two directions, and salts that keep the kinds of key apart. Numba would compile a helper anew for each plain int.
_BACK, _ON, _TITLE, _BODY, _OUTLET_SLOT, _NEW_OUTLET, _ECHO = cast(
    list[int], list(np.array([-1, 1, 2, 3, 4, 5, 6]))
)
_NOTHING = np.uint64(0)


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


class _Part(NamedTuple):
    """A title or a body, with its place among those of the whole stream and among those of its source."""

    start: int
    stop: int
    tick: int
    context: np.uint64
    stream: tuple[np.uint64, int, float]
    source: tuple[np.uint64, int, float]
    """A key, and the result of `note_document` for it. With no source, the key is 0."""


@kernel
def blank_boilerplate(columns: Columns, table: Table, tick: int, changed: Bools) -> None:
    """Learn from each document in turn, blank its boilerplate, and mark it as `changed` if it had any."""
    chars, kinds = columns.chars, columns.kinds
    for document in range(len(changed)):
        start, stop = columns.starts[document], columns.starts[document + 1] - GAP
        middle, name = columns.title_ends[document], columns.names[columns.sources[document]]
        # The title's bits are moved, or a body that repeats it would flip them back.
        context = sketch(chars, kinds, start, middle, _TITLE) ^ sketch(chars, kinds, middle, stop, _BODY)
        has_both = start < middle < stop
        for role in range(_TITLE, _BODY + has_both):
            first, last = (middle, stop) if role == _BODY else (start, middle if has_both else stop)
            part = _noted(table, first, last, tick + document, context, role, name[0])
            found = role == _BODY and _blank_echo(columns, table, part, start)
            for step in range(-1, 2, 2):
                found |= _blank_name(columns, part, name[1], name[2], step)
                result = _blank_edge(columns, table, part, step, role == _TITLE, has_both)
                found |= result & _FOUND != 0
                if result & _UNMARKED:
                    break
            changed[document] |= found
        # Where nothing else is left, the documents are not unrelated, and the text is what they are about.
        if changed[document]:
            at = next_word(chars, kinds, start, stop, _ON)
            is_long = measure(chars, kinds, at, min(at + 40, stop))[1] >= _MIN_CONTENT
            changed[document] = is_long or measure(chars, kinds, at, stop)[1] >= _MIN_CONTENT


@helper
def _noted(
    table: Table, start: int, stop: int, tick: int, context: np.uint64, role: int, source: int
) -> _Part:
    of_stream, of_source = salted(_NOTHING, role), salted(np.uint64(source), role) if source else _NOTHING
    place, weight = note_document(table, of_stream, tick)
    own_place, own_weight = note_document(table, of_source, tick) if source else (place, weight)
    return _Part(start, stop, tick, context, (of_stream, place, weight), (of_source, own_place, own_weight))


@helper
def _sight(table: Table, part: _Part, digest: np.uint64, salt: int, sightings: float) -> tuple[float, float]:
    """Note a segment. Returns its weight, and its share of its source or of the stream if it has enough sightings."""
    highest = share = 0.0
    for key, place, documents in (part.stream, part.source):
        if key:
            weight = note_sighting(table, salted(digest + key, salt), part.tick, place, part.context)
            highest, share = max(highest, weight), max(share, weight / documents * (weight >= sightings))
    return highest, share


@helper
def _blank_edge(
    columns: Columns, table: Table, part: _Part, step: int, is_headline: bool, has_both: bool
) -> int:
    """Blank the boilerplate among the first segments of a part, or with a `step` of -1 among its last.

    Returns `_FOUND` if there was any, plus `_UNMARKED` if the part is all one segment.
    """
    chars, kinds, plain = columns.chars, columns.kinds, columns.plain
    at, limit = (part.start, part.stop) if step > 0 else (part.stop - 1, part.start - 1)
    # A footer of several sentences is learnt at once from a young source, and else a sentence at a time.
    is_young = min(part.stream[2], part.source[2]) < _YOUNG
    result, new, outer, is_first = 0, 0, 0, True
    while new < _SEGMENTS:
        edge = next_word(chars, kinds, at, limit, step)
        reach = edge + step * min(abs(limit - edge), _MAX_SEGMENT)
        at, mark = next_mark(chars, kinds, plain, edge, reach, step)
        is_last = at == reach or next_word(chars, kinds, at, limit, step) == limit
        result |= _UNMARKED * (is_first and at == limit)
        start, stop = (edge, at) if step > 0 else (at + 1, edge + 1)
        cut, size, weight, is_first = stop, 0, 0.0, False
        if not is_last or (step < 0 and has_both and (at == limit or mark) and not outer):
            digest, size = measure(chars, kinds, start, stop)
            if size:
                sightings = _SIGHTINGS_OF_A_TITLE if is_last and is_headline else _SIGHTINGS
                weight, share = _sight(table, part, digest, step, sightings)
                is_outlet = step < 0 and is_headline and mark == BAR and not outer and size <= _MAX_OUTLET
                if share >= _needed_share(mark, step, is_headline) or (
                    is_outlet and _is_outlet(table, part, weight)
                ):
                    cut = start
        if step < 0 and cut == stop and not outer:
            cut = _run_on_footer(columns, table, part, start, stop)
        if cut < stop and outer <= _MAX_OUTER and not is_a_reference(chars, cut, stop):
            blank(chars, cut, stop)
            result |= _FOUND
        outer += size * (cut != start)
        new += cut != start and (weight <= 1 or outer > _MAX_OUTER)
        if is_last or (outer > _MAX_OUTER and weight <= 1 and not is_young):
            break
    return result


@helper
def _needed_share(mark: int, step: int, is_headline: bool) -> float:
    """Give the share from which a segment is boilerplate, by the mark between it and the rest.

    News has labels too, as in "Port strike: talks resume", so those must be on most headlines.
    """
    if is_headline and (mark == COLON or (step > 0 and mark < BRACKET)):
        return _MOST
    return _SOME if step < 0 and mark in (BAR, NO_MARK) else _MANY


@helper
def _is_outlet(table: Table, part: _Part, weight: float) -> bool:
    """Whether most headlines end in a few words after a bar or a dash, and these words or a third of such recur."""
    slots, share = _sight(table, part, _NOTHING, _OUTLET_SLOT, _SIGHTINGS)
    novel = _sight(table, part, _NOTHING, _NEW_OUTLET, _SIGHTINGS)[0] if weight <= 1 else 0.0
    return share >= _MOST and (weight >= _SIGHTINGS or (slots >= 10 and 3 * novel <= 2 * slots))


@helper
def _run_on_footer(columns: Columns, table: Table, part: _Part, start: int, stop: int) -> int:
    """Find where a footer starts that no mark sets off from a last sentence, or return `stop`."""
    chars, kinds, cut, new = columns.chars, columns.kinds, stop, 0
    for at in range(stop - 1, start, -1):
        if may_open_sentence(chars, kinds, at, stop):
            weight, share = _sight(table, part, measure(chars, kinds, at, stop)[0], _BACK, _SIGHTINGS)
            cut, new = at if share >= _MANY else cut, new + (weight <= 1)
            if new == _SEGMENTS:
                break
    return cut


@helper
def _blank_name(columns: Columns, part: _Part, first: int, last: int, step: int) -> bool:
    """Blank the source's own name, `chars[first:last]`, where a mark sets it off at an edge."""
    chars, kinds, plain = columns.chars, columns.kinds, columns.plain
    at, limit = (part.start, part.stop) if step > 0 else (part.stop - 1, part.start - 1)
    at = next_word(chars, kinds, at, limit, step)
    start = at if step > 0 else at + 1 - (last - first)
    stop = start + last - first
    if first == last or start < part.start or stop > part.stop:
        return False
    for offset in range(last - first):
        if chars[start + offset] != chars[first + offset]:
            return False
    beyond = stop if step > 0 else start - 1
    following = next_word(chars, kinds, beyond, limit, step)
    mark = next_mark(chars, kinds, plain, beyond, following, step)[1]
    if not mark or following == limit or is_a_reference(chars, start, stop):
        return False
    blank(chars, start, stop)
    return True


@helper
def _blank_echo(columns: Columns, table: Table, body: _Part, title_start: int) -> bool:
    """Blank a last line that is the title again with a few words around it, if many bodies end so."""
    chars, kinds, plain = columns.chars, columns.kinds, columns.plain
    start, stop = _echo(chars, title_start, body.start, body.stop)
    if 2 * (stop - start) < body.start - title_start or measure(chars, kinds, start, stop)[1] < _MIN_ECHO:
        return False
    line = next_mark(chars, kinds, plain, start - 1, body.start - 1, _BACK)[0] + 1
    around = measure(chars, kinds, line, start)[1] + measure(chars, kinds, stop, body.stop)[1]
    # A summary may start with its title and go on, but then it does so after a single space.
    is_summary = next_word(chars, kinds, body.start, line, _ON) == line and _goes_on(
        chars, kinds, stop, body.stop
    )
    if around > _MAX_AROUND_ECHO or is_summary or _sight(table, body, _NOTHING, _ECHO, _SIGHTINGS)[1] < _MANY:
        return False
    blank(chars, line, body.stop)
    return True


@helper
def _goes_on(chars: Chars, kinds: Bytes, at: int, stop: int) -> bool:
    """Whether another word follows `at`, with at most one space between it and the last."""
    following, spaces = next_word(chars, kinds, at, stop, _ON), 0
    for between in range(next_word(chars, kinds, at - 1, at - _PROBE, _BACK), following):
        spaces += kinds[chars[between]] == SPACE
    return following < stop and spaces < 2


@helper
def _echo(chars: Chars, title_start: int, body_start: int, stop: int) -> tuple[int, int]:
    """Find the longest stretch near a body's end that is also in its title, a third of the way into that."""
    probe, best = title_start + (body_start - title_start) // 3, (0, 0)
    for at in range(max(body_start, stop - _ECHO_REACH - (body_start - probe)), stop - _PROBE):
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
