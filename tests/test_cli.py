import json
import subprocess
import sys

import numpy as np
import pytest

import chernoff_lab as cl


def test_help_does_not_load_jax():
    code = "import sys, chernoff_lab.cli; assert not {'jax', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [
        (["fixed_tilt(0.25)", "--law", "gaussian(0, 1)", "-n", "100"], 0, "holds"),
        (["wald", "--law", "Bernoulli(1/5)", "-n", "40"], 1, "refuted"),
        (
            ["no-complexity", "--law", "Bernoulli(0.5)", "--models", "100", "-n", "1e2"],
            1,
            "refuted",
        ),
        (
            ["wald", "--law", "Bernoulli(0.2)", "-n", "40", "--method", "direct", "--trials", "9"],
            3,
            "inconclusive",
        ),
    ],
)
def test_exit_status_follows_the_verdict(run, arguments, status, verdict):
    code, out, _ = run("verify", *arguments, "--json")
    assert (code, json.loads(out)["verdict"]) == (status, verdict)


def test_a_users_bound_on_a_loss_file(run, tmp_path):
    (tmp_path / "losses.csv").write_text("a;b\n0;1\n1,5;0\n1;1\n")
    (tmp_path / "mine.py").write_text(
        "import chernoff_lab as cl\n"
        "@cl.bound(posterior='prior')\n"
        "def naive(rho, models, n, delta, c=0.0):\n"
        "    return rho.mean(models.empirical_risk) + c * delta\n"
    )
    options = "--losses", "losses.csv", "-n", "1", "--prior", "1,0"
    code, out, _ = run("verify", "mine.py:naive", *options, "--replay", "3")
    assert code == 1
    assert "0.3333333333" in out
    assert "trial 3" in out
    assert run("verify", "mine.py:naive(c=100)", *options)[0] == 0


def test_rate_of_a_file(run, tmp_path):
    (tmp_path / "losses.csv").write_text("[bold]x,y\n0,2\n1,2\n")
    code, out, _ = run(
        "rate", "losses.csv", "--tilt", "2", "--gap", "0.2", "--level", "9", "--json"
    )
    first, second = json.loads(out)["models"]
    assert code == 0
    assert [first[key] for key in ("cgf(2)", "rate(0.2)", "inverse_rate(9)")] == pytest.approx(
        [np.log(np.cosh(1)), cl.binary_kl(0.3, 0.5), 0.5]
    )
    assert second["rate(0.2)"] is None
    assert "[bold]x" in run("rate", "losses.csv")[1]


def test_list_gives_assumptions_and_sources(run):
    listing = json.loads(run("list", "--json")[1])
    assert (len(listing["bounds"]), len(listing["controls"])) == (40, 12)
    assert all(
        entry["assumes"] and entry["source"] for entry in listing["bounds"] + listing["controls"]
    )
    assert "Theorem 8" in run("list")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seeger", "--law", "Bernoulli(0.5)", "--delta", "2"], "delta must be"),
        (["seeger", "--law", "Exponential(1)"], "needs losses in [0, 1]"),
        (["seger", "--law", "Bernoulli(0.5)"], "Did you mean seeger"),
        (["seeger", "--law", "Pareto(0.9)"], "no mean"),
        (["seeger", "--law", "Gamma"], "shape"),
        (["seeger", "--law", "__import__('os').getcwd()"], "Cannot read"),
        (["seeger", "--law", "Bernoulli(p)"], "must be numbers"),
        (["seeger", "--law", "Bernoulli(0.5)", "--models", "1000000000"], "--models"),
        (["seeger", "--law", "Bernoulli([0.1, 0.2])", "--prior", "1,1"], "sum to 1"),
        (["seeger", "--losses", "absent.csv"], "absent.csv"),
        (["seeger"], "--law"),
        (["absent.py:mine", "--law", "Bernoulli(0.5)"], "no file"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, arguments, message):
    code, out, error = run("verify", *arguments, "-n", "10")
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error


def test_the_audit_comes_out_as_the_theory_says():
    done = subprocess.run(
        [sys.executable, "-m", "chernoff_lab", "audit", "--json"], capture_output=True
    )
    audit = json.loads(done.stdout)
    assert (done.returncode, audit["passed"]) == (0, True)
    assert len({row["result"] for row in audit["results"]}) == 16
    assert {row["verdict"] for row in audit["controls"]} == {"refuted"}
