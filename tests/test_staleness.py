"""One claim's result is never given for another's, and named inputs are matched by name."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import chernoff_lab as cl

COIN = cl.worlds.Independent(cl.laws.Bernoulli(0.4))
BOX = """
import numpy as np, chernoff_lab as cl
{imports}
@cl.black_box(assumes=cl.assume.unit_interval)
def box(losses, delta):
    return losses.mean() + {factor} * np.sqrt(-np.log(delta) / len(losses))
"""
STUDY = 'bounds = ["mine.py:box"]\nn = 6\n[worlds.{}]\nlaw = "Bernoulli(0.4)"\n'


def test_bounds_that_differ_only_inside_a_callback():
    @cl.bound(assumes=cl.assume.unit_interval)
    def hidden(rho, models, n, delta, *, c=1.0):
        factor = jax.pure_callback(lambda: np.float32(c), jax.ShapeDtypeStruct((), jnp.float32))
        return rho.mean(models.empirical_risk) + factor * jnp.sqrt(-jnp.log(delta) / n)

    assert [cl.verify(hidden(c=c), COIN, 50).verdict for c in (1.0, 0.01)] == ["holds", "refuted"]


@pytest.mark.parametrize(
    ("file", "helper", "factor"),
    [
        ("aid.py", "C = {}", "aid.C"),
        ("aids/tail.py", "C = {}", "aids.tail.C"),
        ("aid.py", "import functools\n@functools.cache\ndef c(): return {}", "aid.c()"),
        ("aid.py", "class Config:\n    values = dict(c={})", "aid.Config.values['c']"),
    ],
)
def test_editing_a_helper_runs_the_cell_again(file, helper, factor, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    module, verdicts = file.removesuffix(".py").replace("/", "."), []
    (tmp_path / "mine.py").write_text(BOX.format(imports=f"import {module}", factor=factor))
    (tmp_path / "study.toml").write_text(STUDY.format("coin"))
    (tmp_path / file).parent.mkdir(exist_ok=True)
    for value in (1.0, 0.01):
        (tmp_path / file).write_text(helper.format(value))
        verdicts += cl.studies.read(tmp_path / "study.toml").run().frame.verdict.tolist()
    assert verdicts == ["holds", "refuted"]


def test_a_dropped_worlds_figures_go_and_the_users_own_files_stay(tmp_path):
    def run(worlds):
        cl.studies.Study(cl.studies.grid([cl.bounds.occam], worlds, [5, 9])).run(tmp_path)
        return {path.name for path in (tmp_path / "figures").iterdir()}

    both = run({"a": COIN, "b": COIN})
    (tmp_path / "figures" / "mine.png").touch()
    one = run({"a": COIN})
    assert "mine.png" in one
    assert len(one) - 1 == len(both) / 2


LOSSES = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=["a", "b", "c"])


def test_a_claim_about_single_models_is_refused_under_a_steep_prior():
    @cl.inequality(assumes=cl.assume.unit_interval)
    def each(rho, models, n, delta):
        gaps = jnp.maximum(models.risk - models.empirical_risk, 0)
        return rho.mean(gaps**2), (rho.kl + jnp.log(2 * jnp.sqrt(n) / delta)) / (2 * n)

    with pytest.raises(ValueError, match="single models"):
        cl.select(LOSSES, each, prior=cl.priors.from_code_lengths([1, 52, 52]), posterior=[0, 1, 1])


def test_named_features_and_priors_are_matched_by_name():
    named = {"c": 0.7, "a": 0.1, "b": 0.2}
    table = cl.worlds.LossTable(LOSSES, named, {"size": pd.Series(named)})
    assert table.prior == pytest.approx([0.1, 0.2, 0.7])
    assert table.features["size"].tolist() == [0.1, 0.2, 0.7]
    first, second = (
        cl.select(LOSSES, cl.bounds.parameter_norm(1.0), features={"squared_norm": norms})
        for norms in (named, [0.1, 0.2, 0.7])
    )
    assert first.certificate == second.certificate
    with pytest.raises(ValueError, match="do not match"):
        cl.select(LOSSES.set_axis(["2", "3", "4"], axis=1), prior={"1": 0.7, "2": 0.2, "3": 0.1})


@pytest.mark.parametrize(
    "text", ["weight,classifier\n.1,c\n.2,b\n.7,a\n", ",prior,model\n0,.1,c\n1,.2,b\n2,.7,a\n"]
)
def test_names_after_the_numbers_are_used(text, tmp_path):
    (tmp_path / "prior.csv").write_text(text)
    prior = cl.priors.read_weights(tmp_path / "prior.csv").matched(["a", "b", "c"], 3)
    assert prior.weights == pytest.approx([0.7, 0.2, 0.1])


def test_inputs_that_would_mislead_are_refused(tmp_path):
    with pytest.raises(ValueError, match="masked"):
        cl.select(np.ma.masked_less(LOSSES.to_numpy(), 0.5))
    for heading, read in (
        ("code_len", cl.priors.read_weights),
        ("weight", cl.priors.read_code_lengths),
    ):
        (tmp_path / "prior.csv").write_text(f"{heading}\n70\n20\n10\n")
        with pytest.raises(ValueError, match="is headed"):
            read(tmp_path / "prior.csv")


def test_a_samples_cgf_is_an_estimate_however_it_is_spelt():
    @cl.bound
    def plug_in(rho, models, n, delta):
        moment = models.empirical(lambda loss: jnp.e ** (models.empirical_risk - loss))
        return rho.mean(models.empirical_risk + jnp.log(moment)) + (rho.kl - jnp.log(delta)) / n

    assert cl.select(LOSSES, plug_in, posterior="erm").status == "estimate"
