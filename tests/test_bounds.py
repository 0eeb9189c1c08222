"""The catalogue against its formulas, and what users may write."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

import chernoff_lab as cl
from chernoff_lab import assume, bounds, laws
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.worlds import Independent

GAUSSIAN = Independent(laws.Gaussian(0, 1))
PAIR = Independent(laws.Gaussian(0, [1, 2]))


def first_model(models):
    return jnp.array([1.0, 0.0])


def sides(bound, law, n=1000):
    """At K = 5, δ = 0.05 and an empirical risk of 0.1."""
    world = Independent(law, [math.exp(-5), 1 - math.exp(-5)])
    rulings = judge_for(bound, world, n, 0.05, first_model, True).decide(
        {"empirical_risk": np.full((1, 2), 0.1)}
    )
    return rulings.left[0], rulings.right[0]


B, D = (5 + math.log(1000 / 0.05)) / 999, 5 + math.log(20)
COINS, NORMALS = laws.Bernoulli([0.3, 0.5]), laws.Gaussian(0, [0.3, 0.5])


@pytest.mark.parametrize(
    ("bound", "law", "expected"),
    [
        (bounds.mcallester, COINS, 0.1779190512),
        (bounds.sub_gaussian, COINS, 0.1863666775),
        (bounds.sub_gaussian(1.0), NORMALS, 0.1 + math.sqrt(2 * B)),
        (bounds.model_sub_gaussian, NORMALS, 0.1 + 0.3 * math.sqrt(2 * B)),
        (bounds.sub_gamma(2, 1), laws.Laplace(0, [1, 1]), 0.1 + math.sqrt(4 * B) + B),
        (bounds.bounded_cgf(lambda t: t**2), NORMALS, 0.1 + 2 * math.sqrt(B)),
        (
            bounds.model_dependent_cgf(lambda m, t: m.variance * t**2),
            NORMALS,
            0.1 + 0.6 * math.sqrt(B),
        ),
        (
            bounds.pac_bayes_chernoff_at(lambda n: n / 2),
            NORMALS,
            0.1 + 0.3 * math.sqrt((D + math.log(2)) / 250),
        ),
        (bounds.fixed_tilt(0.5), NORMALS, 0.1 + D / 500 + 0.0625),
        (
            bounds.fixed_tilt(lambda n: 1 / math.sqrt(n), lambda t: t**2),
            NORMALS,
            0.1 + (D + 1) / math.sqrt(1000),
        ),
        (
            bounds.alquier(0.1),
            NORMALS,
            0.1 + (D + special.logsumexp([0.45, 1.25], b=[math.exp(-5), 1 - math.exp(-5)])) / 100,
        ),
        (bounds.occam, COINS, 0.1 + math.sqrt(D / 2000)),
    ],
    ids=str,
)
def test_upper_bounds(bound, law, expected):
    assert sides(bound, law)[1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("bound", "upper"), [(bounds.seeger, 0.1531096282), (bounds.seeger_chernoff, 0.1596075184)]
)
def test_kl_bounds(bound, upper):
    left, right = sides(bound, COINS)
    assert left == pytest.approx(stats.entropy([0.1, 0.9], [0.3, 0.7]))
    assert cl.kl_inverse(0.1, right) == pytest.approx(upper, rel=1e-9)


def test_the_comparators_moment_is_maurers_for_the_kl():
    _, right = sides(
        bounds.comparator(lambda risk, empirical: cl.binary_kl(empirical, risk)), COINS, 100
    )
    assert math.exp(100 * right - D) == pytest.approx(13.2099606302, rel=1e-9)


def test_the_averaged_rate():
    assert sides(bounds.averaged_rate, COINS) == pytest.approx(
        (stats.entropy([0.1, 0.9], [0.3, 0.7]), B)
    )


def test_everything_that_a_bound_can_read():
    world = Independent(laws.Gamma(2, [1.0, 2.0, 3.0]), [0.25, 0.75, 0], {"size": [1, 10, 100]})
    weights, scales, prior = (
        np.array([0.4, 0.6, 0]),
        np.array([1.0, 2, 3]),
        np.array([0.25, 0.75, 0]),
    )
    readings = [
        (lambda r, m: r.kl, lambda x: stats.entropy(weights, prior)),
        (lambda r, m: r.renyi(2.0), lambda x: np.log(0.16 / 0.25 + 0.36 / 0.75)),
        (lambda r, m: r.weights[1] + r.log_weights[0], lambda x: 0.6 + np.log(0.4)),
        (lambda r, m: r.prior_mean(-m.log_prior), lambda x: stats.entropy(prior)),
        (lambda r, m: m.count + r.mean(m.features["size"]), lambda x: 9.4),
        (lambda r, m: r.mean(m.variance + m.second_moment), lambda x: weights @ (8 * scales**2)),
        (lambda r, m: r.mean(m.cgf(0.5)), lambda x: weights @ (scales - 2 * np.log1p(scales / 2))),
        (lambda r, m: r.mean(m.rate(m.risk / 2)), lambda x: 2 * np.log(2) - 1),
        (
            lambda r, m: r.mean(m.expect(jnp.sqrt)),
            lambda x: weights @ np.sqrt(scales) * special.gamma(2.5),
        ),
        (lambda r, m: r.mean(m.sample_variance), lambda x: weights @ x.var(0, ddof=1)),
        (lambda r, m: r.mean(m.empirical_second_moment), lambda x: weights @ (x**2).mean(0)),
        (lambda r, m: r.mean(m.empirical(jnp.log)), lambda x: weights @ np.log(x).mean(0)),
        (
            lambda r, m: r.mean(m.empirical_cgf(0.5)),
            lambda x: weights @ np.log(np.exp((x.mean(0) - x) / 2).mean(0)),
        ),
        (lambda r, m: m.losses[3, 1], lambda x: x[3, 1]),
    ]

    @cl.inequality(posterior=lambda models: jnp.array([4.0, 6, 5]))
    def reader(rho, models, n, delta, *, which=0):
        return jnp.stack([read(rho, models) for read, _ in readings])[jnp.int32(which)], delta

    for index, (_, expected) in enumerate(readings):
        trial = cl.verify(
            reader(which=lambda n, i=index: i), world, 6, trials=1, method="direct"
        ).replay(0)
        assert trial.left == pytest.approx(expected(trial.losses), rel=1e-8), index


def test_a_changed_global_is_noticed():
    constant = [0.01]

    @cl.bound
    def hoeffding(rho, models, n, delta):
        return rho.mean(models.empirical_risk) + jnp.sqrt(constant[0] * jnp.log(1 / delta) / n)

    first = cl.verify(hoeffding, GAUSSIAN, 50)
    before = first.replay(0).right
    constant[0] = 2.0
    assert (first.verdict, cl.verify(hoeffding, GAUSSIAN, 50).verdict) == ("refuted", "holds")
    assert first.replay(0).right == before


def test_a_level_that_bends_gets_the_general_search():
    bent = cl.cgf_bound(
        lambda tilt: 2 * tilt**2, lambda kl, n, delta: (jnp.sqrt(kl + 1) - jnp.log(delta)) / n
    )
    assert cl.verify(bent, PAIR, 30, trials=100, method="direct").search == "searched"


def test_a_level_without_the_kl_is_checked_on_every_model():
    forgetful = cl.cgf_bound(lambda tilt: tilt**2 / 2, lambda kl, n, delta: -jnp.log(delta) / n)
    report = cl.verify(forgetful, Independent(laws.Gaussian(np.zeros(20))), 100, trials=2000)
    truth = 1 - stats.norm.cdf(np.sqrt(2 * np.log(20))) ** 20
    assert stats.binomtest(report.violations, report.trials, truth).pvalue > 1e-6


def test_a_true_mean_that_combines_models_is_undecided():
    @cl.bound(posterior="prior")
    def disagreement(rho, models, n, delta):
        return rho.mean(models.expect(lambda loss: (loss - loss[..., ::-1]) ** 2)) + delta

    assert cl.verify(disagreement, PAIR, 5, trials=10, method="direct").undecided == 10


def branching(rho, models, n, delta):
    return 1.0 if rho.kl > delta else 2.0


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        (cl.bound(branching), r"(?s)jnp\.where.*return 1\.0 if"),
        (cl.bound(lambda r, m, n, d: math.sqrt(d / n)), "jax.numpy"),
        (cl.bound(lambda r, m, n, d: m.empirical_risk + d), r"shape \(2,\).*rho\.mean"),
        (cl.bound(lambda r, m, n, d: (r.kl, d)), "@cl.inequality"),
        (cl.bound(lambda r, m, n, d: r.kl < d), "comparison"),
        (cl.bound(lambda r, m, n, d: None), "must return a number"),
        (cl.inequality(lambda r, m, n, d: d), "left, right"),
        (cl.bound(lambda r, m, n, d: r.kl / n), "never reads delta.*kind="),
        (cl.bound(lambda r, m, n, d: r.mean(m.varience) + d), "varience"),
        (cl.bound(lambda r, m, n, d: r.mean(m.features["norm"]) + d), "no feature 'norm'"),
        (cl.bound(lambda r, m, n, d: d, posterior=lambda m: m.risk), "sees only the sample"),
        (cl.cgf_bound(lambda m, t: m.sample_variance * t**2), "reads the sample"),
        (cl.cgf_bound(lambda t: jnp.minimum(t**2, 0.1 + t**2 / 2)), "not convex"),
        (cl.cgf_bound(lambda t: t**2 / 2 - t / 2), "negative near tilt 0"),
        (bounds.bounded_cgf(lambda t: jnp.sqrt(-1 - t)), "NaN"),
        (bounds.fixed_tilt, r"fixed_tilt\(tilt=\.\.\.\)"),
        (bounds.fixed_tilt(-1), "tilt must be positive"),
        (bounds.pac_bayes_chernoff_at(30), "m < n"),
        (branching, "@cl.bound"),
    ],
)
def test_mistakes_in_a_bound_are_explained(bound, message):
    with pytest.raises(ValueError, match=message):
        cl.verify(bound, PAIR, 30)


@pytest.mark.parametrize(
    ("assumption", "inside", "outside"),
    [
        (assume.finite_cgf, laws.Pareto(1.1), laws.LogNormal().affine(-1)),
        (assume.nonnegative, laws.Poisson(1), laws.Gaussian(100, 1)),
        (
            assume.unit_interval,
            laws.Beta(1, 2).affine(0.7, 0.3),
            laws.Discrete([0, 1.001], [0.5, 0.5]),
        ),
        (assume.zero_one, laws.Empirical([0, 1, 1]), laws.Discrete([0, 0.5, 1], [0.5, 1e-9, 0.5])),
        (assume.sub_gaussian, laws.Gaussian(), laws.Gamma(2)),
        (assume.lower_sub_gaussian, laws.Gamma(2), laws.Laplace()),
        (assume.finite_variance, laws.Pareto(2.1), laws.Pareto(2)),
        (assume.family(laws.Gamma), laws.Exponential(), laws.Poisson(1)),
        (assume.one_model, laws.Gaussian(), laws.Gaussian(0, [1, 2])),
        (assume.cgf_below(lambda t: t**2 / 8), laws.Bernoulli(0.5), laws.Gaussian(0, 0.50001)),
        (assume.that(lambda m, n, delta: m.risk < n), laws.Gaussian(9), laws.Gaussian(11)),
    ],
    ids=str,
)
def test_assumptions(assumption, inside, outside):
    assert assumption.objection(Independent(inside), 10, 0.05) is None
    assert assumption.objection(Independent(outside), 10, 0.05)
    unweighted = Independent([inside, outside.broadcast((2,))], [1, 0, 0])
    assert assumption.objection(unweighted, 10, 0.05) is None


def test_a_world_outside_the_assumptions_is_refused_unless_that_is_the_point():
    world = Independent(laws.Exponential(5))
    with pytest.raises(ValueError, match=r"needs losses in \[0, 1\].*Exponential.*unbounded"):
        cl.verify(bounds.mcallester, world, 100)
    assert cl.verify(bounds.mcallester, world, 100, check_assumptions=False).verdict == "refuted"
    with pytest.raises(ValueError, match="jointly convex"):
        cl.verify(bounds.comparator(lambda p, q: p * (p - q)), Independent(COINS), 10)


def test_the_minimiser_is_theorem_16():
    @cl.bound(posterior="minimiser")
    def plain(rho, models, n, delta):
        level = bounds.complexity(rho.kl, n, delta)
        return rho.mean(models.empirical_risk) + jnp.sqrt(2 * rho.mean(models.variance) * level)

    sd = np.geomspace(0.3, 3, 6)
    world = Independent(laws.Gaussian(1 - 0.5 * sd, sd))
    for bound in (plain, bounds.model_sub_gaussian):
        trial = cl.verify(
            bound, world, 50, trials=1, posterior="minimiser", method="direct"
        ).replay(0)

        def value(log_tilt, risks=trial.empirical_risk):
            tilt = np.exp(log_tilt)
            mass = special.logsumexp(-49 * (tilt * risks + sd**2 * tilt**2 / 2), b=1 / 6)
            return (np.log(1000) - mass) / (49 * tilt)

        best = optimize.brute(lambda x: value(x[0]), [(-4, 2)], Ns=200, full_output=True)[1]
        assert trial.right == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("posterior", "weights"),
    [
        ("prior", lambda t: [0.2, 0.8, 0]),
        ("erm", lambda t: np.eye(3)[t.empirical_risk[:2].argmin()]),
        (
            "point-mass",
            lambda t: np.eye(3)[
                np.argmax(t.gap[:2] - np.sqrt(2 * np.log(200 / np.array([0.2, 0.8])) / 9))
            ],
        ),
        (
            cl.posteriors.gibbs(2),
            lambda t: special.softmax(np.r_[np.log([0.2, 0.8]), -np.inf] - 5 * t.empirical_risk),
        ),
    ],
)
def test_fixed_rules(posterior, weights):
    world = Independent(laws.Gaussian([0, 0, -9], 1), [0.2, 0.8, 0])
    report = cl.verify(
        bounds.sub_gaussian, world, 10, trials=9, posterior=posterior, method="direct"
    )
    assert report.search == "fixed"
    for trial in map(report.replay, range(9)):
        np.testing.assert_allclose(trial.posterior, weights(trial), atol=1e-12)
