"""Certificates, against their formulas worked out with SciPy, and what must not be certified."""

import json
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import chernoff_lab as cl
from chernoff_lab.cli import main

bounds, N, DELTA = cl.bounds, 200, 0.05
LOSSES = np.random.default_rng(0).random((N, 5)) < [0.3, 0.25, 0.24, 0.22, 0.2]
PRIOR = np.array([0.4, 0.3, 0.2, 0.09, 0.01])


def seeger(weights, risks=None, prior=PRIOR):
    q = weights @ (LOSSES.mean(0) if risks is None else risks)
    level = (special.rel_entr(weights, prior).sum() + np.log(2 * np.sqrt(N) / DELTA)) / N

    def excess(p):
        return special.rel_entr(q, p) + special.rel_entr(1 - q, 1 - p) - level

    return 1.0 if excess(1 - 1e-15) < 0 else optimize.brentq(excess, q, 1 - 1e-15, xtol=1e-15)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**6), st.sampled_from([0.05, 0.3, 5.0]))
def test_both_guarantees_and_the_best_model_match_their_formulas(seed, evenness):
    rng = np.random.default_rng(seed)
    losses = rng.random((N, 5)) < rng.beta(evenness, evenness, 5)
    risks, (prior, weights) = losses.mean(0), rng.dirichlet(np.full(5, 0.5), 2)
    scores = risks + np.sqrt(np.log(1 / (prior * DELTA)) / (2 * N))
    both = cl.guarantees(losses, weights, prior=prior).certificate
    assert [*both] == pytest.approx([weights @ scores, seeger(weights, risks, prior)], 1e-9)
    chosen = cl.select(losses, prior=prior)
    assert (chosen.model, chosen.certificate) == (scores.argmin(), pytest.approx(scores.min()))
    np.testing.assert_allclose(chosen.scores, scores, 1e-12)
    points = [seeger(point, risks, prior) for point in np.eye(5)]
    single = cl.select(losses, bounds.seeger, prior=prior, posterior="point-mass")
    assert single.certificate == pytest.approx(min(points), 1e-9)


def test_the_kl_forms_minimiser_is_the_best_gibbs_posterior():
    def gibbs(coldness):
        return special.softmax(np.log(PRIOR) - coldness * LOSSES.mean(0))

    best = optimize.minimize_scalar(
        lambda c: seeger(gibbs(c)), bounds=(0, 2000), options={"xatol": 1e-8}
    )
    chosen = cl.select(LOSSES, bounds.seeger, prior=PRIOR)
    assert chosen.model is None
    assert chosen.certificate == pytest.approx(best.fun, 1e-9)
    np.testing.assert_allclose(chosen.posterior, gibbs(best.x), atol=1e-6)


def test_a_million_models_with_long_codes():
    losses, bits = np.ones((40, 10**6), bool), np.full(10**6, 3000.0)
    losses[:, 765_432], bits[[5, 765_432]] = False, (1, 2)
    chosen = cl.select(losses, prior=cl.priors.from_code_lengths(bits))
    assert (chosen.model, chosen.certificate) == (765_432, pytest.approx(np.sqrt(np.log(60) / 80)))
    assert chosen.penalties[0] == pytest.approx(np.sqrt((3000 * np.log(2) + np.log(15)) / 80))


@cl.bound
def peeks(rho, models, n, delta):
    return rho.mean(models.empirical_risk) + jnp.minimum(rho.mean(models.risk), 0.01) / delta


@cl.inequality(assumes=cl.assume.unit_interval)
def model_by_model(rho, models, n, delta):
    return rho.mean((models.risk - models.empirical_risk) ** 2), (rho.kl + jnp.log(n / delta)) / n


@cl.bound(assumes=cl.assume.unit_interval, posterior="prior")
def for_the_prior(rho, models, n, delta):
    return rho.mean(models.empirical_risk) + jnp.sqrt(jnp.log(1 / delta) / (2 * n))


