"""Verdicts, reports and sweeps, by direct counting."""

import json
import pickle
import time

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import chernoff_lab as cl
from chernoff_lab import bounds, laws
from chernoff_lab.coverage import workers
from chernoff_lab.worlds import Independent, LossTable

THEOREM_8 = bounds.pac_bayes_chernoff
GAUSSIAN = Independent(laws.Gaussian(0, 1))


def count(bound, world, n, delta=0.05, trials=20_000, **options):
    return cl.verify(bound, world, n, delta, trials, method="direct", **options)


@cl.bound
def normal_quantile(rho, models, n, delta, *, z=1.0):
    return rho.mean(models.empirical_risk) + z / jnp.sqrt(n) + 0 * delta


@pytest.mark.parametrize(
    ("rate", "verdict"), [(0.03, "holds"), (0.05, "inconclusive"), (0.07, "refuted")]
)
def test_verdicts_rest_on_clopper_pearson(rate, verdict):
    report = count(normal_quantile(z=stats.norm.isf(rate)), GAUSSIAN, 25)
    assert report.verdict == verdict
    assert report.interval == pytest.approx(
        stats.binomtest(report.violations, 20_000).proportion_ci(0.999)
    )
    assert bool(report.notes) == (verdict == "inconclusive")


def test_one_bad_dataset_refutes_nothing():
    assert count(normal_quantile(z=-9.0), GAUSSIAN, 25, trials=1).verdict == "inconclusive"


def test_nan_is_undecided_and_rules_out_holds():
    @cl.bound
    def sometimes_nan(rho, models, n, delta):
        return 9 + jnp.sqrt(3 + rho.mean(models.empirical_risk)) + delta

    report = count(sometimes_nan, GAUSSIAN, 1)
    assert (report.verdict, report.violations) == ("inconclusive", 0)
    assert stats.binomtest(report.undecided, report.trials, stats.norm.cdf(-3)).pvalue > 1e-6
    assert report.replay(report.first_undecided).empirical_risk[0] < -3
    assert f"replay({report.first_undecided})" in str(report)
    assert cl.verify(sometimes_nan, GAUSSIAN, 1).verdict == "inconclusive"


def test_nan_at_any_posterior_is_undecided():
    @cl.bound
    def nan_at_one_model(rho, models, n, delta):
        return 9 + jnp.sqrt(1 - rho.kl) + delta

    assert (
        count(
            nan_at_one_model, Independent(laws.Gaussian([0, 0]), [0.9, 0.1]), 9, trials=50
        ).undecided
        == 50
    )


@pytest.mark.parametrize("method", ["auto", "direct", "tilted"])
def test_an_infinite_bound_is_vacuous(method):
    world = Independent(laws.Laplace(0, [1, 2]))
    report = cl.verify(
        bounds.sub_gaussian, world, 10, trials=500, method=method, check_assumptions=False
    )
    assert (report.verdict, report.vacuous) == ("vacuous", 500)
    assert json.loads(report.to_json())["slack"] is None


@cl.inequality
def rate_form(rho, models, n, delta):
    gap = rho.mean(models.risk) - rho.mean(models.empirical_risk)
    return cl.rate(lambda tilt: rho.mean(models.cgf(tilt)), gap), bounds.complexity(
        rho.kl, n, delta
    )


@pytest.mark.parametrize("bound", [THEOREM_8, bounds.averaged_rate, rate_form])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.1, 0.7), (1, 1e6), (1e-6, 0)])
def test_a_saturated_bound_ties_and_a_tie_is_no_violation(bound, scale, shift):
    world = Independent(laws.Bernoulli(0.07).affine(scale, shift))
    assert count(bound, world, 7, trials=2000).violations == 0


def test_ties_in_an_interpolated_table():
    rng = np.random.default_rng(0)
    table = 0.3 + rng.exponential(size=(90, 1)) * (rng.random((90, 1)) < 0.1)
    assert count(rate_form, LossTable(table), 7, trials=2000).violations == 0


def test_a_single_precision_constant_widens_the_tolerance():
    @cl.bound
    def clipped(rho, models, n, delta):
        return rho.mean(models.empirical_risk) + np.float32(0.7) + 0 * delta

    assert count(clipped, Independent(laws.Bernoulli(0.7)), 1, trials=100).violations == 0
    assert count(clipped, Independent(laws.Bernoulli(0.70001)), 1, trials=100).violations > 0


@pytest.mark.parametrize(
    "make",
    [
        lambda scale, shift: Independent(
            [law.affine(scale, shift) for law in (laws.LogNormal(0, [0.5, 1]), laws.Poisson(1))]
        ),
        lambda scale, shift: LossTable(
            scale * np.random.default_rng(0).exponential(size=(200, 3)) + shift
        ),
    ],
)
def test_shifting_and_scaling_change_no_count(make):
    counts = {
        (
            count(THEOREM_8, world, 10, 0.9).violations,
            count(bounds.alquier(lambda n, s=scale: 1 / s), world, 10, 0.9).violations,
        )
        for scale, shift in [(1, 0), (1, 1e6), (1e6, 0), (1e-6, 0)]
        if (world := make(scale, shift))
    }
    assert len(counts) == 1
    assert min(counts.pop()) > 50


def test_a_model_of_zero_prior_changes_nothing():
    with_it = Independent([laws.Gaussian(0, [1, 2]), laws.Laplace(0, 1e3)], [0.5, 0.5, 0])
    without = Independent(laws.Gaussian(0, [1, 2]))
    assert (
        count(THEOREM_8, with_it, 10, 0.9).violations
        == count(THEOREM_8, without, 10, 0.9).violations
        > 0
    )


