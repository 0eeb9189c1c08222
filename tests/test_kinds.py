"""Each kind of claim against a calculation of its own."""

import itertools
import math

import false_bounds
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import chernoff_lab as cl
from chernoff_lab import assume, bounds, controls, laws
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.worlds import Independent, LossTable

GAUSSIAN = Independent(laws.Gaussian(0, 1))
RISKS, PRIOR = np.array([0.3, 0.5, 0.6]), np.array([0.5, 0.3, 0.2])
COINS = Independent(laws.Bernoulli(RISKS), PRIOR)


def datasets(n):
    """Every dataset of the three coins: its probability, empirical risks and Gibbs posterior."""
    counts = np.array([*itertools.product(range(n + 1), repeat=3)])
    gibbs = special.softmax(np.log(PRIOR) - counts, 1)
    return stats.binom.pmf(counts, n, RISKS).prod(1), counts / n, gibbs


def agrees(report, truth):
    return stats.binomtest(report.violations, report.trials, truth).pvalue > 1e-6


@pytest.mark.parametrize("setting", controls.refutations()[6:], ids=lambda s: str(s.control))
def test_each_control_is_refuted(setting):
    assert cl.verify(*setting, trials=4000).verdict == "refuted"


def test_a_sweep_takes_every_kind():
    true = [bounds.xu_raginsky, bounds.single_draw(1), bounds.anytime_fixed_tilt(1), bounds.renyi]
    true += [bounds.seeger_learned_prior, bounds.maurer_moment]
    worlds = {"one": Independent(laws.Bernoulli(0.4)), "three": COINS}
    frame = cl.sweep(true, worlds, n=6, trials=20_000)
    assert frame.verdict.tolist() == ["holds"] * 11 + ["not applicable"]
    assert set(frame.kind.dropna()) == {
        "high-probability",
        "expectation",
        "single-draw",
        "anytime",
        "lemma",
    }


@cl.bound(assumes=assume.unit_interval, kind="expectation", posterior="gibbs")
def information(rho, models, n, delta, *, c=0.5):
    mean = models.over_datasets(rho.weights)
    nats = models.over_datasets(rho.kl) - jnp.sum(mean * (jnp.log(mean) - models.log_prior))
    return rho.mean(models.empirical_risk) + jnp.sqrt(c * nats / n)


@pytest.mark.parametrize(("c", "verdict"), [(0.5, "holds"), (0.2, "refuted")])
def test_the_mutual_information_bound(c, verdict):
    masses, empirical, gibbs = datasets(4)
    nats = masses @ special.rel_entr(gibbs, masses @ gibbs).sum(1)
    truth = masses @ (gibbs * (RISKS - empirical)).sum(1) - math.sqrt(c * nats / 4)
    exact, direct = (cl.verify(information(c=c), COINS, 4, method=m) for m in ("exact", "direct"))
    assert exact.mean == pytest.approx(truth, rel=1e-9)
    assert abs(direct.mean - truth) < 5 * direct.standard_error
    assert exact.verdict == direct.verdict == verdict
    assert "assumes" in " ".join(direct.notes)


def test_the_standard_error_allows_for_the_averages():
    reports = [
        cl.verify(information, COINS, 4, trials=2000, seed=s, method="direct") for s in range(150)
    ]
    spread = np.std([r.mean for r in reports], ddof=1) / np.mean(
        [r.standard_error for r in reports]
    )
    assert 0.72 < spread < 1.3


@pytest.mark.parametrize("law", [laws.Bernoulli(1e-7), laws.Bernoulli(1 - 1e-7), laws.Pareto(1.5)])
@pytest.mark.parametrize("slack", [0, -1e-8])
def test_a_tail_that_was_not_drawn_gives_no_verdict(law, slack):
    @cl.bound(kind="expectation", posterior="prior")
    def unbiased(rho, models, n, delta):
        return rho.mean(models.empirical_risk) + slack

    report = cl.verify(unbiased, Independent(law), 3, trials=5000, method="direct")
    assert report.verdict == "inconclusive"


def test_an_equality_in_expectation_holds_exactly():
    unbiased = cl.bound(lambda rho, m, n, d: rho.mean(m.empirical_risk), kind="expectation")
    assert cl.verify(unbiased, COINS, 5, posterior="prior").verdict == "holds"
    assert cl.verify(unbiased, COINS, 5, posterior="erm").verdict == "refuted"


