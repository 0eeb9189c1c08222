"""From "PAC-Bayes-Chernoff Bounds for Unbounded Losses", numbered as in its first version.

Notation is as in `classical`, with B = (K + ln(n/δ))/(n − 1).
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.cgf import cgf_claim, complexity
from chernoff_lab.bounds.claim import Claim, catalogued
from chernoff_lab.bounds.classical import kl_claim, largest_sub_gaussian
from chernoff_lab.bounds.decorators import comparison
from chernoff_lab.bounds.shortcut import Plan, Screen, Shortcut, floors_from, ladder, line
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.legendre import inverse_transform
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_PAPER = "Casado et al. (2024)"


@catalogued(f"{_PAPER}, Theorem 8")
def pac_bayes_chernoff() -> Claim:
    """g ≤ (E_ρΛ)*⁻¹(B).

    Corollary 9 (every tilt at once) and equation 19 (the rate of the gap is at most B) are the same
    event. Λ is about the lower tail, so this covers any non-negative loss that has a mean.
    """
    return cgf_claim(Models.lower_cgf, complexity, None, assume.finite_cgf)


@catalogued(f"{_PAPER}, equation 18")
def pac_bayes_chernoff_at(m: float) -> Claim:
    """g ≤ (E_ρΛ)*⁻¹((K + ln(n/((n − m)δ)))/m), for 0 < m < n fixed beforehand."""
    m = checks.positive("m", m)
    return cgf_claim(
        Models.lower_cgf,
        lambda kl, n, delta: (kl + jnp.log(n / ((n - m) * delta))) / m,
        None,
        [assume.finite_cgf, assume.binding(assume.that(lambda _, n, delta: m < n, "m < n"))],
    )


@catalogued(f"{_PAPER}, proof of Corollary 10")
def averaged_rate() -> Claim:
    """E_ρ Λ*(g(θ)) ≤ B, which is stronger than Theorem 8."""

    def rates(models: Models) -> Array:
        return models.rate(models.risk - models.empirical_risk)

    def sides(rho: Posterior, models: Models, n: Array, delta: Array) -> tuple[Array, Array]:
        return rho.mean(rates(models)), complexity(rho.kl, n, delta)

    def plan(models: Models, n: Array, delta: Array) -> Plan:
        levels, spends = ladder(models.log_prior, *line(complexity, n, delta))
        gaps = inverse_transform(models.lower_cgf, jnp.maximum(levels, 0))
        return Plan(Screen(floors_from(models, gaps), None, spends), jnp.isfinite(levels).all())

    def worst(models: Models, n: Array, delta: Array, _: None) -> Array:
        return models.log_prior + jnp.minimum((n - 1) * rates(models), 1e300)

    return comparison(
        sides, [assume.two_examples, assume.finite_cgf], shortcut=Shortcut(plan, worst, key="rates")
    )


@catalogued(f"{_PAPER}, Corollary 10")
def seeger_chernoff() -> Claim:
    """kl(L̂‖L) ≤ B.

    The paper proves one side. Both hold, by Jensen's inequality from the moment behind `seeger`.
    """
    return kl_claim(complexity, [assume.two_examples, assume.zero_one])


@catalogued(f"{_PAPER}, Corollary 11")
def bounded_cgf(psi: Callable[[Array], Numbers]) -> Claim:
    """g ≤ ψ*⁻¹(B), where psi(tilt) is at least every model's CGF."""
    return cgf_claim(psi, complexity, None, assume.cgf_below(psi), trusted=False)


@catalogued(f"{_PAPER}, Corollary 12")
def sub_gaussian(variance: float | None = None) -> Claim:
    """g ≤ √(2σ²B), with σ² the largest lower proxy or a stated `variance`."""
    if variance is None:
        return cgf_claim(largest_sub_gaussian, complexity, None, assume.lower_sub_gaussian)
    variance = checks.nonnegative("variance", variance)
    return bounded_cgf.recipe(lambda tilt: variance * tilt**2 / 2)


@catalogued(f"{_PAPER}, Corollary 13")
def sub_gamma(variance: float, scale: float) -> Claim:
    """g ≤ √(2σ²B) + cB, from ψ = σ²λ²/(2(1 − cλ)) with σ² = `variance` and c = `scale`."""
    variance, scale = checks.nonnegative("variance", variance), checks.nonnegative("scale", scale)

    def psi(tilt: Array) -> Array:
        return jnp.where(scale * tilt < 1, variance * tilt**2 / (2 * (1 - scale * tilt)), jnp.inf)

    return bounded_cgf.recipe(psi)


@catalogued(f"{_PAPER}, Corollary 14")
def model_dependent_cgf(psi: Callable[[Models, Array], Numbers]) -> Claim:
    """g ≤ (E_ρψ)*⁻¹(B), where psi(models, tilt) is at least each model's own CGF."""
    return bounded_cgf.recipe(psi)


@catalogued(f"{_PAPER}, Corollary 15")
def model_sub_gaussian() -> Claim:
    """g ≤ √(2 E_ρ[σ²] B), with each model's lower proxy."""
    return cgf_claim(
        lambda models, tilt: models.lower_variance_proxy * tilt**2 / 2,
        complexity,
        None,
        assume.lower_sub_gaussian,
    )
