"""The posterior with the least bound: in closed form for a bound on the CGF, else by optax."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.cgf import cgf_claim, complexity
from chernoff_lab.bounds.solving import solved
from chernoff_lab.numerics.elementary import log
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.posteriors.descent import descend
from chernoff_lab.posteriors.problem import Problem
from chernoff_lab.posteriors.search import every_point, search
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_SCALES = 12
_ROUGH, _FINE = np.array([2e-3, 0.05]), np.array([1e-9, 1e-3])  # the last step and the first


def by_theorem_16(psi: Callable[..., Numbers], models: Models, n: Array, delta: Array) -> Array:
    """The logits of π exp(−(n − 1)(λL̂ + ψ(λ))) at the best λ; NaN if ψ is not convex from 0."""
    shortcut = cgf_claim(psi, complexity, None, [], trusted=False).shortcut
    assert shortcut and shortcut.minimiser
    plan = shortcut.plan(models, n, delta)
    return jnp.where(plan.fault == 0, shortcut.minimiser(models, n, delta, plan.notes), jnp.nan)


def by_optax(problem: Problem) -> Array:
    """The logits that minimise any bound: L-BFGS from the general search's best, and others."""
    problem = dataclasses.replace(problem, claim=solved(problem.claim))
    models, log_prior = problem.models, problem.models.log_prior
    gain = jnp.sum(jnp.exp(log_prior) * models.empirical_risk) - models.empirical_risk
    found = search(problem.tightness, models, gain, problem.freeform)

    def bound(roots: Array) -> Array:
        # In the square roots of the weights, the KL has the same curvature in every direction.
        return -problem.tightness(Posterior.from_logits(log(roots**2), log_prior), models)

    def improve(index: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        last = index == len(starts)  # only the best of the starts is followed to the very bottom
        start = jnp.sqrt(jax.nn.softmax(jnp.where(last, best[0], starts[index])))
        roots, value = descend(bound, start, 200, *jnp.where(last, _FINE, _ROUGH))
        better = (value < best[1]) | last & (value < jnp.inf)
        return jnp.where(better, log(roots**2), best[0]), jnp.minimum(value, best[1])

    starts = jnp.concatenate([found[None], _one_for_each_scale(problem)])
    return jax.lax.fori_loop(0, len(starts) + 1, improve, (found, jnp.inf))[0]


def _one_for_each_scale(problem: Problem) -> Array:
    """Starts in different basins. A bound has one for each price that models put on the KL."""
    models, log_prior = problem.models, problem.models.log_prior

    def bound(rho: Posterior, kl: Array, models: Models = models) -> Array:
        return -problem.tightness(dataclasses.replace(rho, kl=kl), models)

    def log_price(index: Array) -> Array:
        rho = Posterior.point_mass(index, log_prior)
        price = jax.grad(bound, 1)(rho, rho.kl, models.focused(index[None]))
        return jnp.where(price > 0, jnp.log(price), -jnp.inf)

    prices = every_point(log_price, models)[0]
    usual = prices > -200

    def start(price: Array) -> Array:
        """The posterior that would be best if the bound were linear around one model."""
        index = jnp.argmin(jnp.abs(prices - price))
        shares = (jnp.arange(models.count) == index).astype(float)
        rho = Posterior.of(shares, log(shares), log_prior)
        costs = jax.grad(lambda x: bound(dataclasses.replace(rho, shares=x), rho.kl))(shares)
        costs = jnp.where(log_prior > -jnp.inf, jnp.nan_to_num(costs, nan=1e100), 0)
        return log_prior - costs.clip(-1e100, 1e100) / jnp.exp(jnp.maximum(prices[index], -200))

    low, high = prices.min(where=usual, initial=200), prices.max(where=usual, initial=-200)
    return jax.lax.map(start, jnp.linspace(low, high, _SCALES))