def test_a_single_draw():
    masses, empirical, gibbs = datasets(6)
    cgf = RISKS + np.log(1 - RISKS + RISKS / math.e)
    fails = RISKS - empirical > np.log(gibbs / PRIOR / 0.3) / 6 + cgf
    truth = masses @ (gibbs * fails).sum(1)
    setting = bounds.single_draw(1), COINS, 6, 0.3
    assert cl.verify(*setting).probability == pytest.approx(truth, rel=1e-9)
    direct, tilted = (cl.verify(*setting, 40_000, method=m) for m in ("direct", "tilted"))
    assert agrees(direct, truth)
    assert abs(tilted.probability - truth) < 5 * tilted.standard_error
    trial = direct.replay(direct.first_violation)
    assert trial.violated
    assert sorted(trial.posterior) == [0, 0, 1]


def chance_of_crossing(p, horizon, fails):
    alive = np.ones(1)
    for n in range(1, horizon + 1):
        alive = np.convolve(alive, [1 - p, p]) * ~fails(np.arange(n + 1) / n, n)
    return 1 - alive.sum()


def test_an_anytime_claim_fails_if_any_n_does():
    coin = Independent(laws.Bernoulli(0.5))

    def fails(q, n):
        return (q < 0.5) & (n * false_bounds.kl(q, 0.5) > math.log(20))

    short = cl.verify(controls.chernoff_for_all_n, coin, 12)
    assert short.probability == pytest.approx(chance_of_crossing(0.5, 12, fails), rel=1e-9)
    long = cl.verify(bounds.chernoff.restated(kind="anytime"), coin, 500, trials=10_000)
    assert agrees(long, chance_of_crossing(0.5, 500, fails))
    assert (long.verdict, cl.verify(bounds.chernoff, coin, 500).verdict) == ("refuted", "holds")
    trial = long.replay(long.first_violation)
    assert fails(trial.empirical_risk[0], trial.n)


def test_an_anytime_claim_follows_its_schedule_assumptions_and_running_statistics():
    assumes = [assume.n_at_least(3), assume.that(lambda _, n, delta: n % 5 != 4)]

    @cl.bound(assumes=assumes, kind="anytime")
    def claim(rho, models, n, delta, *, c=1.0):
        spread = jnp.sqrt(rho.mean(models.sample_variance) / n)
        return rho.mean(models.empirical(lambda loss: loss**2)) + spread + c + 0 * delta

    def fails(q, n):
        return (n >= 3) & (n % 5 != 4) & (q + np.sqrt(q * (1 - q) / max(n - 1, 1)) + 1.1 / n < 0.4)

    report = cl.verify(claim(c=lambda n: 1.1 / n), Independent(laws.Bernoulli(0.4)), 11)
    assert report.probability == pytest.approx(chance_of_crossing(0.4, 11, fails), rel=1e-9)


def test_a_learned_prior_is_judged_on_the_rest():
    (early, _, priors), (late, empirical, _) = datasets(3), datasets(5)
    penalties = np.sqrt(-np.log(priors * 0.6) / 10)
    truth = early @ np.any((RISKS - empirical)[None] > penalties[:, None], 2) @ late
    setting = cl.learned_prior(bounds.occam, "gibbs", 3 / 8), COINS, 8, 0.6
    assert cl.verify(*setting).probability == pytest.approx(truth, rel=1e-9)
    assert agrees(cl.verify(*setting, 40_000, method="direct"), truth)
    tilted = cl.verify(*setting, 20_000, method="tilted")
    assert abs(tilted.probability - truth) < 5 * tilted.standard_error


def test_equal_halves_are_drawn_apart_and_all_the_data_is_refuted():
    coins = Independent(laws.Bernoulli(np.full(100, 0.5)))
    assert (
        cl.verify(
            cl.learned_prior(bounds.occam, "erm"), coins, 40, method="direct", trials=4000
        ).verdict
        == "holds"
    )
    report = cl.verify(controls.prior_from_all_data, coins, 8, trials=2000)
    assert agrees(report, 1 - (255 / 256) ** 100)


