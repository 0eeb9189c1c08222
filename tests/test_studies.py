"""Studies: their files, what is stored and redone, other devices and machines, and exports."""

import csv
import dataclasses
import html.parser
import io
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import chernoff_lab as cl
from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.studies import Study, forecast, grid, load, page, read, to_csv, to_latex, vary
from chernoff_lab.studies.keys import digest
from chernoff_lab.studies.ledger import Ledger
from chernoff_lab.studies.store import Store

COUNTS = ["verdict", "trials", "violations", "first_violation", "slack"]
GAUSSIANS = cl.worlds.Independent(cl.laws.Gaussian(0, [0.9, 1.0]))
TILTS = {"a": cl.bounds.fixed_tilt(0.25), "b": cl.bounds.fixed_tilt(0.1)}
MINE = """
import jax.numpy as jnp
import chernoff_lab as cl
WIDTH = 1.0

@cl.bound(posterior="prior")
def mine(rho, models, n, delta):
    return rho.mean(models.empirical_risk) + WIDTH * jnp.sqrt(jnp.log(1 / delta) / n)

@cl.bound
def broken(rho, models, n, delta):
    return 1 / 0
"""
LONG = """
bounds = ["fixed_tilt(0.25)", "fixed_tilt(0.1)"]
n = 100
method = "direct"
trials = 3e7
worlds.w.law = "Gaussian(0, [0.9, 1])"
"""
study_files = page.study_files


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    """Drawing takes longer than most of these studies, so only the page's tests do it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(page, "study_files", lambda *_: {})


@pytest.fixture
def work(monkeypatch):
    """All the work that is really done: (bound, n, start, stop), or (bound, n, kind)."""
    done, count, aim, solve = [], Bench.count, Bench.aim, Bench.solve

    def note(judges, *what):
        done.extend((str(judge.bound), judge.n, *what) for judge in judges)

    monkeypatch.setattr(Bench, "count", lambda b, d, *x: note(d.judges, *x) or count(b, d, *x))
    monkeypatch.setattr(Bench, "aim", lambda b, j, x: note(j, "aim") or aim(b, j, x))
    monkeypatch.setattr(
        Bench, "solve", lambda b, f, j, *x: note([j], "solve") or solve(b, f, j, *x)
    )
    return done


def written(text, name="study.toml"):
    Path(name).write_text(text, "utf-8")
    return name


def same_counts(one, other):
    assert one.frame.violations.any()
    pd.testing.assert_frame_equal(one.frame[COUNTS], other.frame[COUNTS], check_exact=True)
    np.testing.assert_allclose(one.frame.probability, other.frame.probability, 1e-12)


def test_a_grid_from_a_file_matches_the_normal_tail():
    text = """
        bounds = ["fixed_tilt(0.25)", "seeger"]
        n = [50, 100]
        delta = "geomspace(0.01, 0.1, 2)"
        [worlds.normal]
        law = "Gaussian(0, {sd} / 2)"
        vary.sd = [2, 4]
    """
    frame = read(written(text)).run().frame
    assert list(frame)[:5] == ["bound", "world", "sd", "n", "delta"]
    rows, sd = frame[:8], frame.sd[:8] / 2
    gap = np.log(1 / rows.delta) / (0.25 * rows.n) + 0.25 * sd**2 / 2
    np.testing.assert_allclose(rows.probability, stats.norm.sf(gap * rows.n**0.5 / sd), 1e-7)
    assert frame.verdict.tolist() == ["holds"] * 8 + ["not applicable"] * 8
    pd.testing.assert_frame_equal(load("study-results").frame, frame)


def test_limits_are_corrected_for_the_cells_that_the_study_has_now():
    for sizes in ([100], [100, 200, 300]):
        study = Study(grid(TILTS, GAUSSIANS, sizes), method="direct", trials=5000)
        row = study.run("out").frame.iloc[0]
        level = 1 - 0.001 / (2 * len(sizes))
        interval = stats.binomtest(row.violations, 5000).proportion_ci(level)
        assert (row.lower, row.upper) == pytest.approx(interval, rel=1e-8)
    alone = cl.verify(TILTS["a"], GAUSSIANS, 100, trials=5000, method="direct")
    assert row.violations == alone.violations > 0


def test_two_hundred_cells_compile_no_more_than_one(compiled):
    def compilations(shapes, n, delta):
        worlds = vary(lambda k: cl.worlds.Independent(cl.laws.Gamma(k, [1, 2, 3])), k=shapes)
        compiled.clear()
        cells = grid(cl.bounds.fixed_tilt(0.2), worlds, n, delta)
        assert Study(cells, method="direct", trials=100).run("out").frame.trials.eq(100).all()
        return len(compiled)

    assert compilations([2.0], 50, 0.05) > 0
    assert compilations([3.0, 4, 5, 6, 7], range(60, 70), [0.01, 0.02, 0.03, 0.04]) == 0


def test_programs_are_dropped_only_when_mappings_run_out(monkeypatch):
    cleared, study = [], Study(grid(TILTS, GAUSSIANS, [50, 100]), method="direct", trials=100)
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    for limit, times in ((10**6, 0), (10, 2 * (sys.platform == "linux"))):
        monkeypatch.setattr("chernoff_lab.numerics.programs._MOST_MAPPINGS", limit)
        study.run("out")
        assert len(cleared) == times


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ((TILTS, GAUSSIANS, 0), "n must be"),
        ((TILTS, GAUSSIANS, 10, [0.1, 2]), "delta must be"),
        ((TILTS, GAUSSIANS.law, 10), "not a world"),
        (("seeger", GAUSSIANS, 10), "not a bound"),
        ((TILTS, GAUSSIANS, 10, 0.1, "best"), "posterior must be"),
    ],
)
def test_a_grid_is_checked_before_it_runs(setting, message):
    with pytest.raises(ValueError, match=message):
        grid(*setting)


def test_a_cell_that_raises_is_recorded_and_the_rest_go_on(run):
    written(MINE, "mine.py")
    text = """
        bounds = ["mine.py:broken", "fixed_tilt(0.25)", "mine.py:mine"]
        posteriors = ["point-mass", "prior"]
        n = 100
        method = "exact"
        worlds.w.law = "Gaussian(0, [0.1, 0.2])"
    """
    status, out, _ = run("run", written(text), "--json")
    cells = json.loads(out)["cells"]
    # Only point masses can be solved exactly, and the rest of their group raises as it runs.
    assert [cell["verdict"] for cell in cells] == ["error"] * 2 + ["holds", "error"] * 2
    assert "ZeroDivisionError" in cells[0]["notes"]
    assert status == 3


def test_every_mistake_is_given_with_its_place(run):
    text = """
        bounds = ["seger", "fixed_tilt", "absent.py:mine"]
        n = [100, 0]
        delta = [0.05, 0.05]
        trails = 10
        method = "fast"
        [worlds."a coin"]
        law = "Bernoulli(1.5)"
        [worlds.b]
        law = "Bernoulli({q})"
        [worlds.c]
        losses = "absent.csv"
        seed = 3
        [figures."../up"]
        panels = [{ plot = "falure", table = "none" }]
    """
    status, out, error = run("run", written(text))
    found = dict(line.strip().split(": ", 1) for line in error.splitlines()[1:])
    expected = {
        "bounds (item 1)": "Did you mean seeger",
        "bounds (item 2)": "needs tilt",
        "bounds (item 3)": "no file",
        "n (item 2)": "got 0",
        "delta": "twice",
        "trails": "Did you mean trials",
        "method": "'fast'",
        'worlds."a coin"': "1.5",
        "worlds.b": "vary",
        "worlds.c.seed": "above the first",
        'figures."../up"': "letters",
        'figures."../up".panels (item 1).plot': "Did you mean failure",
        'figures."../up".panels (item 1).table': "cells",
    }
    assert (status, out, set(found)) == (2, "", set(expected))
    assert all(expected[place] in found[place] for place in expected)
    assert not Path("study-results").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG.encode("utf-16"), "Save it as UTF-8"),
        (LONG.replace('"direct"', "“direct”").encode(), "line 4"),
        (b"", "worlds: There is none"),
        (LONG.replace("n = 100", 'n = "linspace(1, 1e6, 1e6)"').encode(), "at most 100,000"),
    ],
)
def test_unusable_files_name_the_cause(content, message):
    Path("study.toml").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read("study.toml")


def test_a_file_saved_on_windows_reads_the_same():
    Path("study.toml").write_bytes(LONG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read("study.toml").source == LONG


def test_only_new_work_is_done(work):
    def study(bounds, n, trials):
        work.clear()
        return Study(grid(bounds, GAUSSIANS, n), method="direct", trials=trials)

    a, b = map(str, TILTS.values())
    study({"a": TILTS["a"]}, 100, 3000).run("out")
    study({"renamed": TILTS["a"]}, 100, 3000).run("out")
    assert work == []
    grown = study(TILTS, [100, 30], 5000).run("out")
    assert work == [
        (b, 100, 0, 3000),
        *((name, 100, 3000, 5000) for name in (a, b)),
        *((name, 30, 0, 5000) for name in (a, b)),
    ]
    same_counts(grown, study(TILTS, [100, 30], 5000).run("fresh"))
    same_counts(study(TILTS, 100, 4000).run("out"), study(TILTS, 100, 4000).run("fewer"))


def test_tilted_runs_are_stored_with_their_proposals(work):
    study = Study(grid(TILTS["a"], GAUSSIANS, 100, 1e-6), method="tilted", trials=2000)
    first = study.run("out")
    alone = cl.verify(TILTS["a"], GAUSSIANS, 100, 1e-6, 2000, method="tilted")
    assert first.frame.probability[0] == pytest.approx(alone.probability, rel=1e-12)
    work.clear()
    longer = dataclasses.replace(study, trials=3000).run("out")
    assert work == [("fixed_tilt(tilt=0.25)", 100, 2000, 3000)]
    same_counts(longer, dataclasses.replace(study, trials=3000).run("fresh"))


def test_every_kind_of_claim_is_stored_and_gives_what_verify_gives(work):
    @cl.black_box(assumes=cl.assume.unit_interval)
    def box(losses, delta):
        return float(losses.mean()) + 0.1 / int(losses[0] + losses[1])

    @cl.bound(kind="expectation", posterior="erm")
    def optimistic(rho, models, n, delta):
        return rho.mean(models.empirical_risk)

    coin = cl.worlds.Independent(cl.laws.Bernoulli(0.3))
    cells = grid([TILTS["a"].restated(kind="anytime"), TILTS["a"], optimistic], GAUSSIANS, 100, 0.3)
    cells += grid(box, coin, 30)
    study = Study(cells, method="direct", trials=1000)
    first = study.run("out").frame
    work.clear()
    again = study.run("out").frame
    assert work == []
    pd.testing.assert_frame_equal(first, again)
    assert "ZeroDivisionError" in again.notes[3]
    for cell, (_, row) in zip(cells, again.iterrows(), strict=True):
        setting = cell.bound, cell.world, row.n, row.delta, 1000
        alone = cl.verify(*setting, method="direct", confidence=1 - 0.001 / 4)
        assert (row.verdict, row.violations) == (alone.verdict, alone.violations)
        assert (row.lower, row.upper) == pytest.approx(alone.interval)
    assert "mean $" in to_latex(again)


def test_an_edit_invalidates_only_what_depends_on_it(work):
    def redone():
        work.clear()
        return read("study.toml").run().frame, sorted(each[:2] for each in work)

    written(MINE, "mine.py")
    written("a,b\n0,1\n1,1\n0,0\n", "losses.csv")
    written("""
        bounds = ["mine.py:mine", "no_complexity"]
        method = "direct"
        trials = 500
        worlds.table = { losses = "losses.csv", n = 10 }
        worlds.coins = { law = "Bernoulli([0.3, 0.6])", n = 20 }
    """)
    before, _ = redone()
    written("# A comment changes nothing.\n" + MINE, "mine.py")
    assert redone()[1] == []
    written(MINE.replace("WIDTH = 1.0", "WIDTH = 0.01"), "mine.py")
    after, done = redone()
    assert done == [("mine", 10), ("mine", 20)]
    assert (before.verdict[0], after.verdict[0]) == ("holds", "refuted")
    written("a,b\n0,1\n1,1\n1,0\n", "losses.csv")
    assert redone()[1] == [("mine", 10), ("no_complexity", 10)]


def test_keys_follow_code_through_helpers_classes_and_closures():
    source = """
