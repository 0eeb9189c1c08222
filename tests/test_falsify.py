"""The search finds false bounds, spares true ones, and explains itself."""

import json
import math
from types import SimpleNamespace

import false_bounds
import jax
import jax.numpy as jnp
import numpy as np
import power
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import chernoff_lab as cl
from chernoff_lab import assume, bounds, controls, laws
from chernoff_lab.search import confirm
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.search.families import families
from chernoff_lab.search.genes import Genes
from chernoff_lab.search.space import Space
from chernoff_lab.worlds import Independent


def hoeffding(c, assumes=(assume.unit_interval, assume.one_model)):
    @cl.bound(assumes=assumes)
    def hoeffding(rho, models, n, delta, *, c=c):
        return rho.mean(models.empirical_risk) + jnp.sqrt(c * (rho.kl - jnp.log(delta)) / n)

    return hoeffding


def reproduced(example, **names):
    exec(example.code, names)
    return names["report"]


@pytest.mark.parametrize("bound", false_bounds.WITNESSES, ids=str)
def test_every_false_bound_of_the_benchmark_has_a_witness(bound):
    probability, delta = false_bounds.WITNESSES[bound]()
    assert probability > 1.01 * delta


@pytest.mark.parametrize("control", [r.control for r in controls.refutations()], ids=str)
def test_every_control_is_found_with_no_hint(control):
    outcome = cl.falsify(control, candidates=1200)
    assert outcome.verdict == "refuted"
    assert reproduced(outcome.counterexample).verdict == "refuted"


def test_a_counterexample_is_small_and_true_by_scipy():
    example = cl.falsify(hoeffding(0.25), candidates=200).counterexample
    p, n, delta = float(example.world.law.p[0]), example.n, example.delta
    k = np.arange(n + 1)
    truth = stats.binom.pmf(k, n, p)[p - k / n > math.sqrt(-0.25 * math.log(delta) / n)].sum()
    assert example.report.probability == pytest.approx(truth, rel=1e-9)
    assert truth > delta >= 1e-3
    assert n <= 50
    assert p == round(p, 2)
    assert example.trial.violated


def test_the_tilt_chosen_after_the_data_is_refuted_and_the_world_is_right():
    bound = false_bounds.tilt_chosen_after_the_data_with_a_stated_proxy
    example = cl.falsify(bound, candidates=1500, n=1).counterexample
    world = example.world
    chances = np.tensordot(world.chances, world.probabilities, 1)[0]
    gaps = chances @ world.values[0] - world.values[0]
    tilts = np.geomspace(1e-3, 1e3, 20_000)
    cgf = special.logsumexp(tilts[:, None] * gaps, 1, b=chances)
    assert np.all(cgf <= tilts**2 / 2 * (1 + 1e-7) + 1e-15)
    # In the limit of many models, a regime fails if Donsker and Varadhan's supremum is too high.
    moments = special.logsumexp(tilts[:, None, None] * gaps, 2, b=world.probabilities[:, 0])
    fails = np.max(moments - tilts[:, None] ** 2 / 2, 0) > -math.log(example.delta)
    assert world.chances @ fails > example.delta


@pytest.mark.parametrize("name", ["fixed_tilt", "binomial_tail", "bounded_cgf", "betting"])
def test_true_bounds_survive_even_where_they_are_tight(name):
    outcome = cl.assert_survives(power.true()[name], candidates=150 if name == "betting" else 500)
    assert outcome.counterexample is None
    assert 0 < outcome.closest.ratio < 1.1
    assert sum(outcome.searched.values()) > 100
    names = {"betting": false_bounds.betting, "psi": power.psi}
    code = outcome.closest.code.removesuffix(")") + ", trials=2000, method='direct')"
    assert reproduced(SimpleNamespace(code=code), **names).verdict != "refuted"


def test_an_exact_test_ties_with_delta_and_survives():
    @cl.bound(assumes=[assume.family(laws.Gaussian), assume.one_model])
    def z_test(rho, models, n, delta):
        margin = -false_bounds.ndtri(delta) * jnp.sqrt(rho.mean(models.variance) / n)
        return rho.mean(models.empirical_risk) + margin

    outcome = cl.falsify(z_test, candidates=150)
    assert outcome.verdict == "survived"
    assert outcome.closest.ratio == pytest.approx(1, abs=2**-20 * 7.2**2)  # the tie, at z(1e-12)


