"""Expectations under a continuous law: a fixed rule for the CGF, an adaptive one for the rest."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.numerics.elementary import derivatives
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.scalar import bisect

# Trapezoid nodes in units of the peak's width: evenly spaced over the peak and far to its right,
# where a heavy tail meets the tilt, and spreading exponentially at both ends.
_INDEX = np.arange(-96.0, 256.0)
_LEFT, _RIGHT = np.exp(-0.15 * (_INDEX + 40)), np.exp(0.15 * (_INDEX - 192))
_NODES = 0.35 * (_INDEX + (_RIGHT - _LEFT) / 0.15)
_LOG_WIDTHS = np.log(0.35 * (1 + _RIGHT + _LEFT))


def nodes_around_peak(
    log_integrand: Callable[[Array], Array], like: Array, limit: float, finest: Numbers = 1.0
) -> tuple[Array, Array]:
    """Nodes and log weights (along a new axis 0) for a smooth unimodal integrand on the line.

    Its peak must lie within ±`limit`, and any feature away from the peak be `finest` wide or more.
    """

    def rising(t: Array) -> Array:
        return jax.jvp(log_integrand, (t,), (jnp.ones_like(t),))[1] > 0

    peak = bisect(rising, jnp.full_like(like, -limit), jnp.full_like(like, limit), 44)
    width = jax.lax.rsqrt(jnp.fmax(-derivatives(log_integrand, peak)[2], finest**-2))
    peak, width = jax.lax.stop_gradient((peak, width))
    column = (-1,) + (1,) * like.ndim
    return peak + width * _NODES.reshape(column), jnp.log(width) + _LOG_WIDTHS.reshape(column)


def _clenshaw_curtis(points: int) -> tuple[np.ndarray, np.ndarray]:
    nodes = (1 - np.cos(np.linspace(0, np.pi, points))) / 2
    moments = 1 / np.arange(1, points + 1)
    return nodes, np.linalg.solve(np.vander(nodes, increasing=True).T, moments)


_PANEL_NODES, _PANEL_WEIGHTS = _clenshaw_curtis(9)
_ERROR_WEIGHTS = _PANEL_WEIGHTS.copy()
_ERROR_WEIGHTS[::2] -= _clenshaw_curtis(5)[1]
_EDGES = 2 * np.sinh(np.linspace(-1, 1, 49) * np.arcsinh(18.5))
_SPLITS = 128


def normal_expectation(function: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """E function(Z) for a standard normal Z. Splitting the worst panel finds jumps and kinks."""
    column = (-1,) + (1,) * len(shape)

    def integrals(start: Array, width: Array) -> tuple[Array, Array]:
        z = start + width * _PANEL_NODES.reshape(column)
        values = function(z) * jnp.exp(-z * z / 2) * width / math.sqrt(2 * math.pi)
        # Far out, a loss may overflow where its density has all but vanished.
        values = jnp.where((jnp.abs(z) > 20) & ~jnp.isfinite(values), 0, values)
        error = jnp.abs(jnp.tensordot(_ERROR_WEIGHTS, values, 1))
        return jnp.tensordot(_PANEL_WEIGHTS, values, 1), jax.lax.stop_gradient(error)

    def split(panels: tuple[Array, ...], free: Array) -> tuple[tuple[Array, ...], None]:
        worst = jnp.argmax(panels[3], 0)[None]
        start, width = (jnp.take_along_axis(array, worst, 0)[0] for array in panels[:2])
        starts, widths = jnp.stack([start, start + width / 2]), jnp.stack([width / 2] * 2)
        halves = (starts, widths, *jax.vmap(integrals)(starts, widths))
        replaced = jnp.arange(len(panels[0])).reshape(column) == worst
        return tuple(
            jnp.where(replaced, new[0], old).at[free].set(new[1])
            for old, new in zip(panels, halves, strict=True)
        ), None

    starts, widths = (
        jnp.zeros(shape) + array.reshape(column) for array in (_EDGES[:-1], np.diff(_EDGES))
    )
    first = (starts, widths, *jax.vmap(integrals)(starts, widths))
    panels = tuple(jnp.concatenate([array, jnp.zeros((_SPLITS, *shape))]) for array in first)
    return jax.lax.scan(split, panels, len(starts) + jnp.arange(_SPLITS))[0][2].sum(0)
