"""The Legendre transform of a convex function of the tilt, and its inverse.

Both are found by Newton's method on logarithms, which is exact in one step for a quadratic and
does not care about scale. A bracket guards each step. A missing root is ordinary: it means
that the transform is infinite or that its inverse has saturated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.numerics.checks import require
from chernoff_lab.numerics.elementary import derivatives
from chernoff_lab.numerics.precision import Numbers, is_traced, real
from chernoff_lab.numerics.programs import evaluate, traceable

Psi = Callable[[Array], Array]

_MOST_STEPS = 200


class _Search(NamedTuple):
    log_tilt: Array  # −∞ at first: the curvature at zero gives the starting point
    low: Array
    high: Array
    stride: Array  # the longest step allowed next
    value: Array
    status: Array


_RUNNING, _SOLVED, _SATURATED = 0, 1, 2


@partial(jax.jit, static_argnames="inverse")
def _step(state: _Search, target: Array, psi: tuple[Array, ...], inverse: bool) -> _Search:
    """One step, given ψ's value, slope and curvature at the current tilt."""
    info = jnp.finfo(target.dtype)
    eps, edge = float(info.eps), 0.45 * float(np.log(info.max))
    s, tilt, (value, slope, curvature) = state.log_tilt, jnp.exp(state.log_tilt), psi
    # A formula evaluated past its pole is negative and concave there.
    inside = jnp.isfinite(value) & jnp.isfinite(slope) & ~((value < 0) & (curvature < 0))
    if inverse:
        reached, growth = tilt * slope - value, tilt * tilt * curvature
        objective, noise = (target + value) / tilt, 4 * eps * jnp.abs(tilt * slope)
    else:
        reached, growth = slope, tilt * curvature
        objective, noise = tilt * target - value, 16 * eps * target
    miss = target - reached
    # Far too large a tilt gives only rounding noise, which must not pass for saturation.
    blind = inverse & inside & (noise > target / 8) & jnp.isinf(state.low)
    inside &= ~blind
    short = inside & (miss > 0)
    low, high = jnp.where(short, s, state.low), jnp.where(short | blind, state.high, s)

    first = s == -jnp.inf
    residual = jnp.log(target / jnp.where(first, curvature / (1 + inverse), reached))
    newton = residual * reached / growth
    usable = inside & (growth > 0) & jnp.isfinite(newton)
    longest = jnp.where(inverse & short & (noise > 1e3 * eps * reached), 4, state.stride)
    move = jnp.where(usable, newton, jnp.where(short, jnp.inf, -jnp.inf))
    proposal = s + jnp.clip(move, -longest, longest)
    close = usable & (jnp.maximum(jnp.abs(newton), jnp.abs(residual)) < eps**0.32)
    # Inside a bracket, Newton must keep up with bisection.
    bracketed = jnp.isfinite(high - low)
    lost = (proposal <= low) | (proposal >= high) | (jnp.abs(move) > state.stride)
    proposal = jnp.where(bracketed & lost & ~close, (low + high) / 2, proposal)
    stride = jnp.where(bracketed, jnp.minimum(high - low, state.stride * 0.75), 2 * state.stride)

    gain = jnp.where(close, miss * newton / 2, 0)
    objective = objective - gain / tilt if inverse else objective + gain * tilt
    best = (jnp.minimum if inverse else jnp.maximum)(state.value, objective)
    best = jnp.where(inside, jnp.where(close, objective, best), state.value)
    flat, unbounded = inside & (jnp.abs(miss) <= noise), short & (s >= edge)
    narrow = high - low <= 4 * eps * (1 + jnp.abs(s))
    stopped = flat | unbounded | narrow | (s <= -edge)
    saturated = unbounded | (inverse & flat & ~close & jnp.isinf(state.high))
    after = _Search(
        jnp.where(stopped & ~close, jnp.where(narrow, low, s), jnp.clip(proposal, -edge, edge)),
        *(low, high, stride),
        jnp.where(unbounded, slope if inverse else jnp.inf, best),
        jnp.where(saturated, _SATURATED, close | stopped).astype(s.dtype),
    )

    guess = jnp.clip(residual / (1 + inverse), -edge / 2, edge / 2)
    slope, value = (jnp.where(jnp.isfinite(x), x, 0) for x in (slope, value))
    trivial = ~(target > (0 if inverse else slope))
    begun = state._replace(
        log_tilt=jnp.where(trivial, -edge, jnp.where(jnp.isfinite(residual), guess, 0)),
        value=jnp.where(trivial, slope if inverse else -value, state.value),
        status=trivial.astype(s.dtype),
    )
    running = state.status == _RUNNING
    return jax.tree.map(
        lambda old, a, b: jnp.where(running, jnp.where(first, a, b), old), state, begun, after
    )


