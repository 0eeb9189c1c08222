"""Quantiles interpolated in the normal score, for laws that have no formula for them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from chernoff_lab.laws.atomic import pick
from chernoff_lab.laws.law import Law, atoms_first, spread_over
from chernoff_lab.numerics.chebyshev import BATCH, at_many
from chernoff_lab.numerics.precision import Numbers

Quantile = Callable[[np.ndarray], np.ndarray]

SPACING = 1 / 64


def scores(reach: float, ndim: int) -> np.ndarray:
    """Evenly spaced normal scores from −reach to reach, along axis 0."""
    steps = round(reach / SPACING)
    return atoms_first(np.arange(-steps, steps + 1) * SPACING, ndim)


def quantiles_at(z: np.ndarray, from_below: Quantile, from_above: Quantile) -> np.ndarray:
    """Each half is computed from its own tail, where probabilities keep their precision."""
    lower = z.ravel() < 0
    with np.errstate(all="ignore"):
        halves = from_below(special.ndtr(z[lower])), from_above(special.ndtr(-z[~lower]))
    return np.concatenate(halves)


def cubic(entry: Callable[[Array], Array], length: int, place: Array) -> Array:
    """Interpolates a table at `place`, counted in entries from its middle."""
    place = jnp.clip(place + (length - 1) / 2, 0, length - 1)
    index = jnp.clip(place.astype(jnp.int32), 1, length - 3)
    t = place - index
    a, b, c, d = (entry(index + offset) for offset in (-1, 0, 1, 2))
    inner = (t + 1) * (t - 2) * ((t - 1) * b - t * c) / 2
    return inner + t * (t - 1) * ((t + 1) * d - (t - 2) * a) / 6


class Scored(Law):
    """A law known by its quantiles alone: enough to couple it, and to take expectations.

    A cubic through four neighbours is good to about 1e-9. Above a least loss, it is the logarithm
    of the excess that is interpolated, so that tiny losses keep their relative precision.
    """

    table: Numbers
    low: Numbers
    high: Numbers

    @classmethod
    def of(cls, law: Any, scale: Numbers) -> "Scored":
        """From a law with a least loss of 0, whose `quantiles(z)` are at unit scale."""
        z = scores(10, len(law.batch_shape))

        def logarithms(law: Any) -> np.ndarray:
            return np.log(np.maximum(law.quantiles(z), 1e-300))

        if len(law.batch_shape) == 1 and law.batch_shape[0] > BATCH and (shapes := law.by_shape()):
            table = at_many(lambda x: logarithms(shapes[1](x)), shapes[0], lambda _: 1e-10)
        else:
            table = logarithms(law)
        table += np.log(scale)
        return cls(table, *(spread_over(np.float64(end), law.batch_shape) for end in law.support))

    @classmethod
    def through(cls, values: np.ndarray, low: Numbers, high: Numbers) -> "Scored":
        low, high = (spread_over(np.float64(end), values.shape[1:]) for end in (low, high))
        excess = np.maximum(values - low, np.maximum(1e-300, 1e-16 * np.abs(np.nan_to_num(low))))
        return cls(np.where(np.isfinite(low), np.log(excess), values), low, high)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.shape(self.low)

    def at_score(self, z: Array) -> Array:
        z = z + jnp.zeros(self.batch_shape)
        value = cubic(lambda index: pick(self.table, index), len(self.table), z / SPACING)
        value = jnp.where(jnp.isfinite(self.low), self.low + jnp.exp(value), value)
        return jnp.minimum(value, self.high)
