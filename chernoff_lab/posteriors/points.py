"""A function of the point mass on each of very many models."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_BATCH, _CELLS = 8191, 2**21


def ranked(values: Array) -> Array:
    """NaN ranks just below a violation, so that it is reported unless a violation is found."""
    return jnp.where(jnp.isnan(values), 1e-300, jnp.maximum(values, -1e300))


def for_each(evaluate: Callable[[Any], Any], inputs: Any, count: int) -> Any:
    """`evaluate` along axis 0, in large batches unless one call touches all `count` models."""
    length, batch = len(jax.tree.leaves(inputs)[0]), max(_CELLS // count, 1)
    if batch < length:
        sample = jax.tree.map(lambda x: jnp.zeros((_BATCH, *x.shape[1:]), x.dtype), inputs)
        jaxpr = jax.make_jaxpr(jax.vmap(evaluate))(sample).jaxpr
        shapes = re.findall(r"\[([\d,]+)\]", str(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]))
        if not any({str(_BATCH), str(count)} <= set(shape.split(",")) for shape in shapes):
            batch = _BATCH
    if batch >= length:
        return jax.vmap(evaluate)(inputs)
    places = jnp.arange(length + -length % batch) % length  # a remainder would be compiled again
    results = jax.lax.map(evaluate, jax.tree.map(lambda x: x[places], inputs), batch_size=batch)
    return jax.tree.map(lambda x: x[:length], results)


def at_points(function: Callable[[Posterior], Any], log_prior: Array, indices: Array) -> Any:
    """`function` of the point mass at each index."""
    return for_each(lambda i: function(Posterior.point_mass(i, log_prior)), indices, len(log_prior))


def among_live(values: Array, models: Models) -> Array:
    """`ranked`, and −∞ for a model of zero prior."""
    return jnp.where(models.log_prior > -jnp.inf, ranked(values), -jnp.inf)


def every_point(evaluate: Callable[[Array], Array], models: Models) -> Array:
    """`evaluate` at each model's index, `among_live`."""
    return among_live(for_each(evaluate, jnp.arange(models.count), models.count), models)
