"""The exact worst posterior against brute force, the search against it, and the screen."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special
from search_recall import COROLLARY_15, compare

import chernoff_lab as cl
from chernoff_lab import bounds, laws
from chernoff_lab.coverage.counter import Counter, drawn
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.worlds import Independent, LossTable


def rulings(bound, world, n, delta, trials):
    judge = judge_for(bound, world, n, delta, None, True)
    data = drawn(world.sampler(n, judge.depth, 0), np.arange(trials))
    return judge, data["empirical_risk"], judge.decide(data)


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_worst_case_against_a_dense_grid_of_tilts(seed):
    rng = np.random.default_rng(seed)
    sd, prior = 10 ** rng.uniform(-2, 2, 8), special.softmax(3 * seed * rng.normal(size=8))
    _, risks, found = rulings(COROLLARY_15, Independent(laws.Gaussian(0, sd), prior), 30, 0.6, 500)
    tilts = np.geomspace(1e-4, 1e3, 8000)[:, None]
    totals = [special.logsumexp(29 * (-tilts * r - sd**2 * tilts**2 / 2), 1, prior) for r in risks]
    excess = np.array(totals) - np.log(1 / 0.6)
    np.testing.assert_array_equal(found.outcome == Outcome.VIOLATED, excess.max(1) > 0)
    assert np.any(excess.max(1) > 0)


@pytest.mark.parametrize(
    ("family", "count"), [("Gaussian", 8), ("Gaussian", 100), ("Laplace", 8), ("Bernoulli", 8)]
)
def test_the_search_finds_what_the_formula_finds(family, count):
    violations, missed, invented = compare(family, count, 500)
    assert missed <= violations / 1000
    assert invented == 0


def test_the_search_gets_past_a_saturated_bound():
    @cl.bound
    def theorem_8(rho, models, n, delta):
        level = bounds.complexity(rho.kl, n, delta)
        return rho.mean(models.empirical_risk) + cl.inverse_rate(
            lambda t: rho.mean(models.cgf(t)), level
        )

    world = Independent(laws.Bernoulli([0.5] * 8))
    assert cl.verify(theorem_8, world, 6, 0.9, method="exact").probability == pytest.approx(
        0.0064210018
    )


def test_the_search_on_a_chi_square_claim_matches_its_closed_form():
    """By Cauchy and Schwarz the worst posterior is ∝ prior × the gaps of one sign."""

    @cl.inequality
    def chi_square(rho, models, n, delta):
        divergence = rho.mean(jnp.exp(rho.log_weights - models.log_prior))
        return jnp.abs(rho.mean(models.risk - models.empirical_risk)), jnp.sqrt(
            divergence / (4 * n * delta)
        )

    prior = np.array([0.1, 0.2, 0.3, 0.4])
    _, risks, found = rulings(
        chi_square, Independent(laws.Gaussian(np.zeros(4)), prior), 10, 0.25, 2000
    )
    worst = np.maximum(risks.clip(0) ** 2 @ prior, risks.clip(None, 0) ** 2 @ prior) / 0.1
    violated = found.outcome == Outcome.VIOLATED
    assert not violated[worst <= 1].any()
    assert violated[worst > 1.002].all()


def test_a_claim_that_only_a_lopsided_mixture_breaks():
    @cl.inequality(assumes=cl.assume.family(laws.Exponential))
    def not_convex(rho, models, n, delta):
        ratio = rho.mean(models.empirical_risk) / rho.mean(models.risk)
        return ratio - 1 - jnp.log(ratio), bounds.complexity(rho.kl, n, delta)

    world = Independent(
        laws.Exponential(np.r_[1e-6, np.ones(300)]), np.r_[0.9, np.full(300, 0.1 / 300)]
    )
    report = cl.verify(not_convex, world, 10, trials=1000, method="direct")
    assert report.verdict == "refuted"
    assert report.interval[1] > 0.16


TABLE = np.c_[np.random.default_rng(0).standard_t(3, (300, 3)) ** 2 + 1e6, np.ones(300)]
COINS = Independent(laws.Bernoulli([0.1, 0.5, 0.8, 0.97]), [0.5, 0.3, 0.2, 0])


@pytest.mark.parametrize(
    ("bound", "world"),
    [
        *(
            (b, COINS)
            for b in (bounds.pac_bayes_chernoff, bounds.averaged_rate, bounds.seeger, bounds.occam)
        ),
        (bounds.fixed_tilt(1), COINS),
        (bounds.pac_bayes_chernoff, LossTable(TABLE)),
    ],
    ids=str,
)
def test_the_screen_never_clears_a_violation(bound, world):
    judge, risks, found = rulings(bound, world, 9, 0.9, 10_000)
    violated, kept = found.outcome == Outcome.VIOLATED, judge.screen.survivors(risks)
    assert violated.any()
    assert kept[violated].all()
    assert kept.mean() < 0.9
    (tally,) = Counter(world.sampler(9, judge.depth, 0), [judge]).count(0, 10_000)
    assert tally.violations == violated.sum()