def _optimise(psi: Psi, target: Array, guess: Array, inverse: bool) -> tuple[Array, Array, Array]:
    """inf (target + ψ)/λ if `inverse`, else sup λ·target − ψ; the λ; and whether λ ran to ∞."""
    eps = float(jnp.finfo(target.dtype).eps)
    capped = jnp.minimum(target, eps**-2) if inverse else target

    def step(loop: tuple[Array, _Search]) -> tuple[Array, _Search]:
        steps, state = loop
        return steps + 1, _step(state, capped, derivatives(psi, jnp.exp(state.log_tilt)), inverse)

    starts = (jnp.log(guess), -np.inf, np.inf, 3, np.inf if inverse else -np.inf, _RUNNING)
    _, end = jax.lax.while_loop(
        lambda loop: (loop[0] < _MOST_STEPS) & (loop[1].status == _RUNNING).any(),
        step,
        (jnp.int32(0), _Search(*(jnp.full_like(target, start) for start in starts))),
    )
    value, tilt, saturated = end.value, jnp.exp(end.log_tilt), end.status == _SATURATED
    if inverse:
        value = jnp.where((target == jnp.inf) & ~saturated, jnp.inf, value)
        # Gradients are taken at a large tilt at which ψ still shows the approach to its asymptote.
        tilt = jnp.where(saturated, jnp.minimum(tilt, eps**-0.64 / jnp.abs(value)), tilt)
    else:  # −∞ means that ψ is infinite at every positive tilt
        value = jnp.where((value == -jnp.inf) | (value == 0), 0, value)
    invalid = jnp.isnan(target) | (inverse & (target < 0))
    return jnp.where(invalid, jnp.nan, value), tilt, saturated


class _Problem(NamedTuple):
    """A traced ψ, with what it closed over made explicit so that gradients can reach it.

    The first of the constants is a guess at the tilt, or 0 for none.
    """

    program: Any
    inverse: bool

    def psi(self, constants: list[Array], tilt: Array) -> Array:
        return jax.core.eval_jaxpr(self.program, constants[1:], tilt)[0]

    def objective(self, constants: list[Array], target: Array, tilt: Array) -> Array:
        value = self.psi(constants, tilt)
        return (target + value) / tilt if self.inverse else tilt * target - value

    def solve(self, constants: list[Array], target: Array) -> tuple[Array, Array, Array]:
        return _optimise(partial(self.psi, constants), target, constants[0], self.inverse)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(problem: _Problem, constants: list[Array], target: Array) -> Array:
    return problem.solve(constants, target)[0]


