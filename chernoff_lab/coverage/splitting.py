"""Whether a claim means the same on padded worlds, groups of models and quadrature nodes.

`max`, `count` and `log_prior` may not. The margin is tried on three models, then with models of
zero prior added, and then with one model split in two as well. A branch of the claim that is
idle there may matter elsewhere, so each ruling on groups is tried again with every cell split.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.probe import Reading
from chernoff_lab.laws import Discrete
from chernoff_lab.numerics.programs import evaluate, remembered
from chernoff_lab.posteriors.rules import MINIMISER, PRIOR, WORST_CASE, Rule
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_CASES, _EXAMPLES = 16, 12
_COPIES = np.array([0, 1, 2, 1, 2, 1])  # the model that each entry of the larger world copies


class Ungroupable(AssumptionError):
    """A claim would mean something else on groups of models."""


class Invariance(NamedTuple):
    padding: bool
    splitting: bool


def invariance(bound: Bound, reading: Reading, features: Iterable[str], n: int) -> Invariance:
    return remembered(("invariance", bound), lambda: _try(bound, reading, list(features), n))


def _try(bound: Bound, reading: Reading, features: list[str], n: int) -> Invariance:
    rng = np.random.default_rng(0)
    risks, scheduled = np.array([0.3, 0.45, 0.6]), bound.schedule(n)
    values = {name: rng.uniform(0.1, 1, 3) for name in [*features, *sorted(reading.facts)]}
    values |= {"risk": risks, "second_moment": risks, "variance": risks * (1 - risks)}
    law = Discrete([0.0, 1.0], np.column_stack([1 - risks, risks]))
    losses = rng.uniform(size=(_CASES, _EXAMPLES, 6)) ** rng.uniform(0.5, 3, (_CASES, 1, 6))
    losses[..., 3] = losses[..., 1]
    losses[::2, :, 4:] = np.array([0.0, 1.0])  # the models of zero prior are the best and worst
    sizes = np.maximum(n, np.geomspace(_EXAMPLES, 1e5, _CASES).round())
    prior, weights = np.pad(rng.dirichlet(np.ones(3), (2, _CASES)), ((0, 0), (0, 0), (0, 3)))
    split = np.eye(6)
    split[1, [1, 3]] = 0.3, 0.7

    def margin(prior: Array, weights: Array, losses: Array, size: Array) -> Array:
        copies, claim = _COPIES[: len(prior)], bound.claim(scheduled)
        facts: dict[str, Any] = {name: jnp.asarray(x[copies]) for name, x in values.items()}
        named = {name: facts[name] for name in features} | dict.fromkeys(claim.constants, 1.0)
        facts |= {name: law.model(copies) for name in reading.facts if name.endswith("_law")}
        facts |= {"empirical_risk": losses.mean(0), "sample_variance": losses.var(0, ddof=1)}
        facts |= {"losses": losses, "log_prior": jnp.log(prior), "n": size, "seen": None}
        facts |= {"features": named, "averager": lambda value: value}
        drawn = jnp.asarray(1) if bound.kind == "single-draw" else None
        rho = Posterior.of(weights, jnp.log(weights), jnp.log(prior))
        rho = Posterior(rho.log_prior, rho.shares, rho.log_shares, rho.kl, None, drawn)
        left, right = claim.sides(rho, Models(facts.__getitem__, len(prior)), size, 0.05 + 0 * size)
        return jnp.asarray(left - right, float)

    def margins(plain: Any, larger: Any) -> tuple[Array, Array]:
        return jax.vmap(margin)(*plain), jax.vmap(margin)(*larger)

    plain = prior[:, :3], weights[:, :3], losses[..., :3], sizes
    padded, divided = (
        (prior, weights, losses, sizes),
        (prior @ split, weights @ split, rng.permuted(losses, axis=1), sizes),
    )
    before, after = evaluate(margins, plain, jax.tree.map(np.append, padded, divided, (0,) * 4))
    same = np.isclose(before, after.reshape(2, -1), 1e-9, 1e-12, equal_nan=True).all(1)
    return Invariance(*map(bool, same & np.isfinite(before).any()))


def unless_split_matters(
    sides: Callable[[Posterior, Models], tuple[Array, Array]],
    rho: Posterior,
    models: Models,
    left: Array,
    right: Array,
) -> Array:
    """The left side, or NaN if splitting every model in two changes the sides at ρ."""
    count = models.count
    copies = np.r_[:count, :count, np.zeros(count // 2, int)]
    with np.errstate(divide="ignore"):
        log_parts = np.log(np.repeat([0.25, 0.75, 0], [count, count, count // 2]))
    log_prior, log_weights = (x[copies] + log_parts for x in (rho.log_prior, rho.log_weights))
    halves = Posterior(log_prior, jnp.exp(log_weights), log_weights, rho.kl, None, rho.drawn)
    split = sides(halves, models.taking(copies).replacing("log_prior", log_prior))
    before, after = jax.lax.stop_gradient((jnp.array([left, right]), jnp.array(split)))
    rounding = 1e-13 + 1e-7 * jnp.nan_to_num(jnp.abs(before).max(), posinf=0)
    return jnp.where(
        jnp.all((before == after) | (jnp.abs(before - after) <= rounding)), left, jnp.nan
    )


def check_groups(
    bound: Bound, rule: Rule, reading: Reading, features: Iterable[str], n: int
) -> None:
    """Refuses a claim that would mean something else on cells of many models."""
    if bound.learning or "order" in reading.facts:
        problem = "needs the examples one by one"
    elif "averaged arrays" in reading.facts:
        problem = "averages an array over datasets, and a cell holds other models in each"
    elif rule not in (WORST_CASE, MINIMISER, PRIOR) and not rule.name.startswith("gibbs:"):
        problem = f'has the posterior "{rule}", which may tell identical models apart'
    elif not all(invariance(bound, reading, features, n)):
        problem = (
            "changes when a model is split in two, or when one of zero prior is added, as "
            "models.count, models.log_prior and unweighted sums do, or it pairs up examples"
        )
    else:
        return
    raise Ungroupable(
        f"{bound} {problem}. So it cannot be judged on groups of models; list the models, as in "
        "cl.worlds.Independent."
    )
