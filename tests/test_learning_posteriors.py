"""Theorem 16 and the minimiser by optax; users' own problems; and the worked examples."""

import jax
import jax.numpy as jnp
import numpy as np
import pitfalls
import polynomial_degree
import pytest
from scipy import optimize, special

import chernoff_lab as cl
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.verify import judge_for

DELTA = 0.05


def psi(models, tilt):
    return models.variance * tilt**2 / 2


@cl.bound
def corollary_15(rho, models, n, delta):
    level = cl.bounds.complexity(rho.kl, n, delta)
    return rho.mean(models.empirical_risk) + jnp.sqrt(2 * rho.mean(models.variance) * level)


def least_over_tilts(risks, variances, prior, n):
    """Theorem 16's bound, and how many local minima it has in the tilt."""

    def bound(log_tilt):
        tilt = np.exp(log_tilt)[..., None]
        log_moment = special.logsumexp(-(n - 1) * tilt * (risks + variances * tilt / 2), -1, prior)
        return (np.log(n / DELTA) - log_moment) / (tilt[..., 0] * (n - 1))

    values = bound(grid := np.linspace(-8, 8, 1601))
    dips = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
    return min(optimize.minimize_scalar(bound, grid[[i - 1, i, i + 1]]).fun for i in dips), len(
        dips
    )


@pytest.mark.parametrize("seed", range(6))
def test_theorem_16_and_optax_agree_with_each_other_and_with_scipy(seed):
    rng = np.random.default_rng(seed)
    n, sd = int(10 ** rng.uniform(0.5, 4)), 10 ** rng.uniform(-2, 0.3, 24)
    prior = rng.dirichlet(np.full(24, 0.3))
    # Each model's risk nearly makes up for its penalty, so that the basins are close rivals.
    risks = 1 - sd * np.sqrt(2 * (np.log(n / DELTA) + 2) / n)
    world = cl.worlds.Independent(cl.laws.Gaussian(risks, sd), prior)
    judges = [
        judge_for(corollary_15, world, n, DELTA, rule, True)
        for rule in (cl.posteriors.theorem_16(psi), "minimiser")
    ]
    data = drawn(judges[0].sampler(seed), np.arange(40))
    formula, searched = (judge.decide(data) for judge in judges)
    truth, dips = zip(
        *(least_over_tilts(x, sd**2, prior, n) for x in data["empirical_risk"]), strict=True
    )
    assert max(dips) > 1
    np.testing.assert_allclose(formula.right, truth, 1e-9)
    np.testing.assert_allclose(searched.right, truth, 1e-7)
    np.testing.assert_allclose(searched.weights, formula.weights, atol=1e-6)


def test_they_agree_on_the_true_cgf_as_rules_of_verify():
    world = cl.worlds.Independent(
        cl.laws.Gamma(np.geomspace(0.3, 30, 6), np.geomspace(3, 0.035, 6))
    )
    rules = cl.posteriors.theorem_16(lambda models, tilt: models.lower_cgf(tilt)), "optax"
    reports = [
        cl.verify(
            cl.bounds.pac_bayes_chernoff, world, 40, trials=500, posterior=rule, method="direct"
        )
        for rule in rules
    ]
    assert [report.verdict for report in reports] == ["holds", "holds"]
    for number in range(10):
        formula, searched = (report.replay(number) for report in reports)
        assert searched.right == pytest.approx(formula.right, 1e-9)
        np.testing.assert_allclose(searched.posterior, formula.posterior, atol=1e-6)


def logistic(theta, example):
    return jax.nn.softplus(-example[1] * example[0] @ theta["w"])


def test_a_users_loss_becomes_a_world_in_which_parameter_norm_is_checked():
    rng = np.random.default_rng(0)
    x, labels, w = (
        rng.uniform(-0.7, 0.7, (300, 2)),
        rng.choice([-1, 1], 300),
        rng.normal(size=(7, 2)),
    )
    world = cl.worlds.FromLoss(
        logistic, [{"w": each} for each in w], (x, labels), input_gradient=True
    )
    margins, norms = labels[:, None] * x @ w.T, (w**2).sum(1)
    np.testing.assert_allclose(world.table, np.logaddexp(0, -margins), 1e-13)
    slopes = np.mean(special.expit(-margins) ** 2, 0) * norms
    np.testing.assert_allclose(world.features["input_gradient"], slopes, 1e-12)
    report = cl.verify(cl.bounds.parameter_norm(1.0), world, 50, trials=2000, method="direct")
    assert report.verdict == "holds"
    assert "the population is the data set of 300" in str(report)
    trial = report.replay(0)
    gap = np.sqrt(2 * trial.posterior @ norms * (trial.kl + np.log(50 / DELTA)) / 49)
    assert trial.right == pytest.approx(trial.posterior @ trial.empirical_risk + gap, 1e-9)
    with pytest.raises(ValueError, match="CGF at most psi"):
        cl.verify(cl.bounds.parameter_norm(0.01), world, 50)


def test_samplers_of_models_and_of_data():
    def world(seed):
        samplers = jax.random.normal, jax.random.normal
        return cl.worlds.FromLoss(lambda theta, x: (theta - x) ** 2, *samplers, count=50, seed=seed)

    first, again, other = world(0), world(0), world(1)
    assert "reference sample of 20,000" in repr(first)
    np.testing.assert_array_equal(first.table, again.table)
    assert not np.isin(first.parameters, np.append(first.data, other.parameters)).any()
    error = np.sqrt((2 + 4 * first.parameters**2) / 20_000)
    assert (np.abs(first.truth("risk") - 1 - first.parameters**2) < 5.5 * error).all()


@pytest.mark.parametrize(
    ("loss", "data", "reason"),
    [
        (lambda theta, x: theta * x, np.ones((4, 2)), "one number"),
        (lambda theta, x: np.exp(theta * x), np.ones(4), "jax.numpy"),
        (lambda theta, x: jnp.log(theta * x), np.zeros(4), "finite"),
        (lambda theta, x: theta, (np.ones(4), np.ones(5)), "share their first axis"),
    ],
)
def test_a_faulty_problem_is_explained(loss, data, reason):
    with pytest.raises(ValueError, match=reason):
        cl.worlds.FromLoss(loss, [1.0, 2.0], data)


def test_both_pitfalls_fail_and_cost_true_risk():
    frame = pitfalls.main(200)
    assert frame.verdict.tolist() == ["holds", "refuted", "refuted"]
    assert frame["true risk"].iloc[0] + 0.01 < frame["true risk"].iloc[1:].min()


def test_code_length_finds_the_true_degree():
    frame = polynomial_degree.main(3).loc[3000]
    assert frame.degree["code length"] == 3 < frame.degree["best fit"]
    assert not frame.failed.any()
