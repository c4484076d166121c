"""Scores a view's N-grams, and makes the list of its best phrases."""

from typing import NamedTuple

import numpy as np

from phrasetide.ranking.curation import Curated
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge.base import KnowledgeBase
from phrasetide.ranking.phrases.candidates import is_long_enough
from phrasetide.ranking.phrases.scorers import Scored, paper_scores, quality_scores
from phrasetide.ranking.phrases.tidy import signature
from phrasetide.ranking.spelling import join
from phrasetide.schema import Phrase, Weight
from phrasetide.settings import Settings
from phrasetide.support.arrays import Longs
from phrasetide.support.errors import SettingsError

_DECIMALS = 9


class Ranking(NamedTuple):
    """The best phrases, their rows among the N-grams, and the weight of each feature."""

    weights: dict[str, Weight]
    phrases: list[Phrase]
    rows: Longs


def score(grams: Grams, knowledge: KnowledgeBase, settings: Settings) -> Scored:
    """Score the candidates with the scorer that `settings` names."""
    return (paper_scores if settings.scorer == "paper" else quality_scores)(grams, knowledge, settings)


def listing(scored: Scored, curated: Curated, settings: Settings, top: int) -> Ranking:
    """List the `top` best phrases that may be shown, with their spellings, counts and features."""
    if top < 1:
        raise SettingsError("top must be 1 or more")
    rows = scored.found.rows
    wanted = (scored.presentable & is_long_enough(scored.found, settings.min_words)) | np.isin(
        rows, [*curated.aliases]
    )
    eligible = np.flatnonzero(wanted & (curated.same[rows] == rows))
    best = _best(scored, curated, eligible, top, distinct=settings.scorer != "paper")
    shown = scored.found.where(best)
    features = np.array([feature(shown) for feature in scored.features.values()], np.float64)
    columns = zip(
        curated.shown_as(shown.rows.tolist()),
        scored.scores[best].round(_DECIMALS).tolist(),
        *curated.totals(shown.rows).T.tolist(),
        [dict(zip(scored.features, values, strict=True)) for values in features.T.round(_DECIMALS).tolist()],
        strict=True,
    )
    table = np.column_stack([scored.contribution, scored.penalty, scored.contribution * scored.penalty])
    return Ranking(
        {
            name: Weight(*row)
            for name, row in zip(scored.features, table.round(_DECIMALS).tolist(), strict=True)
        },
        [Phrase(place, *row) for place, row in enumerate(columns, 1)],
        shown.rows,
    )


def _best(scored: Scored, curated: Curated, eligible: Longs, top: int, *, distinct: bool) -> Longs:
    """Pick the `top` highest that are not blocked, with ties in the order of the folded phrase.

    With `distinct`, near-duplicates get one place. Only a pool of the highest is spelt, which doubles until
    enough are left.
    """
    scores, found, size = scored.scores, scored.found, top + 20
    while True:
        pool = eligible
        if len(eligible) > size:
            pool = eligible[scores[eligible] >= np.partition(scores[eligible], -size)[-size]]
        is_last_try = len(pool) == len(eligible)
        pool = pool[curated.allows(found.rows[pool].tolist())]
        words = map(found.grams.folded, found.rows[pool].tolist())
        entries = zip((-scores[pool]).tolist(), words, pool.tolist(), strict=True)
        firsts: dict[object, int] = {}
        for _, folded, index in sorted(entries, key=lambda entry: (entry[0], join(entry[1]))):
            firsts.setdefault(signature(folded) if distinct else index, index)
        if len(firsts) >= top or is_last_try:
            return np.array(list(firsts.values())[:top], np.int64)
        size *= 2
