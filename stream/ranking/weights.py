"""Contribution weights and Pearson penalties (Algorithm 3 of the QPMSF paper).

Each function takes a row for each feature and a column for each candidate.
"""

import numpy as np

from phrasetide.state.arrays import Bools, Floats

_ROUNDING = 1e-12


def contributions(features: Floats, labels: Bools) -> Floats:
    """The share of each feature's sum that falls on known phrases (Equation 7), normalised.

    >>> contributions(np.array([[3.0, 1.0], [1.0, 3.0]]), np.array([True, False]))
    array([0.75, 0.25])
    """
    totals = features.sum(axis=1)
    shares = np.divide(
        features[:, labels].sum(axis=1), totals, out=np.zeros(len(features)), where=totals != 0
    )
    return shares / shares.sum() if shares.sum() else np.full(len(features), 1 / len(features))


def correlations(features: Floats) -> Floats:
    """Pearson's ρ between each two features, and 0 where one is constant."""
    if not features.size:
        return np.zeros((len(features), len(features)))
    varies = features.max(axis=1) > features.min(axis=1)
    centred = (features - features.mean(axis=1, keepdims=True)) * varies[:, None]
    products = centred @ centred.T
    spread = np.sqrt(np.where(varies, products.diagonal(), 1))
    matrix: Floats = (products / np.outer(spread, spread)).clip(-1, 1)
    return matrix


def penalties(correlation: Floats) -> Floats:
    """1 / (1 + 3ρ′), where ρ′ is the mean |ρ| with the other features, and 0 if ρ′ is 1 (Equations 10, 11).

    >>> penalties(np.array([[1.0, -0.5], [-0.5, 1.0]]))
    array([0.4, 0.4])
    """
    mean = (np.abs(correlation).sum(axis=1) - correlation.diagonal()) / (len(correlation) - 1)
    return np.where(mean >= 1 - _ROUNDING, 0.0, 1 / (1 + 3 * mean))
