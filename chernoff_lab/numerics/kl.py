"""The kl divergence between two coins, and its inverses."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from chernoff_lab.numerics.checks import unit
from chernoff_lab.numerics.elementary import deviance, exp_excess
from chernoff_lab.numerics.legendre import checked_level
from chernoff_lab.numerics.precision import Numbers, portable


def _floats(*values: Numbers) -> list[Array]:
    dtype = jnp.result_type(float, *values)
    return jnp.broadcast_arrays(*(jnp.asarray(value, dtype) for value in values))


@portable
def _binary_kl(q: Numbers, p: Numbers) -> Array:
    q, p = _floats(q, p)
    value = deviance(q, p, p - q) + deviance(1 - q, 1 - p, q - p)
    return jnp.where((q < 0) | (q > 1) | (p < 0) | (p > 1), jnp.nan, value)


def binary_kl(q: Numbers, p: Numbers) -> Numbers:
    """kl(q‖p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p)), precise and never negative near q = p.

    >>> print(f"{binary_kl(0.3, 0.300000001):.5e}")
    2.38095e-18
    """
    return _binary_kl(unit("q", q), unit("p", p))


def _decay(grows: Array, shrinks: Array, level: Array) -> Array:
    """The u ≥ 0 at which scaling one side of a coin, `shrinks`, by e^−u costs `level` in kl."""
    regular = (shrinks > 0) & (level > 0) & (level < 800 * shrinks)
    a, b = jnp.where(regular, grows, 0.5), jnp.where(regular, shrinks, 0.5)
    target = jnp.where(regular, level, 1.0)

    def excess(u: Array) -> Array:
        moved = -b * jnp.expm1(-u)
        return deviance(a, a + moved, moved) + b * exp_excess(-u) - target

    def newton(_: int, u: Array) -> Array:
        moved = -b * jnp.expm1(-u)
        return u - excess(u) * (a + moved) / moved

    # The kl is convex in u, so Newton's method descends safely from these upper bounds.
    moved = jnp.minimum(jnp.sqrt(2 * a * target) + 2 * target, jnp.sqrt(2 * b * target))
    start = jnp.minimum(-jnp.log1p(-jnp.minimum(moved / b, 1)), target / b + 1)
    u = jax.lax.custom_root(
        excess,
        jax.lax.stop_gradient(start),
        lambda _, u: jax.lax.fori_loop(0, 8, newton, u),
        lambda linear, y: y / linear(jnp.ones_like(y)),
    )
    u = jnp.where(regular, u, jnp.where(level > 0, jnp.inf, 0))
    return jnp.where((grows >= 0) & (shrinks >= 0) & (level >= 0), u, jnp.nan)


@portable
def _upper_inverse(q: Numbers, level: Numbers) -> Array:
    q, level = _floats(q, level)
    return q - (1 - q) * jnp.expm1(-_decay(q, 1 - q, level))


@portable
def _lower_inverse(q: Numbers, level: Numbers) -> Array:
    q, level = _floats(q, level)
    return q * jnp.exp(-_decay(1 - q, q, level))


def kl_inverse(q: Numbers, level: Numbers, side: Literal["upper", "lower"] = "upper") -> Numbers:
    """The largest p (or with `side="lower"` the least) for which kl(q‖p) ≤ level.

    >>> print(f"{kl_inverse(0.1, 0.05):.12f}")
    0.220078601107
    """
    if side not in ("upper", "lower"):
        raise ValueError(f'side must be "upper" or "lower", got {side!r}.')
    inverse = _upper_inverse if side == "upper" else _lower_inverse
    return inverse(unit("q", q), checked_level(level))
