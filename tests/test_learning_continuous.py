"""Gaussian linear regression, against closed forms for Gaussian quadratic forms and SciPy."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import chernoff_lab as cl
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.numerics.cubature import normal_rule
from chernoff_lab.worlds.drawing import Depth

TRUE, NOISE, INPUTS, CENTRE, SCALE = np.array([1.0, -0.5]), 0.5, 1.5, np.array([0.2, 0.0]), 0.7
WORLD = cl.worlds.LinearRegression(TRUE, NOISE, INPUTS, SCALE, CENTRE)
N, DELTA = 30, 0.05


def moments(mean, covariance, gram):
    """The risk, the empirical risk, the mean squared risk and the KL of a Gaussian posterior."""
    error, spread, line = INPUTS * (mean - TRUE), INPUTS**2 * covariance, np.append(mean, -1)
    risk = NOISE**2 + error @ error + np.trace(spread)
    square = risk**2 + 2 * np.sum(spread**2) + 4 * error @ spread @ error
    kl = (np.trace(covariance) + np.sum((mean - CENTRE) ** 2)) / SCALE**2 - 2
    kl -= np.linalg.slogdet(covariance / SCALE**2)[1]
    return risk, line @ gram @ line + np.sum(gram[:2, :2] * covariance), square, kl / 2


def corollary_15(mean, covariance, gram, c=2.0):
    risk, empirical, square, kl = moments(mean, covariance, gram)
    return risk, empirical + np.sqrt(2 * c * square * (kl + np.log(N / DELTA)) / (N - 1))


def best_by_scipy(objective, starts):
    def packed(x):
        root = np.array([[np.exp(x[2]), 0], [x[3], np.exp(x[4])]])
        return objective(x[:2], root @ root.T)

    rng, limits = np.random.default_rng(0), [(-9, 9)] * 5
    points = rng.normal([0.5, 0, -1, 0, -1], [1.5, 1.5, 0.7, 0.2, 0.7], (starts, 5))
    return min(optimize.minimize(packed, x, bounds=limits, tol=1e-12).fun for x in points)


@cl.bound
def weakened(rho, models, n, delta, c=2.0):
    level = cl.bounds.complexity(rho.kl, n, delta)
    return rho.mean(models.empirical_risk) + jnp.sqrt(c * rho.mean(models.variance) * level)


@pytest.mark.parametrize("d", [1, 2, 5, 9, 16])
def test_cubature_is_exact_to_degree_four(d):
    nodes, weights = normal_rule(d, 2, 1, seed=d)
    a, b = np.random.default_rng(d).normal(size=(2, d))
    assert (weights > 0).all()
    for power, moment in enumerate([1, 0, a @ a, 0, 3 * (a @ a) ** 2]):
        assert weights @ (nodes @ a) ** power == pytest.approx(moment, rel=1e-11, abs=1e-11)
    mixed = (a @ a) * (b @ b) + 2 * (a @ b) ** 2
    assert weights @ ((nodes @ a) * (nodes @ b)) ** 2 == pytest.approx(mixed, rel=1e-11)


@pytest.mark.parametrize(
    ("n", "depth"), [*itertools.product([1, 2, 7], [Depth.SUMS, Depth.SAMPLE]), (10**9, Depth.SUMS)]
)
def test_every_empirical_risk_is_a_scaled_chi_square(n, depth):
    data = drawn(WORLD.sampler(n, depth, 0), np.arange(5000))
    scaled = n * data["empirical_risk"] / WORLD.truth("risk")
    for model in (0, 1, 2, -1):
        assert stats.kstest(scaled[:, model], stats.chi2(n).cdf).pvalue > 1e-6


def test_theorem_8_at_the_bayes_posterior_matches_an_exact_integral():
    report = cl.verify(cl.bounds.pac_bayes_chernoff, WORLD, N, posterior="bayes")
    assert report.verdict == "holds"
    trial = report.replay(5)
    precision = np.eye(2) / SCALE**2 + N * trial.gram[:2, :2] / NOISE**2
    mean = np.linalg.solve(precision, CENTRE / SCALE**2 + N * trial.gram[:2, 2] / NOISE**2)
    np.testing.assert_allclose(trial.mean, mean, 1e-10)
    np.testing.assert_allclose(trial.covariance, np.linalg.inv(precision), 1e-10)
    risk, empirical, _, kl = moments(trial.mean, trial.covariance, trial.gram)
    values, vectors = np.linalg.eigh(INPUTS**2 * trial.covariance)
    offsets = (vectors.T @ (INPUTS * (trial.mean - TRUE))) ** 2

    def gap(tilt):
        def frullani(t):  # E ln(1 + 2λv), from the Laplace transform of v
            a = 2 * tilt * t
            logs = a * offsets / (1 + 2 * a * values) + np.log1p(2 * a * values) / 2
            return -np.expm1(-a * NOISE**2 - logs.sum()) * np.exp(-t) / t

        cgf = tilt * risk - integrate.quad(frullani, 0, np.inf)[0] / 2
        return ((kl + np.log(N / DELTA)) / (N - 1) + cgf) / tilt

    upper = empirical + optimize.minimize_scalar(gap, bounds=(0.1, 100)).fun
    assert (trial.left, trial.kl) == pytest.approx((risk, kl), 1e-10)
    assert trial.right == pytest.approx(upper, 1e-6)


def test_the_minimiser_is_the_least_over_all_gaussians():
    report = cl.verify(cl.bounds.input_gradient, WORLD, N, posterior="minimiser")
    assert report.verdict == "holds"
    for trial in map(report.replay, range(3)):
        least = best_by_scipy(lambda *rho, t=trial: corollary_15(*rho, t.gram)[1], 2)
        assert trial.right == pytest.approx(least, 1e-7)


def test_the_worst_gaussian_finds_scipys_violations_and_invents_none():
    report = cl.verify(weakened(c=0.25), WORLD, N, trials=2000)
    assert (report.verdict, report.undecided) == ("refuted", 0)
    trials = [*map(report.replay, range(24))]
    assert 4 <= sum(trial.violated for trial in trials) <= 20
    for trial in trials:
        left, right = corollary_15(trial.mean, trial.covariance, trial.gram, 0.25)
        assert (trial.left, trial.right) == pytest.approx((left, right), 1e-9)

        def room(*rho, gram=trial.gram):
            left, right = corollary_15(*rho, gram, 0.25)
            return right / left - 1

        assert trial.violated == (left > right)
        assert trial.violated or best_by_scipy(room, 6) > 0


def test_numerical_error_invents_no_violation():
    # Under the prior, v is a shifted and scaled χ², so both claims are ties at best.
    world, mean_root = cl.worlds.LinearRegression([0.0, 0.0], noise=1e-3), np.sqrt(np.pi / 2)

    @cl.inequality(posterior="prior")
    def rough(rho, models, n, delta, sign=1.0, slack=0.0):
        average = rho.mean(models.risk - 1e-6 < 2 * special.gammaincinv(1, 0.3))
        root = rho.mean(jnp.sqrt(models.risk - 1e-6))
        return sign * (average + root), sign * (0.3 + mean_root) + slack + 0 * delta

    for sign in (1.0, -1.0):
        report = cl.verify(rough(sign), world, 10, trials=8)
        assert (report.violations, report.undecided) == (0, 8)
    assert cl.verify(rough(slack=-2.0), world, 10, trials=64).violations == 64


@pytest.mark.parametrize("alpha", [0.5, 2.0])
def test_renyi_divergence_matches_quadrature(alpha):
    @cl.inequality(posterior="gibbs:30")
    def shown(rho, models, n, delta):
        return rho.renyi(alpha), rho.prior_mean(models.risk) + 0 * delta

    trial = cl.verify(shown, cl.worlds.LinearRegression(1.0), N, trials=1).replay(0)
    posterior = stats.norm(trial.mean[0], np.sqrt(trial.covariance[0, 0]))
    moment = integrate.quad(
        lambda w: posterior.pdf(w) ** alpha * stats.norm.pdf(w) ** (1 - alpha), -9, 9
    )
    assert (trial.left, trial.right) == pytest.approx((np.log(moment[0]) / (alpha - 1), 3), 1e-7)


@cl.bound
def counts(rho, models, n, delta):
    return rho.mean(models.empirical_risk) + jnp.log(models.count / delta)


@cl.bound
def least_risk(rho, models, n, delta):
    return jnp.min(models.risk, where=models.log_prior > -jnp.inf, initial=9) - jnp.log(delta)


@pytest.mark.parametrize(
    ("bound", "posterior", "reason"),
    [
        (counts, None, "their number"),
        (least_risk, None, "next to no weight"),
        (cl.bounds.sub_gaussian, None, "a maximum"),
        (cl.bounds.seeger, None, r"losses in \[0, 1\]"),
        (cl.bounds.input_gradient(0.49), None, "CGF at most psi"),
        (cl.bounds.parameter_norm(100.0), None, "CGF at most psi"),
        (cl.bounds.pac_bayes_chernoff, "erm", "not Gaussian"),
        (cl.bounds.xu_raginsky, None, "plain high-probability"),
    ],
)
def test_what_means_something_else_on_a_continuum_is_refused(bound, posterior, reason):
    with pytest.raises(ValueError, match=reason):
        cl.verify(bound, WORLD, N, posterior=posterior)
