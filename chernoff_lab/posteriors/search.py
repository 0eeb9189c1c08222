"""The general search: maximise any objective over posteriors.

If the objective depends on ρ through the KL and some averages, a maximiser has the form
ρ ∝ π exp(∇/c), where ∇ is the gradient with the KL held fixed and c the price of a nat of KL.
The search iterates that map from starts chosen to differ: the best point masses at several scales
and on both sides, Gibbs posteriors, and the best mixture of two models. An objective of any other
shape gets mirror ascent from much the same starts and, among a few models, exchanges of weight.
"""

import dataclasses
import functools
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
_LANES = 4
"""Walkers advanced together. All of them take a few steps, and then the most promising go on."""
_STEPS = {False: (2, 6), True: (12, 40)}  # first and later steps, by whether the claim is freeform
_PAIR_LOGITS = np.array([-14.0, -11, -8, -6, -4, -2, 0, 2, 5])


def _ranked(values: Array) -> Array:
    """NaN ranks just below a violation, so that it is reported unless a violation is found."""
    return jnp.where(jnp.isnan(values), 1e-300, jnp.maximum(values, -1e300))


def _in_nats(value: Array, slope: Array) -> Array:
    """An objective divided by the price of KL, which makes unlike scales comparable."""
    return value / jnp.where((slope < 0) & jnp.isfinite(slope), -slope, 1)


def _priced(objective: Objective, rho: Posterior, models: Models) -> tuple[Array, Array]:
    """The objective, and its slope in the KL."""
    return jax.jvp(
        lambda kl: objective(dataclasses.replace(rho, kl=kl), models), (rho.kl,), (jnp.ones(()),)
    )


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
    """The best models, passing over any whose gain is close in sign and size to one taken."""
    order = jnp.arcsinh(nats)

    def take(order: Array, _: None) -> tuple[Array, Array]:
        index = jnp.argmax(order)
        ratio = gain / gain[index]
        order -= 1e4 * ((ratio > 0.7) & (ratio < 1 / 0.7) | (gain == gain[index]))
        return order.at[index].add(-1e6), index

    return jax.lax.scan(take, order, length=_POINTS)[1]


def _best_pair(objective: Objective, models: Models, points: Array, partners: Array) -> Array:
    """The logits of the best mixture of one of `points` with one of `partners`."""

    def pair(first: Array, second: Array, logit: Array) -> Posterior:
        logits = jnp.stack([jnp.where(first == second, -jnp.inf, logit), 0.0])
        return Posterior.from_logits(logits, models.log_prior, jnp.stack([first, second]))

    def nats(*choice: Array) -> Array:
        rho = pair(*choice)
        return _in_nats(*_priced(objective, rho, models.focused(jnp.stack(choice[:2]))))

    choices = [axis.ravel() for axis in jnp.meshgrid(points, partners, _PAIR_LOGITS)]
    distinct = choices[0] != choices[1]
    best = jnp.argmax(jnp.where(distinct, _ranked(jax.vmap(nats)(*choices)), -jnp.inf))
    return pair(*(axis[best] for axis in choices)).log_weights


class _Walker(NamedTuple):
    shares: Array
    value: Array
    slope: Array
    heading: Array
    stride: Array
    saturated: Array
    """A saturated bound says little about where to go, so its first heading is taken at KL 0."""


def _fixed_point_step(objective: Objective, models: Models, walker: _Walker) -> _Walker:
    """Moves part of the way to π exp(∇/c); all the way, unless that has failed."""
    log_prior = models.log_prior
    shares = (1 - walker.stride) * walker.shares + walker.stride * walker.heading
    rho = Posterior.of(shares, log(shares), log_prior)

    def at(shares: Array, kl: Array) -> Array:
        return objective(dataclasses.replace(rho, shares=shares, kl=kl), models)

    kl = jnp.where(walker.saturated, 0, rho.kl)
    value, (gradient, slope) = jax.value_and_grad(at, (0, 1))(shares, kl)
    gradient = jnp.where(jnp.isnan(gradient) | (log_prior == -jnp.inf), -1e100, gradient)
    # With no price on the KL, the map goes to the best model; the stride then does the work.
    gradient = jnp.clip(gradient, -1e100, 1e100)
    logits = log_prior + (gradient - gradient.max()) / jnp.where(slope < -1e-200, -slope, 1e-200)
    value = jnp.where(walker.saturated, -2e300, _ranked(value))
    stride = jnp.minimum(2 * walker.stride, 1)
    moved = _Walker(shares, value, slope, jax.nn.softmax(logits), stride, jnp.array(False))
    return _keep_better(moved, walker._replace(stride=walker.stride / 4))


