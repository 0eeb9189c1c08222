"""Models whose losses rise and fall together."""

import dataclasses
from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.laws import Gaussian, Law
from chernoff_lab.laws.tilted import ScoreMaps
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.noise import Noise
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.drawing import Coupled, Source
from chernoff_lab.worlds.tilting import Ladder, Proposal, Tilting
from chernoff_lab.worlds.world import World, one_batch


class _Copula(Coupled):
    law: Law
    correlation: Numbers
    maps: ScoreMaps | None = None
    aim: tuple[Array, Array] | None = None  # the model that each trial tilts, and by which rung

    def aimed(self, proposal: Proposal, key: Array, trials: Array, models: Array) -> "_Copula":
        return dataclasses.replace(self, aim=proposal.single(key, trials))

    def common(self, noise: Noise) -> Array:
        return jnp.sqrt(self.correlation) * noise.normal()

    def _score(self, common: Array, noise: Noise, spread: Numbers = 1.0) -> Array:
        score = spread * (common + jnp.sqrt(1 - self.correlation) * noise.normal())
        if self.aim is None or self.maps is None:
            return score
        # Moving one score drags the others by their regression on it, and leaves their residuals.
        model, rung = self.aim
        own = jnp.take_along_axis(score, model, -1)
        pull = jnp.where(jnp.arange(score.shape[-1]) == model, 1, self.correlation)
        return score + pull * (self.maps.moved(own, rung, model) - own)

    def given(self, common: Array, noise: Noise) -> Array:
        return self.law.at_score(self._score(common, noise))

    def draw_sum(self, noise: Noise, n: Numbers) -> Array:
        """Exact only for Gaussian losses, which are linear in the score."""
        return n * self.law.at_score(self._score(self.common(noise.shared), noise, 1 / jnp.sqrt(n)))


class Correlated(World):
    """A Gaussian copula with one shared factor: how hard each example is.

    On an example, a model's loss is its law's quantile at the normal score √r·W + √(1 − r)·Z,
    with W shared and Z its own. The `correlation` r in [0, 1] is that of the scores.

    >>> from chernoff_lab import laws
    >>> Correlated(laws.LogNormal(0, [0.5, 1]), correlation=0.8)
    Correlated(LogNormal, correlation 0.8, 2 models)
    """

    def __init__(
        self,
        law: Law | Sequence[Law],
        correlation: float,
        prior: Numbers | None = None,
        features: Mapping[str, Numbers] | None = None,
    ) -> None:
        self.correlation = checks.unit("correlation", correlation)
        if np.ndim(self.correlation):
            raise ValueError(f"correlation must be one number in [0, 1], got {correlation!r:.80}.")
        super().__init__(one_batch(law), prior, features)

    @property
    def details(self) -> list[str]:
        return [self.law.name, f"correlation {self.correlation:g}"]

    def sources(self, n: int) -> list[Source]:
        copula = _Copula(self.truth("scored_law"), self.correlation)
        return [Source.of(copula, np.arange(self.count), lambda _: type(self.law) is Gaussian, n)]

    def _tilt(self, n: int, ladder: Ladder) -> Tilting:
        maps = ScoreMaps.of(self.law, ladder.tilts)
        (source,) = self.sources(n)
        source = dataclasses.replace(source, origin=dataclasses.replace(source.origin, maps=maps))
        return Tilting(n, ladder._replace(cgfs=maps.cgfs), [source], independent=False)