DIVERGENCES = {
    "chi-square": (lambda rho: rho.chi_square, lambda w, p: (w**2 / p).sum(-1) - 1),
    "Rényi 3": (lambda rho: rho.renyi(3.0), lambda w, p: np.log((w**3 / p**2).sum(-1)) / 2),
    "Rényi ½": (lambda rho: rho.renyi(0.5), lambda w, p: -2 * np.log(np.sqrt(w * p).sum(-1))),
    "Hellinger": (
        lambda rho: rho.f_divergence(lambda x: (jnp.sqrt(x) - 1) ** 2),
        lambda w, p: ((w**0.5 - p**0.5) ** 2).sum(-1),
    ),
    "total variation": (
        lambda rho: rho.f_divergence(lambda x: jnp.abs(x - 1) / 2),
        lambda w, p: abs(w - p).sum(-1) / 2,
    ),
}


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("name", DIVERGENCES)
def test_the_search_matches_brute_force_for_other_divergences(name, count):
    ours, theirs = DIVERGENCES[name]

    @cl.inequality
    def claim(rho, models, n, delta):
        gap = rho.mean(models.risk - models.empirical_risk)
        return jnp.abs(gap), jnp.sqrt(
            rho.mean(models.variance) * (4 * ours(rho) - jnp.log(delta)) / n
        )

    rng = np.random.default_rng(count)
    sds, prior = np.geomspace(0.3, 2, count), rng.dirichlet(np.ones(count))
    world = Independent(laws.Gaussian(0, sds), prior)
    judge = judge_for(claim, world, 1, 0.3, None, True)
    data = drawn(judge.sampler(0), np.arange(400))
    rulings = judge.decide(data)
    steps = {2: 4000, 3: 250, 4: 60}[count]
    cuts = np.array([*itertools.combinations_with_replacement(range(steps + 1), count - 1)])
    weights = np.diff(cuts, prepend=0, append=steps) / steps
    allowed = np.sqrt(weights @ sds**2 * (4 * theirs(weights, prior) - math.log(0.3)))
    brute = np.max(abs(data["empirical_risk"] @ weights.T) - allowed, 1)
    assert 20 < np.sum(brute > 0) < 380
    assert np.all((rulings.left > rulings.right)[brute > 0])
    assert np.max(brute - (rulings.left - rulings.right)) < 2e-3


def rate_lemma(share, constant, assumes=assume.finite_cgf):
    @cl.lemma(assumes=assumes)
    def claim(models, n):
        return share * n * models.rate(models.risk - models.empirical_risk), constant

    return claim


def test_lemmas_by_a_sum_and_by_quadrature():
    report = cl.verify(bounds.maurer_moment, Independent(laws.Bernoulli(1e-5)), 100)
    assert report.mean == pytest.approx(13.2099606302 / 20, rel=1e-9)
    report = cl.verify(rate_lemma(0.9, 2.1), GAUSSIAN, 50)
    assert report.mean * 2.1 == pytest.approx((1 + math.sqrt(10)) / 2, rel=1e-6)
    assert (report.method, report.verdict) == ("exact", "holds")
    assert cl.verify(rate_lemma(0.9, 2.08), GAUSSIAN, 50).verdict == "refuted"


@pytest.mark.parametrize(
    "law", [laws.Gaussian(1, 2), laws.Gamma(2, 1), laws.Poisson(3), laws.Bernoulli(0.1)]
)
def test_a_lemma_that_is_an_equality_holds(law):
    martingale = cl.lemma(lambda m, n: (n * (0.5 * (m.risk - m.empirical_risk) - m.cgf(0.5)), 1.0))
    report = cl.verify(martingale, Independent(law), 10)
    assert report.verdict == "holds"
    assert report.mean == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "tilted", "direct"])
@pytest.mark.parametrize("law", [laws.Gaussian(0, 1), laws.Gamma(2, 1)])
def test_an_infinite_moment_never_holds(law, method):
    report = cl.verify(rate_lemma(1.0, 1e6), Independent(law), 10, trials=20_000, method=method)
    assert report.verdict == "inconclusive"


