"""The rules that keep clauses, dates and quantities from being candidates of the `quality` scorer."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from phrasetide.ranking.grams import Grams, Links
from phrasetide.ranking.phrases.candidates import Candidates, from_rows, is_name, passes_filters
from phrasetide.ranking.phrases.unlisted import (
    ENDS_INSIDE,
    INSEPARABLE,
    STARTS_INSIDE,
    Unlisted,
    unlisted_words,
)
from phrasetide.ranking.words import Words
from phrasetide.settings import Settings
from phrasetide.state.ngrams.nodes import (
    AFTER_BREAK,
    AFTER_STOP,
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
from phrasetide.text.languages.stop_words import CONNECTORS

_CONNECTORS = "'s & a and against at by for from in of on per the to vs with without "
_CONNECTORS += "和 与 之 及 对 一 二 三 多 中 上 下 内 日 " + CONNECTORS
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
    """A long N-gram that is only a stretch of something longer than `max_words`."""
    TOO_LONG = 8
    FRAGMENT = 9
    """An N-gram that starts or ends inside a Chinese word that the dictionary lacks, as 张本智 does."""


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
    _CLASSIFIER,
) = (1 << bit for bit in range(13))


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
        _CLASSIFIER: unit & (classes != WordClass.NUMBER) & han & (words.keys.characters == 1),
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
    def _unlisted(self) -> Unlisted:
        return unlisted_words(self.grams)

    @property
    def is_unlisted(self) -> Bools:
        """Which rows of `grams` are one Chinese word that the dictionary lacks."""
        return self._unlisted.is_word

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
        _classify(grams.order[1:], grams.links, grams.nodes, self.roles, self._unlisted, fits, seen, shapes)
        if grams.words.keys.ends_han.any():
            _mark_stretches(grams.order[::-1].copy(), grams.links, self.roles, self.sizes, shapes)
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
    unlisted: Unlisted,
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
        above, below, opener, closer = prefix[row], suffix[row], roles[first[row]], roles[last[row]]
        # The rest of a word that a part cuts is no stop word, as 中 is none in 中俄关系.
        if unlisted.edges[below] & STARTS_INSIDE and 2 * count[row] > count[below]:
            opener &= ~(STOP | _VERBAL)
        if unlisted.edges[above] & ENDS_INSIDE and 2 * count[row] > count[above]:
            closer &= ~(STOP | _VERBAL)
        head = seen[above, 0] & (opener | ~STOP) if above else opener
        tail = seen[below, 1] & (closer | ~STOP) if above else closer
        every = seen[above, 2] | (closer if seen[above, 1] & _NUMBER else closer & ~_UNIT)
        every &= seen[below, 2] | opener | ~_VERBAL
        if unlisted.is_word[row] and every & _SUBSTANTIAL and not head & _NUMBER:
            head = tail = every = HAN | _SUBSTANTIAL
        seen[row, 0], seen[row, 1], seen[row, 2] = head, tail, every
        if fits[row]:
            shape = _shape(nodes[row], count[above], length[row], head, tail, every)
            shapes[row] = (
                Shape.FRAGMENT.value if unlisted.edges[row] and shape == Shape.PLAIN.value else shape
            )
            continue
        shapes[row] = Shape.TOO_LONG.value
        for part, added in ((above, closer), (below, opener)):
            if (
                fits[part]
                and length[part] >= 3
                and count[row] >= INSEPARABLE * count[part]
                and not added & STOP
            ):
                shapes[part] = Shape.RUNS_ON.value


@kernel
def _mark_stretches(order: Ints, links: Links, roles: Ints, sizes: Bytes, shapes: Bytes) -> None:
    """Pass RUNS_ON down to long Chinese parts, since few stop words stand in Chinese to end a stretch."""
    prefix, suffix, first, last, _, count = links
    for row in order:
        if shapes[row] == Shape.RUNS_ON.value:
            for part, added in ((prefix[row], roles[last[row]]), (suffix[row], roles[first[row]])):
                is_inside = added & (HAN | STOP) == HAN and count[row] >= INSEPARABLE * count[part]
                if is_inside and sizes[part] >= 3 and shapes[part] != Shape.TITLE.value:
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
    if (
        head & _CLASSIFIER and 10 * (node[AFTER_BREAK] + node[AFTER_STOP]) < node[COUNT]
    ):  # 岁男童, after its number
        return Shape.QUANTITY.value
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