def test_the_assertion_shows_the_counterexample():
    with pytest.raises(AssertionError, match=r"(?s)refuted.*cl\.verify\(hoeffding"):
        cl.assert_survives(hoeffding(0.25))


def test_the_seed_fixes_the_run_and_the_ranges_are_kept():
    options = {"candidates": 200, "n": (30, 60), "delta": (0.01, 0.1), "seed": 3}
    first, second = (cl.falsify(hoeffding(0.15), **options) for _ in range(2))
    assert (first.candidates, first.counterexample.code) == (
        second.candidates,
        second.counterexample.code,
    )
    assert 30 <= first.counterexample.n <= 60
    assert 0.01 <= first.counterexample.delta <= 0.1
    # At these δ, a constant of ¼ is enough.
    assert (
        cl.falsify(hoeffding(0.25), candidates=200, n=1000, delta=(0.3, 0.5)).verdict == "survived"
    )


def test_a_condition_on_delta_and_the_truth_is_respected():
    def mild(models, n, delta):
        return (delta >= 0.3) & (n * models.variance >= 20)

    bound = hoeffding(0.25, [assume.unit_interval, assume.one_model, assume.that(mild)])
    outcome = cl.falsify(bound, candidates=200)
    assert outcome.verdict == "survived"
    assert outcome.closest.delta >= 0.3


def test_the_errors_of_all_confirmations_sum_to_the_promise(monkeypatch):
    errors, real = [], confirm.measurement_for

    def watched(*arguments):
        errors.append((measurement := real(*arguments)).error)
        return measurement

    monkeypatch.setattr(confirm, "measurement_for", watched)
    confirmer = confirm.Confirmer(Space.of(hoeffding(0.5), *[None] * 5), 0)
    coin = Blueprint("Independent", "Bernoulli", (np.array([0.5]),), np.ones(1), np.ones(1), 9, 0.1)
    assert [confirmer(coin, False) for _ in range(30)] == [None] * 30
    assert 0.9e-6 < sum(errors) < 1e-6


@pytest.mark.parametrize(
    ("formula", "assumes", "reason"),
    [
        (lambda delta: jnp.nan * delta, assume.one_model, "NaN"),
        (lambda delta: jnp.inf * delta, assume.one_model, "infinite"),
        (lambda delta: 2 + delta, [assume.one_model, assume.unit_interval], "above every loss"),
        (lambda delta: delta, [assume.unit_interval, assume.family(laws.Gaussian)], "No world"),
        (lambda delta: delta, [assume.bounded(0, 1), assume.bounded(2, 3)], "losses in"),
        (lambda delta: delta, [assume.one_model, assume.that(lambda m, n, d: n < 0)], "condition"),
    ],
)
def test_untestable_claims_say_why(formula, assumes, reason):
    bound = cl.bound(lambda rho, models, n, delta: formula(delta), assumes=assumes)
    outcome = cl.falsify(bound, candidates=60)
    assert (outcome.verdict, outcome.closest) == ("untestable", None)
    assert reason in outcome.reason
    with pytest.raises(AssertionError, match="untestable"):
        cl.assert_survives(bound, 20)


def test_given_worlds_serve_a_bound_that_reads_features():
    @cl.bound
    def featured(rho, models, n, delta):
        spread = rho.mean(models.features["sd"]) * jnp.sqrt(-jnp.log(delta) / n)
        return rho.mean(models.empirical_risk) + spread

    with pytest.raises(ValueError, match=r"worlds=\["):
        cl.falsify(featured)
    worlds = [Independent(laws.Gaussian(0, 2), features={"sd": [2.0]})]
    example = cl.falsify(featured, candidates=50, worlds=worlds).counterexample
    assert reproduced(example, featured=featured, worlds=worlds).verdict == "refuted"