def test_counts_do_not_depend_on_how_a_run_is_split(monkeypatch):
    world = Independent(laws.Gaussian(0, [1, 2]))
    first = count(THEOREM_8, world, 10, 0.9, 100_000)
    monkeypatch.setattr(workers, "thread_count", lambda: 3)
    monkeypatch.setattr(workers, "_TASK_SECONDS", (0, 0))
    assert count(THEOREM_8, world, 10, 0.9, 100_000) == first
    assert count(THEOREM_8, world, 10, 0.9, 100_000, seed=1).violations != first.violations


def test_replay_slack_and_formats():
    world = Independent(laws.Gaussian(0, [1, 2]))
    report = count(THEOREM_8, world, 10, 0.9, 300)
    trials = [report.replay(number) for number in range(300)]
    failed = [trial.number for trial in trials if trial.violated]
    assert (len(failed), failed[0]) == (report.violations, report.first_violation)
    slacks = sorted(trial.right - trial.left for trial in trials[: report.slack_trials])
    assert report.slack == pytest.approx(slacks[len(slacks) // 2])
    assert trials[0].left == pytest.approx(trials[0].posterior @ trials[0].risk, abs=1e-12)
    assert (
        json.loads(report.to_json())["violations"] == report.to_frame().violations[0] == len(failed)
    )
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(ValueError, match="from 0 to 299"):
        report.replay(300)


def test_names_stay_text_in_a_notebook():
    bound = cl.cgf_bound(lambda tilt: tilt**2 / 2, name="<script>", source="a & b")
    page = count(bound, GAUSSIAN, 10, trials=10)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_an_interrupted_run_keeps_its_counts_and_pays_for_stopping():
    def interrupt(stage, done, total):
        if done > 50_000:
            raise KeyboardInterrupt

    with pytest.raises(cl.Interrupted) as caught:
        count(normal_quantile, GAUSSIAN, 4, trials=10**11, progress=interrupt)
    (partial,) = caught.value.reports
    whole = count(normal_quantile, GAUSSIAN, 4, trials=partial.trials)
    assert partial.interrupted
    assert partial.violations == whole.violations
    assert partial.interval[0] < whole.interval[0] < whole.interval[1] < partial.interval[1]


def test_running_until_decided():
    def run(rate, **options):
        return cl.verify(
            normal_quantile(z=stats.norm.isf(rate)), GAUSSIAN, 25, method="direct", **options
        )

    clear, close = run(0.2, seconds=600), run(0.048, seconds=600)
    assert (clear.verdict, close.verdict) == ("refuted", "holds")
    assert clear.trials < 5000 < 50_000 < close.trials
    precise = run(0.01, precision=0.02)
    assert 0.015 < precise.standard_error / precise.probability <= 0.02
    started = time.monotonic()
    assert run(0.05, seconds=0.3).verdict == "inconclusive"
    assert time.monotonic() > started + 0.3


def test_a_sweep_shares_draws_and_corrects_for_its_cells():
    worlds = {
        "normal": Independent(laws.Gaussian(0, [1, 2])),
        "coins": Independent(laws.Bernoulli([0.3, 0.5])),
    }
    frame = cl.sweep(
        [THEOREM_8, bounds.occam], worlds, [10, 20], [0.5, 0.9], trials=20_000, method="direct"
    )
    assert len(frame) == 16
    assert set(frame.query("bound == 'occam' and world == 'normal'").verdict) == {"not applicable"}
    row = frame.query(
        "bound == 'pac_bayes_chernoff' and world == 'normal' and n == 10 and delta == 0.9"
    ).iloc[0]
    alone = count(THEOREM_8, worlds["normal"], 10, 0.9, confidence=1 - 0.001 / 12)
    assert (row.violations, row.lower, row.upper) == pytest.approx(
        (alone.violations, *alone.interval)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, 1.0),
            r"delta must be a probability in \(0, 1\), got 1",
        ),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, np.nan), "delta"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 1, check_assumptions=False), "n ≥ 2"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10.5), "n must be a whole number"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, trials=0), "trials"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, seed=-1), "seed"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, method="fast"), "auto, direct"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, posterior="best"), "worst-case"),
        (lambda: cl.verify(THEOREM_8, GAUSSIAN, 10, confidence=99), "confidence"),
        (lambda: cl.verify(THEOREM_8, laws.Gaussian(), 10), "Independent"),
        (lambda: cl.verify(cl.controls.plug_in_cgf, GAUSSIAN, 10**9), "whole sample"),
        (lambda: cl.verify(THEOREM_8, Independent(laws.Gaussian(1e9, 1e-6)), 10), "float64"),
        (lambda: Independent(laws.Gaussian([0, 1]), [0.5, 0.6]), "sum to 1"),
        (lambda: Independent(laws.Gaussian([0, 1]), [1.5, -0.5]), "at least 0"),
        (lambda: Independent(laws.Gaussian([0, 1]), [1.0]), "each of the 2 models"),
        (lambda: Independent(laws.Gaussian(np.zeros(2 * 10**6))), "at most 1,000,000"),
        (lambda: LossTable(np.broadcast_to(0.0, (10**6, 10**6))), "cells"),
        (lambda: cl.worlds.Correlated(laws.Gaussian([0, 1]), 1.5), "correlation"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
