"""A candidate's random choices, by name, so that it can be made again with a few changed."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


class Genes:
    """Each gene is a number in [0, 1], drawn when it is first asked for."""

    def __init__(self, rng: np.random.Generator, values: dict[str, float] | None = None) -> None:
        self.rng, self._inherited = rng, values or {}
        self.values: dict[str, float] = {}
        self.memo = 0.0
        """Where the parent's scale met the boundary of the assumptions."""

    def share(self, name: str) -> float:
        if name not in self.values:
            self.values[name] = self._inherited.get(name, self.rng.random())
        return self.values[name]

    def choice(self, name: str, items: Sequence[Item]) -> Item:
        return items[min(int(self.share(name) * len(items)), len(items) - 1)]

    def between(self, name: str, low: float, high: float, skew: float = 1) -> float:
        """Log-uniform; a skew above 1 favours `low`."""
        return low * (high / low) ** (self.share(name) ** skew)

    def away(self, name: str, reach: float, rest: float = 0.5) -> float:
        """0 with chance `rest`, and otherwise up to `reach`, more often near 0."""
        return reach * (max(self.share(name) - rest, 0) / (1 - rest)) ** 2

    def either(self, name: str, reach: float, rest: float = 0.4) -> float:
        """Like `away`, with either sign."""
        signed = 2 * self.share(name) - 1
        return np.sign(signed) * reach * (max(abs(signed) - rest, 0) / (1 - rest)) ** 2

    def mutated(self, rng: np.random.Generator) -> "Genes":
        """A few genes take steps of any size from fine to total."""
        names, values = list(self.values), dict(self.values)
        for index in rng.choice(len(names), min(rng.geometric(0.45), len(names)), replace=False):
            step = rng.normal() * 10 ** rng.uniform(-2.2, -0.4)
            moved = np.clip(values[names[index]] + step, 0, 1)
            values[names[index]] = rng.random() if rng.random() < 0.12 else float(moved)
        child = Genes(rng, values)
        child.memo = self.memo
        return child