import numpy as np
DATA = np.arange(2000.0)
class Scale:
    def of(self, x): return 2 * x
def helper(x): return helper(x - 1) if x else Scale().of(DATA[1500]) + 3
def outer(k):
    return lambda x: [helper(x) + k for _ in {"a", "b"}]
result = outer(5)
"""

    def key(text):
        exec(text, names := {"__name__": "mine"})
        return digest(names["result"])

    edits = [("2 * x", "4 * x"), ("+ 3", "- 3"), ("(5)", "(6)"), ("2000.0", "1.0, 2001.0")]
    assert key(source) == key("\n# moved\n" + source)
    assert len({key(source), *(key(source.replace(*edit)) for edit in edits)}) == 5
    assert digest(lock := threading.Lock()) != digest(lock)


class Thirds(Bench):
    """Trial k fails if 3 divides it, and the bench breaks down after so many stretches."""

    def __init__(self, step, lasts):
        self.step, self.lasts = step, lasts

    def count(self, draws, start, stop):
        for first in range(start, stop, self.step):
            if (lasts := self.lasts) == 0:
                raise KeyboardInterrupt
            self.lasts, trials = lasts - 1, range(first, min(first + self.step, stop))
            yield [Tally(len(trials), sum(k % 3 == 0 for k in trials))] * len(draws.judges)


@dataclasses.dataclass(frozen=True)
class Named:
    identity: str


RUNS = st.tuples(st.sets(st.sampled_from("abc"), min_size=1), *[st.integers(1, 40)] * 3)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(runs=st.lists(RUNS, min_size=1, max_size=5))
def test_any_history_of_broken_runs_counts_each_trial_once(tmp_path_factory, runs):
    store = Store(tmp_path_factory.mktemp("ledger"), create=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("chernoff_lab.studies.ledger._SAVE_SECONDS", 0)
        for names, stop, step, lasts in [*runs, ("abc", 30, 7, 99)]:
            ledger = Ledger(store, Thirds(step, lasts // 4), "", lambda *_: None)
            try:
                (tallies,) = ledger.count(Draws([*map(Named, sorted(names))], 0), 0, stop)
            except KeyboardInterrupt:
                assert names != "abc"
                continue
            assert tallies == [Tally(stop, -(-stop // 3))] * len(names)


def started():
    # A suite that is run in the background passes on its deafness to Ctrl-C.
    code = "import signal as s; s.signal(s.SIGINT, s.default_int_handler);"
    code += "from chernoff_lab.cli import main; main()"
    command = [sys.executable, "-c", code, "run", "study.toml"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def saved():
    try:
        with closing(
            sqlite3.connect("file:study-results/results.sqlite?mode=rw", uri=True)
        ) as base:
            return base.execute("SELECT max(stop) FROM tallies").fetchone()[0] or 0
    except sqlite3.OperationalError:
        return 0


def wait_for_more(than):
    deadline = time.monotonic() + 120
    while saved() <= than:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    file = tmp_path_factory.mktemp("unbroken") / "study.toml"
    return read(written(LONG, file)).run()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_kills_and_rival_runs_end_with_the_counts_of_an_unbroken_run(unbroken):
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 3)):
        written(LONG.replace("3e7", "1e12"))
        before = saved()
        process = started()
        try:
            wait_for_more(before)
        finally:
            process.send_signal(stop)
        process.communicate()
        assert process.returncode == status
    with pytest.raises(ValueError, match="No run has finished"):
        load("study-results")
    written(LONG)
    rivals = [started(), started()]
    assert [(rival.communicate()[1], rival.returncode) for rival in rivals] == [(b"", 0)] * 2
    same_counts(load("study-results"), unbroken)
    assert pd.read_csv("study-results/results.csv").violations.tolist() == list(
        unbroken.frame.violations
    )


def test_a_full_disk_stops_the_run_and_loses_nothing(monkeypatch):
    study = Study(grid(TILTS, GAUSSIANS, range(100, 112)), method="direct", trials=1000)
    connect = sqlite3.connect

    def cramped(*arguments):
        database = connect(*arguments)
        database.execute("PRAGMA max_page_count = 10")  # SQLite's own error for a full disk
        return database

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="disk is full"):
        patch.setattr(sqlite3, "connect", cramped)
        study.run("out")
    assert set(forecast(study, "out").frame.state) == {"stored", "to run"}
    same_counts(study.run("out"), study.run("fresh"))


def test_two_devices_give_the_counts_of_one():
    np.save("losses.npy", np.random.default_rng(0).exponential(size=(200, 2)))
    written("""
        bounds = ["fixed_tilt(0.5)"]
        n = 20
        delta = [0.3, 1e-4]
        trials = 20_001
        worlds.table.losses = "losses.npy"
    """)
    code = (
        "import jax, chernoff_lab as cl; from chernoff_lab.worlds import drawing;"
        "cl.studies.read('study.toml').run('two');"
        "law = cl.laws.Empirical([[0, 1], [1, 2]]); import numpy as np;"
        "sampler = cl.worlds.Independent(law).sampler(3, drawing.Depth.SUMS, 0);"
        "print([(len(k), x['empirical_risk'].device.id) for k, x in sampler.blocks(np.arange(9))])"
    )
    devices = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", code], env=devices, capture_output=True, text=True)
    assert done.stdout == "[(5, 0), (4, 1)]\n", done.stderr
    one = read("study.toml").run("one")
    assert one.frame.method.tolist() == ["direct", "tilted"]
    same_counts(load("two"), one)


def test_a_cluster_that_loses_a_worker_gives_the_counts_of_one_process(unbroken, work):
    from distributed import LocalCluster

    written(MINE.replace("WIDTH = 1.0", "from sibling_of_mine import WIDTH"), "mine.py")
    written("WIDTH = 1 / 3", "sibling_of_mine.py")
    written("0.1,1\n1,1.5\n0.2,0\n" * 50, "losses.csv")
    small = 'bounds = ["mine.py:mine"]\nn = 9\ndelta = 0.3\nworlds.w.losses = "losses.csv"'
    small += '\nmethod = "direct"'
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        killed = []

        def kill(stage, done, total):
            if stage == "counting" and done < total and not killed:
                killed.append(next(iter(cluster.workers.values())).pid)
                os.kill(killed[0], signal.SIGKILL)

        address = cluster.scheduler_address
        many = read(written(LONG)).run(scheduler=address, progress=kill)
        study = read(written(small, "small.toml"))
        Path("sibling_of_mine.py").unlink()
        remote = study.run("remote", scheduler=address)
    assert (len(killed), work) == (1, [])
    same_counts(many, unbroken)
    same_counts(remote, study.run("local"))


def test_a_dry_run_lists_the_cells_and_stores_nothing(run):
    def dry(trials):
        written(LONG.replace("3e7", trials).replace('"fixed_tilt(0.1)"', '"seeger"'))
        return json.loads(run("run", "study.toml", "--dry-run", "--json")[1])

    short, long = dry("1e9"), dry("1e12")
    assert [cell["state"] for cell in long["cells"]] == ["to run", "not applicable"]
    assert 30 < long["seconds"] / short["seconds"] < 30_000
    assert os.listdir() == ["study.toml"]


def test_results_of_format_1_still_open():
    shutil.copytree(Path(__file__).parent / "stored" / "format-1", "old")
    results = load("old")
    assert (results.about["format"], results.about["seed"]) == (1, 7)
    assert {"chernoff_lab", "jax", "device"} <= set(results.about)
    assert results.frame.verdict.tolist() == ["refuted", "holds", "not applicable", "holds"]
    assert results.frame.probability[0] == pytest.approx(0.0759144954)
    with closing(sqlite3.connect("old/results.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="Upgrade"):
        load("old")


def test_other_peoples_files_are_not_overwritten():
    written("mine", "index.html")
    with pytest.raises(ValueError, match="another folder"):
        Study(grid(TILTS, GAUSSIANS, 100)).run(".")


def test_the_page_is_whole_and_names_stay_text(monkeypatch):
    monkeypatch.setattr(page, "study_files", study_files)
    name = r'=1+1 <script>"&</script> $\frac$ 5%_'
    cells = grid({name: TILTS["a"]}, {name: GAUSSIANS}, [50, 100])
    results = Study(cells, title=name, method="direct", trials=3000).run("out")
    tags, texts = [], []

    class Reader(html.parser.HTMLParser):
        handle_data = texts.append

        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    Reader().feed(Path("out/index.html").read_text("utf-8"))
    links = [x[key] for _, x in tags for key in ("src", "href") if key in x]
    assert results.about["problems"] == []
    assert {"img", "table"} <= dict(tags).keys() - {"script"} == dict(tags).keys()
    assert all(link.startswith("data:") for link in links)
    assert texts.count(name) == 6
    assert pd.read_csv("out/results.csv").bound[0] == "'" + name
    latex = Path("out/results.tex").read_text("utf-8")
    assert r"\&\textless{}/script\textgreater{} \$\textbackslash{}frac\$ 5\%\_ &" in latex


NAMES = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], include_characters="\t\r\n"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(NAMES | st.sampled_from(["007", "1/2", "TRUE", "Mar-1", "@SUM(A1)", "a\r=1", "-"]))
def test_any_name_survives_the_exports_as_text(name):
    frame = pd.DataFrame({"bound": [name], "delta": 1e-5, "verdict": "holds", "slack": -0.5})
    _, (cell, _, _, slack) = csv.reader(io.StringIO(to_csv(frame).decode("utf-8-sig"), newline=""))
    assert (cell in (name, "'" + name), slack) == (True, "-0.5")
    assert not re.match(r"[-=+@\s\d]|TRUE$|Mar-", cell)
    row = re.sub(r"\\[&%${}]", "", to_latex(frame).splitlines()[4])
    assert (row.count("&"), row.count("%"), row.count("$") % 2) == (5, 0, 0)
    assert row.count("{") == row.count("}")
    assert r"$1 \times 10^{-5}$" in row
