"""The kernel that tells boilerplate from content. `docs/text.md` states the rule.

Each document is judged by itself and those before it, so batching changes no result. A segment goes from its third
sighting on, and the two that were counted are too few to be listed or to trend.
"""

from phrasetide.support.arrays import Bools
from phrasetide.support.jit import helper, kernel
from phrasetide.text.boilerplate.memory import salted
from phrasetide.text.boilerplate.names import MAX_NAME, is_name, note_mentions
from phrasetide.text.boilerplate.parts import (
    BACK,
    BODY,
    GAP,
    MANY,
    MOST,
    NEW_OUTLET,
    NOTHING,
    ON,
    OUTLET_SLOT,
    PROBE,
    SIGHTINGS,
    SOME,
    TITLE,
    Columns,
    Part,
    context_of,
    noted,
    sight,
)
from phrasetide.text.boilerplate.segments import (
    BAR,
    CLOSING,
    COLON,
    NO_MARK,
    OPENING,
    WORD,
    blank,
    is_a_reference,
    measure,
    next_mark,
    next_word,
)
from phrasetide.text.boilerplate.unmarked import blank_echo, run_on

_SIGHTINGS_OF_A_TITLE = 15.0
"""A whole title needs more, since a story may have a dozen updates under one."""
_SEGMENTS = 4
"""How many new segments are looked at from each edge."""
_MAX_OUTER = 4 * WORD
"""A segment is still at the edge behind this much content, such as a dateline."""
_MAX_OUTLET, _MIN_CONTENT = 6 * WORD, 2 * WORD
_PROBE_CHARACTERS, _SUSPECT = 6, 0.02
"""An edge is searched in depth only if so many of its outermost characters are those of this share of documents."""
_NEAR, _FAR = 60, 10_000
"""The longest segment, in characters, at an ordinary edge and at a suspect one."""


@kernel
def blank_boilerplate(columns: Columns, tick: int, changed: Bools) -> None:
    """Learn from each document in turn, blank its boilerplate, and mark it as `changed` if it had any."""
    chars, kinds = columns.chars, columns.kinds
    for document in range(len(changed)):
        start, stop = columns.starts[document], columns.starts[document + 1] - GAP
        middle, name = columns.title_ends[document], columns.names[columns.sources[document]]
        has_both, found = start < middle < stop, False
        for role in range(TITLE, BODY + has_both):
            first, last = (middle, stop) if role == BODY else (start, middle if has_both else stop)
            part = noted(columns.table, first, last, tick + document, document, role, name[0])
            found |= role == BODY and blank_echo(columns, part, start)
            for step in (BACK, ON):
                found |= _blank_name(columns, part, name[1], name[2], step)
                found |= _blank_edge(columns, part, step, has_both)
        note_mentions(columns, start, stop, tick + document)
        # Where nothing else is left, the documents are not unrelated, and the text is what they are about.
        if found:
            at = next_word(chars, kinds, start, stop, ON)
            is_long = measure(chars, kinds, at, min(at + _NEAR, stop))[1] >= _MIN_CONTENT
            changed[document] = is_long or measure(chars, kinds, at, stop)[1] >= _MIN_CONTENT


