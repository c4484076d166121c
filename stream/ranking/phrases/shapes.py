"""The rules that keep clauses, dates and quantities from being candidates of the `quality` scorer."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from phrasetide.ranking.grams import Grams, Links, Words
from phrasetide.ranking.phrases.candidates import Candidates, from_rows, is_name, passes_filters
from phrasetide.ranking.phrases.unlisted import INSEPARABLE, unlisted_words
from phrasetide.settings import Settings
from phrasetide.state.ngrams.nodes import (
    AFTER_BREAK,
    AS_NAME,
    BEFORE_BREAK,
    BEFORE_STOP,
    COUNT,
    IN_PROSE,
    QUOTED,
)
from phrasetide.support.arrays import Bools, Bytes, Ints
from phrasetide.support.jit import helper, kernel
from phrasetide.text.languages.lexicon import WordClass

_CONNECTORS = "'s & a and against at by for from in of on per the to vs with without "
_CONNECTORS += "和 与 之 及 对 一 二 三 多 中 上 下 内 日"
_DATE_WORDS = (
    "last next early late earlier later past previous first second third fourth fiscal mid half end start"
)
_PERIODS = (
    "time second minute hour day week month quarter year decade morning afternoon evening night weekend"
)


class Shape(IntEnum):
    """The grammatical form of an N-gram. Only the first two make a candidate."""

    PLAIN = 0
    TITLE = 1
    """A name or a quoted title, which may be of any form: "The Hague", 《我和我的祖国》."""
    STOP_WORD_AT_EDGE = 2
    CLAUSE = 3
    QUANTITY = 4
    """A number of things, such as "30 percent" and "two people", but not "iPhone 15"."""
    DATE = 5
    MODIFIER = 6
    """An adjective such as "West German", which has capitals like a name but leans on a noun."""
    RUNS_ON = 7
    """An N-gram of `max_words` words that is only a stretch of something longer."""
    TOO_LONG = 8
    FRAGMENT = 9
    """A part of a Chinese word that the dictionary lacks, such as 张本智 of 张本智和."""


# Bits of a word's role.
(
    STOP,
    _VERBAL,
    _FINITE,
    _NUMBER,
    _UNIT,
    _COUNTABLE,
    _TIMELY,
    _SUBSTANTIAL,
    _DEMONYM,
    HAN,
    TRAILING,
    _MEASURE,
) = (1 << bit for bit in range(12))


def _word_roles(words: Words) -> Ints:
    """Compute the role bits of each word, from its word class and from short lists."""
    classes, han = words.classes, words.keys.ends_han

    def ends_with(endings: str | tuple[str, ...], among: Bools) -> Bools:
        among[among] = [words.texts[word].endswith(endings) for word in np.flatnonzero(among).tolist()]
        return among

    unit = np.isin(classes, (WordClass.UNIT, WordClass.TIME, WordClass.NUMBER))
    timely = unit | words.among(_PERIODS)
    roles = {
        STOP: words.is_stop,
        _VERBAL: words.is_stop & ~words.among(_CONNECTORS),
        _FINITE: ends_with("ed", classes == WordClass.PAST),
        _NUMBER: classes == WordClass.NUMBER,
        _UNIT: unit,
        _MEASURE: (classes == WordClass.UNIT) & ~han,
        _COUNTABLE: (words.usualness > 0) & ~han,
        _TIMELY: timely,
        _SUBSTANTIAL: ~(timely | words.is_stop | words.among(_DATE_WORDS)),
        _DEMONYM: ends_with(
            ("an", "ese", "ish"), np.isin(classes, (WordClass.NAME, WordClass.ADJECTIVE, WordClass.NOUN))
        ),
        HAN: han,
        TRAILING: np.isin(classes, (WordClass.ADVERB, WordClass.FUNCTION, WordClass.PAST))
        | (han & np.isin(classes, (WordClass.IDIOM, WordClass.ADJECTIVE, WordClass.VERB))),
    }
    return np.asarray(
        np.sum([holds * np.int32(role) for role, holds in roles.items()], axis=0, dtype=np.int32), np.int32
    )


class Shapes:
    """The roles of one ranking's words and the shapes of its N-grams, each worked out when first needed.

    Phrases, trends and explanations share it through `Scored`.
    """

    def __init__(self, grams: Grams, settings: Settings) -> None:
        self.grams = grams
        self._max_words = settings.max_words

    @cached_property
    def roles(self) -> Ints:
        """The role bits of each frequent word."""
        return _word_roles(self.grams.words)

    @cached_property
    def is_unlisted(self) -> Bools:
        """Which rows of `grams` are one Chinese word that the dictionary lacks."""
        return unlisted_words(self.grams)

    @cached_property
    def sizes(self) -> Bytes:
        """The number of words of each row, where an unlisted word counts as one."""
        grams = self.grams
        sizes = grams.length.astype(np.uint8)
        for level in grams.levels[1:] if self.is_unlisted.any() else ():
            shorter = np.minimum(sizes[grams.prefix[level]], sizes[grams.suffix[level]])
            sizes[level] = np.where(self.is_unlisted[level], 1, shorter + 1)
        return sizes

    @cached_property
    def by_row(self) -> Bytes:
        """The `Shape` of each row of `grams`."""
        grams = self.grams
        shapes, seen = np.zeros(len(grams.count), np.uint8), np.zeros((len(grams.count), 3), np.int32)
        fits = (self.sizes <= self._max_words) & (grams.length < grams.window_counts.depth)
        words = (self.roles, grams.words.keys.characters)
        _classify(grams.order[1:], grams.links, grams.nodes, *words, self.is_unlisted, fits, seen, shapes)
        return shapes


def quality_candidates(shapes: Shapes, settings: Settings) -> Candidates:
    """Pick the N-grams of a good shape that pass the filters. Names and titles need not pass them."""
    found = from_rows(shapes.grams, np.flatnonzero(shapes.by_row <= Shape.TITLE)[1:], settings)
    kept = passes_filters(found, settings)
    doubtful = found.where(~kept)
    # A higher --min-pmi is a wish to be strict, and then names get no favour.
    lenient = (doubtful.length == 1) | (settings.min_pmi <= Settings.min_pmi)
    is_proper = (shapes.by_row[doubtful.rows] == Shape.TITLE) | shapes.is_unlisted[doubtful.rows]
    kept[~kept] = (is_name(doubtful) | is_proper) & lenient
    return found.where(kept)


@kernel
def _classify(
    order: Ints,
    links: Links,
    nodes: Ints,
    roles: Ints,
    characters: Ints,
    is_unlisted: Bools,
    fits: Bools,
    seen: Ints,
    shapes: Bytes,
) -> None:
    """Give each N-gram its `Shape`, from the shortest to the longest.

    `seen` gathers the roles of an N-gram's first word, of its last, and of all, but _UNIT only where a number comes
    before it. The pieces of an unlisted word have no roles of their own. `fits` marks those that are short enough.
    """
    prefix, suffix, first, last, length, count = links
    for row in order:
        above, below, head, tail = prefix[row], suffix[row], roles[first[row]], roles[last[row]]
        added = (tail, head)
        if above:
            head, tail = seen[above, 0], seen[below, 1]
        every = seen[above, 2] | (added[0] if above and seen[above, 1] & _NUMBER else added[0] & ~_UNIT)
        every &= seen[below, 2] | added[1] | ~_VERBAL
        if is_unlisted[row] and every & _SUBSTANTIAL and not head & _NUMBER:
            head = tail = every = HAN | _SUBSTANTIAL
        seen[row, 0], seen[row, 1], seen[row, 2] = head, tail, every
        shapes[row] = Shape.TOO_LONG.value
        if fits[row]:
            shapes[row] = _shape(nodes[row], count[above], length[row], head, tail, every)
        for part, word in ((above, last[row]), (below, first[row])):
            if not part or count[row] < INSEPARABLE * count[part] or shapes[part] > Shape.TITLE.value:
                continue
            if is_unlisted[row] and (length[part] > 1 or characters[last[part]] < 3):
                shapes[part] = Shape.FRAGMENT.value
            elif not (fits[row] or roles[word] & STOP) and length[part] >= 3:
                shapes[part] = Shape.RUNS_ON.value


@helper
def _shape(node: Ints, prefix_count: int, length: int, head: int, tail: int, seen: int) -> int:
    """Decide one N-gram's shape from its counts, and the roles of its first word, its last and all of them."""
    if (head | tail) & _TIMELY and not seen & _SUBSTANTIAL:
        return Shape.DATE.value
    leans = 3 * (node[BEFORE_BREAK] + node[BEFORE_STOP]) < node[COUNT]
    if tail & _DEMONYM and leans and 2 * node[AS_NAME] > node[IN_PROSE]:
        return Shape.MODIFIER.value
    if _is_title(node, prefix_count, head, tail) and (length > 1 or not tail & STOP):
        return Shape.TITLE.value
    if (head | tail) & STOP:
        return Shape.STOP_WORD_AT_EDGE.value
    if seen & _VERBAL or tail & _FINITE:
        return Shape.CLAUSE.value
    counts_things = head & _NUMBER and tail & _COUNTABLE and 2 * node[AS_NAME] <= node[IN_PROSE] + 1
    return Shape.QUANTITY.value if counts_things or seen & _UNIT or tail & _MEASURE else Shape.PLAIN.value


@helper
def _is_title(node: Ints, prefix_count: int, head: int, tail: int) -> bool:
    """Tell whether an N-gram is nearly always capitalised or, in Chinese, mostly quoted."""
    count = node[COUNT]
    if tail & HAN:
        return bool(2 * node[QUOTED] > count)
    # After a break a capital proves nothing, and "I" and "A" always have one.
    if (head & STOP and 2 * node[AFTER_BREAK] >= count) or (tail & STOP and 2 * count <= prefix_count):
        return False
    return bool(node[AS_NAME] >= max(0.9 * node[IN_PROSE], 0.5 * count, 3))
