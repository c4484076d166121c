"""Detects bursts: N-grams that are in more recent documents than the rest of the window can explain."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from phrasetide.ranking.curation import Curated
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.unlisted import INSEPARABLE
from phrasetide.ranking.trends.recent import Recent, Scanner
from phrasetide.state.changes import Period
from phrasetide.state.hourly_counts import pair_key
from phrasetide.state.ngrams.nodes import AS_NAME, IN_PROSE
from phrasetide.support.arrays import Bools, Bytes, Floats, Ints, Longs

MIN_DOCUMENTS = 3
_SWING = 1.5
"""A phrase's rate may drift by this factor without anything having happened."""
_MARGINS = np.array([3.0, -1.0, -1.7])
"""The evidence needed beyond ln(tests): for most, for Chinese of one or two words, and for names.

The likelihood ratio overstates the chance of a small burst, so these were set on streams with shuffled times,
to give about one false row in two snapshots.
"""
_MIN_TESTS = 50
_MAX_BURSTS = 600
_MAX_DOCUMENTS_PER_AUTHOR = 2
_FEW_AUTHORS = 3


class Burst(NamedTuple):
    """A row of `Grams` that has risen, with its log likelihood ratio and the documents that were expected."""

    row: int
    score: float
    expected: float
    recent: Longs
    """The numbers of the recent documents that have it."""
    copied: Longs
    """The numbers of all the documents of `Recent` that have it, the earlier ones included."""


def surprise(recent: Floats, expected: Floats, exposure: float) -> Floats:
    """Compute the log likelihood ratio of a higher recent rate, against one only _SWING times as high.

    >>> surprise(np.array([5.0, 5.0]), np.array([0.0, 4.0]), exposure=0.04).round(2)
    array([14.36,  0.  ])
    """
    before = expected / exposure
    total, share = recent + before, _SWING * exposure / (1 + _SWING * exposure)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = [
            count * np.log(count / (total * part)) for count, part in ((recent, share), (before, 1 - share))
        ]
    return np.where(recent > _SWING * expected, np.nan_to_num(terms).sum(axis=0), 0.0)


def find_bursts(
    curated: Curated,
    recent: Recent,
    scanner: Scanner,
    eligible: Bools,
    sizes: Bytes,
    *,
    cap_authors: bool,
) -> list[Burst]:
    """Find the eligible N-grams that have risen, the strongest first.

    A first test uses plain counts of documents. Those that pass are tested again with the counts that a search
    gives, with each author's documents capped, and with the daily and weekly patterns added to what is expected.
    `sizes` has each N-gram's number of words.
    """
    grams, same, documents = curated.grams, curated.same, curated.documents
    labels = np.where(eligible[same], same, -1).astype(np.int32)
    counts = scanner.recent_documents(labels)
    rows = np.flatnonzero(counts >= MIN_DOCUMENTS)
    thresholds = _thresholds(grams, eligible, documents, sizes)[rows]
    expected = (documents[rows] - counts[rows]).clip(0) * recent.exposure
    scores = surprise(counts[rows].astype(np.float64), expected, recent.exposure)
    passed = np.flatnonzero(scores >= thresholds)
    order = passed[np.lexsort((grams.key[rows[passed]], -scores[passed]))[:_MAX_BURSTS]]
    if not len(order):
        return []
    rows, thresholds = rows[order], thresholds[order]

    copied = scanner.postings(curated.searched(rows.tolist()), curated.chinese.units)
    latest = [each[each >= recent.first_document] for each in copied]
    expected = (curated.totals(rows)[:, 1] - [*map(len, latest)]).clip(0) * recent.exposure
    cap_authors = cap_authors and _has_many_authors(recent.authors)
    capped = np.array(
        [_capped_documents(recent.authors[each]) if cap_authors else len(each) for each in latest], np.float64
    )
    if recent.past_cycles:
        shares = expected / recent.exposure / recent.baseline_texts
        expected += [
            _seasonal_excess(grams, row, share, recent)
            for row, share in zip(rows.tolist(), shares, strict=True)
        ]
    scores = surprise(capped, expected, recent.exposure)
    bursts = map(Burst, rows.tolist(), scores.tolist(), expected.tolist(), latest, copied)
    kept = compress(bursts, (scores >= thresholds) & (capped >= MIN_DOCUMENTS))
    return sorted(kept, key=lambda burst: -burst.score)


def _thresholds(grams: Grams, eligible: Bools, documents: Ints, sizes: Bytes) -> Floats:
    """Compute the score that each N-gram needs, with Bonferroni's correction for multiple tests.

    It is applied within each family of N-grams that are alike in kind, length and number of documents.
    """
    rows = np.flatnonzero(eligible & (documents >= MIN_DOCUMENTS))
    is_name = grams.nodes[rows, AS_NAME] >= (0.7 * grams.nodes[rows, IN_PROSE]).clip(1)
    kinds = np.where(is_name, 2, grams.words.keys.ends_han[grams.last[rows]] & (sizes[rows] < 3))
    octaves = np.log2(documents[rows]).astype(np.int64)
    families = (octaves * 3 + sizes[rows].clip(max=3) - 1) * 3 + kinds
    thresholds = np.full(len(eligible), np.inf)
    tests = np.bincount(families)[families].clip(_MIN_TESTS)
    thresholds[rows] = np.log(tests) + _MARGINS[kinds]
    # A Chinese phrase and a part that is seldom without it are one test, or only the part would trend.
    is_han = grams.words.keys.ends_han
    for level in grams.levels[2:] if is_han.any() else ():
        longer = level[eligible[level] & is_han[grams.last[level]]]
        for parts in (grams.prefix[longer], grams.suffix[longer]):
            is_same = documents[longer] >= INSEPARABLE * documents[parts]
            thresholds[longer] = np.minimum(thresholds[longer], np.where(is_same, thresholds[parts], np.inf))
    return thresholds


def _has_many_authors(authors: Ints) -> bool:
    """Tell whether capping authors makes sense. A feed that a few outlets write has no loud author."""
    return bool(authors.any()) and (not authors.all() or len(np.unique(authors)) > _FEW_AUTHORS)


def _capped_documents(authors: Ints) -> int:
    """Count documents, but only the first few of each named author."""
    names, counts = np.unique(authors, return_counts=True)
    return int(np.where(names == 0, counts, counts.clip(max=_MAX_DOCUMENTS_PER_AUTHOR)).sum())


def _seasonal_excess(grams: Grams, row: int, share: float, recent: Recent) -> float:
    """Estimate how many extra documents a daily or weekly pattern explains.

    That is by how much the phrase rose at this time of the day, or of the week, on both of the last two
    occasions. Hourly counts hold only words and pairs, so its rarest pair stands for a longer phrase.
    """
    words = grams.words.hourly_keys[grams.last[grams.path(row)]].astype(np.int64)
    stop = grams.words.is_stop[grams.last[grams.path(row)]]
    keys = (words if len(words) == 1 else pair_key(words[:-1], words[1:])[~(stop[:-1] & stop[1:])]).astype(
        np.int32
    )

    def excess(periods: list[Period]) -> float:
        counts = np.zeros(len(keys))
        for period in periods:
            places = np.searchsorted(period.keys, keys).clip(max=len(period.keys) - 1)
            counts += period.counts[places] * (period.keys[places] == keys)
        return float(counts.min()) - share * sum(period.documents for period in periods) if len(keys) else 0.0

    return max(0.0, *(min(map(excess, occasions)) for occasions in recent.past_cycles))
