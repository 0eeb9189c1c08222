"""Countable priors, their files, and infinite classes."""

import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import chernoff_lab as cl

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
NAMES, WEIGHTS = ("small", "mid", "large"), [0.5, 0.3, 0.2]


@quick
@given(st.lists(st.integers(4, 9000), min_size=1, max_size=16), st.booleans())
def test_code_lengths_match_exact_arithmetic(bits, normalise):
    with mpmath.workdps(40):
        kraft = mpmath.fsum(mpmath.mpf(2) ** -length for length in bits) if normalise else 1
        nats = [float(length * mpmath.log(2) + mpmath.log(kraft)) for length in bits]
    prior = cl.priors.from_code_lengths(bits, normalise=normalise)
    np.testing.assert_allclose(-prior.log_weights, nats, 1e-13, 1e-13)
    penalties = np.sqrt((np.array(nats) + math.log(100)) / 500)
    np.testing.assert_allclose(prior.scores([0.25] * len(bits), 250, 0.01), 0.25 + penalties, 1e-12)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda p: p.from_code_lengths([1, 1, 9]), "Kraft"),
        (lambda p: p.from_code_lengths([1, -1]), "at least 0"),
        (lambda p: p.Prior(np.zeros(2)), "at most 1"),
        (lambda p: p.from_weights([0, 0]), "positive and finite sum"),
        (lambda p: p.from_weights([1, np.nan]), "at least 0"),
        (lambda p: p.from_rule(weight=lambda j: 1 / (j + 2)), "Kraft"),
        (lambda p: p.from_rule(code_length=lambda j: j + 3 - 2 * (j == 5)), "falling prior"),
        (lambda p: p.from_weights([1, 1]).matched(NAMES, 3), "2 entries and there are 3"),
        (lambda p: p.from_weights([1, 1, 1], "abc").matched(NAMES, 3), "no entry for 'small"),
        (lambda p: p.from_weights([1, 1, 1], "aab").matched("abc", 3), "repeat"),
        (
            lambda p: cl.worlds.LossTable(np.eye(2), p.from_code_lengths([1, 5000])),
            "too small for a float",
        ),
    ],
)
def test_bad_priors_are_refused(make, reason):
    with pytest.raises(ValueError, match=reason):
        make(cl.priors)


@pytest.mark.parametrize(
    "text",
    [
        "weight\n0.5\n0.3\n0.2\n",
        "0.5,0.3,0.2",
        "large,small,mid\n0.2,0.5,0.3\n",
        ",large,small,mid\n0,0.2,0.5,0.3\n",
        "mid,0.3\nlarge,0.2\nsmall,0.5\n",
        "My prior\n\nModel;Weight\r\nLARGE;0,2\r\n\r\nSmall;0,5\r\nMid;0,3\r\n",
        ",0\nlarge,0.2\nsmall,0.5\nmid,0.3\n",
        ",0\n0,0.5\n1,0.3\n2,0.2\n",
        ",model,weight\n0,large,2\n1,small,5\n2,mid,3\n",
        "weight\tmodel\n0.2\tlarge\n0.5\tsmall\n0.3\tmid\n",
        "model,weight,remark\nlarge,0.2,new\nsmall,0.5,\nmid,0.3,new\n",
    ],
)
def test_a_prior_file_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "prior.csv").write_text(text, newline="")
    prior = cl.priors.read_weights(tmp_path / "prior.csv").matched(NAMES, 3)
    np.testing.assert_allclose(prior.weights, WEIGHTS)


def test_binary_prior_files(tmp_path):
    np.save(tmp_path / "bits.npy", [1, 2, 2])
    pd.DataFrame({"bits": [2, 1, 2]}, ["mid", "small", "large"]).to_parquet(tmp_path / "b.parquet")
    for name in ("bits.npy", "b.parquet"):
        prior = cl.priors.read_code_lengths(tmp_path / name).matched(NAMES, 3)
        np.testing.assert_allclose(prior.weights, [0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("model,weight\na,0.5\nb,n/a\n", r"line 3\), column 2 \('weight'\) is 'n/a'"),
        ("model,weight\na,0.5\nb,0.5\nTotal,1\n", "summary"),
        ("model,bits\na,1\nb,1\n", "read_code_lengths"),
        ("a,b,c\n0.1,0.2,0.7\n0.3,0.3,0.4\n0.5,0.3,0.2\n", "3 columns and 3 rows"),
    ],
)
def test_a_faulty_prior_file_names_its_fault(text, reason, tmp_path):
    (tmp_path / "prior.csv").write_text(text)
    with pytest.raises(ValueError, match=reason):
        cl.priors.read_weights(tmp_path / "prior.csv")


@quick
@given(st.integers(0, 10**6), st.floats(0.2, 0.8), st.sampled_from([0.0, 0.02, 0.2]))
def test_the_search_of_an_infinite_class_stops_without_missing_a_better_model(seed, ratio, eta):
    rng, n = np.random.default_rng(seed), 40
    losses = rng.random((n, 1000)) < rng.uniform(0.02, 0.9, 1000)
    nats = -math.log(1 - ratio) - np.arange(1000) * math.log(ratio) + math.log(20)
    penalties = np.sqrt(nats / (2 * n))
    scores = losses.mean(0) + penalties
    assert penalties[-1] > scores.min()  # so the list holds the best of the whole class
    chosen = cl.select(lambda j: losses[:, j], prior=cl.priors.geometric(ratio), eta=eta)
    assert chosen.certificate == pytest.approx(scores[chosen.model], 1e-12)
    assert chosen.certificate - scores.min() <= chosen.within + 1e-12 <= eta + 1e-12
    enough = penalties[1:] >= np.minimum.accumulate(scores)[:-1] - eta
    assert len(chosen.scores) == 1 + enough.argmax()


def test_a_search_that_cannot_end_says_how_far_it_got():
    prior = cl.priors.from_rule(weight=lambda j: 1 / ((j + 1) * (j + 2)))
    chosen = cl.select(lambda j: np.full(1000, 0.5), prior=prior, most=50)
    assert chosen.within == pytest.approx(
        chosen.certificate - math.sqrt(math.log(51 * 52 * 20) / 2000)
    )
    assert "most=50" in str(chosen)
    with pytest.raises(ValueError, match="every loss of model 3"):
        cl.select(
            lambda j: np.full(1000, 0.4 * j + 0.1 - 0.3 * (j > 0)).clip(0.5) + (j == 3), prior=prior
        )


def test_coverage_of_an_infinite_class_brackets_the_truth():
    j, n, delta = np.arange(10**5), 30, 0.3
    risks, weights = 0.5 - 0.2 / (j + 1), 1 / ((j + 1.0) * (j + 2))
    most_errors = np.ceil(n * (risks - np.sqrt(np.log(1 / (weights * delta)) / (2 * n)))) - 1
    safe = np.cumprod(stats.binom.sf(most_errors, n, risks))
    prior = cl.priors.from_rule(weight=lambda j: 1 / ((j + 1) * (j + 2)))
    world = cl.worlds.Countable(lambda j: cl.laws.Bernoulli(0.5 - 0.2 / (j + 1)), prior, 9)
    report = cl.verify(cl.bounds.occam, world, n, delta)
    assert report.limits == pytest.approx((1 - safe[8], 1 - safe[8] + delta / 10), 1e-9)
    assert report.limits[0] < 1 - safe[-1] < report.limits[1]
    assert report.verdict == "holds"
    with pytest.raises(ValueError, match="models left out"):
        cl.verify(cl.bounds.seeger, world, n, delta)
