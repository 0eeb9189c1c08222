"""Bounds made from a bound ψ on the CGF, with their exact worst posterior.

With level = (KL + c)/m, the largest margin over posteriors at a tilt λ is (T(λ) − c)/(mλ), where
T(λ) = ln Σ π exp(m(λ·gap − ψ(λ))), and the softmax of those exponents attains it. So only λ has to
be searched. T is not concave, since models of different scale peak at different tilts.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.assume import Assumptions
from chernoff_lab.bounds.claim import Bound, Claim
from chernoff_lab.bounds.decorators import upper_bound
from chernoff_lab.bounds.envelope import Envelope
from chernoff_lab.bounds.shortcut import (
    Level,
    Plan,
    Screen,
    Shortcut,
    all_finite,
    best_model,
    floors_from,
    ladder,
    line,
)
from chernoff_lab.numerics import checks, legendre
from chernoff_lab.numerics.elementary import log_sum_exp
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.scalar import climb, peaks
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_MOST_TILTS = 320


def complexity(kl: Numbers, n: Numbers, delta: Numbers) -> Array:
    """B = (KL + ln(n/δ))/(n − 1), the level of the PAC-Bayes-Chernoff bound. It needs n ≥ 2."""
    return (kl + jnp.log(n / delta)) / (n - 1)


def plain_complexity(kl: Numbers, n: Numbers, delta: Numbers) -> Array:
    """(KL + ln(1/δ))/n, the level of a bound whose tilt is fixed beforehand."""
    return (kl - jnp.log(delta)) / n


class _Notes(NamedTuple):
    point_gaps: Array  # the gap that a point mass on each model is allowed
    first: Array  # a grid of log tilts that covers every posterior's optimum
    spacing: Array
    points: Array


@dataclass(frozen=True)
class _Chernoff:
    psi: Envelope
    level: Level
    tilt: Numbers | None
    trusted: bool

    def bound(self, rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        def averaged(tilt: Array) -> Array:
            return rho.mean(self.psi(models, tilt))

        level = self.level(rho.kl, n, delta)
        if self.tilt is None:
            gap = legendre.inverse_transform(averaged, level)
        else:
            gap = (level + averaged(self.tilt)) / self.tilt
        return rho.mean(models.empirical_risk) + gap

    def plan(self, models: Models, n: Array, delta: Array) -> Plan:
        psi, log_prior = functools.partial(self.psi, models), models.log_prior
        c, m = line(self.level, n, delta)
        deepest = -jnp.min(jnp.where(log_prior > -jnp.inf, log_prior, 0))
        kls = deepest * jnp.linspace(0, 1, 37) ** 2
        straight = jnp.isclose(
            jax.vmap(self.level, (0, None, None))(kls, n, delta) * m, kls + c, 1e-11, 0
        )
        applies = straight.all() & (m > 0) & (c > 0) & jnp.isfinite(m + c)

        levels, spends = ladder(log_prior, c, m)
        if self.tilt is not None:
            gaps = (levels + psi(self.tilt)) / self.tilt
            notes = _Notes(gaps[-1], *jnp.zeros(3))
        else:
            ends = jnp.stack([c, c + deepest])[:, None] / m + jnp.zeros(models.count)
            both = jnp.concatenate([ends, jnp.maximum(levels, 0)])
            gaps, tilts = legendre.optimal_tilt(psi, both)
            noisy = (log_prior > -jnp.inf) & (gaps[1] > 0) & jnp.isfinite(gaps[1])
            first = jnp.log(jnp.min(jnp.where(noisy, tilts[0], jnp.inf)))
            last = jnp.log(jnp.max(jnp.where(noisy, tilts[1], 0)))
            first, span = jnp.where(noisy.any(), first, 0), jnp.where(noisy.any(), last - first, 0)
            # A model's term in T is a bump at least 1/√(2(c + KL)) wide in the log tilt.
            spacing = jnp.minimum(0.2, jax.lax.rsqrt(c + deepest))
            spacing = jnp.maximum(spacing, span / (_MOST_TILTS - 4))
            gaps = gaps[2:]
            notes = _Notes(gaps[-1], first - spacing, spacing, jnp.ceil(span / spacing) + 3)
        screen = Screen(floors_from(models, gaps), None, spends)
        fault = 0 if self.trusted else self.psi.fault(models)
        return Plan(screen, all_finite(models, gaps), applies, fault, notes)

    def optimum(
        self, gain: Array, models: Models, n: Array, delta: Array, notes: _Notes, fine: bool = False
    ) -> Array:
        """The posterior that maximises E_ρ gain less the allowed gap; if `fine`, to 8 digits."""
        c, m = line(self.level, n, delta)

        def exponents(tilt: Array) -> Array:
            terms = models.log_prior + m * (tilt * gain - self.psi(models, tilt))
            return jnp.where(models.log_prior > -jnp.inf, terms, -jnp.inf)

        def margin(log_tilt: Array) -> Array:
            return (log_sum_exp(exponents(jnp.exp(log_tilt))) - c) / (m * jnp.exp(log_tilt))

        point = best_model(models, gain - notes.point_gaps)
        if self.tilt is not None:
            logits = exponents(self.tilt)
            return jnp.where(logits.max() > -jnp.inf, logits, point)
        grid = notes.first + notes.spacing * jnp.arange(_MOST_TILTS)
        margins = jax.lax.fori_loop(
            0,
            notes.points.astype(int),
            lambda index, margins: margins.at[index].set(margin(grid[index])),
            jnp.full(_MOST_TILTS, -jnp.inf),
        )
        # T's peaks decide the sign; the margin's own peak gives the slack.
        starts = jnp.concatenate([peaks(margins * jnp.exp(grid), 2), jnp.argmax(margins)[None]])
        if fine:  # the best point's neighbours too, in case two peaks lie between them
            starts = jnp.concatenate([peaks(margins, 3), jnp.abs(starts[-1] + jnp.array([-1, 1]))])
        places, heights = climb(jax.vmap(margin), grid[starts], notes.spacing, 36 if fine else 18)
        diffuse = heights.max() > (gain - notes.point_gaps)[jnp.argmax(point)]
        return jnp.where(diffuse, exponents(jnp.exp(places[jnp.argmax(heights)])), point)

    def worst(self, models: Models, n: Array, delta: Array, notes: _Notes) -> Array:
        return self.optimum(models.risk - models.empirical_risk, models, n, delta, notes)

    def worst_point(self, models: Models, n: Array, delta: Array, notes: _Notes) -> Array:
        return best_model(models, models.risk - models.empirical_risk - notes.point_gaps)

    def minimiser(self, models: Models, n: Array, delta: Array, notes: _Notes) -> Array:
        """Theorem 16, at the best tilt."""
        least = models.empirical_risk[jnp.argmax(best_model(models, -models.empirical_risk))]
        return self.optimum(least - models.empirical_risk, models, n, delta, notes, fine=True)


def cgf_claim(
    psi: Callable[..., Numbers],
    level: Level,
    tilt: Numbers | None,
    assumes: Assumptions,
    trusted: bool = True,
) -> Claim:
    """The claim of `cgf_bound`. A ψ that is not `trusted` has its shape checked."""
    tilt = None if tilt is None else checks.positive("tilt", tilt)
    shape = _Chernoff(Envelope(psi), level, tilt, trusted)
    needs = [assume.two_examples] if level is complexity else []
    return upper_bound(
        shape.bound,
        [*needs, *assume.all_of(assumes)],
        shortcut=Shortcut(
            shape.plan, shape.worst, shape.worst_point, shape.minimiser, ("cgf", trusted)
        ),
    )


def cgf_bound(
    psi: Callable[..., Numbers],
    level: Level = complexity,
    tilt: float | Callable[[int], float] | None = None,
    *,
    assumes: Assumptions = assume.finite_cgf,
    name: str = "cgf_bound",
    source: str = "",
    posterior: Any = "worst-case",
    kind: str = "high-probability",
) -> Bound:
    """The bound gap ≤ (level + E_ρ ψ(λ))/λ, at the best λ or at a fixed `tilt`.

    `psi(tilt)` or `psi(models, tilt)` is convex in the tilt and zero at zero, and may read the
    truth. `level(kl, n, delta)` is B by default. If the level is a straight line in the KL, the
    bound gets the exact worst posterior and the screen; otherwise it gets the general search.

    >>> corollary_15 = cgf_bound(lambda models, tilt: models.lower_variance_proxy * tilt**2 / 2)
    """
    assumes = assume.all_of(assumes)
    if not (callable(psi) and callable(level)):
        raise ValueError(
            f"cgf_bound needs two functions, psi and level; got {psi!r} and {level!r}."
        )

    def recipe(tilt: float | None = None) -> Claim:
        return cgf_claim(psi, level, tilt, assumes, trusted=False)

    statement = "g ≤ (level + E_ρψ(λ))/λ"
    bound = Bound(name, recipe, inspect.signature(recipe), statement, source, posterior, kind=kind)
    return bound if tilt is None else bound(tilt)
