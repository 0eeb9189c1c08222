"""Exchangeable groups and weighted tables, against worlds that list everything."""

import false_bounds
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import chernoff_lab as cl
from chernoff_lab import assume, bounds, laws
from chernoff_lab.worlds import Exchangeable, Independent, LossTable
from chernoff_lab.worlds.drawing import Depth


def agrees(report, truth):
    return stats.binomtest(report.violations, report.trials, truth).pvalue > 1e-6


def lucky(size):
    low, high = 1.001 * np.exp([-4.5, -18]) / 0.05
    regimes = [[0, 0, 1, 0, 0], [0, low, 1 - 2 * low, low, 0], [high, 0, 1 - 2 * high, 0, high]]
    return Exchangeable([-6, -3, 0, 3, 6], regimes, size, [0.904, 0.048, 0.048])


def test_the_world_that_breaks_a_tilt_chosen_after_the_data():
    bound = false_bounds.tilt_chosen_after_the_data_with_a_stated_proxy
    assert cl.verify(bound, lucky(np.inf), 1).probability == pytest.approx(0.096, rel=1e-12)
    # Among finitely many, the rarer lucky share may fall short of the e^−18/δ that it needs.
    enough = stats.binom.sf(1e12 * np.exp(-18) / 0.05, 10**12, 1.001 * np.exp(-18) / 0.05)
    assert agrees(cl.verify(bound, lucky(1e12), 1, trials=20_000), 0.048 * (1 + enough))


def test_a_finite_group_is_that_many_independent_models():
    report = cl.verify(bounds.fixed_tilt(1), Exchangeable([0, 1], [0.5, 0.5], 12), 5, 0.7, 20_000)
    assert agrees(report, 0.1139673762)


def test_unlike_groups_with_a_bound_that_reads_the_variance():
    bound, chances = false_bounds.second_moment_from_the_sample, [[0.7, 0.3], [0.4, 0.6]]
    listed = Independent(
        laws.Discrete([[0, 2], [0, 2], [1, 3]], [chances[0], *chances]), [0.1, 0.1, 0.8]
    )
    grouped = Exchangeable([[0, 2], [1, 3]], chances, [2, 1], prior=[0.2, 0.8])
    assert agrees(
        cl.verify(bound, grouped, 4, 0.3, 4000), cl.verify(bound, listed, 4, 0.3).probability
    )


def test_shares_are_the_convolution_of_the_regimes():
    cells = Exchangeable([0, 1], [[0.9, 0.1], [0.3, 0.7]], chances=[0.8, 0.2]).seen_at(
        5, Depth.SUMS
    )
    data = cells.datasets(cells.shares)
    for rare, log_mass, means, log_prior in zip(
        range(5, -1, -1), cells.log_masses, data["empirical_risk"], data["log_prior"], strict=True
    ):
        parts = [stats.binom.pmf(range(k + 1), k, p) for k, p in ((rare, 0.7), (5 - rare, 0.1))]
        assert np.exp(log_mass) == pytest.approx(stats.binom.pmf(rare, 5, 0.2))
        assert np.bincount(np.round(5 * means).astype(int), np.exp(log_prior)) == pytest.approx(
            np.convolve(*parts)
        )


@pytest.mark.parametrize(
    "extra",
    [
        lambda rho, m: jnp.log(m.count),
        lambda rho, m: -rho.mean(m.log_prior),
        lambda rho, m: jnp.mean(m.variance),
        lambda rho, m: jnp.min(m.empirical_risk),
        lambda rho, m: jnp.max(rho.weights),
        lambda rho, m: m.losses[0, 0],
        lambda rho, m: rho.mean(m.empirical(lambda loss: loss * (loss @ rho.weights)[:, None])),
    ],
)
def test_a_claim_that_counts_models_is_refused_on_groups(extra):
    bound = cl.bound(lambda rho, m, n, delta: rho.kl + extra(rho, m) + delta)
    with pytest.raises(ValueError, match="groups of models"):
        cl.verify(bound, lucky(1e6), 1)


def test_a_group_is_not_one_model():
    with pytest.raises(ValueError, match="a single model"):
        cl.verify(bounds.chernoff, lucky(100), 1)
    with pytest.raises(ValueError, match="tell identical models apart"):
        cl.verify(bounds.seeger, Exchangeable([0, 1], [0.5, 0.5]), 3, posterior="erm")
    few = cl.bound(
        lambda rho, m, n, d: rho.kl + d, assumes=assume.that(lambda m, n, d: m.count < 99)
    )
    with pytest.raises(ValueError, match="condition"):
        cl.verify(few, lucky(100), 1)


@pytest.mark.parametrize(
    "arguments", [([0, 1], [1.0]), ([0, 1], [0.5, 0.5], 2.5), ([0, 1], [0.5, 0.5], 9, [0.5, 0.5])]
)
def test_bad_groups_are_refused(arguments):
    with pytest.raises(ValueError, match="sizes"):
        Exchangeable(*arguments)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_proxy_and_the_envelope_find_the_highest_of_crowded_peaks(seed):
    rng = np.random.default_rng(seed)
    nats = np.cumprod([rng.uniform(3, 40), *rng.uniform(1.3, 3, 2)])
    gaps = np.r_[0, np.sqrt(2 * nats) * rng.uniform(0.995, 1.005, 3)]
    chances = np.r_[1 - np.exp(-nats).sum(), np.exp(-nats)]
    tilts = np.geomspace(0.3, 100, 50_000)
    cgf = special.logsumexp(tilts[:, None] * (gaps - chances @ gaps), 1, b=chances)
    truth, world = np.max(2 * cgf / tilts**2), Independent(laws.Discrete(-gaps, chances))
    assert world.truth("lower_variance_proxy")[0] == pytest.approx(truth, rel=1e-7)
    assert assume.cgf_below(lambda t: truth * (1 - 1e-6) * t**2 / 2).objection(world, 1, 0.5)


def test_a_weighted_table_is_a_table_with_repeated_rows():
    rows, repeats = (
        np.array([[0.0, 1.0], [1.0, 0.5], [0.2, 0.0], [9.0, 9.0]]),
        np.array([5, 2, 1, 0]),
    )
    weighted, bound = LossTable(rows, weights=repeats / 8), false_bounds.mcallester_with_3n
    for n, delta in ((6, 0.9), (30, 0.9)):
        truth = cl.verify(bound, LossTable(np.repeat(rows, repeats, 0)), n, delta).probability
        assert cl.verify(bound, weighted, n, delta).probability == pytest.approx(truth, rel=1e-9)
        assert agrees(cl.verify(bound, weighted, n, delta, 40_000, method="direct"), truth)
        tilted = cl.verify(bound, weighted, n, delta, 10_000, method="tilted")
        assert abs(tilted.probability - truth) < 5 * tilted.standard_error