def _mirror_step(objective: Objective, models: Models, walker: _Walker) -> _Walker:
    """Multiplies the weights by exp(stride × gradient), the gradient scaled to unit spread."""
    logits = log(walker.shares) + jnp.clip(walker.stride * walker.heading, -30, 30)

    def at(logits: Array) -> tuple[Array, Array]:
        rho = Posterior.from_logits(logits, models.log_prior)
        return objective(rho, models), rho.shares

    (value, shares), gradient = jax.value_and_grad(at, has_aux=True)(logits)
    gradient = jnp.nan_to_num(gradient / shares, posinf=0, neginf=0)
    heading = gradient * jax.lax.rsqrt(jnp.sum(shares * gradient**2) + 1e-300)
    scale = jnp.sum(shares * jnp.abs(models.risk - models.empirical_risk))
    moved = _Walker(shares, _ranked(value), -scale, heading, 1.5 * walker.stride, walker.saturated)
    return _keep_better(moved, walker._replace(stride=walker.stride / 3))


def _keep_better(new: _Walker, old: _Walker) -> _Walker:
    return jax.tree.map(lambda a, b: jnp.where(new.value > old.value, a, b), new, old)


def _starts(objective: Objective, models: Models, gain: Array) -> tuple[Array, Array]:
    """Posteriors to walk from, the best point mass first, and whether each is saturated."""
    log_prior, live = models.log_prior, models.log_prior > -jnp.inf

    def at_point(index: Array) -> Array:
        rho = Posterior.point_mass(index, log_prior)
        value, slope = _priced(objective, rho, models.focused(index[None]))
        return jnp.stack([value, _in_nats(value, slope), slope])

    values, nats, slopes = every_point(at_point, models)
    points = _unlike_points(nats, gain)
    calmest = jnp.argmin(jnp.where(live, jnp.abs(gain), jnp.inf))
    partners = jnp.stack([jnp.argmax(log_prior), calmest, points[0]])
    unit = gain / jnp.max(jnp.abs(gain), where=live, initial=1e-300)
    logits = [
        one_hot(jnp.argmax(values), models.count),
        _best_pair(objective, models, points[:3], partners),
        *(one_hot(index, models.count) for index in points),
        *(jnp.where(side, nats, -2e300) for side in (gain > 0, gain <= 0)),
        *(log_prior + temperature * unit for temperature in (-3, 2, 12)),
    ]
    flat = (slopes[points] <= 0) & (slopes[points] > -1e-9 * jnp.abs(gain[points]))
    saturated = jnp.zeros(len(logits), bool).at[2 : 2 + _POINTS].set(flat)
    return jax.nn.softmax(jnp.where(live, jnp.stack(logits), -jnp.inf)), saturated


def _best_tilts(objective: Objective, models: Models, gain: Array) -> Array:
    """On each side, the best of the prior tilted exponentially (as for KL) or linearly (for χ²)."""
    prior = jnp.exp(models.log_prior)
    centred = gain - prior @ gain
    unit = centred * jax.lax.rsqrt(prior @ centred**2 + 1e-300)

    def side(sign: Array) -> Array:
        tilts = sign * np.geomspace(0.03, 30, 13)[:, None] * unit
        logits = models.log_prior + jnp.concatenate([tilts, log(jnp.maximum(1 + tilts, 1e-9))])
        posteriors = jax.vmap(Posterior.from_logits, (0, None))(logits, models.log_prior)
        values = jax.vmap(lambda rho: objective(rho, models))(posteriors)
        # A two-sided claim may prefer the least tilt only because it leans the other way.
        leaning = sign * (posteriors.shares @ gain) > 0
        return posteriors.shares[jnp.argmax(jnp.where(leaning, _ranked(values), -2e300))]

    return jax.vmap(side)(jnp.array([1.0, -1.0]))


