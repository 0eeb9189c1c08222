"""Trials that need more than the bound's own examples: an earlier sample, or a draw of a model."""

import numpy as np

from chernoff_lab.numerics.noise import key_from, trial_uniforms
from chernoff_lab.worlds.drawing import Data, Sampler

EARLY = "early_"
"""The prefix of the statistics on which a prior is learned."""


class InTwoParts(Sampler):
    def __init__(self, own: Sampler, early: Sampler) -> None:
        self._own, self._early = own, early
        self.size, self.least = min(own.size, early.size), min(own.least, early.least)

    def draw(self, numbers: np.ndarray) -> Data:
        early = self._early.draw(numbers)
        return self._own.draw(numbers) | {EARLY + name: x for name, x in early.items()}


class WithLuck(Sampler):
    """Adds a uniform variate to each trial."""

    def __init__(self, own: Sampler, seed: int) -> None:
        self._own, self._key, self.size, self.least = own, key_from(seed), own.size, own.least

    def draw(self, numbers: np.ndarray) -> Data:
        return self._own.draw(numbers) | {"luck": trial_uniforms(self._key, numbers)}
