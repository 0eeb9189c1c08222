"""The earlier bounds that Casado, Ortega, Masegosa and Pérez (2024) build on, and Occam's.

Notation: L and L̂ are the true and empirical risks and g = L − L̂, all averaged under ρ; K is
KL(ρ‖π); Λ is the CGF.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlog1py, xlogy

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.assume import Assumption, Assumptions
from chernoff_lab.bounds.cgf import cgf_claim, plain_complexity
from chernoff_lab.bounds.claim import Claim, catalogued
from chernoff_lab.bounds.decorators import comparison
from chernoff_lab.bounds.linear import jensen_screen, penalised
from chernoff_lab.bounds.shortcut import Level
from chernoff_lab.numerics.elementary import log_sum_exp
from chernoff_lab.numerics.kl import binary_kl
from chernoff_lab.numerics.legendre import inverse_transform
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.programs import evaluate, remembered
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

Comparator = Callable[[Array, Array], Array]


def maurer(kl: Array, n: Array, delta: Array) -> Array:
    return (kl + jnp.log(2 * jnp.sqrt(n) / delta)) / n


def largest_sub_gaussian(models: Models, tilt: Array) -> Array:
    """σ²λ²/2, with the largest lower proxy among the models of positive prior."""
    return (
        jnp.max(models.lower_variance_proxy, where=models.log_prior > -jnp.inf, initial=0)
        * tilt**2
        / 2
    )


def prior_log_moment(log_prior: Array, exponents: Array) -> Array:
    """ln E_π exp(exponents)."""
    return log_sum_exp(jnp.where(log_prior > -jnp.inf, log_prior + exponents, -jnp.inf))


def kl_claim(level: Level, assumes: Assumptions) -> Claim:
    """kl(L̂‖L) ≤ level."""

    def sides(rho: Posterior, models: Models, n: Array, delta: Array) -> tuple[Array, Array]:
        left = binary_kl(rho.mean(models.empirical_risk), rho.mean(models.risk))
        return left, level(rho.kl, n, delta)

    screen = jensen_screen(lambda risk, empirical: binary_kl(empirical, risk), lambda _: level)
    return comparison(sides, assumes, shortcut=screen)


@catalogued("McAllester (2003)")
def mcallester() -> Claim:
    """g ≤ √((K + ln(2√n/δ))/2n)."""
    return cgf_claim(lambda tilt: tilt**2 / 8, maurer, None, assume.unit_interval)


@catalogued("Seeger (2002), Maurer (2004)")
def seeger() -> Claim:
    """kl(L̂‖L) ≤ (K + ln(2√n/δ))/n."""
    return kl_claim(maurer, assume.unit_interval)


@catalogued("Alquier, Ridgway and Chopin (2016); Germain et al. (2016)")
def alquier(tilt: float) -> Claim:
    """g ≤ (K + ln(1/δ) + ln E_π exp(nΛ(λ)))/(λn), for a tilt λ fixed beforehand."""

    def psi(models: Models, tilt: Array) -> Array:
        n = models.read("n")
        return prior_log_moment(models.log_prior, n * models.lower_cgf(tilt)) / n

    return cgf_claim(psi, plain_complexity, tilt, assume.finite_cgf)


@catalogued("Banerjee and Montúfar (2021)")
def fixed_tilt(tilt: float, psi: Callable[..., Numbers] | None = None) -> Claim:
    """g ≤ (K + ln(1/δ))/(λn) + ψ(λ)/λ, for a tilt λ fixed beforehand.

    By default ψ = σ²λ²/2 with the largest lower proxy.
    """
    if psi is None:
        return cgf_claim(largest_sub_gaussian, plain_complexity, tilt, assume.lower_sub_gaussian)
    return cgf_claim(psi, plain_complexity, tilt, assume.cgf_below(psi), trusted=False)


@catalogued("Cramér (1938), Chernoff (1952)")
def chernoff() -> Claim:
    """g ≤ Λ*⁻¹(ln(1/δ)/n)."""
    return penalised(
        lambda models, n, delta: inverse_transform(models.lower_cgf, jnp.log(1 / delta) / n),
        [assume.one_model, assume.finite_cgf],
    )


def _binomial_log_moment(function: Comparator, models: Models, n: int) -> Numbers:
    """ln E_π E exp(nF(L, L̂)), a finite sum for 0–1 losses."""
    if n * models.count > 10**9:
        raise ValueError(
            f"comparator sums over n + 1 counts for each model, and {n:,} × {models.count:,} is "
            "past its limit of 1e9 terms. Lower n, or state the moment in a @cl.inequality."
        )
    size = max(2**11 // models.count, 8)

    def log_moment(n: Array, risk: Array, log_prior: Array) -> Array:
        def add_counts(index: Array, total: Array) -> Array:
            k = index * size + jnp.arange(size, dtype=float)[:, None]
            log_mass = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
            log_mass += xlogy(k, risk) + xlog1py(n - k, -risk)
            terms = log_mass + n * jnp.vectorize(function)(risk, k / n)
            possible = (k <= n) & (log_mass > -jnp.inf)
            return jnp.logaddexp(total, log_sum_exp(jnp.where(possible, terms, -jnp.inf), 0))

        chunks, nothing = (n // size + 1).astype(int), jnp.full_like(risk, -jnp.inf)
        return prior_log_moment(log_prior, jax.lax.fori_loop(0, chunks, add_counts, nothing))

    truth = models.risk, models.log_prior
    return evaluate(log_moment, np.float64(n), *truth, key=("moment", function))


def _jointly_convex(function: Comparator) -> Assumption:
    def objection() -> str | None:
        rng = np.random.default_rng(0)
        first, far = rng.beta(0.4, 0.4, (2, 2, 4096)).clip(1e-9, 1 - 1e-9)
        second = first + (far - first) * 10 ** rng.uniform(-3, 0, 4096)
        points = np.stack([first, second, (first + second) / 2], 1)
        a, b, middle = evaluate(jnp.vectorize(function), *points)
        with np.errstate(invalid="ignore"):
            bent = middle - (a + b) / 2 > 1e-10 * (1 + np.abs(a) + np.abs(b))
        return (
            "F is not convex near ({:.3g}, {:.3g})".format(*points[:, 2, bent.argmax()])
            if bent.any()
            else None
        )

    return Assumption(
        "a jointly convex F",
        lambda *_: remembered(("convex", function), objection),
        binding=True,  # the screen relies on it
    )


@catalogued("Rivasplata et al. (2020)")
def comparator(F: Comparator) -> Claim:
    """F(L, L̂) ≤ (K + ln(1/δ) + ln E_π E exp(nF(L, L̂)))/n, for a jointly convex F."""
    if not callable(F):
        raise ValueError(f"F must be a function of (risk, empirical_risk), got {F!r}.")

    def level(models: Models) -> Level:
        return lambda kl, n, delta: plain_complexity(kl + models.features["log moment"], n, delta)

    def sides(rho: Posterior, models: Models, n: Array, delta: Array) -> tuple[Array, Array]:
        left = F(rho.mean(models.risk), rho.mean(models.empirical_risk))
        return left, level(models)(rho.kl, n, delta)

    return comparison(
        sides,
        [assume.zero_one, _jointly_convex(F)],
        shortcut=jensen_screen(F, level),
        constants={"log moment": lambda models, n: _binomial_log_moment(F, models, n)},
    )


@catalogued("Blumer, Ehrenfeucht, Haussler and Warmuth (1987), with Hoeffding (1963)")
def occam() -> Claim:
    """g ≤ E_ρ √((ln(1/π) + ln(1/δ))/2n)."""
    return penalised(
        lambda models, n, delta: jnp.sqrt(plain_complexity(-models.log_prior, n, delta) / 2),
        assume.unit_interval,
    )
