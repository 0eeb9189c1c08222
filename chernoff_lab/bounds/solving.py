"""An inequality solved for the risk: the largest risk that it allows is an upper bound."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.claim import Claim
from chernoff_lab.bounds.decorators import upper_bound
from chernoff_lab.numerics.scalar import bisect
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_GAPS = np.concatenate([[0], np.geomspace(1e-12, 1e12, 97), [1e100]])


class Supposed:
    """Stands in for ρ in a claim, supposing that every model has one given risk.

    That loses nothing if the claim reads the risk only through its average under ρ.
    """

    def __init__(self, claim: Claim, rho: Posterior, models: Models, n: Array, delta: Array):
        self._claim, self._rho, self._models, self._setting = claim, rho, models, (n, delta)
        self.empirical_risk = rho.mean(models.empirical_risk)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rho, name)

    def mean(self, values: Array) -> Array:
        # The two usual averages then cost nothing, however many risks are tried.
        if values is self._risks:
            return self._risk
        own = values is self._models.empirical_risk
        return self.empirical_risk if own else self._rho.mean(values)

    def excess(self, risk: Array) -> Array:
        """left − right at that risk."""
        models = self._models
        self._risk, self._risks = risk, jnp.full(models.count, risk)
        view = Models(
            lambda name: self._risks if name == "risk" else models.read(name), models.count
        )
        left, right = self._claim.sides(self, view, *self._setting)  # type: ignore[arg-type]
        return jnp.asarray(left - right, float)


def largest_risk(claim: Claim, rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
    """The claim's upper bound on E_ρ risk. For an inequality it is rounded up."""
    if claim.on_risk:
        return jnp.asarray(claim.sides(rho, models, n, delta)[1], float)
    fixed = Supposed(claim, jax.lax.stop_gradient(rho), models, n, delta)
    # The highest allowed point of a wide grid, in case the allowed risks are not an interval.
    grid = fixed.empirical_risk + _GAPS * jnp.maximum(jnp.abs(fixed.empirical_risk), 1e-3)
    allowed = jax.lax.map(fixed.excess, grid) <= 0
    last = jnp.max(jnp.where(allowed, jnp.arange(len(grid)), 0))
    risk = bisect(lambda risk: ~(fixed.excess(risk) <= 0), grid[last + 1], grid[last], 52)
    risk = jnp.where(last == len(grid) - 1, jnp.inf, jnp.where(allowed.any(), risk, jnp.nan))
    # Bisection has no gradient; the implicit function theorem supplies it.
    slope = jax.grad(fixed.excess)(risk)
    regular = jnp.isfinite(slope) & (slope > 0) & jnp.isfinite(fixed.excess(risk))
    change = Supposed(claim, rho, models, n, delta).excess(risk) / jnp.where(regular, slope, 1)
    return risk - jnp.where(regular, change - jax.lax.stop_gradient(change), 0)


def solved(claim: Claim) -> Claim:
    """The claim as an upper bound on the risk."""
    if claim.on_risk:
        return claim
    return upper_bound(lambda *arguments: largest_risk(claim, *arguments), claim.assumes)