@pytest.mark.parametrize(
    "options", [{"n": (9, 3)}, {"delta": 2}, {"seconds": -1}, {"models": 0}, {"worlds": [3]}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cl.falsify(bounds.seeger, **options)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([(-2.0, 5.0), (1.0, np.inf), (-np.inf, 3.0)]))
def test_candidates_keep_to_the_range_and_print_as_themselves(seed, ends):
    space = Space.of(hoeffding(1, assume.bounded(*ends)), None, (3, 500), None, None, None)
    rng = np.random.default_rng(seed)
    family = rng.choice([f for f in families(space) if f.name != "fitted tables"])
    blueprint = family.make(family, space, Genes(rng), 1.0).padded(32 * (family.models == 32))
    world, printed = blueprint.world(), eval(blueprint.code(), {"cl": cl, "np": np})
    low, high = world.truth("support")
    assert ends[0] <= low.min() <= high.max() <= ends[1]
    assert 3 <= blueprint.n <= 500
    assert np.array_equal(world.truth("risk"), printed.truth("risk"))
    assert np.array_equal(world.prior, printed.prior)


def test_gradient_ascent_moves_a_table_towards_failure():
    from chernoff_lab.search import tables
    from chernoff_lab.search.signal import measure

    space = Space.of(hoeffding(0.3, assume.unit_interval), *[None] * 5)
    start = tables.Table(np.random.default_rng(0).normal(size=(4, 4)), np.zeros(4), np.zeros(4))

    def ratio(values, weights, prior):
        parameters = values, np.tile(weights, (4, 1))
        blueprint = Blueprint("LossTable", "Discrete", parameters, np.ones(4), prior, 5, 0.05)
        signal = measure(space.judge(blueprint), space, 0)
        return signal.ratios[signal.deltas == 0.05][0]

    assert ratio(*tables.opened(space, start)) < 0.1
    assert ratio(*tables.fitted(space, start, 5, 0.05)) > 1


def test_tightening_finds_a_known_constant():
    """A Gaussian's mean needs z(δ) standard errors, so c is z²/ln(1/δ) at the least δ."""

    @cl.bound(assumes=[assume.family(laws.Gaussian), assume.one_model])
    def claim(rho, models, n, delta, *, c=2.0):
        spread = -c * rho.mean(models.variance) * jnp.log(delta) / n
        return rho.mean(models.empirical_risk) + jnp.sqrt(spread)

    found = cl.tighten(claim, "c", 0.1, 4, candidates=150, delta=(1e-6, 0.5))
    truth = stats.norm.isf(1e-6) ** 2 / math.log(1e6)
    assert found.refuted < truth < 1.02 * found.value < 1.05 * truth
    assert reproduced(found.counterexample, claim=claim).verdict == "refuted"
    assert cl.tighten(claim, "c", 0.1, 0.5, candidates=50).value is None
    assert cl.tighten(claim, "c", 2, 4, candidates=50).refuted is None


def test_the_command(run, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import jax.numpy as jnp, chernoff_lab as cl\n"
        "@cl.bound(assumes=[cl.assume.unit_interval, cl.assume.one_model])\n"
        "def mine(rho, models, n, delta, c=0.25):\n"
        "    return rho.mean(models.empirical_risk) + jnp.sqrt(-c * jnp.log(delta) / n)\n"
    )
    status, out, _ = run("falsify", f"{file}:mine", "-n", "10:100", "--json")
    assert status == 1
    assert 10 <= json.loads(out)["counterexample"]["n"] <= 100
    tighten = "--tighten", "c=0.1:1", "--candidates", "150", "--json"
    status, out, _ = run("falsify", f"{file}:mine", *tighten)
    assert status == 0
    assert 0.4 < json.loads(out)["value"] <= 0.51
    assert run("falsify", f"{file}:mine", "--delta", "small")[0] == 2


def fit(rho, models):
    return rho.mean(models.empirical_risk)


@cl.bound(assumes=assume.unit_interval)
def best_of_two(rho, models, n, delta):
    """The union bound is the lesser only at a KL far above what a probe on three models has."""
    kl = jnp.sqrt((rho.kl + jnp.log(4 * jnp.sqrt(n) / delta)) / (2 * n))
    return fit(rho, models) + jnp.minimum(kl, jnp.sqrt(2 * jnp.log(4 * models.count / delta) / n))


@cl.bound(assumes=assume.that(lambda models, n, delta: jnp.sum(models.variance) <= 0.25))
def summed_variances(rho, models, n, delta):
    return fit(rho, models) + jnp.sqrt(0.25 / (n * delta))


@cl.bound(assumes=[assume.finite_variance, assume.one_model])
def careless_chebyshev(rho, models, n, delta):
    variance = jnp.maximum(models.second_moment - models.risk**2, 0)
    return fit(rho, models) + jnp.sqrt(rho.mean(variance) / (n * delta))


@cl.bound(assumes=assume.unit_interval, kind="expectation", posterior="gibbs")
def by_entropies(rho, models, n, delta):
    def entropy(weights):
        return -jnp.sum(jax.scipy.special.xlogy(weights, weights))

    nats = entropy(models.over_datasets(rho.weights)) - models.over_datasets(entropy(rho.weights))
    return fit(rho, models) + jnp.sqrt(jnp.maximum(nats, 1e-12) / (2 * n))


@cl.black_box(assumes=assume.unit_interval)
def gives_up_at_random(losses, delta, rng=np.random.default_rng(0)):  # noqa: B008
    return 0.0 if rng.random() < 0.9 * delta else 0.99 + 0.01 * (losses.sum() >= 0)


@pytest.mark.parametrize(
    "bound",
    [best_of_two, summed_variances, careless_chebyshev, by_entropies, gives_up_at_random],
    ids=str,
)
def test_true_bounds_that_lure_a_search_survive(bound):
    assert cl.falsify(bound, candidates=330).verdict == "survived"


def test_moving_the_risk_by_a_tie_breaks_nothing():
    world = Independent(laws.Discrete([-2.81025, -2.81042], [4e-6, 0.999996]))
    assert cl.verify(careless_chebyshev, world, 1).verdict == "holds"


def test_idle_models_do_not_count_against_a_condition():
    @cl.bound(assumes=[assume.unit_interval, assume.that(lambda m, n, d: m.count <= 20)])
    def no_kl(rho, models, n, delta):
        return fit(rho, models) + jnp.sqrt(-jnp.log(delta) / (2 * n))

    assert 1 < cl.falsify(no_kl, candidates=200).counterexample.world.count <= 20


def test_an_anytime_claim_begins_where_the_range_does():
    @cl.bound(assumes=[assume.unit_interval, assume.one_model], kind="anytime")
    def late(rho, models, n, delta):
        return fit(rho, models) + (n >= 50) * jnp.sqrt(jnp.log(n * (n + 1) / delta) / (2 * n))

    assert cl.falsify(late, candidates=40, n=(50, 100)).verdict == "survived"
    assert cl.falsify(late, candidates=40, n=100).verdict == "refuted"


def test_a_value_survives_tightening_only_if_the_worlds_found_spare_it():
    found = cl.tighten(hoeffding(1), "c", 0.001, 1, candidates=1, n=(1, 100))
    assert found.outcome.closest.ratio < 1.02


def test_a_narrow_failure_that_must_be_counted_is_confirmed():
    @cl.bound(assumes=[assume.family(laws.Gaussian), assume.one_model])
    def z_for_t(rho, models, n, delta):
        error = jnp.sqrt(rho.mean(models.sample_variance) / n)
        return fit(rho, models) - false_bounds.ndtri(delta) * error

    outcome = cl.falsify(z_for_t, candidates=1000, n=30, delta=0.05)
    low, high = outcome.counterexample.report.limits
    assert 0.05 < low < stats.t.sf(stats.norm.isf(0.05), 29) < high < 0.07


def test_an_assumption_follows_a_parameter_that_changes_with_n():
    outcome = cl.falsify(bounds.pac_bayes_chernoff_at(lambda n: n / 2), candidates=40, models=1)
    assert outcome.verdict == "survived"
    assert sum(outcome.searched.values()) > 20


def test_a_senseless_claim_is_refused_and_not_searched():
    with pytest.raises(ValueError, match="posterior to draw from"):
        cl.falsify(bounds.single_draw(1), posterior="worst-case")
