"""Controls: claims that are false on purpose. A lab that cannot refute them proves nothing."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from chernoff_lab import laws
from chernoff_lab.bounds import assume
from chernoff_lab.bounds.cgf import cgf_claim, complexity, plain_complexity
from chernoff_lab.bounds.claim import Bound, Claim, catalogued
from chernoff_lab.bounds.classical import prior_log_moment
from chernoff_lab.bounds.decorators import upper_bound
from chernoff_lab.bounds.linear import penalised
from chernoff_lab.numerics.legendre import inverse_transform
from chernoff_lab.worlds import Independent, World
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

__all__ = [
    "misprinted_alquier",
    "no_complexity",
    "plug_in_cgf",
    "prior_after_data",
    "refutations",
    "variance_for_proxy",
    "wald",
]


@catalogued("Casado et al. (2024), Theorem 1 as printed")
def misprinted_alquier(tilt: float) -> Claim:
    """`alquier` without the factor n in its exponent: nΛ(λ/n) stands for nΛ(λ)."""

    def psi(models: Models, tilt: Array) -> Array:
        n = models.read("n")
        return prior_log_moment(models, n * models.lower_cgf(tilt / n)) / n

    return cgf_claim(psi, plain_complexity, tilt, assume.finite_cgf)


@catalogued("Casado et al. (2024), Theorem 8, misapplied")
def plug_in_cgf() -> Claim:
    """Theorem 8 with the sample's own CGF in place of the true one."""

    def bound(rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        gap = inverse_transform(
            lambda tilt: rho.mean(models.empirical_cgf(tilt)), complexity(rho.kl, n, delta)
        )
        return rho.mean(models.empirical_risk) + gap

    return upper_bound(bound, [assume.two_examples, assume.finite_cgf])


@catalogued("Hoeffding (1963), misapplied", posterior="erm")
def no_complexity() -> Claim:
    """g ≤ √(ln(1/δ)/2n) for the model of least empirical risk, as if it had been fixed."""
    return penalised(
        lambda _, n, delta: jnp.sqrt(jnp.log(1 / delta) / (2 * n)), assume.unit_interval
    )


@catalogued("Occam's bound, misapplied", posterior="erm")
def prior_after_data() -> Claim:
    """`occam` for the model of least empirical risk, given a prior of ½ after the fact."""
    return penalised(
        lambda _, n, delta: jnp.sqrt(jnp.log(2 / delta) / (2 * n)), assume.unit_interval
    )


@catalogued("Casado et al. (2024), Corollary 15, misapplied")
def variance_for_proxy() -> Claim:
    """Corollary 15 with the variance in place of the variance proxy."""
    return cgf_claim(
        lambda models, tilt: models.variance * tilt**2 / 2,
        complexity,
        None,
        assume.lower_sub_gaussian,
    )


@catalogued("The normal approximation to the binomial")
def wald() -> Claim:
    """g ≤ z(1 − δ) √(L̂(1 − L̂)/n)."""

    def bound(rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        empirical = rho.mean(models.empirical_risk)
        return empirical - ndtri(delta) * jnp.sqrt(empirical * (1 - empirical) / n)

    return upper_bound(bound, [assume.zero_one, assume.one_model])


class Refutation(NamedTuple):
    control: Bound
    world: World
    n: int
    delta: float


def refutations() -> list[Refutation]:
    """Each control, with a setting in which it fails more often than δ."""
    coins = Independent(laws.Bernoulli(np.full(100, 0.5)))
    return [
        Refutation(misprinted_alquier(1.0), Independent(laws.Gaussian(0, 1)), 100, 0.05),
        Refutation(plug_in_cgf, Independent(laws.Bernoulli(0.02)), 50, 0.05),
        Refutation(no_complexity, coins, 100, 0.05),
        Refutation(prior_after_data, coins, 100, 0.05),
        Refutation(variance_for_proxy, Independent(laws.Bernoulli(0.997)), 10, 0.001),
        Refutation(wald, Independent(laws.Bernoulli(0.2)), 40, 0.05),
    ]
