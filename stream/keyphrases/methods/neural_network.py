"""The neural network that turns signals into log-odds, and its training."""

from typing import NamedTuple

import numpy as np

from phrasetide.support.arrays import Bools, Floats, Singles

_BATCH_SIZE = 256
_LEARNING_RATE = 3e-3
_KEYPHRASE_DRAWS = 8


class NeuralNetwork(NamedTuple):
    """A linear model with one small hidden layer beside it.

    It takes a row for each signal and a column for each candidate.
    """

    inputs: Singles
    """A row of weights for each unit. Unit 0 is linear, and the others are rectified."""
    biases: Singles
    outputs: Singles

    def __call__(self, signals: Singles) -> Singles:
        scores: Singles = self.outputs @ self._units(signals)
        return scores

    def _units(self, signals: Singles) -> Singles:
        units: Singles = self.inputs @ signals
        units += self.biases[:, None]
        np.maximum(units[1:], 0, out=units[1:])
        return units

    def gradients(self, signals: Singles, labels: Bools, weights: Singles, offsets: Singles) -> list[Singles]:
        """Compute the gradient of the weighted logistic loss for each of the three arrays."""
        units = self._units(signals)
        errors = weights * (probability(self.outputs @ units + offsets) - labels)
        by_unit = np.outer(self.outputs, errors)
        by_unit[1:] *= units[1:] > 0
        return [by_unit @ signals.T, by_unit.sum(axis=1), units @ errors]


class TrainingSet(NamedTuple):
    """Labelled candidates, a row for each. A network learns what to add to `offsets`."""

    signals: Singles
    labels: Bools
    weights: Singles
    offsets: Singles


def probability(log_odds: Singles | Floats) -> Singles:
    """Apply the logistic function, in a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2), np.float32)


def fit(training: TrainingSet, units: int, steps: int, decay: float, seed: int = 0) -> NeuralNetwork:
    """Train by Adam with L2 decay and a learning rate that falls to zero, from a network that adds nothing."""
    random, size = np.random.default_rng(seed), training.signals.shape[1]
    centre = training.signals.mean(axis=0)
    inputs = random.normal(0, size**-0.5, (units + 1, size)).astype(np.float32)
    inputs[0] = 0
    network = NeuralNetwork(
        inputs, np.zeros(units + 1, np.float32), np.eye(1, units + 1, dtype=np.float32)[0]
    )
    means, squares = ([np.zeros_like(each) for each in network] for _ in range(2))
    # Keyphrases are few and have the largest errors. Drawing them more often, at less weight, steadies the steps.
    chances = training.weights * np.where(training.labels, _KEYPHRASE_DRAWS, 1.0)
    chances /= chances.sum()
    weights = (training.weights / training.weights.sum() / (chances * _BATCH_SIZE)).astype(np.float32)
    draws = random.permutation(
        np.repeat(np.arange(len(chances)), random.multinomial(steps * _BATCH_SIZE, chances))
    )
    for step, rows in enumerate(draws.reshape(steps, _BATCH_SIZE), 1):
        signals = (training.signals[rows] - centre).T
        gradients = network.gradients(signals, training.labels[rows], weights[rows], training.offsets[rows])
        gradients[0] += decay * network.inputs
        gradients[2][1:] += decay * network.outputs[1:]
        gradients[2][0] = 0
        rate = _LEARNING_RATE * (1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for values, gradient, mean, square in zip(network, gradients, means, squares, strict=True):
            gradient += 1e-15  # or an idle unit would decay to subnormal numbers, which are very slow
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
    return network._replace(biases=network.biases - network.inputs @ centre)


def joined(networks: list[NeuralNetwork]) -> NeuralNetwork:
    """Merge an ensemble into one network, whose result is the mean of theirs."""
    inputs, biases, outputs = (np.array(each) for each in zip(*networks, strict=True))
    return NeuralNetwork(
        np.vstack([inputs[:, 0].mean(axis=0), *inputs[:, 1:]]),
        np.append(biases[:, 0].mean(), biases[:, 1:]),
        np.append(np.float32(1), outputs[:, 1:] / len(networks)),
    )
