"""Gradient ascent on a small loss table: its cells, its rows' chances, the prior and posteriors.

Every sample of n rows is listed, so the chance of failing, once smoothed, is differentiable.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from chernoff_lab.laws import Discrete
from chernoff_lab.numerics.counting import multiset_count, partitions
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.programs import evaluate
from chernoff_lab.posteriors.rules import WORST_CASE
from chernoff_lab.search.blueprint import ATOMS
from chernoff_lab.search.space import Space
from chernoff_lab.worlds.drawing import Depth
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

MOST_N = 8
_STEPS = 200


class Table(NamedTuple):
    """Logits."""

    cells: Numbers
    rows: Numbers
    prior: Numbers


def suits(space: Space) -> bool:
    bound = space.bound
    plain = bound.kind == "high-probability" and not (bound.opaque or bound.learning)
    averages_only = space.reading.depth < Depth.SAMPLE
    return plain and averages_only and not space.sums_over_n and space.rule is WORST_CASE


def opened(space: Space, table: Table, *_: Any, xp: Any = special) -> tuple[Numbers, ...]:
    """Losses in [0, 1] by model, the chances of the rows, and the prior."""
    losses = xp.expit(table.cells)
    losses = 1.0 * (losses > 0.5) if space.hinted("ends_only") else losses
    return losses, xp.softmax(table.rows), xp.softmax(table.prior)


def _log_chance(
    space: Space, table: Table, logits: Array, counts: Array, log_ways: Array, *setting: Any
) -> Array:
    n, delta, scheduled, sharpness = setting
    losses, chances, prior = opened(space, table, xp=jax.scipy.special)
    if np.isfinite(space.losses[0]):
        losses = space.losses[0] + losses * np.nan_to_num(np.ptp(space.losses), posinf=1)
    law, log_prior = Discrete(losses, chances), jnp.log(prior)
    known = {"log_prior": log_prior, "n": n, "risk": law.mean, "features": {}}
    truth = {
        name: law if name.endswith("_law") else getattr(law, name, None)
        for name in space.reading.facts - {*known}
    }

    def nats(logits: Array, counts: Array) -> Array:
        mean = losses @ counts / n
        observed = {
            "empirical_risk": mean,
            "sample_variance": (losses - mean[:, None]) ** 2 @ counts / (n - 1),
        }
        models = Models((truth | known | observed).__getitem__, len(prior))
        rho, claim = Posterior.from_logits(logits, log_prior), space.bound.claim(scheduled)
        margin, slope = jax.jvp(
            lambda delta: jnp.subtract(*claim.sides(rho, models, n, delta)) + 0 * delta,
            (delta,),
            (delta,),
        )
        return margin / jax.lax.stop_gradient(jnp.maximum(slope, 1e-3 * jnp.abs(margin) + 1e-30))

    closeness = jax.nn.log_sigmoid(sharpness * jax.vmap(nats)(logits, counts) - 1)
    return jax.nn.logsumexp(
        log_ways + counts @ jnp.log(chances) + jnp.nan_to_num(closeness, nan=-1e9)
    )


def fitted(space: Space, start: Table, n: int, delta: float) -> tuple[Numbers, ...]:
    import optax

    optimiser = optax.chain(
        optax.zero_nans(), optax.adam(optax.cosine_decay_schedule(0.3, _STEPS), eps=1e-30)
    )

    def ascend(free: Any, *fixed: Any) -> Table:
        def step(turn: int, state: Any) -> Any:
            free, memory = state
            sharpness = 2 * 16 ** (turn / _STEPS)  # broad at first, and nearly a count at last
            slopes = jax.grad(lambda free: -_log_chance(space, *free, *fixed, sharpness))(free)
            changes, memory = optimiser.update(slopes, memory)
            return optax.apply_updates(free, changes), memory

        return jax.lax.fori_loop(0, _STEPS, step, (free, optimiser.init(free)))[0][0]

    counts = partitions(n, ATOMS)
    log_ways = special.gammaln(n + 1) - special.gammaln(counts + 1).sum(1)
    padding = 0, int(multiset_count(MOST_N, ATOMS)) - len(counts)
    counts = np.pad(counts, (padding, (0, 0)), "edge").astype(float)
    log_ways = np.pad(log_ways, padding, constant_values=-np.inf)
    losses, chances, _ = opened(space, start)
    logits = start.prior + 2 * (n * chances - counts) @ losses.T
    setting = np.float64(n), np.float64(delta), space.bound.schedule(n)
    end = evaluate(ascend, (start, logits), counts, log_ways, *setting, key=("table", space.bound))
    return opened(space, end if all(np.isfinite(x).all() for x in end) else start)
