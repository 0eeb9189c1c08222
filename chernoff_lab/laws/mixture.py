"""A mixture of laws."""

import math
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.laws.atomic import pick
from chernoff_lab.laws.law import Law, atoms_first, spread_over, together
from chernoff_lab.laws.sums import sum_of_draws
from chernoff_lab.numerics import checks, variates
from chernoff_lab.numerics.elementary import exp_excess, log_sum_exp
from chernoff_lab.numerics.noise import Noise
from chernoff_lab.numerics.precision import Numbers, is_traced, portable


class Mixture(Law):
    """A loss drawn from one of several laws, chosen with the weights along the last axis.

    >>> from chernoff_lab.laws import Gaussian
    >>> print(Mixture([Gaussian(0, 1), Gaussian(10, 1)], [0.9, 0.1]).variance)
    10.0
    """

    components: tuple[Law, ...]
    weights: Numbers

    def __init__(self, components: Sequence[Law], weights: Numbers) -> None:
        weights = checks.distribution("weights", weights)
        if not isinstance(components, Sequence) or not all(isinstance(c, Law) for c in components):
            raise ValueError(f"Mixture takes a list of laws, then weights; got {components!r}.")
        if weights.shape[-1] != len(components):
            raise ValueError(
                f"Mixture needs one weight for each of its {len(components)} laws, "
                f"got {weights.shape[-1]}."
            )
        batches = (spread_over(0.0, law.batch_shape) for law in components)
        shape = np.shape(together(weights[..., 0], *batches)[0])
        self.components = tuple(law.broadcast(shape) for law in components)
        weights = spread_over(weights, (*shape, len(components)))
        self.weights = (jnp if is_traced(weights) else np).moveaxis(weights, -1, 0)

    def _stack(self, values: Iterable[Numbers], absent: float = 0) -> tuple[Array, Array]:
        """One value for each component along axis 0, and the weights lined up with them."""
        stacked = jnp.stack(jnp.broadcast_arrays(self.weights[0], *values)[1:])
        weights = atoms_first(jnp.asarray(self.weights), stacked.ndim - 1)
        return jnp.where(weights > 0, stacked, absent), weights

    def _average(self, values: Iterable[Numbers]) -> Array:
        stacked, weights = self._stack(values)
        return jnp.sum(stacked * weights, 0)

    def _hull(self, ranges: list[tuple[Numbers, Numbers]]) -> tuple[Array, Array]:
        lows, highs = zip(*ranges, strict=True)
        return self._stack(lows, np.inf)[0].min(0), self._stack(highs, -np.inf)[0].max(0)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.weights.shape[1:]

    @property
    @portable
    def mean(self) -> Numbers:
        return self._average(law.mean for law in self.components)

    @property
    @portable
    def variance(self) -> Numbers:
        return self._average(law.variance + (law.mean - self.mean) ** 2 for law in self.components)

    @property
    @portable
    def support(self) -> tuple[Numbers, Numbers]:
        return self._hull([law.support for law in self.components])

    @property
    @portable
    def gap_range(self) -> tuple[Numbers, Numbers]:
        offsets = [(self.mean - law.mean, *law.gap_range) for law in self.components]
        return self._hull([(offset + low, offset + high) for offset, low, high in offsets])

    @property
    def atomless(self) -> bool:
        return all(law.atomless for law in self.components)

    def cgf(self, tilt: Numbers) -> Numbers:
        cgfs, weights = self._stack(law.cgf(tilt) for law in self.components)
        offsets, _ = self._stack(tilt * (self.mean - law.mean) for law in self.components)
        infinite = jnp.any(cgfs == jnp.inf, 0)
        cgfs = jnp.where(infinite, 0, cgfs)
        exponents = offsets + cgfs
        small = exponents.max(0) < 0.4 * math.log(jnp.finfo(exponents.dtype).max)
        # The offsets average to zero, so they are left out of the sum and nothing cancels.
        near = jnp.log1p(jnp.sum(weights * (exp_excess(jnp.where(small, exponents, 0)) + cgfs), 0))
        log_weights = jnp.where(weights > 0, jnp.log(jnp.where(weights > 0, weights, 1)), -jnp.inf)
        far = log_sum_exp(exponents + log_weights, 0)
        return jnp.where(infinite, jnp.inf, jnp.where(small, near, far))

    def _choose(self, u: Array, values: Iterable[Array]) -> Array:
        stacked, weights = self._stack(values)
        remaining = jax.lax.cumsum(weights, reverse=True)
        index = jnp.sum(u < remaining[1:] / remaining[0], 0, jnp.int32)
        return pick(stacked, jnp.broadcast_to(index, stacked.shape[1:]))

    def draw(self, noise: Noise) -> Array:
        return self._choose(noise.uniform(), [law.draw(noise) for law in self.components])

    def at_score(self, z: Array) -> Array:
        """The components take turns, in the order given: a quantile if they do not overlap."""
        below, above = jax.scipy.special.ndtr(z), jax.scipy.special.ndtr(-z)
        values = []
        for index, law in enumerate(self.components):
            lower = below - self.weights[:index].sum(0)
            upper = above - self.weights[index + 1 :].sum(0)
            inner = jnp.clip(jnp.minimum(lower, upper) / self.weights[index], 1e-300, 0.5)
            values.append(law.at_score(jnp.sign(upper - lower) * jax.scipy.special.ndtri(inner)))
        return self._choose(jnp.minimum(above, 1 - 2.0**-53), values)

    def sums_directly(self, n: int) -> bool:
        return all(law.sums_directly(n) for law in self.components)

    def draw_sum(self, noise: Noise, n: Numbers) -> Array:
        counts = variates.fold_multinomial(
            noise,
            n,
            jnp.asarray(self.weights),
            lambda counts, index, count: counts.at[index].set(count),
            jnp.zeros((len(self.components), *noise.shape)),
        )
        sums = [law.draw_sum(noise, counts[index]) for index, law in enumerate(self.components)]
        return jnp.stack(sums).sum(0)

    def sum_atoms(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        values, log_masses = zip(*(law.sum_atoms(1) for law in self.components), strict=True)
        masses = [
            weight * np.exp(logs) for weight, logs in zip(self.weights, log_masses, strict=True)
        ]
        return sum_of_draws(np.concatenate(values), np.concatenate(masses), n)

    def expect(self, function: Callable[[Array], Array]) -> Array:
        return self._average(law.expect(function) for law in self.components)
