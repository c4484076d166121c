"""The two scorers, `paper` and `quality`.

Both give Σ contribution × penalty × feature. They differ in their features, and in the scale of those.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge.base import KnowledgeBase
from phrasetide.ranking.phrases.balance import language_shifts
from phrasetide.ranking.phrases.candidates import PAPER_FEATURES, Candidates, Feature, paper_candidates
from phrasetide.ranking.phrases.curves import Model, add_scaled, groups_of, shipped_model
from phrasetide.ranking.phrases.features import IMPORTANCE, KnowledgeFeatures, quality_features
from phrasetide.ranking.phrases.foreign import is_foreign_fragment
from phrasetide.ranking.phrases.shapes import Shapes, quality_candidates
from phrasetide.ranking.phrases.tidy import is_whole
from phrasetide.ranking.phrases.weights import contributions, correlations, fitted_contributions, penalties
from phrasetide.settings import Settings
from phrasetide.support.arrays import Bools, Floats
from phrasetide.text.keys import locate

_MAX_FITTED_PHRASES = 40_000
"""The weights are fitted on a sample of at most this many phrases."""
_AT_ONCE = 1 << 15


class Scored(NamedTuple):
    """The candidates of one view with their scores, and the features and weights that made them."""

    found: Candidates
    features: dict[str, Feature]
    contribution: Floats
    correlation: Floats
    penalty: Floats
    scores: Floats
    presentable: Bools
    """Which candidates may be listed. The others are fragments or padded forms of a better one."""
    scale: Callable[[Candidates], Floats]
    """Gives the features of some candidates on the scale on which they are weighted, a row for each feature."""
    shapes: Shapes


def paper_scores(grams: Grams, knowledge: KnowledgeBase, settings: Settings) -> Scored:
    """Score by the QPMSF paper's four features, on their own scales."""
    found = paper_candidates(grams, settings)
    values = _unscaled(found)
    labels, _ = locate(grams.english_key[found.rows], knowledge.keys)
    correlation = correlations(values)
    contribution, penalty = contributions(values, labels), penalties(correlation)
    scores = ((contribution * penalty)[:, None] * values).sum(axis=0)
    features = {feature.__name__: feature for feature in PAPER_FEATURES}
    return Scored(
        found,
        features,
        contribution,
        correlation,
        penalty,
        scores,
        np.ones(len(scores), np.bool_),
        _unscaled,
        Shapes(grams, settings),
    )


def _unscaled(found: Candidates) -> Floats:
    return np.array([feature(found) for feature in PAPER_FEATURES])


def quality_scores(
    grams: Grams,
    knowledge: KnowledgeBase,
    settings: Settings,
    model: Model | None = None,
    shapes: Shapes | None = None,
) -> Scored:
    """Score in log-odds: map each feature through its curve, and fit the weights to the knowledge base.

    Pass `shapes` if another scorer has them already for the same `grams`.
    """
    model = model or shipped_model(informed=knowledge.is_example)
    shapes = shapes or Shapes(grams, settings)
    found = quality_candidates(shapes, settings)
    known = KnowledgeFeatures(found, knowledge)
    features = {name: each for name, each in quality_features(known).items() if name in model.curves}

    sample = found.where(found.length > 1).in_order(_MAX_FITTED_PHRASES)
    values = scaled(sample, features, model)
    correlation = correlations(values)
    penalty = penalties(correlation)
    learnt = np.array([feature not in IMPORTANCE for feature in features.values()])
    contribution = np.divide(1, penalty, out=np.zeros(len(penalty)), where=penalty > 0)
    contribution[learnt] = fitted_contributions(
        values[learnt], known.labels(sample), groups_of(sample), penalty[learnt], model.firmness
    )

    def score(piece: Candidates) -> Floats:
        groups = groups_of(piece)
        totals: Floats = np.array(model.baselines)[groups]
        for (name, feature), weight in zip(features.items(), contribution * penalty, strict=True):
            add_scaled(totals, feature(piece), groups, model.curves[name], weight)
        return totals

    # In pieces that stay in the processor's cache.
    pieces = (
        found.where(slice(start, start + _AT_ONCE)) for start in range(0, len(found.rows) or 1, _AT_ONCE)
    )
    with ThreadPoolExecutor(2) as pool:
        scores = np.concatenate(list((pool.map if len(found.rows) > _AT_ONCE else map)(score, pieces)))
    presentable = is_whole(found, scores, shapes.roles)
    presentable &= ~is_foreign_fragment(found, presentable)
    return Scored(
        found,
        features,
        contribution,
        correlation,
        penalty,
        scores + language_shifts(found, scores, presentable),
        presentable,
        partial(scaled, features=features, model=model),
        shapes,
    )


def scaled(found: Candidates, features: dict[str, Feature], model: Model) -> Floats:
    """Map each feature through its curve, which gives a row of log-odds for each."""
    values, groups = np.zeros((len(features), len(found.rows))), groups_of(found)
    for row, (name, feature) in zip(values, features.items(), strict=True):
        add_scaled(row, feature(found), groups, model.curves[name])
    return values
