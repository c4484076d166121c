"""The default method, `auto`: a small neural network over the other methods' signals and the miner's."""

from collections.abc import Sequence
from functools import cache
from importlib import resources

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.methods.candidates import candidates
from phrasetide.keyphrases.methods.neural_network import NeuralNetwork, TrainingSet, fit, joined, probability
from phrasetide.keyphrases.methods.signals import signal_table
from phrasetide.keyphrases.methods.target_encoding import TargetEncoder
from phrasetide.keyphrases.phrases import Phrases
from phrasetide.keyphrases.selection import Ranked
from phrasetide.keyphrases.texts import Texts
from phrasetide.support.arrays import Bools, Singles
from phrasetide.support.errors import InputError

_OVERLAP = 0.4
_TRAINED_OVERLAP = 0.25
_NEGATIVES_A_DOCUMENT = 400
_UNITS, _NETWORKS, _DECAY = 32, 3, 3e-4
_MAX_STEPS = 3000


@cache
def shipped_network() -> NeuralNetwork:
    """Load the network that `bench/fit_keyphrases.py` has fitted."""
    data = resources.files("phrasetide.data").joinpath("keyphrase-network.json").read_bytes()
    arrays = msgspec.json.decode(data)
    return NeuralNetwork._make(np.array(arrays[name], np.float32) for name in NeuralNetwork._fields)


class Auto:
    """Scores each candidate by the chance that a person would choose it.

    A phrase then loses a part for overlapping a better one. With `labelled` documents, a second network
    learns to correct the first.
    """

    def __init__(
        self,
        labelled: Sequence[Texts] = (),
        background: Background | None = None,
        prior: NeuralNetwork | None = None,
    ) -> None:
        self._prior = prior or shipped_network()
        self._trained = self._learn(labelled, background or Background()) if labelled else None

    def __call__(self, texts: Texts, background: Background) -> Ranked:
        found = candidates(texts)
        signals = signal_table(found, background)
        scores = self._prior(signals)
        if self._trained:
            encoder, correction = self._trained
            scores += correction(np.vstack([signals, *encoder.signals(found), _as_signal(scores)]))
        return Ranked(
            found, probability(scores).astype(np.float64), _TRAINED_OVERLAP if self._trained else _OVERLAP
        )

    def _learn(
        self, labelled: Sequence[Texts], background: Background
    ) -> tuple[TargetEncoder, NeuralNetwork]:
        """Train a network on what to add to the shipped one's log-odds. Few labels move it little."""
        batches, samples, expected = [], [], []
        for found in (candidates(texts.anew()) for texts in labelled):
            found = found.where(found.by_document(np.maximum, found.is_gold))
            if len(found):
                signals = signal_table(found, background)
                offsets = self._prior(signals)
                batches.append(found)
                samples.append(sampled(found, found.is_gold, signals, offsets))
                expected.append(probability(offsets))
        if not batches:
            raise InputError(
                "no document of --train holds any of its keyphrases; give phrases that stand in the text"
            )
        encoder = TargetEncoder(batches, expected)
        kept = np.concatenate([rows for rows, _ in samples])
        training = TrainingSet._make(map(np.concatenate, zip(*(each for _, each in samples), strict=True)))
        extra = [*(each[kept] for each in encoder.of_training), _as_signal(training.offsets)]
        training = training._replace(signals=np.column_stack([training.signals, *extra]))
        keyphrases = int(training.labels.sum())
        steps, decay = min(_MAX_STEPS, 100 + 2 * keyphrases), _DECAY * max(1, 1000 / keyphrases)
        with threadpool_limits(1, "blas"):  # threads would spend longer waiting than on products this small
            return encoder, joined([fit(training, _UNITS, steps, decay, seed) for seed in range(_NETWORKS)])


def sampled(found: Phrases, labels: Bools, signals: Singles, offsets: Singles) -> tuple[Bools, TrainingSet]:
    """Make a training set of the keyphrases and a sample of the other candidates, and tell which were kept.

    They are weighted so that each document matters as it does in F1.
    """
    share = np.where(labels, 1, np.minimum(1, _NEGATIVES_A_DOCUMENT / np.diff(found.bounds)[found.document]))
    gold = found.by_document(np.add, labels.astype(np.int64))
    kept = (np.random.default_rng(0).random(len(found)) < share) & (gold > 0)
    weights = (1 / share / (10 + gold)).astype(np.float32)
    return kept, TrainingSet(
        np.ascontiguousarray(signals[:, kept].T), labels[kept], weights[kept], offsets[kept]
    )


def _as_signal(log_odds: Singles) -> Singles:
    """Bring log-odds to about the size of the other signals."""
    return np.asarray(log_odds / 4 + 1, np.float32)
