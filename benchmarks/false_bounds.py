"""False bounds for `power.py`, each with a witness that it is false.

A witness gives a failure probability and its δ, from SciPy alone. It restates the claim for one
posterior, usually the point mass on the luckiest of some independent models.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from scipy import special, stats

import chernoff_lab as cl
from chernoff_lab import assume
from chernoff_lab.bounds import complexity

WITNESSES = {}
"""For each bound, a function that returns (probability, δ)."""


def false(witness, assumes, make=cl.bound, **scope):
    def decorate(function):
        bound = make(assumes=assumes, **scope)(function)
        WITNESSES[bound] = witness
        return bound

    return decorate


def some_of(models, chance):
    return -np.expm1(models * np.log1p(-min(chance, 1 - 1e-16)))


def coins(p, n, delta, fails, models=1):
    """`fails(q, level)` gets the empirical risks, and K + ln(1/δ) for a point mass."""

    def witness():
        k = np.arange(n + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            failing = fails(k / n, np.log(models / delta))
        return some_of(models, stats.binom.pmf(k, n, p)[failing].sum()), delta

    return witness


def normals(delta, allowed, models=1):
    """`allowed` is the gap that the bound allows, in standard errors."""
    return lambda: (some_of(models, stats.norm.sf(allowed)), delta)


def kl(q, p):
    return special.rel_entr(q, p) + special.rel_entr(1 - q, 1 - p)


def fit(rho, models):
    return rho.mean(models.empirical_risk)


def maurer(rho, n, delta):
    return (rho.kl + jnp.log(2 * jnp.sqrt(n) / delta)) / n


UNIT, LOWER = assume.unit_interval, assume.lower_sub_gaussian
LN = np.log


@false(coins(0.5, 100, 0.05, lambda q, d: 0.5 - q > ((d + LN(20)) / 300) ** 0.5, 1e6), UNIT)
def mcallester_with_3n(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(maurer(rho, n, delta) / 3)


@false(coins(0.5, 10, 0.05, lambda q, _: 0.5 - q > (LN(40 * 10**0.5) / 20) ** 0.5, 1000), UNIT)
def mcallester_without_kl(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(jnp.log(2 * jnp.sqrt(n) / delta) / (2 * n))


@false(
    coins(0.5, 100, 0.05, lambda q, d: 2 - 4 * q > ((d + LN(20)) / 200) ** 0.5),
    assume.bounded(0, 4),
)
def mcallester_forgets_the_range(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(maurer(rho, n, delta) / 2)


@false(coins(0.5, 10**6, 0.05, lambda q, d: 0.5 - q > ((d + LN(2e3)) / 10**7.2) ** 0.5), UNIT)
def mcallester_at_a_faster_rate(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(maurer(rho, n, delta) / n**0.2)


@false(coins(0.01, 100, 0.05, lambda q, d: kl(0.01, q) > (d + LN(20)) / 100), UNIT, cl.inequality)
def seeger_swapped(rho, models, n, delta):
    return cl.binary_kl(rho.mean(models.risk), fit(rho, models)), maurer(rho, n, delta)


@false(coins(0.5, 4, 0.07, lambda q, d: kl(q, 0.5) > d / 4), UNIT, cl.inequality)
def seeger_without_root_n(rho, models, n, delta):
    return cl.binary_kl(fit(rho, models), rho.mean(models.risk)), (rho.kl - jnp.log(delta)) / n


@false(coins(0.5, 20, 0.05, lambda q, _: 20 * kl(q, 0.5) > LN(1e3 * 40 * 20**0.5), 1e6), UNIT)
def seeger_with_half_the_kl(rho, models, n, delta):
    return cl.kl_inverse(fit(rho, models), maurer(rho, n, delta) - rho.kl / (2 * n))


@false(coins(0.5, 200, 1e-12, lambda q, _: (q < 0.5) & (200 * kl(q, 0.5) > 18 + LN(29))), UNIT)
def seeger_with_a_capped_log(rho, models, n, delta):
    nats = jnp.minimum(-jnp.log(delta), 18) + jnp.log(2 * jnp.sqrt(n))
    return cl.kl_inverse(fit(rho, models), (rho.kl + nats) / n)


@false(coins(0.5, 1000, 0.05, lambda q, d: q + 4 * (d + LN(64)) / 1000 < 0.5, 100), UNIT)
def fast_rate_everywhere(rho, models, n, delta):
    return fit(rho, models) + 4 * maurer(rho, n, delta)


@false(coins(0.01, 100, 0.05, lambda q, d: q + (2 * q * (d + LN(20)) / 100) ** 0.5 < 0.01), UNIT)
def refined_pinsker_without_its_tail(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(2 * fit(rho, models) * maurer(rho, n, delta))


@false(coins(0.5, 20, 0.05, lambda q, _: 0.5 - q > ((6 + LN(20)) / 40) ** 0.5, 1e6), UNIT)
def occam_in_decimal_digits(rho, models, n, delta):
    nats = -models.log_prior / jnp.log(10) - jnp.log(delta)
    return fit(rho, models) + rho.mean(jnp.sqrt(nats / (2 * n)))


@false(coins(0.58, 400, 0.05, lambda q, d: q + d / 400 + 0.1 < 0.58, 1e24), UNIT)
def hoeffding_lemma_with_tenths(rho, models, n, delta):
    return fit(rho, models) + (rho.kl - jnp.log(delta)) / n + 0.1


@false(coins(0.9, 1000, 0.05, lambda q, d: 0.9 - q > 0.045 + d / 1000, 1e34), UNIT)
def bernstein_with_a_half(rho, models, n, delta):
    return fit(rho, models) + rho.mean(models.variance) / 2 + (rho.kl - jnp.log(delta)) / n


@false(coins(0.99, 10, 0.05, lambda q, d: 0.99 - q > 0.719 * 5 * 0.0099 + d / 50, 30), UNIT)
def bernstein_past_its_tilts(rho, models, n, delta):
    penalty = (jnp.e - 2) * 5 * rho.mean(models.variance)
    return fit(rho, models) + penalty + (rho.kl - jnp.log(delta)) / (5 * n)


@false(coins(0.2, 50, 1e-6, lambda q, d: (q == 0) & ((d + LN(50)) / 98 < 0.2)), UNIT)
def empirical_bernstein_with_a_small_tail(rho, models, n, delta):
    level = complexity(rho.kl, n, delta)
    return fit(rho, models) + jnp.sqrt(2 * rho.mean(models.sample_variance) * level) + level / 2


@false(coins(0.01, 50, 0.05, lambda q, _: q == 0), [assume.nonnegative, assume.finite_variance])
def second_moment_from_the_sample(rho, models, n, delta):
    square = rho.mean(models.empirical_second_moment)
    return fit(rho, models) + jnp.sqrt(2 * square * complexity(rho.kl, n, delta))


# The loss is −1 with probability 0.003, and otherwise 0.
@false(
    coins(0.003, 10, 1e-3, lambda q, d: q - 0.003 > (0.006 * (d + LN(10)) / 9) ** 0.5),
    assume.finite_variance,
)
def second_moment_for_signed_losses(rho, models, n, delta):
    square = rho.mean(models.second_moment)
    return fit(rho, models) + jnp.sqrt(2 * square * complexity(rho.kl, n, delta))


# The loss is 100 with probability 0.01, and otherwise 0.
@false(
    coins(0.01, 50, 0.05, lambda q, d: (q == 0) & (2 * d / 50 < 1)),
    [assume.nonnegative, assume.finite_variance],
)
def haddouche_guedj_without_the_truth(rho, models, n, delta):
    square = rho.mean(models.empirical_second_moment)
    return fit(rho, models) + square / 2 + 2 * (rho.kl - jnp.log(delta)) / n


@false(
    coins(0.003, 10, 1e-3, lambda q, d: q - 0.003 > (0.006 * (d + LN(10)) / 9) ** 0.5),
    LOWER,
    cl.inequality,
)
def two_sided_with_the_lower_proxy(rho, models, n, delta):
    proxy = rho.mean(models.lower_variance_proxy)
    gap = rho.mean(models.risk) - fit(rho, models)
    return jnp.abs(gap), jnp.sqrt(2 * proxy * complexity(rho.kl, n, delta))


# Nearly all the weight is on a constant model that has nearly all the prior, and ε → 0 on the best
# of a million Gaussians. Both sides are then ε times those of a point mass with no KL.
@false(normals(0.05, (2 * LN(2000) * 100 / 99) ** 0.5, 1e6), LOWER)
def jensen_the_wrong_way(rho, models, n, delta):
    sd = rho.mean(jnp.sqrt(models.lower_variance_proxy))
    return fit(rho, models) + sd * jnp.sqrt(2 * complexity(rho.kl, n, delta))


# One Gaussian beside 99 constants.
@false(normals(0.05, (0.02 * LN(2e5) * 100 / 99) ** 0.5), LOWER)
def proxy_averaged_over_the_class(rho, models, n, delta):
    proxy = jnp.mean(models.lower_variance_proxy)
    return fit(rho, models) + jnp.sqrt(2 * proxy * complexity(rho.kl, n, delta))


@false(normals(0.05, (2 * (0.9 * LN(1e100) + LN(2e4)) * 1000 / 999) ** 0.5, 1e100), LOWER)
def nine_tenths_of_the_kl(rho, models, n, delta):
    proxy = rho.mean(models.lower_variance_proxy)
    return fit(rho, models) + jnp.sqrt(2 * proxy * complexity(0.9 * rho.kl, n, delta))


@false(normals(1e-3, (2 * LN(1e5) * 100 / 99) ** 0.5, 1e5), LOWER)
def the_greater_term_for_the_sum(rho, models, n, delta):
    level = jnp.maximum(rho.kl, jnp.log(n / delta)) / (n - 1)
    return fit(rho, models) + jnp.sqrt(2 * rho.mean(models.lower_variance_proxy) * level)


@false(normals(1e-12, (1.2 * LN(1e14) * 100 / 99) ** 0.5), assume.cgf_below(lambda t: t**2 / 2))
def stated_proxy_with_six_fifths(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(1.2 * complexity(rho.kl, n, delta))


# A loss that is rarely low has a short upper tail: the bound allows a gap of at most 0.01.
@false(coins(0.99, 10, 0.05, lambda q, _: 0.99 - q > 0.01), UNIT)
def theorem_8_with_the_upper_tail(rho, models, n, delta):
    level = complexity(rho.kl, n, delta)
    return fit(rho, models) + cl.inverse_rate(lambda tilt: rho.mean(models.cgf(-tilt)), level)


# A Gaussian of prior 0.001 beside a constant.
@false(normals(0.05, (0.002 * LN(2e6) * 100 / 99) ** 0.5), assume.finite_cgf)
def theorem_8_under_the_prior(rho, models, n, delta):
    level = complexity(rho.kl, n, delta)
    return fit(rho, models) + cl.inverse_rate(lambda tilt: rho.prior_mean(models.cgf(tilt)), level)


@false(normals(0.05, 0), assume.finite_variance)
def chi_square_without_its_one(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(
        rho.prior_mean(models.variance) * rho.chi_square / (n * delta)
    )


@false(
    lambda: (stats.t.sf(stats.norm.isf(0.05), 4), 0.05),
    [assume.family(cl.laws.Gaussian), assume.one_model, assume.n_at_least(5)],
)
def z_for_student_t(rho, models, n, delta):
    return fit(rho, models) - ndtri(delta) * jnp.sqrt(rho.mean(models.sample_variance) / n)


@false(
    coins(0.1, 20, 0.05, lambda q, _: stats.beta.isf(0.05, 20 * q + 0.5, 20.5 - 20 * q) < 0.1),
    assume.zero_one,
    cl.black_box,
)
def jeffreys_interval(losses, delta):
    return special.betainccinv(losses.sum() + 0.5, len(losses) - losses.sum() + 0.5, delta)


# The claims below are known to be false; the last two were published.


@false(normals(0.05, (0.002 * LN(2e6) * 100 / 99) ** 0.5), LOWER)
def proxy_under_the_prior(rho, models, n, delta):
    proxy = rho.prior_mean(models.lower_variance_proxy)
    return fit(rho, models) + jnp.sqrt(2 * proxy * complexity(rho.kl, n, delta))


def _sub_gamma(tilt):
    return jnp.where(tilt < 3, 0.002991 * tilt**2 / (2 * (1 - tilt / 3)), jnp.inf)


@false(
    coins(0.997, 10, 1e-3, lambda q, d: 0.997 - q > (0.005982 * (d + LN(10)) / 9) ** 0.5),
    assume.cgf_below(_sub_gamma),
)
def sub_gamma_without_its_tail(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(2 * 0.002991 * complexity(rho.kl, n, delta))


def _a_tiny_scale_beside_300():
    """Weight 0.001 is on one of the 300, and the tiny model's own noise is left out."""
    ratios = np.linspace(1e-3, 5, 100_000)
    pooled = (1e-3 * ratios + 0.999e-6) / (1e-3 + 0.999e-6)
    divergence = special.rel_entr([0.999, 1e-3], [0.9, 0.1 / 300]).sum()
    safe = ratios[pooled - 1 - LN(pooled) <= (divergence + LN(200)) / 9]
    mean = stats.gamma(10, scale=0.1)
    return some_of(300, mean.cdf(safe.min()) + mean.sf(safe.max())), 0.05


