"""Gathers the phrases that rise in the same documents into stories, each under its best phrase."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from phrasetide.ranking.curation import Curated
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.candidates import from_rows, is_name
from phrasetide.ranking.phrases.scorers import Scored
from phrasetide.ranking.phrases.shapes import Shape, Shapes
from phrasetide.ranking.phrases.unlisted import INSEPARABLE
from phrasetide.ranking.trends.bursts import Burst, find_bursts
from phrasetide.ranking.trends.recent import SPANS_COPIED, Recent, Scanner
from phrasetide.schema import Trend, timestamp
from phrasetide.settings import Settings
from phrasetide.support.arrays import Bools
from phrasetide.text.languages.lexicon import WordClass

SERIES_POINTS = 12
_MAX_STORIES = 50
_MAX_RELATED = 5
_SAME_STORY = 0.5
_LINKED = 0.15
_LIFT = 3
_EVERYDAY = 10.0
"""A word is an everyday one above this log frequency in a billion words."""
_NOUN_LIKE = (
    WordClass.UNKNOWN,
    WordClass.NOUN,
    WordClass.NAME,
    WordClass.PLACE,
    WordClass.ORGANISATION,
    WordClass.VERBAL_NOUN,
    WordClass.IDIOM,
)


class Story(NamedTuple):
    """A trending row, with what identifies it from one view to the next."""

    trend: Trend
    keys: list[int]
    """The keys of its strongest phrases, by which it is known again at the next publish."""


@dataclass
class _Member:
    """A bursting phrase, with what is needed to cluster it and to choose a story's label."""

    burst: Burst
    text: str
    """Its folded words, padded so that `in` finds whole words."""
    documents: set[int]
    merit: float
    """How well it would read as a label."""
    is_everyday: bool
    """Whether it is a common verb or adjective, which by itself names no story."""
    is_word: bool
    """Whether it is one word, be it in the dictionary or not."""

    def cuts(self, other: "_Member") -> bool:
        """Tell whether it is only some of the characters of a Chinese word, as 余承 is of 余承东."""
        is_inside = other.is_word and self.text != other.text and self.text in other.text
        return (
            is_inside
            and not self.text.startswith(" ")
            and len(other.documents) >= INSEPARABLE * len(self.documents)
        )

    def is_fragment_of(self, other: "_Member") -> bool:
        """Tell whether it occurs only inside `other`, as "Golden Gate" may in "Golden Gate Bridge"."""
        longer = self.text != other.text and self.text in other.text
        return longer and self.documents <= other.documents and other.merit >= self.merit - 0.5

    def overlaps_in_text(self, other: "_Member") -> bool:
        return self.text in other.text or other.text in self.text


@dataclass
class _Group:
    """A cluster of bursting phrases, and the documents of them all. The first member is the strongest."""

    members: list[_Member]
    documents: set[int]

    def takes(self, member: _Member, texts: int) -> bool:
        """Tell whether a phrase belongs here, by shared documents or words. `texts` counts recent documents."""
        lead = self.members[0]
        shared = len(member.documents & self.documents)
        # Short comments on one story seldom share a document, but still far more often than chance would have it.
        by_chance = len(self.documents) / texts
        linked = shared >= 2 and shared >= max(_LINKED, _LIFT * by_chance) * len(member.documents)
        lies_within = linked or shared >= _SAME_STORY * len(member.documents)
        spans_the_lead = len(member.documents & lead.documents) >= _SAME_STORY * len(lead.documents)
        if lies_within or spans_the_lead or lead.overlaps_in_text(member):
            return True
        return any(
            member.text in each.text and 4 * len(each.documents) >= len(member.documents)
            for each in self.members
        )

    def ranked(self) -> list[_Member]:
        """Sort the members as labels. The best reads well, and speaks for much of the story."""
        lead = self.members[0]

        def fitness(member: _Member) -> float:
            coverage = len(member.documents & lead.documents) / len(lead.documents)
            if any(member.is_fragment_of(other) for other in self.members):
                coverage /= 2
            names_the_lead = 0.5 * (lead.text in member.text)
            return (
                member.merit + names_the_lead + 0.75 * float(np.log((coverage + 0.01) * member.burst.score))
            )

        return sorted(
            self.members, key=lambda member: (-round(fitness(member), 9), -len(member.text), member.text)
        )


def find_stories(scored: Scored, recent: Recent, curated: Curated, settings: Settings) -> list[Story]:
    """Find the bursts, cluster them by their documents, and make a trending row of each cluster."""
    grams = scored.found.grams
    if len(grams.count) == 1:
        return []
    scanner = Scanner(grams, recent)
    eligible = _may_trend(scored.shapes) | np.isin(grams.key, curated.blocklist.keys)
    bursts = find_bursts(
        curated, recent, scanner, eligible, scored.shapes.sizes, cap_authors=not settings.keep_copies
    )
    members = _members(bursts, scored, settings)
    words = [member for member in members if member.is_word and not member.text.isascii()]
    members = [member for member in members if not any(map(member.cuts, words))]
    allowed = curated.allows([member.burst.row for member in members])
    blocked = list(compress(members, ~allowed))
    # The words of a blocked phrase rise with it, and must not stand in for it.
    groups = [
        _Group([member], set(member.documents))
        for member in compress(members, allowed)
        if not any(_is_part_of(member, other) for other in blocked)
    ]
    texts = len(recent.buckets) - recent.first_document
    # Twice, since two groups may show that they are one story only once each has gathered its phrases.
    groups = _gather(_gather(groups, texts), texts)

    stories: list[Story] = []
    labels: list[_Member] = []
    for group in groups:
        if all(member.is_everyday for member in group.members):
            continue
        ranked = group.ranked()
        if len(stories) < _MAX_STORIES and not any(ranked[0].overlaps_in_text(label) for label in labels):
            labels.append(ranked[0])
            stories.append(_story(len(stories) + 1, group.members, ranked, grams, recent, scanner, curated))
    return stories


