"""Derivative-free searches along one axis, run for every element of an array at once."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.numerics.precision import Numbers

Elementwise = Callable[[Array], Array]

_GOLDEN = (3 - math.sqrt(5)) / 2


def bisect(holds: Elementwise, inside: Array, outside: Array, steps: int) -> Array:
    """The last point on the way from `inside` to `outside` at which `holds` was seen true."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        good = holds(middle)
        return jnp.where(good, middle, ends[0]), jnp.where(good, ends[1], middle)

    return jax.lax.fori_loop(0, steps, halve, (inside, outside))[0]


def count_below(entry: Elementwise, length: int, values: Array) -> Array:
    """How many entries of an ascending table are below each value, by binary search."""
    steps = length.bit_length()

    def halve(count: Array, stride: Array) -> tuple[Array, None]:
        further = jnp.minimum(count + stride, length)
        return jnp.where(values > entry(further - 1), further, count), None

    count, strides = jnp.zeros(values.shape, jnp.int32), 2 ** np.arange(steps, dtype=np.int32)[::-1]
    if steps > 3:  # unrolled, each look-up's kernel would repeat all the earlier ones
        return jax.lax.scan(halve, count, jnp.asarray(strides))[0]
    for stride in strides:
        count, _ = halve(count, stride)
    return count


def highest(values: Array) -> Array:
    """`argmax` of a vector with no NaN, blind to the last few bits. XLA's does not vectorise."""
    if len(values) <= 32:
        return jnp.argmax(values)
    mask = 2 ** (len(values) - 1).bit_length() - 1
    bits = jax.lax.bitcast_convert_type(jnp.clip(values, -1e307, 1e307), jnp.int64)
    marked = bits & ~mask | jnp.arange(len(values))
    # Beside zero the mark would be a subnormal number, which counts as zero.
    marked |= jnp.where(bits << 1 >> 53 == 0, 2**52, 0)
    best = jax.lax.bitcast_convert_type(marked, jnp.float64).max()
    return jax.lax.bitcast_convert_type(best, jnp.int64) & mask


def climb(function: Elementwise, start: Array, radius: Numbers, steps: int) -> tuple[Array, Array]:
    """Golden-section search within `radius` of `start`: the best point seen, and its value."""

    def narrow(step: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        low, best, high, height = state
        wider = jnp.where(high - best > best - low, high, low)
        point = jnp.where(step == 0, best, best + _GOLDEN * (wider - best))
        value = function(point)
        better = value > height
        best, beaten = jnp.where(better, point, best), jnp.where(better, best, point)
        low, high = jnp.where(beaten < best, beaten, low), jnp.where(beaten > best, beaten, high)
        return low, best, high, jnp.where(better, value, height)

    state = (start - radius, start, start + radius, jnp.full_like(start, -jnp.inf))
    _, best, _, height = jax.lax.fori_loop(0, steps + 1, narrow, state)
    return best, height


def peaks(heights: Array, count: int) -> Array:
    """The indices, along axis 0, of the highest local maxima of a sampled smooth function."""
    wall = jnp.full_like(heights[:1], -jnp.inf)
    left, right = jnp.concatenate([wall, heights[:-1]]), jnp.concatenate([heights[1:], wall])
    # A parabola through the neighbours estimates what the grid missed of each peak.
    missed = (right - left) ** 2 / (8 * (2 * heights - left - right))
    summit = heights + jnp.where(jnp.isfinite(missed), missed, 0)
    summit = jnp.where((heights > left) & (heights >= right), summit, -jnp.inf)
    place = jax.lax.broadcasted_iota(int, heights.shape, 0)
    found = []
    for _ in range(count):
        found.append(jnp.argmax(summit, 0))
        summit = jnp.where(place == found[-1], -jnp.inf, summit)
    return jnp.stack(found)


def maximise(function: Elementwise, low: Array, high: Array, points: int) -> tuple[Array, Array]:
    """Where a function of a log tilt is greatest between two limits, and that value."""
    spacing = (high - low) / (points - 1)
    heights = jax.lax.map(lambda index: function(low + index * spacing), jnp.arange(points))
    far = low + peaks(heights, 2) * spacing
    # Several rare values give peaks of nearly one height, which may share a step of the grid.
    close = jnp.clip(far[0] + jnp.linspace(-3, 3, 161).reshape(-1, *[1] * far[0].ndim), low, high)
    near = jnp.take_along_axis(close, peaks(jax.lax.map(function, close), 3), 0)
    places, values = jax.lax.map(
        lambda start: climb(lambda x: function(jnp.clip(x, low, high)), start[0], start[1], 28),
        (
            jnp.concatenate([near, far[1:]]),
            jnp.stack([0.04 + 0 * far[0]] * 3 + [spacing + 0 * far[0]]),
        ),
    )
    best = jnp.take_along_axis(places, jnp.argmax(values, 0)[None], 0)[0]
    return jnp.clip(best, low, high), values.max(0)