@false(_a_tiny_scale_beside_300, assume.family(cl.laws.Exponential), cl.inequality)
def exponential_rate_of_the_averages(rho, models, n, delta):
    ratio = fit(rho, models) / rho.mean(models.risk)
    return ratio - 1 - jnp.log(ratio), complexity(rho.kl, n, delta)


def peak_log_wealth(losses, mean):
    return np.max(np.cumsum(np.log1p((mean - losses) / 2), -1), -1, initial=0)


def least_rejected(evidence, delta):
    """Evidence against a mean grows with that mean."""
    low, high = 0.0, 1.0
    for _ in range(4):
        means = np.linspace(low, high, 33)
        first = np.searchsorted(evidence(means[:, None]), -np.log(delta), "right")
        low, high = means[np.clip(first - 1, 0, 32)], means[min(first, 32)]
    return high


@cl.black_box(assumes=UNIT)
def betting(losses, delta):
    """This one is right."""
    return least_rejected(lambda mean: peak_log_wealth(losses, mean), delta)


def _two_peaks():
    """The law of a half's peak, by listing (heads, peak) after each of its 50 tosses."""
    gains, states = np.log1p((0.505 - np.arange(2)) / 2), {(0, 0.0): 1.0}
    for toss in range(1, 51):
        earlier, states = states, {}
        for (heads, peak), mass in earlier.items():
            for head, chance in enumerate((0.495, 0.505)):
                wealth = gains @ (toss - heads - head, heads + head)
                key = heads + head, max(peak, wealth)
                states[key] = states.get(key, 0) + mass * chance
    peaks, which = np.unique([peak for _, peak in states], return_inverse=True)
    masses = np.bincount(which, list(states.values()))
    return masses @ (peaks[:, None] + peaks > LN(20)) @ masses, 0.05


