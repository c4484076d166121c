"""The rules that keep clauses, quantities, fragments and near-duplicates out of the `quality` list."""

import re

import numpy as np

from phrasetide.ranking.candidates import Candidates, between_content_words, frequent_grams, is_name
from phrasetide.ranking.grams import Grams
from phrasetide.settings import Settings
from phrasetide.state.arrays import Bools, Floats, Longs
from phrasetide.state.nodes import AFTER_BREAK, AS_NAME, IN_PROSE, QUOTED
from phrasetide.text.lexicon import Part

_CONNECTORS = "'s & a and against at by for from in of on per the to vs with without 和 与 之 及 对 一 二 三 多 中 上 下 内 日"
_DATE_WORDS = "last next early late earlier later past previous first second third fiscal mid half end start"
_PERIODS = "second minute hour day week month quarter year decade morning afternoon evening night weekend"
_INSEPARABLE = 0.85
"""An N-gram that is this often inside a longer one is the same phrase, cut short or padded."""
_CLEARLY_BETTER = 2.0


def quality_candidates(grams: Grams, settings: Settings) -> Candidates:
    if len(grams.count) == 1:
        return frequent_grams(grams, np.zeros(1, np.bool_), settings)
    titled = _is_title(grams)
    allowed = between_content_words(grams) & ~_is_clause(grams) & ~_is_quantity(grams)
    found = frequent_grams(grams, (allowed | titled) & ~_is_date(grams) & ~_runs_on(grams, settings), settings)
    is_phrase = np.where(found.length > 1, found.pmi >= settings.min_pmi, grams.words.listed[found.last])
    # A higher --min-pmi is a wish to be strict, and then names get no favour.
    favoured = (is_name(found) | titled[found.rows]) & ((found.length == 1) | (settings.min_pmi <= Settings.min_pmi))
    return found.where(is_phrase | favoured)


def _is_title(grams: Grams) -> Bools:
    """A name or a quoted title may be of any shape: "The Hague", "60 Minutes", 《我和我的祖国》."""
    nodes, words = grams.nodes, grams.words
    named = nodes[:, AS_NAME] >= np.maximum(0.9 * nodes[:, IN_PROSE], 0.5 * grams.count).clip(3)
    # After a break a capital proves nothing, and "I" and "A" always have one.
    named &= ~words.is_stop[grams.first] | (2 * nodes[:, AFTER_BREAK] < grams.count)
    named &= ~words.is_stop[grams.last] | (2 * grams.count > grams.count[grams.prefix])
    quoted = (2 * nodes[:, QUOTED] > grams.count) & words.keys.ends_han[grams.last]
    title: Bools = (named | quoted) & ((grams.length > 1) | ~words.is_stop[grams.last])
    return title


def _is_clause(grams: Grams) -> Bools:
    words = grams.words
    verbal = words.is_stop & ~words.among(_CONNECTORS)
    loose = np.isin(words.parts, (Part.ADVERB, Part.FUNCTION)) & words.keys.ends_han
    past = words.parts == Part.PAST
    past[past] = [words.texts[word].endswith("ed") for word in np.flatnonzero(past)]
    clause: Bools = (grams.sum_over_words(verbal.astype(np.int8)) > 0) | (loose | past)[grams.last]
    return clause


def _is_quantity(grams: Grams) -> Bools:
    """ "30 percent", "two people" and "rose 5 pct", but not "iPhone 15" or "618 大促"."""
    words = grams.words
    number, unit = words.parts == Part.NUMBER, np.isin(words.parts, (Part.UNIT, Part.TIME, Part.NUMBER))
    counted = number[grams.first] & ~words.keys.ends_han[grams.last] & (words.usualness[grams.last] > 0)
    counted &= 2 * grams.nodes[:, AS_NAME] <= grams.nodes[:, IN_PROSE] + 1
    measured = np.zeros(len(grams.count), np.bool_)
    for level in grams.levels[1:]:
        prefixes = grams.prefix[level]
        measured[level] = measured[prefixes] | (number[grams.last[prefixes]] & unit[grams.last[level]])
    quantity: Bools = measured | counted | ((words.parts == Part.UNIT) & ~words.keys.ends_han)[grams.last]
    return quantity


def _is_date(grams: Grams) -> Bools:
    """Nothing but numbers and words of time, as in "last week" and "March 31"."""
    words = grams.words
    timely = np.isin(words.parts, (Part.NUMBER, Part.UNIT, Part.TIME)) | words.among(_PERIODS)
    others = ~(timely | words.is_stop | words.among(_DATE_WORDS))
    date: Bools = (grams.sum_over_words(others.astype(np.int8)) == 0) & (timely[grams.first] | timely[grams.last])
    return date


def _runs_on(grams: Grams, settings: Settings) -> Bools:
    """The N-grams of full length that are only a stretch of something longer."""
    longer = np.flatnonzero(grams.length > max(settings.max_words, 3))
    runs_on = np.zeros(len(grams.count), np.bool_)
    for parts, added in ((grams.prefix, grams.last), (grams.suffix, grams.first)):
        rows = longer[_is_inseparable(grams, longer, parts[longer]) & ~grams.words.is_stop[added[longer]]]
        runs_on[parts[rows]] = True
    return runs_on


def _is_inseparable(grams: Grams, wholes: Longs, parts: np.ndarray) -> Bools:
    return grams.count[wholes] >= _INSEPARABLE * grams.count[parts]


def is_whole(found: Candidates, scores: Floats) -> Bools:
    """Of N-grams that nearly always come together, keep the longest, unless a shorter is clearly better."""
    grams = found.grams
    own = np.full(len(grams.count), -np.inf)
    own[found.rows] = scores
    han = grams.words.keys.starts_han
    links = []
    for level in grams.levels[1:]:
        for parts, added in ((grams.prefix, grams.last), (grams.suffix, grams.first)):
            wholes = level[_is_inseparable(grams, level, parts[level])]
            # A change of script is a boundary: "iPhone 15 Pro" is whole, whatever Chinese stands around it.
            inside = parts[wholes]
            latin_name = ~han[grams.first[inside]] & ~han[grams.last[inside]] & han[added[wholes]] & (grams.length[inside] > 1)
            links.append((wholes[~latin_name], inside[~latin_name]))

    phrases = np.where(grams.length > 1, own, -np.inf)
    best_part = np.full(len(own), -np.inf)
    for wholes, inside in links:
        best_part[wholes] = np.maximum(best_part[wholes], np.maximum(phrases[inside], best_part[inside]))
    padded = best_part > own + _CLEARLY_BETTER
    covered = np.zeros(len(own), np.bool_)
    for wholes, inside in reversed(links):
        covered[inside[covered[wholes] | (np.isfinite(own[wholes]) & ~padded[wholes])]] = True
    whole: Bools = ~(padded | covered)[found.rows]
    return whole


def signature(words: list[str]) -> str:
    """Near-duplicates share one: "health care" and "health-care", "John F. Kennedy" and "John Kennedy"."""
    inner = [word for word in words[1:-1] if not re.fullmatch("[a-z&]|'s|and", word)]
    first = [] if words[0] == "the" else words[:1]
    return "".join([*first, *inner, *words[1:][-1:]]).replace("-", "")