def _gather(groups: list[_Group], texts: int) -> list[_Group]:
    """Cluster in one greedy pass: each group joins the first earlier one that takes its strongest member."""
    gathered: list[_Group] = []
    for group in groups:
        if (home := next((each for each in gathered if each.takes(group.members[0], texts)), None)) is None:
            gathered.append(group)
        else:
            home.members += group.members
            home.documents |= group.documents
    return gathered


def _may_trend(shapes: Shapes) -> Bools:
    """Tell which N-grams may trend: any of a good shape, in a dictionary or not, but for a lone character."""
    grams = shapes.grams
    lone = (grams.length == 1) & (grams.words.keys.characters[grams.last] == 1)
    allowed: Bools = (shapes.by_row <= Shape.TITLE) & ~lone & (grams.length > 0)
    return allowed


def _members(bursts: list[Burst], scored: Scored, settings: Settings) -> list[_Member]:
    """Rate each burst as a label. Whole phrases of high quality, names and nouns do best."""
    grams = scored.found.grams
    found = from_rows(grams, np.array([burst.row for burst in bursts], np.int64), settings)
    quality = np.full(len(grams.count), np.nan)
    quality[scored.found.rows[scored.presentable]] = scored.scores[scored.presentable]
    whole = (found.length > 1) & ~np.isnan(quality[found.rows])
    standing = np.zeros(len(bursts))
    standing[whole] = np.unique(quality[found.rows][whole].round(6), return_inverse=True)[1] / max(
        whole.sum(), 1
    )
    is_unlisted, sizes = scored.shapes.is_unlisted[found.rows], scored.shapes.sizes[found.rows].astype(int)
    noun_like = np.isin(grams.words.classes[found.last], _NOUN_LIKE) | is_unlisted
    merits = 0.75 * whole + 0.5 * standing + 0.3 * is_name(found) + 0.5 * noun_like
    merits += 0.1 * (sizes > 1) - 0.15 * (sizes - 3).clip(0)
    everyday = (
        (found.length == 1) & ~noun_like & ~is_name(found) & (grams.words.usualness[found.last] > _EVERYDAY)
    )
    return [
        _Member(burst, _padded(grams, burst.row), set(burst.recent.tolist()), *rating)
        for burst, *rating in zip(
            bursts, merits.tolist(), everyday.tolist(), (sizes == 1).tolist(), strict=True
        )
    ]


def _padded(grams: Grams, row: int) -> str:
    """Write an N-gram with spaces around each word. Chinese gets none, so any stretch of it is a part."""
    han = grams.words.keys.starts_han
    words = zip(grams.folded(row), han[grams.last[grams.path(row)]].tolist(), strict=True)
    return "".join(word if is_han else f" {word.replace('-', '  ')} " for word, is_han in words)


def _is_part_of(member: _Member, other: _Member) -> bool:
    """Tell whether `other` holds `member`'s words, and is in at least half as many documents."""
    return member.text in other.text and len(other.documents) >= _SAME_STORY * len(member.documents)


def _story(
    rank: int,
    members: list[_Member],
    ranked: list[_Member],
    grams: Grams,
    recent: Recent,
    scanner: Scanner,
    curated: Curated,
) -> Story:
    """Make a cluster's row, with its label, related phrases, series and beginning."""
    shown: list[_Member] = []
    for member in ranked:
        # A related phrase may add to the label, but not repeat another.
        repeats = any(member.text in other.text for other in shown) or any(
            map(member.overlaps_in_text, shown[1:])
        )
        if len(shown) <= _MAX_RELATED and not repeats:
            shown.append(member)
    phrase, *related = curated.shown_as([member.burst.row for member in shown])
    burst = shown[0].burst
    start = recent.end - SPANS_COPIED * recent.length
    steps = (recent.buckets[burst.copied] - start) * SERIES_POINTS // (SPANS_COPIED * recent.length)
    series = np.bincount(steps, minlength=SERIES_POINTS)
    authors = recent.authors[burst.recent]
    trend = Trend(
        rank=rank,
        phrase=phrase,
        score=round(members[0].burst.score, 3),
        recent=len(burst.recent),
        expected=round(burst.expected, 3),
        related=related,
        since=timestamp(int(recent.buckets[burst.copied[steps >= _onset(series)][0]])),
        texts=scanner.distinct_texts(burst.recent),
        authors=len(np.unique(authors[authors != 0])) if authors.any() else None,
        series=series.tolist(),
    )
    strongest = [burst.row, *(member.burst.row for member in members[:_MAX_RELATED])]
    return Story(trend, list(dict.fromkeys(grams.key[strongest].tolist())))


def _onset(series: np.ndarray) -> int:
    """Find the change point: the step from which the series stays highest above a third of its recent level."""
    level = series[-SERIES_POINTS // SPANS_COPIED :].mean()
    return int(np.argmax(np.cumsum((series - level / 3)[::-1])[::-1]))