@false(_two_peaks, UNIT, cl.black_box)
def betting_on_two_halves(losses, delta):
    halves = np.array_split(losses, 2)
    return least_rejected(lambda mean: sum(peak_log_wealth(half, mean) for half in halves), delta)


def _lucky_shares():
    """At n = 1, level j has chance 0.048, and gives a gap of ±3j to a share of the models each."""
    gaps, tilts = np.array([3.0, 6.0]), np.geomspace(1e-2, 100, 10_000)[:, None]
    shares = 1.001 * np.exp(-(gaps**2) / 2) / 0.05
    cgf = np.log1p(np.sum(2 * 0.048 * shares * (np.cosh(tilts * gaps) - 1), 1))
    assert np.all(cgf <= tilts[:, 0] ** 2 / 2)
    return 0.048 * np.sum(gaps > np.sqrt(2 * LN(20 / shares))), 0.05


@false(_lucky_shares, assume.sub_gaussian)
def tilt_chosen_after_the_data(rho, models, n, delta):
    """Hellström and Durisi (2020), corrected in 2021."""
    proxy = jnp.max(models.variance_proxy)
    return fit(rho, models) + jnp.sqrt(2 * proxy * (rho.kl - jnp.log(delta)) / n)


@false(_lucky_shares, assume.cgf_below(lambda tilt: tilt**2 / 2))
def tilt_chosen_after_the_data_with_a_stated_proxy(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(2 * (rho.kl - jnp.log(delta)) / n)
