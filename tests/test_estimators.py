"""Exact and tilted probabilities, against values computed apart from the lab."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import chernoff_lab as cl
from chernoff_lab import bounds, laws
from chernoff_lab.bounds import complexity
from chernoff_lab.worlds import Correlated, Independent, LossTable

THEOREM_8 = bounds.pac_bayes_chernoff
GAUSSIAN = Independent(laws.Gaussian(0, 1))


def coins(p, prior=None):
    return Independent(laws.Bernoulli(p), prior)


def gaussian_failure(n, delta):
    return stats.norm.sf(np.sqrt(2 * n / (n - 1) * np.log(n / delta)))


REFERENCE = [
    (THEOREM_8, GAUSSIAN, 100, 0.05, 4.4533978735e-5),
    (THEOREM_8, GAUSSIAN, 10_000, 0.05, 3.8839155650e-7),
    (THEOREM_8, GAUSSIAN, 1000, 1e-9, 5.1279415233e-14),
    (THEOREM_8, GAUSSIAN, 1000, 2e-11, gaussian_failure(1000, 2e-11)),
    (THEOREM_8, Independent(laws.Exponential()), 10, 0.5, 0.0067971667),
    (THEOREM_8, coins([0.3, 0.5, 0.7]), 12, 0.5, 0.0048601145),
    (THEOREM_8, coins([0.5] * 8), 6, 0.9, 0.0064210018),
    (bounds.fixed_tilt(1), coins([0.5] * 12), 5, 0.7, 0.1139673762),
    (bounds.fixed_tilt(0.25), GAUSSIAN, 100, 0.05, 0.0071767458),
    (bounds.occam, coins([0.3, 0.4, 0.5], [0.5, 0.25, 0.25]), 50, 0.05, 0.0027787715),
]
CONTROLS = [0.3820606501, 0.3641696801, 0.4530872442, 0.2828052728, 0.0295982231, 0.0759144954]


def assert_measures(report, truth, error):
    assert not report.degenerate
    assert report.standard_error <= error * truth
    assert abs(report.probability - truth) < 5 * report.standard_error
    assert report.limits[0] <= truth <= report.limits[1]


@pytest.mark.parametrize(("bound", "world", "n", "delta", "truth"), REFERENCE, ids=str)
def test_reference_probabilities_by_every_method(bound, world, n, delta, truth):
    exact, direct, tilted = (
        cl.verify(bound, world, n, delta, method=m) for m in ("exact", "direct", "tilted")
    )
    assert exact.probability == pytest.approx(truth, rel=2e-8, abs=0)
    assert stats.binomtest(direct.violations, direct.trials, truth).pvalue > 1e-6
    assert_measures(tilted, truth, 0.02)
    assert (exact.verdict, tilted.verdict) == ("holds", "holds")


@pytest.mark.parametrize(
    ("setting", "truth"), list(zip(cl.controls.refutations()[:6], CONTROLS, strict=True)), ids=str
)
def test_every_control_is_refuted(setting, truth):
    exact, direct = cl.verify(*setting), cl.verify(*setting, 20_000, method="direct")
    assert (exact.method, exact.verdict, direct.verdict) == ("exact", "refuted", "refuted")
    assert exact.probability == pytest.approx(truth, rel=2e-8)
    assert stats.binomtest(direct.violations, direct.trials, truth).pvalue > 1e-6


def test_other_false_claims():
    @cl.bound(assumes=cl.assume.sub_gaussian)
    def proxy_under_the_prior(rho, models, n, delta):
        proxy = rho.prior_mean(models.variance_proxy)
        return rho.mean(models.empirical_risk) + jnp.sqrt(2 * proxy * complexity(rho.kl, n, delta))

    world = Independent(laws.Gaussian(0, [0, 1]), [0.999, 0.001])
    assert cl.verify(proxy_under_the_prior, world, 100, trials=20_000).interval[1] > 0.432
    without_scale = cl.cgf_bound(lambda tilt: 0.002991 * tilt**2 / 2)
    assert cl.verify(without_scale, coins(0.997), 10, 0.001).probability == pytest.approx(
        0.0296, abs=1e-5
    )
    assert cl.verify(bounds.sub_gamma(0.002991, 1 / 3), coins(0.997), 10, 0.001).verdict == "holds"


def test_a_bound_may_read_the_sample_in_order():
    @cl.inequality(assumes=cl.assume.unit_interval)
    def betting(rho, models, n, delta):
        return jnp.cumsum(jnp.log1p((models.risk - models.losses) / 2)).max(), -jnp.log(delta)

    report = cl.verify(betting, coins(0.505), 100)
    assert report.method == "direct"
    assert stats.binomtest(report.violations, report.trials, 0.0297016320).pvalue > 1e-6


def test_peak_wealths_of_two_halves_may_not_be_added():
    @cl.inequality(assumes=cl.assume.unit_interval)
    def betting(rho, models, n, delta):
        halves = jnp.log1p((models.risk - models.losses) / 2).reshape(2, -1)
        return jnp.cumsum(halves, 1).max(1).clip(0).sum(), -jnp.log(delta)

    report = cl.verify(betting, coins(0.505), 100)
    assert report.verdict == "refuted"
    assert stats.binomtest(report.violations, report.trials, 0.0835102442).pvalue > 1e-6


def test_point_masses_miss_what_only_a_diffuse_posterior_breaks():
    for bound, world, n, delta, _ in REFERENCE[6:8]:
        assert (
            cl.verify(bound, world, n, delta, posterior="point-mass", method="exact").probability
            == 0
        )


def test_point_masses_on_many_unlike_gaussians():
    prior = np.random.default_rng(0).dirichlet(np.ones(50))
    world = Independent(laws.Gaussian(0, np.geomspace(0.01, 100, 50)), prior)
    report = cl.verify(THEOREM_8, world, 100, 1e-9, posterior="point-mass", method="exact")
    assert report.probability == pytest.approx(
        gaussian_failure(100, 1e-9 * prior).sum(), rel=1e-8, abs=0
    )


@cl.bound
def studentised(rho, models, n, delta):
    spread = rho.mean(models.sample_variance)
    return rho.mean(models.empirical_risk) + jnp.sqrt(2 * spread * complexity(rho.kl, n, delta))


def test_enumerating_a_table_against_listing_every_sequence():
    table = np.array([[0.0, 2], [1, 0.5], [1, 0.5], [4, 1]])
    samples = table[[*itertools.product(range(4), repeat=5)]]
    level = np.log(5 / 0.5) / 4
    allowed = np.sqrt(2 * samples.var(1, ddof=1).mean(1) * level)
    truth = np.mean(table.mean() - samples.mean((1, 2)) > allowed)
    report = cl.verify(studentised, LossTable(table), 5, 0.5, posterior="prior", method="exact")
    assert report.probability == pytest.approx(truth)


def test_identical_models_are_not_merged_if_the_bound_tells_them_apart():
    @cl.inequality(posterior="prior")
    def first_against_second(rho, models, n, delta):
        return models.empirical_risk[0] - models.empirical_risk[1], delta

    truth = stats.binom.sf(6, 12, 0.5)
    for posterior in ("prior", "point-mass"):
        report = cl.verify(
            first_against_second, coins([0.5] * 2), 6, posterior=posterior, method="exact"
        )
        assert report.probability == pytest.approx(truth)


@cl.inequality
def exceeds(rho, models, n, delta, *, by=1.0):
    return rho.mean(models.risk - models.empirical_risk), by + 0 * delta


def test_known_sums():
    def chance(law, n):
        return cl.verify(exceeds, Independent(law), n, method="exact").probability

    race = integrate.quad(lambda x: stats.gamma.pdf(x, 3) * stats.gamma.sf(x + 3, 3), 0, np.inf)[0]
    assert chance(laws.Laplace(), 3) == pytest.approx(race)
    assert chance(laws.Gamma(2).affine(-1), 9) == pytest.approx(stats.gamma.sf(27, 18))
    assert chance(laws.Poisson(4), 50) == pytest.approx(stats.poisson.cdf(149, 200))
    lattice = laws.from_scipy(stats.binom(10, 0.5))
    assert chance(lattice, 200) == pytest.approx(stats.binom.cdf(799, 2000, 0.5), rel=1e-9, abs=0)


@pytest.mark.parametrize("n", [2 * 10**5, 10**9])
def test_a_gamma_sum_of_huge_shape(n):
    report = cl.verify(exceeds(by=5 / np.sqrt(n)), Independent(laws.Exponential()), n, 1e-7)
    wilson_hilferty = ((1 - 5 / np.sqrt(n)) ** (1 / 3) - 1 + 1 / (9 * n)) * 3 * np.sqrt(n)
    assert report.probability == pytest.approx(stats.norm.cdf(wilson_hilferty), rel=3e-5)
    assert report.verdict == "refuted"


def test_a_point_mass_sees_the_other_models_cgfs():
    world = coins([0.5, 0], [0.001, 0.999])
    report = cl.verify(bounds.alquier(3.3), world, 12, 1e-3, posterior="point-mass", method="exact")
    assert report.probability == pytest.approx(2**-12)


def test_samples_are_not_listed_for_a_bound_that_pairs_them():
    @cl.inequality(posterior="prior")
    def disagreement(rho, models, n, delta):
        return rho.mean(
            models.empirical(lambda loss: (loss - loss[:, ::-1]) ** 2)
        ), 0.55 + 0 * delta

    report = cl.verify(disagreement, coins([0.5, 0.5]), 10, trials=5000)
    assert (
        stats.binomtest(report.violations, report.trials, stats.binom.sf(5, 10, 0.5)).pvalue > 1e-6
    )


def test_violations_too_fine_for_float64_rule_out_holds():
    """It fails with probability 0.205, on samples whose mean is under 1e-30 of the risk."""
    too_tight = cl.cgf_bound(lambda m, t: m.cgf(t), lambda kl, n, d: (kl - jnp.log(d)) / (2 * n))
    report = cl.verify(too_tight, Independent(laws.Gamma(0.01)), 2)
    assert report.verdict == "inconclusive"
    assert report.limits[1] > 0.205
    shifted = cl.verify(THEOREM_8, Independent(laws.Gaussian(1e6, 1)), 10**9)
    assert shifted.limits[0] <= gaussian_failure(1e9, 0.05) <= shifted.limits[1]


def test_a_probability_equal_to_delta_refutes_nothing():
    assert cl.verify(exceeds(by=0.5), coins(0.9), 1, 0.1).verdict == "holds"
    assert cl.verify(exceeds(by=0.5), coins(0.9), 1, 0.0999999).verdict == "refuted"


@pytest.mark.parametrize(
    ("bound", "world", "reason"),
    [
        (THEOREM_8, Independent(laws.Gaussian([0, 0])), "spread over several models"),
        (THEOREM_8, coins(np.linspace(0.1, 0.9, 8)), "too many"),
        (studentised, GAUSSIAN, "more of the sample"),
    ],
)
def test_exact_says_why_it_cannot(bound, world, reason):
    with pytest.raises(ValueError, match=reason):
        cl.verify(bound, world, 100, method="exact")


def test_tilting_aims_at_both_sides():
    k = np.arange(101)
    broken = stats.entropy([k / 100, 1 - k / 100], [[0.5], [0.5]]) > np.log(20 / 0.05) / 100
    truth = stats.binom.pmf(k, 100, 0.5) @ broken
    assert truth == pytest.approx(4.09e-4, rel=2e-3)
    assert_measures(cl.verify(bounds.seeger, coins(0.5), 100, method="tilted"), truth, 0.02)


@cl.inequality(assumes=cl.assume.finite_variance)
def two_sided(rho, models, n, delta):
    gap = rho.mean(models.risk - models.empirical_risk)
    return jnp.abs(gap), jnp.sqrt(2 * rho.mean(models.variance) * complexity(rho.kl, n, delta))


@pytest.mark.parametrize("method", ["tilted", "auto"])
def test_a_heavy_upper_tail_gets_no_tilted_estimate(method):
    report = cl.verify(two_sided, Independent(laws.Pareto(5)), 1000, 1e-9, 2000, method=method)
    assert (report.method, report.verdict) == ("direct", "inconclusive")
    assert report.interval[1] > 5e-7
    assert "heavy tail" in report.notes[0]


def test_an_approximate_limit_gives_no_verdict():
    report = cl.verify(two_sided, GAUSSIAN, 1000, 1e-9, method="tilted")
    assert_measures(report, 2 * gaussian_failure(1000, 1e-9), 0.02)
    assert report.approximate
    assert report.interval[1] < 1e-9 < report.limits[1]
    assert report.verdict == "inconclusive"


def test_a_tiny_delta_is_refuted_by_tilting():
    report = cl.verify(exceeds(by=0.55), Independent(laws.Weibull(1)), 100, 1e-13, 20_000)
    assert (report.method, report.verdict, report.violations) == ("tilted", "refuted", 0)
    assert_measures(report, stats.gamma.cdf(45, 100), 0.04)
    assert report.tilted.replay(report.tilted.first_violation).weight < 1e-9


def test_degenerate_weights_give_no_confident_interval():
    """This fails by a tiny sample variance, at which tilting the mean does not aim."""
    report = cl.verify(studentised, GAUSSIAN, 10, 1e-90, method="tilted")
    assert report.degenerate
    assert report.interval[0] <= stats.t.sf(np.sqrt(20 / 9 * np.log(1e91)), 9) <= report.interval[1]


def test_certain_and_impossible_events():
    assert cl.verify(THEOREM_8, coins(0.1), 10, method="tilted", trials=2000).interval == (0, 0)
    certain = cl.verify(exceeds(by=-1e9), GAUSSIAN, 10, method="tilted", trials=2000)
    assert (certain.verdict, certain.probability) == ("refuted", 1)


def test_a_curve_on_which_nothing_can_fail():
    frame = cl.curve(THEOREM_8, coins([0.1, 0.2]), 5, [1e-3, 1e-2], trials=500, method="tilted")
    assert frame.upper.tolist() == [0, 0]


def test_tilting_where_only_diffuse_posteriors_fail():
    setting = bounds.fixed_tilt(1), coins([0.5] * 12), 5, 0.3
    assert_measures(
        cl.verify(*setting, method="tilted"), cl.verify(*setting, method="exact").probability, 0.05
    )
    sd = np.geomspace(0.1, 10, 64)
    by = 6.5 * np.sqrt(np.sum(sd**2) / 100) / 64
    report = cl.verify(
        exceeds(by=by), Independent(laws.Gaussian(0, sd)), 100, posterior="prior", method="tilted"
    )
    assert_measures(report, stats.norm.sf(6.5), 0.05)


def test_tilting_a_thousand_unlike_models():
    prior = np.random.default_rng(0).dirichlet(np.full(1000, 0.3))
    world = Independent(laws.Gaussian(0, np.geomspace(0.01, 100, 1000)), prior)
    report = cl.verify(
        bounds.model_sub_gaussian,
        world,
        1000,
        1e-6,
        10_000,
        posterior="point-mass",
        method="tilted",
    )
    assert_measures(report, gaussian_failure(1000, 1e-6 * prior).sum(), 0.05)


@pytest.mark.parametrize("n", [100, 3000])
def test_tilting_a_table(n):
    column = np.arange(40) < 16
    report = cl.verify(
        exceeds(by=2.6 / np.sqrt(n)),
        LossTable(np.c_[column, column]),
        n,
        trials=20_000,
        posterior="prior",
        method="tilted",
    )
    assert_measures(
        report, stats.binom.cdf(np.ceil(0.4 * n - 2.6 * np.sqrt(n) - 1e-9) - 1, n, 0.4), 0.05
    )


def test_tilting_a_correlated_world():
    world = Correlated(laws.Gaussian([0, 0]), 0.9)
    report = cl.verify(exceeds(by=0.6), world, 100, posterior="prior", method="tilted")
    assert_measures(report, stats.norm.sf(6 / np.sqrt(0.95)), 0.05)


def test_tilting_composite_laws():
    law = laws.Mixture(
        [laws.Laplace(0, 1), laws.Exponential().affine(-1), laws.Exponential()], [0.5, 0.25, 0.25]
    )
    truth = cl.verify(exceeds(by=2.0), Independent(laws.Laplace()), 30, method="exact").probability
    assert_measures(
        cl.verify(exceeds(by=2.0), Independent(law), 30, trials=20_000, method="tilted"),
        truth,
        0.05,
    )


def test_tilted_intervals_cover_over_many_seeds():
    truth = 2 * gaussian_failure(1000, 1e-6)
    reports = [
        cl.verify(two_sided, GAUSSIAN, 1000, 1e-6, 4000, seed, method="tilted", confidence=0.9)
        for seed in range(200)
    ]
    assert all(report.approximate for report in reports)
    covered = sum(report.interval[0] <= truth <= report.interval[1] for report in reports)
    assert covered >= 180
    scores = [(report.probability - truth) / report.standard_error for report in reports]
    assert stats.kstest(scores, "norm").pvalue > 1e-6


def test_auto_counts_when_failures_are_plenty_and_tilts_when_not():
    world = Independent(laws.Gaussian(0, [1, 2]))
    common, rare = (cl.verify(THEOREM_8, world, 10, delta, 50_000) for delta in (0.9, 1e-9))
    assert (common.method, common.tilted) == ("direct", None)
    assert (rare.method, rare.verdict, rare.trials) == ("tilted", "holds", 50_000)
    assert cl.verify(THEOREM_8, world, 10, 1e-9, seconds=600).verdict == "holds"
    precise = cl.verify(THEOREM_8, world, 10, 1e-9, precision=0.01)
    assert precise.standard_error <= 0.01 * precise.probability


@pytest.mark.parametrize("method", ["auto", "tilted"])
def test_the_curve_has_a_simultaneous_band(method):
    frame = cl.curve(THEOREM_8, GAUSSIAN, 100, method=method)
    truth = gaussian_failure(100, frame.delta)
    assert np.all((frame.lower <= truth * (1 + 1e-9)) & (truth * (1 - 1e-9) <= frame.upper))
    assert np.all(frame.upper < 2 * frame.lower)
    assert set(frame.verdict) == {"holds"}
