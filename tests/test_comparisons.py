"""The bounds to compare with, against values worked out apart from the lab, and `rank`."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import chernoff_lab as cl
from chernoff_lab import bounds, laws
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.worlds import Independent

PRIOR = [math.exp(-5), 1 - math.exp(-5)]
COINS, NORMALS = laws.Bernoulli([0.5, 0.5]), laws.Gaussian(0, [0.5, 0.5])
# Variance 0.02 and second moment 0.03.
SMALL = laws.Discrete([[0, 0.3]] * 2, [2 / 3, 1 / 3])
# Its parts above and below ½ have means 0.01 and 0.41.
SAMPLE = np.repeat([0, 0.5, 1], [820, 160, 20])


def ruling(bound, law, n=1000, delta=0.05, prior=PRIOR, mean=0.1):
    """At K = 5, an empirical risk of 0.1 and a sample variance of 0.02."""
    judge = judge_for(bound, Independent(law, prior), n, delta, lambda _: np.eye(2)[0], True)
    data = {"empirical_risk": np.full((1, 2), mean), "sample_variance": np.full((1, 2), 0.02)}
    return judge.decide(data | {"losses": np.tile(SAMPLE[:, None], (1, 1, 2))}).right[0]


@pytest.mark.parametrize(
    ("bound", "law", "expected"),
    [
        (bounds.catoni(0.5), COINS, 0.1432030899),
        (bounds.pac_bayes_lambda, COINS, 0.1628970472),
        (bounds.bernstein(0.5), SMALL, 0.1231742828),
        (bounds.empirical_bernstein, COINS, 0.1512521565),
        (bounds.unexpected_bernstein, COINS, 0.1303451582),
        (bounds.coin_betting_kl, COINS, 0.1528144560),
        (bounds.split_kl(0.5), COINS, 0.1489018525),
        (bounds.hellstrom_durisi, NORMALS, 0.0757003005),
        (bounds.rodriguez_galvez(lambda t: t**2 / 8), NORMALS, 0.1839278772),
        (bounds.tilt_grid((0.25, 0.5, 1)), NORMALS, 0.1676273782),
        (bounds.second_moment, SMALL, 0.1299182947),
        (bounds.haddouche_guedj(0.5), SMALL, 0.1323727589),
        (bounds.chi_square, SMALL, 0.2436498792),
    ],
    ids=str,
)
def test_reference_values(bound, law, expected):
    assert ruling(bound, law) == pytest.approx(expected, abs=1e-10)


def test_the_kl_bounds():
    assert cl.kl_inverse(0.1, ruling(bounds.seeger_xi, COINS)) == pytest.approx(
        0.1520011952, abs=1e-10
    )
    assert ruling(bounds.langford_seeger, COINS) == pytest.approx(
        (5 + math.log(1001 / 0.05)) / 1000
    )


@pytest.mark.parametrize("n", [1, 2, 100, 1999, 2000, 5000])
def test_xi(n):
    k = np.arange(n + 1)
    xi = math.exp(n * ruling(bounds.seeger_xi, COINS, n) - 5) * 0.05
    assert xi == pytest.approx(stats.binom.pmf(k, n, k / n).sum(), rel=1e-11)


def test_the_binomial_tail():
    value = ruling(bounds.binomial_tail, COINS, 600, 0.025, [1, 0], 192 / 600)
    assert value == pytest.approx(0.358976828, abs=1e-9)
    value = ruling(bounds.binomial_tail, COINS, 10**6, 1e-9)
    assert stats.binom.logcdf(10**5, 10**6, value) == pytest.approx(math.log(1e-9) - 5, rel=1e-7)
    assert ruling(bounds.binomial_tail, COINS, mean=1.0) == 1


@pytest.mark.parametrize(("alpha", "n"), [(2, 1), (2, 30), (1.25, 200), (10, 12), (100, 50)])
def test_the_renyi_bounds_moment(alpha, n):
    power, k = alpha / (alpha - 1), np.arange(n + 1)
    p = special.expit(np.linspace(-20, 0, 20_001))[:, None]
    kl = np.maximum(special.rel_entr(k / n, p) + special.rel_entr(1 - k / n, 1 - p), 0)
    moment = np.sum(stats.binom.pmf(k, n, p) * kl**power, 1).max()
    expected = (math.exp(5) * moment / 0.05) ** (1 / power)
    assert ruling(bounds.renyi(alpha), COINS, n) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "bound",
    [
        bounds.catoni(2),
        bounds.pac_bayes_lambda,
        bounds.coin_betting_kl,
        bounds.binomial_tail,
        bounds.tilt_grid((1, 2)),
    ],
    ids=str,
)
def test_the_screens_clear_no_violation(bound):
    judge = judge_for(bound, Independent(laws.Bernoulli([0.3, 0.5, 0.8])), 12, 0.2, None, True)
    risks = np.random.default_rng(0).integers(0, 13, (2000, 3)) / 12
    violated = judge.decide({"empirical_risk": risks}).outcome == 1
    kept = judge.screen.survivors(risks)
    assert violated.any()
    assert not kept.all()
    assert kept[violated].all()


def test_rank_compares_on_the_same_draws():
    world = Independent(laws.Bernoulli([0.1, 0.3]))
    listed = [
        bounds.mcallester,
        bounds.chernoff,
        bounds.seeger,
        bounds.empirical_bernstein,
        bounds.renyi,
    ]
    frame = cl.rank(listed, world, 200, trials=300, posterior="erm").set_index("bound")
    judge = judge_for(bounds.empirical_bernstein, world, 200, 0.05, "erm", True)
    least = drawn(judge.sampler(0), np.arange(300))["empirical_risk"].min(1)
    level = math.log(2 * 2 * math.sqrt(200) / 0.05) / 200
    seeger = [
        optimize.brentq(lambda p, q=q: stats.entropy([q, 1 - q], [p, 1 - p]) - level, q, 0.999)
        for q in least
    ]
    assert frame["mean"]["seeger"] == pytest.approx(np.mean(seeger), rel=1e-9)
    assert frame["mean"]["mcallester"] == pytest.approx(least.mean() + math.sqrt(level / 2))
    assert frame["mean"].dropna().is_monotonic_increasing
    assert frame.tightest.sum() == pytest.approx(1)
    assert (frame.index[-1], frame.notes.iloc[-1][:14]) == ("chernoff", "Not applicable")


def test_the_binomial_tail_is_not_screened_at_a_large_delta():
    setting = bounds.binomial_tail, Independent(laws.Bernoulli(0.5)), 100, 0.9
    report = cl.verify(*setting, 4000, method="direct")
    truth = stats.binom.cdf(stats.binom.ppf(0.9, 100, 0.5) - 1, 100, 0.5)
    assert stats.binomtest(report.violations, report.trials, truth).pvalue > 1e-6
