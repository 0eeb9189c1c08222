"""The general search: maximise any objective over posteriors.

If the objective depends on ρ through the KL and some averages, a maximiser has the form
ρ ∝ π exp(∇/c), where ∇ is the gradient with the KL held fixed and c the price of a nat of KL.
The search iterates that map from several starts. An objective of any other shape is left to
`mirror`.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jax import Array

from chernoff_lab.numerics.elementary import log
from chernoff_lab.numerics.precision import FEW_MODELS
from chernoff_lab.posteriors import mirror
from chernoff_lab.posteriors.heats import DONE, RESTING, WALKING, chosen, race
from chernoff_lab.posteriors.landscape import Landscape, Point, weights_of
from chernoff_lab.posteriors.points import ranked
from chernoff_lab.posteriors.problem import Objective
from chernoff_lab.posteriors.starts import Starts, in_nats, starts_for
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_STEPS = 5, 48
_PARTS = 12  # of a mixture
_SMALL, _TINY = 0.05, 1e-4
"""A walker stops when a step gains a tiny share of its distance from a tie, or a small share that
is under half of what the last one gained."""
_FAR = 3.0
"""Or when it is so many nats from a violation, moving further off, and beaten by a point mass."""


class _Walker(NamedTuple):
    point: Point
    value: Array
    gradient: Point
    stride: Array
    gain: Array
    saturated: Array
    """A saturated bound says little about where to go, so its first heading is taken at KL 0."""
    status: Array
    # Its weights are not kept: they are a mixture, in `parts`, of its start and its `headings`.
    start: Array
    parts: Array
    headings: Array

    @property
    def slope(self) -> Array:
        return self.gradient.kl


def _moved(
    landscape: Landscape, starts: Starts, turn: Array, walker: _Walker
) -> tuple[_Walker, Array]:
    """The walker part of the way to π exp(∇/c), and what the whole way would gain if linear."""
    heading, stride, (kl, old) = landscape.heading(walker.gradient), walker.stride, walker.point
    target = jax.lax.cond(
        turn == 0,
        lambda: walker.point,
        lambda: landscape.of_logits(landscape.logits(heading), heading),
    )
    new, mixed = target.summary, stride < 1
    between = jnp.clip(
        (1 - stride) * old + stride * new, jnp.minimum(old, new), jnp.maximum(old, new)
    )
    # Its start is the first part of the mixture. A full step leaves one part, and another adds one.
    now = jnp.arange(_PARTS) == jnp.where(mixed, 1 + jnp.argmin(walker.parts[1:]), turn > 0)
    moved = walker._replace(
        point=Point(target.kl, jnp.where(mixed, between, new)),
        stride=jnp.minimum(2 * stride, 1),
        parts=(1 - stride) * walker.parts + stride * now,
        headings=jnp.where(now[:, None], heading[: walker.headings.shape[1]], walker.headings),
    )

    def mixture_kl() -> Array:
        weights = _weights(landscape, moved, starts)
        return jnp.where(mixed, Posterior.of(weights, log(weights), starts.log_prior).kl, target.kl)

    # That needs the weights. But most margins are convex, and then no full step fails.
    needed = unvmap_any(mixed & (walker.status == WALKING))
    point = moved.point._replace(kl=jax.lax.cond(needed, mixture_kl, lambda: target.kl))
    promised = walker.slope * (target.kl - kl) + jnp.sum(walker.gradient.summary * (new - old))
    return moved._replace(point=point), promised


def _step(landscape: Landscape, starts: Starts, turn: Array, walker: _Walker) -> _Walker:
    """Moves all the way to π exp(∇/c), or part of it if that has failed. Turn 0 only looks."""
    moved, promised = _moved(landscape, starts, turn, walker)
    pretend, walking = walker.saturated & (turn == 0), walker.status == WALKING
    value, gradient = jax.value_and_grad(landscape.height)(
        moved.point._replace(kl=jnp.where(pretend, 0, moved.point.kl))
    )
    value = jnp.where(pretend, -2e300, ranked(value))
    gain, begun = jnp.maximum(promised, value - walker.value), walker.value > -1e300
    moved = moved._replace(value=value, gradient=gradient, gain=jnp.where(begun, gain, 0))

    # After a step that went too far, a parabola through what was seen gives the next stride.
    share = (value - walker.value) / (walker.stride * promised)
    shorter = jnp.where(share < 0.3, jnp.maximum(0.5 / (1 - share), 0.02), 0.25)
    overshot = (share < 0.3) & (share > 0) & ((value > 0) == (walker.value > 0))
    better = (value > walker.value) & ~overshot & walking
    best = chosen(
        better, moved, walker._replace(stride=walker.stride * jnp.where(walking, shorter, 1))
    )

    # A margin below zero also rises as ρ moves to models of smaller scale, which gains nothing.
    before, after = (in_nats(each.value, each.slope) for each in (walker, best))
    receding = (after < before) & (after < -_FAR) & (best.value < starts.bar)
    converged = gain < jnp.where(gain < walker.gain / 2, _SMALL, _TINY) * jnp.abs(best.value)
    stopped = (best.stride < 1e-4) | (best.parts[1:] > 0).all() & (landscape.rows is not None)
    resting = better & (turn > 0) & (turn < _STEPS[0])  # in its heat, a walker makes one move
    status = jnp.where((converged | receding) & begun | stopped, DONE, RESTING * resting)
    return best._replace(status=jnp.where(walking, status, walker.status))


def _weights(landscape: Landscape, walker: _Walker, starts: Starts) -> Array:
    if landscape.rows is None:
        return walker.point.summary
    pairs, log_prior = len(starts.pairs.first), starts.log_prior
    pair = jax.tree.map(lambda x: x[jnp.minimum(walker.start, pairs - 1)], starts.pairs)
    shares, models = pair.posterior(log_prior).shares, jnp.arange(len(log_prior))
    few = shares[0] * (models == pair.first) + shares[1] * (models == pair.second)

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        parts, weights = state
        turn, part = jnp.argmax(parts), parts.max()
        spread = starts.spread(jnp.maximum(walker.start - pairs, 0))
        logits = jnp.where(turn == 0, spread, landscape.logits(walker.headings[turn]))
        return parts.at[turn].set(0), weights + jnp.where(part > 0, part * weights_of(logits), 0)

    own = walker.parts[0] * (walker.start < pairs)
    state = walker.parts.at[0].add(-own), own * few
    return jax.lax.while_loop(lambda state: unvmap_any(state[0] > 0), add, state)[1]


def search(objective: Objective, models: Models, gain: Array, freeform: bool) -> Array:
    """The logits of the best posterior found. `gain` is what makes a model attractive, roughly."""
    landscape = Landscape(objective, models, freeform)
    starts = starts_for(landscape, gain)
    tie = 1e-11 * (jnp.abs(gain) + jnp.abs(models.risk)).max()
    if freeform:
        return log(mirror.ascend(objective, models, gain, starts, tie))
    points = jax.tree.map(
        lambda *parts: jnp.concatenate(parts),
        jax.vmap(landscape.of_pair)(starts.pairs),
        jax.vmap(landscape.of_logits)(starts.all_spread()),
    )
    ones = jnp.ones(len(points.kl))
    pool = _Walker(
        *(points, -jnp.inf * ones, jax.tree.map(jnp.zeros_like, points), ones, 0 * ones),
        *(
            starts.saturated,
            jnp.full(len(ones), WALKING, int),
            jnp.arange(len(ones)),
            jnp.zeros((len(ones), _PARTS)),
        ),
        jnp.zeros((len(ones), _PARTS, 0 if landscape.rows is None else len(landscape.rows))),
    )
    one_heat = landscape.rows is not None and models.count > FEW_MODELS
    best = race(functools.partial(_step, landscape, starts), pool, _STEPS, tie, one_heat)
    return log(_weights(landscape, best, starts))
