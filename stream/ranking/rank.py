"""From a cut of the window to weights and a list of phrases."""

from typing import NamedTuple

import numpy as np

from phrasetide.ranking.candidates import PAPER_FEATURES, Candidates, is_long_enough, paper_candidates
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge import KnowledgeBase
from phrasetide.ranking.spelling import join, spell
from phrasetide.ranking.weights import contributions, correlations, penalties
from phrasetide.settings import Settings
from phrasetide.snapshot import Phrase, Weight
from phrasetide.state.arrays import Floats, Longs
from phrasetide.state.nodes import DOCUMENTS
from phrasetide.state.window import Cut
from phrasetide.text.keys import locate

_DECIMALS = 9


class Ranking(NamedTuple):
    weights: dict[str, Weight]
    phrases: list[Phrase]


def rank(cut: Cut, knowledge: KnowledgeBase, settings: Settings, top: int) -> Ranking:
    grams = Grams(cut)
    found = paper_candidates(grams, settings)
    raw = np.array([feature(found) for feature in PAPER_FEATURES])
    features = raw if settings.scorer == "paper" else _comparable(raw)
    labels, _ = locate(grams.key[found.rows], knowledge.keys)
    contribution, penalty = contributions(features, labels), penalties(correlations(features))
    weight = contribution * penalty
    scores = (weight[:, None] * features).sum(axis=0)

    best = _best(found, scores, np.flatnonzero(is_long_enough(found, settings.min_words)), top)
    names = [feature.__name__ for feature in PAPER_FEATURES]
    rows = found.rows[best]
    columns = zip(
        spell(grams, rows.tolist()),
        scores[best].round(_DECIMALS).tolist(),
        grams.count[rows].tolist(),
        grams.nodes[rows, DOCUMENTS].tolist(),
        [dict(zip(names, values, strict=True)) for values in raw[:, best].T.round(_DECIMALS).tolist()],
        strict=True,
    )
    table = np.column_stack([contribution, penalty, weight]).round(_DECIMALS).tolist()
    return Ranking(
        {name: Weight(*row) for name, row in zip(names, table, strict=True)},
        [Phrase(place, *row) for place, row in enumerate(columns, 1)],
    )


def _comparable(raw: Floats) -> Floats:
    if not raw.size:
        return raw
    logs = np.log1p(raw - raw.min(axis=1, keepdims=True))
    return logs / np.maximum(logs.max(axis=1, keepdims=True), 1e-12)


def _best(found: Candidates, scores: Floats, eligible: Longs, top: int) -> list[int]:
    """The `top` highest, with ties in the order of the folded phrase."""
    if len(eligible) > top:
        eligible = eligible[scores[eligible] >= np.partition(scores[eligible], -top)[-top]]
    return sorted(eligible.tolist(), key=lambda at: (-scores[at], join(found.grams.folded(found.rows[at]))))[
        :top
    ]