def _exchanged(objective: Objective, models: Models, shares: Array) -> tuple[Array, Array]:
    """Moves weight from one model to another while that helps, which no kink can stall."""
    prior, eye = jnp.exp(models.log_prior), np.eye(models.count)
    givers, takers = np.nonzero(1 - eye)

    def step(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        shares = state[0]
        # Kinks lie where a weight is zero or equals the prior, so those are tried exactly.
        fractions = 0.4 ** (np.arange(5)[:, None] + (turn * 0.618) % 1 + turn // 7)
        exact = shares[givers], (shares - prior)[givers], (prior - shares)[takers], 0 * givers
        amounts = jnp.clip(jnp.vstack([fractions * shares[givers], *exact]), 0, shares[givers])
        moved = (shares + amounts[..., None] * (eye[takers] - eye[givers])).reshape(-1, len(eye))
        values = jax.vmap(
            lambda shares: objective(Posterior.from_logits(log(shares), models.log_prior), models)
        )(moved)
        values = jnp.where(moved @ (prior == 0) > 0, -jnp.inf, _ranked(values))
        return moved[jnp.argmax(values)], values.max()

    return jax.lax.fori_loop(0, 5 * models.count, step, (shares, jnp.zeros(())))


def search(objective: Objective, models: Models, gain: Array, freeform: bool) -> Array:
    """The logits of the best posterior found. `gain` is what makes a model attractive, roughly."""
    shares, saturated = _starts(objective, models, gain)
    step, heading = _fixed_point_step, shares
    if freeform:
        # Multiplicative steps never leave a zero, so most starts get a little of everything.
        live = models.log_prior > -jnp.inf
        spread = (jnp.exp(models.log_prior) + live / live.sum()) / 2
        shares = shares.at[2:].set(0.99 * shares[2:] + 0.01 * spread)
        shares = shares.at[-3:-1].set(_best_tilts(objective, models, gain))
        step, heading = _mirror_step, 0 * shares
    ones = jnp.ones(len(shares))
    advance = jax.vmap(functools.partial(step, objective, models))
    heats = len(shares) // _LANES

    def heat(index: Array, pool: _Walker) -> _Walker:
        # A walker stuck at a tie looks close to a violation, and is not.
        stuck = jnp.abs(pool.value) < 1e-11 * (jnp.abs(gain) + jnp.abs(models.risk)).max()
        promise = jnp.where(stuck, -jnp.inf, _in_nats(pool.value, pool.slope))
        finalists = jax.lax.top_k(promise.at[jnp.argmax(pool.value)].set(jnp.inf), _LANES)[1]
        lanes = jnp.where(index < heats, index * _LANES + jnp.arange(_LANES), finalists)
        walkers = jax.lax.fori_loop(
            0,
            jnp.where(index < heats, *_STEPS[freeform]),
            lambda _, walkers: advance(walkers),
            jax.tree.map(lambda field: field[lanes], pool),
        )
        return jax.tree.map(lambda field, new: field.at[lanes].set(new), pool, walkers)

    pool = _Walker(shares, -jnp.inf * ones, ones, heading, ones, saturated)
    pool = jax.lax.fori_loop(0, heats + 1, heat, pool)
    best = pool.shares[jnp.argmax(pool.value)]
    if freeform and models.count <= 4:
        starts = jnp.stack([best, jnp.exp(models.log_prior)])
        ends, values = jax.vmap(functools.partial(_exchanged, objective, models))(starts)
        best = ends[jnp.argmax(values)]
    return log(best)