@helper
def _blank_edge(columns: Columns, part: Part, step: int, has_both: bool) -> bool:
    """Blank the boilerplate among the first segments of a part, or with a `step` of -1 among its last."""
    chars, kinds, plain = columns.chars, columns.kinds, columns.plain
    at, limit = (part.start, part.stop) if step > 0 else (part.stop - 1, part.start - 1)
    at = next_word(chars, kinds, at, limit, step)
    is_suspect = _is_suspect(columns, part, at, limit, step)
    found, new, outer = False, 0, 0
    while new < _SEGMENTS and (is_suspect or outer <= _MAX_OUTER):
        edge = next_word(chars, kinds, at, limit, step)
        reach = edge + step * min(abs(limit - edge), _FAR if is_suspect else _NEAR)
        at, mark = next_mark(chars, kinds, plain, edge, reach, step)
        is_last = at == reach or next_word(chars, kinds, at, limit, step) == limit
        start, stop = (edge, at) if step > 0 else (at + 1, edge + 1)
        size, weight, goes = 0, 0.0, False
        if not is_last or (step < 0 and has_both and (at == limit or mark) and not outer):
            size, weight, goes = _judge(columns, part, start, stop, step, mark, outer, is_last)
        if is_suspect and not goes and not outer:
            length = run_on(columns, part, start, stop, step)
            start, stop = (start, start + length) if step > 0 else (stop - length, stop)
        else:
            stop = stop if goes else start
        if (
            start < stop
            and outer <= _MAX_OUTER
            and not is_a_reference(chars, start, stop, goes and size <= MAX_NAME)
        ):
            blank(chars, start, stop)
            found = True
        outer += size * (not goes)
        new += not goes and (weight <= 1 or outer > _MAX_OUTER)
        if is_last:
            break
    return found


@helper
def _is_suspect(columns: Columns, part: Part, edge: int, limit: int, step: int) -> bool:
    """Whether an edge's outermost characters are common there. In a source's first 50 documents, all are."""
    length = min(abs(limit - edge), _PROBE_CHARACTERS)
    start = edge if step > 0 else edge + 1 - length
    digest = measure(columns.chars, columns.kinds, start, start + length)[0]
    return sight(columns.table, part, digest, PROBE * step, 0.0, salted(NOTHING, part.tick)).share >= _SUSPECT


@helper
def _judge(
    columns: Columns, part: Part, start: int, stop: int, step: int, mark: int, outer: int, is_whole: bool
) -> tuple[int, float, bool]:
    """Note a segment behind `outer` content. Returns its size, its weight and whether it is boilerplate."""
    digest, size = measure(columns.chars, columns.kinds, start, stop)
    if not size:
        return 0, 0.0, False
    sightings = _SIGHTINGS_OF_A_TITLE if is_whole and part.is_headline else SIGHTINGS
    weight, share, share_as_habit = sight(
        columns.table, part, digest, step, sightings, context_of(columns, part)
    )
    share = share if mark in (BAR, OPENING, CLOSING) else share_as_habit
    may_be_outlet = step < 0 and part.is_headline and mark == BAR and not outer and size <= _MAX_OUTLET
    if may_be_outlet and _is_outlet(columns, part, weight):
        return size, weight, True
    is_common = share >= _needed_share(mark, step, part.is_headline)
    is_news = size <= MAX_NAME and is_name(columns, part, start, stop, digest, weight)
    return size, weight, is_common and not is_news


@helper
def _needed_share(mark: int, step: int, is_headline: bool) -> float:
    """Give the share from which a segment is boilerplate, by the mark between it and the rest.

    News has labels too, as in "Port strike: talks resume", so those must be on most headlines.
    """
    if step > 0:
        return MOST if mark == OPENING or (is_headline and mark < CLOSING) else MANY
    if is_headline and mark == COLON:
        return MOST
    return SOME if mark in (BAR, NO_MARK) else MANY


@helper
def _is_outlet(columns: Columns, part: Part, weight: float) -> bool:
    """Whether most headlines end in a few words after a bar or a dash, and these words or a third of such recur."""
    slots, share, _ = sight(columns.table, part, NOTHING, OUTLET_SLOT, SIGHTINGS, context_of(columns, part))
    novel = (
        sight(columns.table, part, NOTHING, NEW_OUTLET, SIGHTINGS, context_of(columns, part)).weight
        if weight <= 1
        else 0.0
    )
    return share >= MOST and (weight >= SIGHTINGS or (slots >= 10 and 3 * novel <= 2 * slots))


@helper
def _blank_name(columns: Columns, part: Part, first: int, last: int, step: int) -> bool:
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
    if not mark or following == limit or is_a_reference(chars, start, stop, True):
        return False
    blank(chars, start, stop)
    return True
