"""Controls: claims that are false on purpose. A lab that cannot refute them proves nothing."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from chernoff_lab import laws
from chernoff_lab.bounds import assume
from chernoff_lab.bounds.cgf import cgf_claim, complexity, plain_complexity
from chernoff_lab.bounds.claim import Bound, Claim, Learning, catalogued
from chernoff_lab.bounds.classical import chernoff, largest_sub_gaussian, prior_log_moment, seeger
from chernoff_lab.bounds.decorators import moment_claim, upper_bound
from chernoff_lab.bounds.linear import penalised
from chernoff_lab.numerics.kl import binary_kl
from chernoff_lab.numerics.legendre import inverse_transform
from chernoff_lab.worlds import Exchangeable, Independent, World
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

__all__ = [
    "chernoff_for_all_n",
    "chi_square_with_log",
    "kl_for_log_ratio",
    "lost_factor_in_expectation",
    "maurer_without_two",
    "misprinted_alquier",
    "no_complexity",
    "plug_in_cgf",
    "prior_after_data",
    "prior_from_all_data",
    "refutations",
    "variance_for_proxy",
    "wald",
]


@catalogued("Casado et al. (2024), Theorem 1 as printed")
def misprinted_alquier(tilt: float) -> Claim:
    """`alquier` without the factor n in its exponent: nΛ(λ/n) stands for nΛ(λ)."""

    def psi(models: Models, tilt: Array) -> Array:
        n = models.read("n")
        return prior_log_moment(models.log_prior, n * models.lower_cgf(tilt / n)) / n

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


@catalogued("Xu and Raginsky (2017), misapplied", posterior="gibbs", kind="expectation")
def lost_factor_in_expectation() -> Claim:
    """`xu_raginsky` without its factor 2: E g ≤ √(σ² E K/n)."""

    def bound(rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        proxy = 2 * largest_sub_gaussian(models, jnp.ones(()))
        return rho.mean(models.empirical_risk) + jnp.sqrt(proxy * models.over_datasets(rho.kl) / n)

    return upper_bound(bound, assume.lower_sub_gaussian)


@catalogued("A single-draw bound, misapplied", posterior="gibbs", kind="single-draw")
def kl_for_log_ratio(tilt: float) -> Claim:
    """`single_draw` with the posterior's KL in place of the drawn model's log density ratio."""

    def bound(rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        level = plain_complexity(rho.kl, n, delta)
        return rho.mean(models.empirical_risk) + (level + rho.mean(models.lower_cgf(tilt))) / tilt

    return upper_bound(bound, assume.finite_cgf)


@catalogued("Chernoff (1952), misapplied", kind="anytime")
def chernoff_for_all_n() -> Claim:
    """`chernoff`, which holds at each n, claimed for every n at once."""
    return chernoff.recipe()


@catalogued("Seeger (2002), misapplied", learning=Learning("erm", 1.0))
def prior_from_all_data() -> Claim:
    """`seeger`, with its prior put on the model that does best on the same sample."""
    return seeger.recipe()


@catalogued("Alquier and Guedj (2018), misapplied")
def chi_square_with_log() -> Claim:
    """`chi_square` with 2 ln(1/δ) for 1/δ, as if a variance gave an exponential tail."""

    def bound(rho: Posterior, models: Models, n: Array, delta: Array) -> Array:
        spread = rho.prior_mean(models.variance) * (1 + rho.chi_square)
        return rho.mean(models.empirical_risk) + jnp.sqrt(-2 * spread * jnp.log(delta) / n)

    return upper_bound(bound, assume.finite_variance)


@catalogued("Maurer (2004), misapplied", posterior="prior", kind="lemma")
def maurer_without_two() -> Claim:
    """`maurer_moment` with √n for 2√n."""
    return moment_claim(
        lambda models, n: (n * binary_kl(models.empirical_risk, models.risk), jnp.sqrt(n)),
        assume.unit_interval,
    )


class Refutation(NamedTuple):
    control: Bound
    world: World
    n: int
    delta: float


def refutations() -> list[Refutation]:
    """Each control, with a setting in which it is refuted."""
    coins = Independent(laws.Bernoulli(np.full(100, 0.5)))
    return [
        Refutation(misprinted_alquier(1.0), Independent(laws.Gaussian(0, 1)), 100, 0.05),
        Refutation(plug_in_cgf, Independent(laws.Bernoulli(0.02)), 50, 0.05),
        Refutation(no_complexity, coins, 100, 0.05),
        Refutation(prior_after_data, coins, 100, 0.05),
        Refutation(variance_for_proxy, Independent(laws.Bernoulli(0.997)), 10, 0.001),
        Refutation(wald, Independent(laws.Bernoulli(0.2)), 40, 0.05),
        Refutation(lost_factor_in_expectation, Independent(laws.Bernoulli([0.5] * 6)), 1, 0.05),
        Refutation(kl_for_log_ratio(1.0), Exchangeable([0, 1], [0.5, 0.5]), 60, 0.05),
        Refutation(chernoff_for_all_n, Independent(laws.Gaussian(0, 1)), 1000, 0.05),
        Refutation(prior_from_all_data, coins, 8, 0.05),
        Refutation(chi_square_with_log, Independent(laws.Bernoulli([0.997, 1])), 10, 0.001),
        Refutation(maurer_without_two, Independent(laws.Bernoulli(0.5)), 100, 0.05),
    ]
