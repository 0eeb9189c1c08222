"""A function of the point mass on each of very many models."""

import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.posterior import Posterior

_BATCH, _CELLS = 8191, 2**21


class _Point(Posterior):
    def mean(self, values: Numbers) -> Array:
        return super().mean(values) if jnp.ndim(values) else jnp.asarray(values, float)


def at_points(function: Callable[[Posterior], Array], log_prior: Array, indices: Array) -> Array:
    """`function` at each index, in large batches unless one evaluation touches every model."""

    def evaluate(index: Array) -> Array:
        return function(_Point.point_mass(index, log_prior))

    count = len(log_prior)
    batch = max(_CELLS // count, 1)
    if batch < len(indices):
        jaxpr = jax.make_jaxpr(jax.vmap(evaluate))(jnp.zeros(_BATCH, int)).jaxpr
        shapes = re.findall(r"\[([\d,]+)\]", str(dce_jaxpr(jaxpr, [True])[0]))
        if not any({str(_BATCH), str(count)} <= set(shape.split(",")) for shape in shapes):
            batch = _BATCH
    if batch >= len(indices):
        return jax.vmap(evaluate)(indices)
    padded = jnp.pad(indices, (0, -len(indices) % batch))  # a remainder would be compiled again
    return jax.lax.map(evaluate, padded, batch_size=batch)[: len(indices)]
