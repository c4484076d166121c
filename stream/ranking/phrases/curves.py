"""Puts every feature on one scale, the log-odds that it lends a phrase, as in a generalised additive model.

`bench/fit_curves.py` fits the curves.
"""

from functools import cache
from importlib import resources

import msgspec
import numpy as np

from phrasetide.ranking.phrases.candidates import Candidates
from phrasetide.support.arrays import Bytes, Floats
from phrasetide.support.jit import kernel

GROUPS = ("phrases", "chinese phrases", "words", "chinese words")
"""The groups that have fitted curves. Foreign phrases and foreign words follow, and borrow those of English."""
_NEED_A_DICTIONARY = (
    "after_article after_preposition plural parts_of_speech first_word_usualness last_word_usualness"
)
_FOREIGN_FACTORS = dict.fromkeys(_NEED_A_DICTIONARY.split(), 0.0) | {"reach": 1.5}
"""What scales each borrowed curve. A flat one rates all as average. With no dictionary to vouch for a phrase,
its documents must."""


class Curve(msgspec.Struct):
    """A piecewise linear function with evenly spaced knots, level beyond its ends."""

    low: float
    high: float
    logarithmic: bool
    heights: list[list[float]]
    """The values at the knots, in a list for each of `GROUPS`."""


class Model(msgspec.Struct):
    """The fitted part of the `quality` scorer: a curve for each feature."""

    firmness: float
    """How much evidence it takes to move a weight from 1."""
    baselines: list[float]
    """The intercept of each of `GROUPS`."""
    curves: dict[str, Curve]


@cache
def shipped_model(informed: bool) -> Model:
    """Load a model. The informed one also asks how much a candidate resembles the knowledge base's entries."""
    data = resources.files("phrasetide.data").joinpath("curves.json").read_bytes()
    model = msgspec.json.decode(data, type=dict[str, Model])["informed" if informed else "plain"]
    model.baselines += model.baselines[::2]
    for name, curve in model.curves.items():
        curve.heights += (_FOREIGN_FACTORS.get(name, 1.0) * np.array(curve.heights[::2])).tolist()
    return model


def groups_of(found: Candidates) -> Bytes:
    """Give each candidate's index in `GROUPS`."""
    words, is_single = found.grams.words, found.length == 1
    chinese = words.keys.starts_han[found.first] | words.keys.ends_han[found.last]
    foreign = words.is_foreign[found.first] | words.is_foreign[found.last]
    return np.asarray(np.where(foreign, len(GROUPS) + is_single, chinese + 2 * is_single), np.uint8)


def add_scaled(totals: Floats, values: Floats, groups: Bytes, curve: Curve, weight: float = 1.0) -> None:
    """Add `weight` times the curve's height at each of `values` to `totals`."""
    values = np.log(values) if curve.logarithmic else values
    _interpolate(totals, values, groups, curve.low, curve.high, weight * np.array(curve.heights))


@kernel
def _interpolate(
    totals: Floats, values: Floats, groups: Bytes, low: float, high: float, heights: Floats
) -> None:
    """Interpolate each value linearly between its group's two nearest knots, and add that to its total."""
    last = heights.shape[1] - 1
    step = last / (high - low)
    for index in range(len(values)):
        place = min((values[index] - low) * step, last) if values[index] > low else 0.0
        knot = min(int(place), last - 1)
        left, right = heights[groups[index], np.uint64(knot)], heights[groups[index], np.uint64(knot + 1)]
        totals[index] += left + (right - left) * (place - knot)