@_value.defjvp
def _envelope(problem: _Problem, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, tilt = _value_and_tilt(problem, *primals)
    return value, jax.jvp(
        lambda constants, target: problem.objective(constants, target, tilt), primals, tangents
    )[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value_and_tilt(
    problem: _Problem, constants: list[Array], target: Array
) -> tuple[Array, Array]:
    return problem.solve(constants, target)[:2]


@_value_and_tilt.defjvp
def _implicit(problem: _Problem, primals: Any, tangents: Any) -> Any:
    """The optimal tilt's own derivative, which second derivatives of the value need."""
    value, tilt, saturated = problem.solve(*primals)

    def at_optimum(*free: Any) -> tuple[Array, Array, Array]:
        return derivatives(partial(problem.objective, *free), tilt)

    (_, _, curvature), (value_change, slope_change, _) = jax.jvp(at_optimum, primals, tangents)
    moves = ~saturated & (curvature != 0) & jnp.isfinite(curvature)
    factor = jnp.where(moves, -1 / jnp.where(moves, curvature, 1), 0)
    return (value, tilt), (value_change, factor * slope_change)


def _pose(
    psi: Psi, target: Numbers, inverse: bool, guess: Numbers = 0.0
) -> tuple[_Problem, list[Array], Array]:
    def trace(function: Psi, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
        def floating(tilt: Array) -> Array:
            return jnp.asarray(function(tilt)) + jnp.zeros(shape, dtype)

        return jax.make_jaxpr(floating, return_shape=True)(jax.ShapeDtypeStruct(shape, dtype))

    traced, output = trace(psi, (), jnp.result_type(float, target))
    shape = jnp.broadcast_shapes(output.shape, jnp.shape(target))
    if shape or output.dtype != jnp.result_type(float, target):
        traced, _ = trace(psi if output.shape else jnp.vectorize(psi), shape, output.dtype)
    target = jnp.broadcast_to(target, shape).astype(output.dtype)
    return (
        _Problem(traced.jaxpr, inverse),
        [jnp.where(target > 0, guess, 0), *traced.consts],
        target,
    )


def transform(psi: Psi, gap: Numbers) -> Array:
    """`rate`, for use inside traced code."""
    return _value(*_pose(psi, gap, inverse=False))


def inverse_transform(psi: Psi, level: Numbers, guess: Numbers = 0.0) -> Array:
    """`inverse_rate`, for use inside traced code. A good `guess` at the tilt saves steps."""
    return _value(*_pose(psi, level, True, guess))


def optimal_tilt(psi: Psi, level: Numbers, guess: Numbers = 0.0) -> tuple[Array, Array]:
    """The inverse transform, and the tilt that attains it (a large one, at saturation)."""
    return _value_and_tilt(*_pose(psi, level, True, guess))


def _anywhere(solver: Callable[[Psi, Numbers], Array], psi: Psi, target: Numbers) -> Numbers:
    if not callable(psi):
        raise ValueError(f"psi must be a function of the tilt, got {psi!r}.")
    # psi may hide traced values in its closure; only tracing it shows them.
    with traceable():
        hidden = jax.make_jaxpr(lambda tilt: psi(tilt))(1.0).consts
    if is_traced(target, hidden):
        return solver(psi, target)
    return evaluate(partial(solver, psi), target)


def checked_level(level: Numbers) -> Numbers:
    return require("level", level, lambda x: x >= 0, "at least 0")


def rate(psi: Psi, gap: Numbers) -> Numbers:
    """The Legendre transform ψ*(gap) = sup λ·gap − ψ(λ), over λ ≥ 0.

    `psi` is any convex JAX function of the tilt; it may return one value for each model.
    Where it is NaN or infinite, or past the pole of a formula, it counts as +∞. The rate
    of a negative gap is 0, and that of a gap steeper than ψ ever gets is +∞.

    >>> print(f"{rate(lambda tilt: tilt**2 / 2, 3.0):.12f}")
    4.500000000000
    """
    return _anywhere(transform, psi, real(gap))


def inverse_rate(psi: Psi, level: Numbers) -> Numbers:
    """The inverse transform ψ*⁻¹(level) = inf (level + ψ(λ))/λ, over λ > 0.

    `psi` is as for `rate`. If ψ grows only linearly, the result saturates at its final slope.

    >>> print(f"{inverse_rate(lambda tilt: tilt**2 / 2, 4.5):.12f}")
    3.000000000000
    """
    return _anywhere(inverse_transform, psi, checked_level(level))