@pytest.mark.parametrize(
    ("losses", "bound", "options", "reason"),
    [
        (LOSSES, bounds.pac_bayes_chernoff, {}, "true CGF.*oracle"),
        (LOSSES, bounds.sub_gaussian, {}, "true lower variance proxy"),
        (LOSSES, bounds.comparator(lambda p, q: p - q), {}, "true risk"),
        (LOSSES, peeks, {}, "risk on its right side"),
        (LOSSES, model_by_model, {}, "single models"),
        (LOSSES, cl.controls.no_complexity, {}, "false on purpose"),
        (LOSSES, bounds.xu_raginsky, {}, "high-probability"),
        (LOSSES, for_the_prior, {"posterior": "erm"}, "only for the posterior prior"),
        (LOSSES, bounds.occam, {"posterior": "worst-case"}, "depends on the truth"),
        (LOSSES, bounds.occam, {"posterior": [1] * 5, "prior": [1, 1, 1, 1, 0]}, "prior is 0"),
        (LOSSES * 1.01, bounds.occam, {}, "model 0 .* has losses from 0 to 1.01"),
        (LOSSES * 0.9, bounds.seeger_chernoff, {}, "0–1 losses"),
        (LOSSES, bounds.sub_gaussian(0.1), {}, "allowing for chance"),
        (np.where(LOSSES, np.nan, 0), bounds.occam, {}, "finite"),
    ],
)
def test_what_cannot_be_certified_is_refused(losses, bound, options, reason):
    with pytest.raises(ValueError, match=reason):
        cl.select(losses, bound, **options)


def test_a_stated_variance_is_refused_only_if_the_data_contradict_it():
    rng, bound = np.random.default_rng(1), bounds.sub_gaussian(1.0)
    losses = rng.normal(size=(N, 5))
    assert losses.var(0).max() > 1  # by chance
    chosen = cl.select(losses, bound, posterior="erm")
    gap = np.sqrt(2 * np.log(5 * N / DELTA) / (N - 1))
    assert chosen.certificate == pytest.approx(losses.mean(0).min() + gap, 1e-9)
    for contradicting in (1.5 * losses, losses - 12 * np.eye(N, 5)):
        with pytest.raises(ValueError, match="CGF at most psi"):
            cl.select(contradicting, bound, posterior="erm")


def test_the_samples_own_cgf_gives_only_an_estimate_however_it_is_spelt():
    @cl.bound
    def by_hand(rho, models, n, delta):
        cgf = jnp.log(jnp.exp(models.empirical_risk - models.losses).mean(0))
        return rho.mean(models.empirical_risk + cgf) + (rho.kl - jnp.log(delta)) / n

    for bound in (cl.controls.plug_in_cgf, by_hand):
        chosen = cl.select(LOSSES, bound, posterior="erm")
        assert (chosen.status, chosen.certificate) == ("estimate", None)
        assert chosen.estimate > chosen.empirical_risk
        assert "estimate" in str(chosen).splitlines()[0]
    assert cl.select(LOSSES, bounds.split_kl(0.5), posterior="erm").status == "certificate"


def test_the_command(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["chernoff-lab", "select", "losses.csv", *arguments])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    names = ["a", "[red]b", "c", "d", "e"]
    pd.DataFrame(LOSSES * 1, columns=names).to_csv("losses.csv")
    pd.Series([4, 4, 3, 1, 2], ["e", "d", "c", "[red]b", "a"]).to_csv("bits.csv")
    scores = LOSSES.mean(0) + np.sqrt(
        (np.log(2) * np.array([2, 1, 3, 4, 4]) + np.log(10)) / (2 * N)
    )
    status, out, _ = run("--code-lengths", "bits.csv", "--delta", "0.1", "--json")
    result = json.loads(out)
    assert (status, result["name"]) == (0, names[scores.argmin()])
    assert result["certificate"] == pytest.approx(scores.min())
    assert "[red]b" in run("--prior", "1/2,1/8,1/8,1/8,1/8")[1]
    assert run("--bound", "plug_in_cgf", "--posterior", "erm", "--top", "0")[0] == 3
    for arguments, reason in [("--prior=1,1", "2 entries"), ("--bound=chernoff", "oracle")]:
        status, out, error = run(arguments)
        assert (status, out, reason in error) == (2, "", True)
