"""The general search: maximise any objective over posteriors.

If the objective depends on ρ through the KL and some averages, a maximiser has the form
ρ ∝ π exp(∇/c), where ∇ is the gradient with the KL held fixed and c the price of a nat of KL.
The search iterates that map from starts chosen to differ: the best point masses at several scales
and on both sides, Gibbs posteriors, and the best mixture of two models. An objective of any other
shape gets mirror ascent from the same starts.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.shortcut import one_hot
from chernoff_lab.numerics.elementary import log
from chernoff_lab.posteriors.problem import Objective
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_POINTS = 5
_STEPS, _MIRROR_STEPS = 7, 48
_PAIR_LOGITS = np.array([-14.0, -11, -8, -6, -4, -2, 0, 2, 5])


def _ranked(values: Array) -> Array:
    """NaN ranks just below a violation, so that it is reported unless a violation is found."""
    return jnp.where(jnp.isnan(values), 1e-300, jnp.maximum(values, -1e300))


def _in_nats(objective: Objective, rho: Posterior, models: Models) -> tuple[Array, Array]:
    """The objective, and the same divided by the price of KL, which makes scales comparable."""
    value, slope = jax.jvp(
        lambda kl: objective(dataclasses.replace(rho, kl=kl), models), (rho.kl,), (jnp.ones(()),)
    )
    return value, value / jnp.where((slope < 0) & jnp.isfinite(slope), -slope, 1)


def every_point(evaluate: Callable[[Array], Array], models: Models) -> Array:
    """`evaluate` at each model's index, along the last axis; −∞ for a model of zero prior."""
    count = models.count
    size = min(count, max(2**21 // count, 1))  # in case one evaluation touches every model
    indices = jnp.minimum(jnp.arange(-(-count // size) * size), count - 1)
    batch = jax.vmap(evaluate)
    values = batch(indices) if size == count else jax.lax.map(batch, indices.reshape(-1, size))
    values = jnp.moveaxis(values.reshape(len(indices), -1)[:count], 0, -1)
    return jnp.where(models.log_prior > -jnp.inf, _ranked(values), -jnp.inf)


def _unlike_points(nats: Array, gain: Array) -> Array:
    """The best models, passing over any whose gain is close in sign and size to one already taken."""
    order = jnp.arcsinh(nats)

    def take(order: Array, _: None) -> tuple[Array, Array]:
        index = jnp.argmax(order)
        ratio = gain / gain[index]
        order -= 1e4 * ((ratio > 0.7) & (ratio < 1 / 0.7) | (gain == gain[index]))
        return order.at[index].add(-1e6), index

    return jax.lax.scan(take, order, length=min(_POINTS, len(nats)))[1]


def _best_pair(objective: Objective, models: Models, points: Array, partners: Array) -> Array:
    """The logits of the best mixture of one of `points` with one of `partners`."""

    def pair(first: Array, second: Array, logit: Array) -> Posterior:
        logits = jnp.stack([jnp.where(first == second, -jnp.inf, logit), 0.0])
        return Posterior.from_logits(logits, models.log_prior, jnp.stack([first, second]))

    def nats(*choice: Array) -> Array:
        rho = pair(*choice)
        return _in_nats(objective, rho, models.focused(jnp.stack(choice[:2])))[1]

    choices = [axis.ravel() for axis in jnp.meshgrid(points, partners, _PAIR_LOGITS)]
    distinct = choices[0] != choices[1]
    best = jnp.argmax(jnp.where(distinct, _ranked(jax.vmap(nats)(*choices)), -jnp.inf))
    return pair(*(axis[best] for axis in choices)).log_weights


class _Walker(NamedTuple):
    shares: Array
    value: Array
    heading: Array
    stride: Array


def _fixed_point_step(objective: Objective, models: Models, walker: _Walker) -> _Walker:
    """Moves part of the way to π exp(∇/c); all the way, unless that has failed."""
    log_prior = models.log_prior
    shares = (1 - walker.stride) * walker.shares + walker.stride * walker.heading
    rho = Posterior.of(shares, log(shares), log_prior)

    def at(shares: Array, kl: Array) -> Array:
        return objective(dataclasses.replace(rho, shares=shares, kl=kl), models)

    value, (gradient, slope) = jax.value_and_grad(at, (0, 1))(shares, rho.kl)
    gradient = jnp.where(jnp.isnan(gradient) | (log_prior == -jnp.inf), -jnp.inf, gradient)
    # With no price on the KL, the map goes to the best model; the stride then does the work.
    logits = log_prior + (gradient - gradient.max()) / jnp.where(slope < 0, -slope, 1e-200)
    heading = jax.nn.softmax(logits)
    heading = jnp.where(jnp.isnan(heading).any(), shares, heading)
    moved = _Walker(shares, _ranked(value), heading, jnp.minimum(2 * walker.stride, 1))
    return _keep_better(moved, walker._replace(stride=walker.stride / 4))


def _mirror_step(objective: Objective, models: Models, walker: _Walker) -> _Walker:
    """Multiplies the weights by exp(stride × gradient), the gradient scaled to unit spread."""
    logits = log(walker.shares) + jnp.clip(walker.stride * walker.heading, -30, 30)

    def at(logits: Array) -> tuple[Array, Array]:
        rho = Posterior.from_logits(logits, models.log_prior)
        return objective(rho, models), rho.shares

    (value, shares), gradient = jax.value_and_grad(at, has_aux=True)(logits)
    gradient = jnp.nan_to_num(gradient / shares, posinf=0, neginf=0)
    heading = jnp.nan_to_num(
        gradient * jax.lax.rsqrt(jnp.sum(shares * gradient**2)), posinf=0, neginf=0
    )
    moved = _Walker(shares, _ranked(value), heading, 1.5 * walker.stride)
    return _keep_better(moved, walker._replace(stride=walker.stride / 3))


def _keep_better(new: _Walker, old: _Walker) -> _Walker:
    return jax.tree.map(lambda a, b: jnp.where(new.value > old.value, a, b), new, old)


def search(objective: Objective, models: Models, gain: Array, freeform: bool) -> Array:
    """The logits of the best posterior found. `gain` is what makes a model attractive, roughly."""
    log_prior, count = models.log_prior, models.count
    live = log_prior > -jnp.inf

    def at_point(index: Array) -> Array:
        rho = Posterior.point_mass(index, log_prior)
        return jnp.stack(_in_nats(objective, rho, models.focused(index[None])))

    values, nats = every_point(at_point, models)
    points = _unlike_points(nats, gain)
    calmest = jnp.argmin(jnp.where(live, jnp.abs(gain), jnp.inf))
    partners = jnp.stack([jnp.argmax(log_prior), calmest, points[0]])
    unit = gain / jnp.max(jnp.abs(gain), where=live, initial=1e-300)
    starts = [
        *(one_hot(index, count) for index in [jnp.argmax(values), *points]),
        _best_pair(objective, models, points[:3], partners),
        *(jnp.where(side, nats, -2e300) for side in (gain > 0, gain <= 0)),
        *(log_prior + temperature * unit for temperature in (-4, 4, 16)),
    ]
    shares = jax.nn.softmax(jnp.where(live, jnp.stack(starts), -jnp.inf))

    step, steps = _fixed_point_step, _STEPS
    if freeform:
        # Multiplicative steps never leave a zero, so most starts get a little of everything.
        step, steps = _mirror_step, _MIRROR_STEPS
        spread = (jnp.exp(log_prior) + live / live.sum()) / 2
        exact = jnp.stack([shares[0], shares[len(points) + 1]])
        shares = jnp.concatenate([exact, 0.99 * shares[1:] + 0.01 * spread])

    def walk(shares: Array) -> _Walker:
        start = _Walker(
            shares, jnp.array(-jnp.inf), 0 * shares if freeform else shares, jnp.ones(())
        )
        return jax.lax.fori_loop(0, steps, lambda _, walker: step(objective, models, walker), start)

    walkers = jax.vmap(walk)(shares)
    return log(walkers.shares[jnp.argmax(walkers.value)])
