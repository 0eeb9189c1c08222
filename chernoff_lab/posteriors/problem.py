"""One dataset and one claim, as a function of the posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from chernoff_lab.bounds.claim import Claim
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

TIE = 2.0**-45
"""The relative tolerance for ties: 128 roundings of float64."""

Objective = Callable[[Posterior, Models], Array]


def margin(left: Array, right: Array) -> Array:
    """left − right, less rounding: positive only for a violation, and NaN if a side is."""
    rounding = TIE * (jnp.abs(left) + jnp.abs(right))
    difference = left - right - jnp.where(jnp.isfinite(rounding), rounding, 0)
    return jnp.where(jnp.isinf(right) & (left == right), -jnp.inf, difference)


@dataclass(frozen=True)
class Problem:
    claim: Claim
    models: Models
    n: Array
    delta: Array
    notes: Any
    """From the plan of the claim's shortcut."""
    freeform: bool
    """Whether the claim depends on ρ otherwise than through the KL and averages."""

    def sides(self, rho: Posterior, models: Models) -> tuple[Array, Array]:
        left, right = self.claim.sides(rho, models, self.n, self.delta)
        return jnp.asarray(left, float), jnp.asarray(right, float)

    def margin(self, rho: Posterior, models: Models) -> Array:
        return margin(*self.sides(rho, models))

    def tightness(self, rho: Posterior, models: Models) -> Array:
        return -self.sides(rho, models)[1]
