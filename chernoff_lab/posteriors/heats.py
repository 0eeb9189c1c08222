"""A race of walkers: all take a few steps, and then the most promising go on."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jax import Array

from chernoff_lab.posteriors.starts import in_nats

Walker = TypeVar("Walker", bound=Any)
"""It has a `value`, that value's `slope` in the KL, and a `status`.

One that is not walking must stay put, so that no trial's result depends on others in its block.
"""

WALKING, RESTING, DONE = 0, 1, 2  # one that rests goes on if it reaches the final
_LANES = 4  # walkers advanced together


def chosen(condition: Array, new: Walker, old: Walker) -> Walker:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def race(
    step: Callable[[Array, Walker], Walker], pool: Walker, steps: tuple[int, int], tie: Array
) -> Walker:
    """The walkers, after at most so many `steps` in their heats, and more in the final."""
    heats = len(pool.value) // _LANES

    def walk(walkers: Walker, final: Array) -> Walker:
        return jax.lax.while_loop(
            lambda state: (
                (state[0] < steps[0] + final * steps[1]) & unvmap_any(state[1].status == WALKING)
            ),
            lambda state: (state[0] + 1, jax.vmap(step, (None, 0))(*state)),
            (
                final * steps[0],
                walkers._replace(status=jnp.where(walkers.status == DONE, DONE, WALKING)),
            ),
        )[1]

    def finalists(pool: Walker) -> Array:
        # A walker stuck at a tie looks close to a violation, and is not.
        promise = jnp.where(jnp.abs(pool.value) < tie, -jnp.inf, in_nats(pool.value, pool.slope))
        places = jnp.arange(len(promise))
        promise = jnp.where(places == jnp.argmax(pool.value), jnp.inf, promise)
        ahead = jnp.where(
            promise == promise[:, None], places < places[:, None], promise > promise[:, None]
        )
        return jnp.argmax(ahead.sum(1) == jnp.arange(_LANES)[:, None], 1)

    def heat(index: Array, pool: Walker) -> Walker:
        final, own = index == heats, index * _LANES + jnp.arange(_LANES)
        lanes = jax.lax.cond(final, lambda: finalists(pool), lambda: own)
        walkers = walk(jax.tree.map(lambda field: field[lanes], pool), final)
        return jax.tree.map(lambda field, new: field.at[lanes].set(new), pool, walkers)

    return jax.lax.fori_loop(0, heats + 1, heat, pool)
