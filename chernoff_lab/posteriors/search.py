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
from jax import Array

from chernoff_lab.numerics.elementary import log
from chernoff_lab.posteriors import mirror
from chernoff_lab.posteriors.heats import chosen, race
from chernoff_lab.posteriors.landscape import Landscape, Point, weights_of
from chernoff_lab.posteriors.points import ranked
from chernoff_lab.posteriors.problem import Objective
from chernoff_lab.posteriors.starts import Starts, starts_for
from chernoff_lab.worlds.models import Models

_STEPS = 2, 10
_CONVERGED = 0.05
"""A walker stops when a step can gain only this share of its distance from a tie."""


class _Walker(NamedTuple):
    point: Point
    value: Array
    gradient: Point
    stride: Array
    saturated: Array
    """A saturated bound says little about where to go, so its first heading is taken at KL 0."""
    done: Array
    # Its weights are not kept: they are a mixture, in `parts`, of its start and its `headings`.
    start: Array
    parts: Array
    headings: Array

    @property
    def slope(self) -> Array:
        return self.gradient.kl


def _step(landscape: Landscape, turn: Array, walker: _Walker) -> _Walker:
    """Moves part of the way to π exp(∇/c); all the way, unless that has failed."""
    heading, stride = landscape.heading(walker.gradient), walker.stride
    target = jax.lax.cond(
        turn == 0,
        lambda: walker.point,
        lambda: landscape.of_logits(landscape.logits(heading), heading),
    )
    # The KL is convex, so that of the mixture is at most this.
    point = jax.tree.map(
        lambda old, new: jnp.where(stride == 1, new, old + stride * (new - old)),
        walker.point,
        target,
    )
    pretend = walker.saturated & (turn == 0)
    value, gradient = jax.value_and_grad(landscape.height)(
        point._replace(kl=jnp.where(pretend, 0, point.kl))
    )
    value = jnp.where(pretend, -2e300, ranked(value))
    promised = walker.slope * (target.kl - walker.point.kl)
    promised += walker.gradient.summary @ (target.summary - walker.point.summary)
    gain = jnp.maximum(promised, value - walker.value)
    now = jnp.arange(len(walker.parts)) == turn
    moved = walker._replace(
        point=point,
        value=value,
        gradient=gradient,
        stride=jnp.minimum(2 * stride, 1),
        parts=(1 - stride) * walker.parts + stride * now,
    )
    best = chosen((value > walker.value) & ~walker.done, moved, walker._replace(stride=stride / 4))
    converged = (gain < _CONVERGED * jnp.abs(best.value)) & (walker.value > -1e300)
    headings = walker.headings.at[turn].set(heading[: walker.headings.shape[1]])
    return best._replace(done=walker.done | converged, headings=headings)


def _weights(landscape: Landscape, walker: _Walker, starts: Starts, log_prior: Array) -> Array:
    if landscape.rows is None:
        return walker.point.summary
    pairs = len(starts.pairs.first)
    pair = jax.tree.map(lambda x: x[jnp.minimum(walker.start, pairs - 1)], starts.pairs)
    spread = weights_of(starts.spread(jnp.maximum(walker.start - pairs, 0)))
    start = jnp.where(walker.start < pairs, pair.posterior(log_prior).weights, spread)

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        parts, weights = state
        turn = jnp.argmax(parts)
        more = parts[turn] * weights_of(landscape.logits(walker.headings[turn]))
        return parts.at[turn].set(0), weights + more

    state = walker.parts.at[0].set(0), walker.parts[0] * start
    return jax.lax.while_loop(lambda state: state[0].max() > 0, add, state)[1]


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
    ones, turns = jnp.ones(len(points.kl)), sum(_STEPS)
    pool = _Walker(
        *(points, -jnp.inf * ones, jax.tree.map(jnp.zeros_like, points), ones),
        *(starts.saturated, ones < 0, jnp.arange(len(ones)), jnp.zeros((len(ones), turns))),
        jnp.zeros((len(ones), turns, 0 if landscape.rows is None else len(landscape.rows))),
    )
    best = race(functools.partial(_step, landscape), pool, _STEPS, tie)
    return log(_weights(landscape, best, starts, models.log_prior))
