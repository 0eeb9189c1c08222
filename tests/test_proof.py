import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import chernoff_lab as cl
from chernoff_lab import laws, proof
from chernoff_lab.worlds import Independent, LossTable

GAUSSIAN = Independent(laws.Gaussian(3, 2))


class Understated(laws.Law):
    """A unit Gaussian whose claimed CGF is far too low at large tilts."""

    mean: float

    def cgf(self, tilt):
        return jnp.where(
            tilt < 0.5, tilt**2 / 2, 0.125 + (tilt - 0.5) / 2 + (tilt - 0.5) ** 2 / 200
        )

    def at_score(self, z):
        return self.mean + z


def test_theorem_6_is_tight_in_the_exponent():
    check = proof.theorem_6(GAUSSIAN, gap=1.0)
    n = check.table.n
    assert check.passed
    np.testing.assert_allclose(
        check.table.exponent_ratio, -stats.norm.logsf(np.sqrt(n) / 2) / (n / 8)
    )
    assert 1 < check.figure < 1.01


def test_lemma_7_by_tilting_agrees_with_the_gamma_law():
    table = proof.lemma_7(Independent(laws.Weibull(1)), 20).table
    truth = stats.gamma.cdf(20 * (1 - table.gap), 20)
    assert set(table.method) == {"tilted"}
    assert np.all((table.lower <= truth) & (truth <= table.upper))
    np.testing.assert_allclose(table.probability, truth, 0.4)


@pytest.mark.parametrize("m", [3, 50, 99])
def test_the_moment_of_a_gaussian(m):
    assert proof.moment(GAUSSIAN, 100, m).table.moment[0] == pytest.approx(
        0.5 + np.sqrt(100 / (100 - m)) / 2, rel=1e-5
    )


def test_the_moment_of_a_coin_is_a_finite_sum():
    k = np.arange(21)
    rates = np.where(k < 6, stats.entropy([k / 20, 1 - k / 20], [[0.3], [0.7]]), 0)
    check = proof.moment(Independent(laws.Bernoulli(0.3)), 20)
    assert check.table.moment[0] == pytest.approx(stats.binom.pmf(k, 20, 0.3) @ np.exp(19 * rates))


def test_a_wrong_cgf_fails_the_checks():
    world = Independent(Understated(0.0))
    assert not proof.theorem_6(world, [10], gap=0.6).passed
    assert not proof.lemma_7(world, 10).passed
    assert not proof.moment(world, 10, 5).passed


def test_equation_10_is_an_equality_for_one_model_and_strict_for_unlike_ones():
    assert proof.equation_10(GAUSSIAN, 10, trials=200).figure == pytest.approx(1)
    unlike = proof.equation_10(Independent(laws.Gaussian(0, [1, 5])), 10, trials=200)
    assert unlike.passed
    assert unlike.figure < 0.99


def test_lemma_17_notices_a_misstated_support():
    class Overreaching(laws.Law):
        mean: float
        support = (-1.0, 1.0)

        def cgf(self, tilt):
            return jnp.logaddexp(tilt / 2, -tilt / 2) - jnp.log(2)

        def at_score(self, z):
            return jnp.sign(z) / 2

    assert not proof.lemma_17(Independent(Overreaching(0.0))).passed


def test_every_step_passes_on_a_table_with_a_constant_column():
    rng = np.random.default_rng(0)
    world = LossTable(np.c_[rng.exponential(size=60), np.ones(60)])
    checks = [proof.theorem_6(world, [10, 100]), proof.lemma_7(world, 10), proof.moment(world, 10)]
    checks += [proof.equation_10(world, 10, trials=100), proof.lemma_17(world)]
    assert [check.passed for check in checks] == [True] * 5


def test_dominates_names_the_model_and_the_tilt():
    world = Independent(laws.Bernoulli([0.3, 0.9]))
    assert proof.dominates(lambda tilt: tilt**2 / 8, world).passed
    check = proof.dominates(lambda models, tilt: models.variance * tilt**2 / 2, world)
    assert not check.passed
    assert check.table.model[0] == 1
    assert check.table.tilt[0] == pytest.approx(
        2 * np.log(9), rel=1e-4
    )  # where the proxy is attained


def test_the_giveaways_multiply_to_the_whole_distance():
    steps = proof.giveaway(GAUSSIAN, 100)
    assert steps.factor.prod() == pytest.approx(0.05 / 4.4533978735e-5)
    assert steps.factor[1] == pytest.approx(100 / 5.5, rel=1e-5)
    assert steps.factor[4] == pytest.approx(1)


def test_estimation_error_against_numpy():
    frame = proof.estimation_error(
        laws.Gaussian(), [10, 1000], tilts=[1.0], levels=[0.05], trials=4000
    )
    samples = np.random.default_rng(0).normal(size=(100_000, 10))
    estimates = np.log(np.exp(samples.mean(1, keepdims=True) - samples).mean(1))
    small, large = frame.query("quantity == 'cgf'").itertuples()
    assert small.bias == pytest.approx(estimates.mean() - 0.5, abs=5.5 * small.standard_error)
    assert (small.lower, small.upper) == pytest.approx(
        np.quantile(estimates, [0.05, 0.95]), rel=0.12
    )
    assert abs(large.bias) < abs(small.bias) / 10
    assert frame.truth.tolist() == pytest.approx(
        [0.5, 0.5, *[cl.inverse_rate(lambda t: t**2 / 2, 0.05)] * 2]
    )
