"""Plots show the numbers that they are given, and figures are fit to submit."""

import io
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import chernoff_lab as cl
from chernoff_lab.coverage.bench import Bench

ROOT = Path(__file__).parent.parent
STUDIES = sorted(ROOT.glob("simulations/*.toml"))
CELLS = pd.DataFrame(
    [
        ("_a $x^$", 10, 0.1, 0.3, 0.2, 0.4, "refuted", 2.0),
        ("_a $x^$", 1000, 0.1, 0.0, 0.0, 0.01, "holds", 1.0),
        ("b", 1000, 0.1, 0.0, 0.0, 0.0, "holds", 0.25),
        ("b", 10, 0.1, 0.02, 0.01, 0.03, "holds", 4.0),
        ("c", 10, 0.1, None, None, None, "not applicable", None),
    ],
    columns=["bound", "n", "delta", "probability", "lower", "upper", "verdict", "slack"],
)


@pytest.fixture
def ax():
    return matplotlib.figure.Figure().add_subplot()


def points(ax, **wanted):
    lines = [x for x in ax.lines if all(getattr(x, f"get_{k}")() == v for k, v in wanted.items())]
    return [tuple(xy) for line in lines for xy in line.get_xydata() if np.isfinite(xy).all()]


def test_zero_failures_is_an_upper_limit_and_never_a_point(ax):
    assert cl.plots.failure(CELLS, ax, x="n") is ax
    assert points(ax, marker="o") == [(10, 0.3)]
    assert points(ax, marker="v") == [(1000, 0.01)]
    assert [x for x, _ in points(ax, gid="never")] == [1000]
    assert ax.collections[0].get_segments()[0].tolist() == [[10, 0.2], [10, 0.4]]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_names_are_not_read_as_mathematics_or_hidden(ax):
    cl.plots.failure(CELLS, ax, x="n").figure.savefig(io.BytesIO())
    assert [text.get_text().strip() for text in ax.get_legend().texts][:2] == ["_a $x^$", "b"]


def test_series_differ_without_colour(ax):
    frame = pd.concat([CELLS[:1].assign(bound=str(k)) for k in range(24)])
    lines = cl.plots.tightness(frame, ax).lines
    assert len({(line.get_marker(), str(line._dash_pattern)) for line in lines}) == 24


def test_tightness_is_relative_within_each_setting(ax):
    cl.plots.tightness(CELLS, ax, relative_to="b")
    assert points(ax, marker="o") == [(10, 0.5), (1000, 4)]
    assert {y for _, y in points(ax, label="b")} == {1}
    with pytest.raises(ValueError, match="relative_to must be one of"):
        cl.plots.tightness(CELLS, ax, relative_to="z")


def test_a_map_shades_the_ratio_and_marks_the_refuted(ax):
    cl.plots.failure_map(CELLS, ax, x="bound")
    np.testing.assert_allclose(ax.collections[0].get_array(), [[3, 0.2], [0.1, 0.01]])
    assert (points(ax, marker="X"), points(ax, marker="v")) == ([(0, 0)], [(0, 1)])
    with pytest.raises(ValueError, match="one row for each"):
        cl.plots.failure_map(CELLS, ax, x="delta")


def test_the_labs_own_tables_plot_as_they_are(ax):
    law = cl.laws.Gaussian(0, 1)
    estimates = cl.proof.estimation_error(law, [20], levels=[0.02, 0.08], trials=20)
    np.testing.assert_allclose(
        points(cl.plots.rate(estimates, ax), label="true"), [(0.2, 0.02), (0.4, 0.08)]
    )
    world = cl.worlds.Independent(law)
    curve = cl.curve(cl.bounds.fixed_tilt(0.25), world, 100, [0.05, 0.5])
    drawn = points(cl.plots.failure(curve, ax.figure.add_subplot()), marker="o")
    assert drawn[0] == pytest.approx((0.05, 0.0071767458))
    with pytest.raises(ValueError, match="needs the column 'model'"):
        cl.plots.survival(curve, ax)


@pytest.mark.parametrize(("venue", "panels", "inches"), [("icml", 1, 3.25), ("neurips", 2, 5.5)])
def test_files_have_the_venues_width_and_embedded_truetype(venue, panels, inches):
    figure = cl.plots.Figure([cl.plots.Panel(cl.plots.failure, options={"x": "n"})] * panels)
    before = dict(matplotlib.rcParams)
    files = figure.render({"cells": CELLS}, ["pdf", "png"], venue)
    assert imread(io.BytesIO(files["png"])).shape[1] == round(300 * inches)
    assert b"/FontFile2" in files["pdf"]
    assert b"/Type3" not in files["pdf"]
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("file", STUDIES, ids=lambda file: file.stem)
def test_each_committed_figure_can_be_drawn_from_the_numbers_beside_it(file, ax):
    figures = cl.studies.read(file).figures
    assert figures
    for name, figure in figures.items():
        numbers = pd.read_csv(ROOT / "figures" / f"{name}.csv")
        assert b"/Type3" not in (ROOT / "figures" / f"{name}.pdf").read_bytes()
        assert not numbers.get("verdict", pd.Series()).eq("error").any()
        for (_, rows), panel in zip(numbers.groupby("panel"), figure.panels, strict=True):
            rows = rows.drop(columns="panel").dropna(axis=1, how="all")
            assert panel.plot(rows, ax.figure.add_subplot(), **panel.options).has_data()


def test_the_figures_command_draws_from_stored_results(run, monkeypatch):
    Path("simulations").mkdir()
    Path("simulations/wald.toml").write_text("""
        bounds = ["wald"]
        n = 40
        delta = [0.01, 0.05]
        worlds.coin.law = "Bernoulli(0.2)"
        figures.wald.panels = [{ plot = "failure", where.delta = 0.05 }]
    """)
    assert run("figures", "--no-run")[0] == 2
    assert run("figures")[0] == 0
    first = Path("figures/wald.pdf").read_bytes()
    for work in ("solve", "count"):
        monkeypatch.delattr(Bench, work)
    assert run("figures", "--out", "again")[0] == 0
    assert Path("again/wald.pdf").read_bytes() == first
    assert pd.read_csv("again/wald.csv").probability.tolist() == pytest.approx([0.0759144954])