def test_lemmas_by_tilting():
    truth = (1 + math.sqrt(2)) / 2
    report = cl.verify(rate_lemma(0.5, 1.5), GAUSSIAN, 20, method="tilted")
    assert report.limits[0] < truth / 1.5 < report.limits[1] < 1
    assert cl.verify(rate_lemma(0.5, 1.15), GAUSSIAN, 20, method="tilted").verdict == "refuted"
    assert cl.verify(rate_lemma(0.5, 1.5), GAUSSIAN, 20, method="direct").verdict == "inconclusive"
    report = cl.verify(bounds.maurer_moment, Independent(laws.Beta(2, 3)), 10, trials=20_000)
    assert (report.method, report.verdict) == ("tilted", "holds")


@pytest.mark.parametrize(
    ("bound", "posterior", "message"),
    [
        (bounds.single_draw(1), "worst-case", "posterior to draw from"),
        (bounds.xu_raginsky, "point-mass", "one way of learning"),
        (bounds.seeger.restated(kind="expectation"), "gibbs", "reads delta"),
        (bounds.single_draw(1).restated(kind="high-probability"), None, "single-draw"),
        (bounds.xu_raginsky.restated(kind="high-probability"), None, "expectation"),
        (controls.plug_in_cgf.restated(kind="anytime"), None, "running statistics"),
        (cl.learned_prior(bounds.seeger, "worst-case"), None, "looks at the claim"),
        (cl.learned_prior(bounds.renyi), None, "one prior"),
        (bounds.maurer_moment, None, "a single model"),
        (
            cl.bound(
                lambda r, m, n, d: m.over_datasets(r.kl + m.over_datasets(r.kl)), kind="expectation"
            ),
            "gibbs",
            "inside another",
        ),
    ],
)
def test_senseless_combinations_are_refused(bound, posterior, message):
    with pytest.raises(ValueError, match=message):
        cl.verify(bound, COINS, 4, posterior=posterior)


def test_the_two_betting_bounds():
    coin = Independent(laws.Bernoulli(0.505))
    right = cl.verify(false_bounds.betting, coin, 100, trials=6000, method="direct")
    wrong = cl.verify(false_bounds.betting_on_two_halves, coin, 100, trials=6000, method="direct")
    assert agrees(right, 0.0297016320)
    assert agrees(wrong, 0.0835102442)
    assert (right.verdict, wrong.verdict) == ("holds", "refuted")


def test_a_black_box_sees_the_order_and_is_listed_exactly():
    @cl.black_box
    def first_two(losses, delta):
        assert losses.dtype == np.float64
        return 0.0 if losses[0] < losses[1] else 5.0

    assert cl.verify(first_two, Independent(laws.Bernoulli(0.3)), 5).probability == pytest.approx(
        0.21
    )
    assert cl.verify(first_two, LossTable([0.0, 1.0, 2.0]), 3).probability == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (lambda losses, delta: 9.0 if losses[0] < 1 else 1 // 0, "raised ZeroDivisionError"),
        (lambda losses, delta: (0.0, 1.0), "must return one number"),
        (lambda losses, delta: None, "returned None"),
    ],
)
def test_a_fault_in_a_black_box_is_undecided_and_shown(function, note):
    report = cl.verify(cl.black_box(function), GAUSSIAN, 3, trials=500)
    assert (report.verdict, report.violations) == ("inconclusive", 0)
    assert note in str(report).replace("\n" + " " * 13, " ")
    assert report.replay(report.first_undecided).outcome == "undecided"


def test_a_risk_next_to_one_does_not_round_into_a_violation():
    @cl.inequality(assumes=assume.zero_one)
    def by_hand(rho, models, n, delta):
        left = cl.binary_kl(rho.weights @ models.empirical_risk, rho.weights @ models.risk)
        return left, (rho.kl + jnp.log(2 * jnp.sqrt(n) / delta)) / n

    def dusty(models):
        return jnp.array([1.0, 1e-16, 0, 0])

    world = Independent(laws.Bernoulli([1, 0.9, 1, 1]), [0.333332, 4e-6, 0.333332, 0.333332])
    assert cl.verify(bounds.renyi, world, 1).verdict == "holds"
    assert cl.verify(bounds.seeger, world, 1, posterior=dusty).probability == 0
    assert cl.verify(by_hand, world, 1, posterior=dusty).probability == 0


def test_a_kl_that_is_all_rounding_refutes_nothing():
    world = cl.worlds.Exchangeable([0, 0.0001], [0.99999999735, 2.65e-09])
    assert cl.verify(bounds.xu_raginsky, world, 1).verdict == "holds"
