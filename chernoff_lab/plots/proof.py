"""Plots of the tables in `cl.proof`."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from chernoff_lab.plots.series import along, draw_probabilities, explain_marks, series, table_of
from chernoff_lab.plots.style import GUIDE, PLAIN, axes, legend, look


def _estimates(results: Any, ax: Axes, quantity: str, swapped: bool) -> None:
    frame = table_of(results, "quantity", "at", "n", "truth", "mean", "lower", "upper")
    frame = frame[frame.quantity == quantity]
    order = slice(None, None, -1 if swapped else 1)
    band = ax.fill_betweenx if swapped else ax.fill_between
    truth = frame.drop_duplicates("at").sort_values("at")
    ax.plot(*(truth["at"], truth.truth)[order], color="black", label="true", zorder=3)
    for index, (label, rows) in enumerate(series(frame, ["n"], "at")):
        style = look(index, markers=False) | {"linestyle": look(index + 1)["linestyle"]}
        band(rows["at"], rows.lower, rows.upper, color=style["color"], alpha=0.22, linewidth=0)
        ax.plot(*(rows["at"], rows["mean"])[order], label=label, **style)
    ax.margins(x=0)


def cgf(results: Any, ax: Axes | None = None) -> Axes:
    """The true CGF, and the mean and band of the empirical one, from `proof.estimation_error`."""
    _estimates(results, ax := axes(ax), "cgf", swapped=False)
    ax.set(xlabel=r"tilt $\lambda$", ylabel=r"CGF $\Lambda(\lambda)$")
    return legend(ax)


def rate(results: Any, ax: Axes | None = None) -> Axes:
    """The same for the Cramér transform: the inverse rate, with its axes exchanged."""
    _estimates(results, ax := axes(ax), "inverse_rate", swapped=True)
    ax.set(xlabel="gap $a$", ylabel=r"Cramér transform $\Lambda^*(a)$")
    return legend(ax)


def _by_model(frame: pd.DataFrame) -> list[str]:
    return [name for name in ("law", "model", "n") if name in frame]


def survival(results: Any, ax: Axes | None = None) -> Axes:
    """P(nΛ*(g) ≥ c) against e^−c, from `proof.lemma_7`. A column `law` names the curves."""
    frame, ax = table_of(results, "model", "c", "probability", "lower", "upper"), axes(ax)
    ax.set(yscale="log", xlabel="$c$", ylabel=r"$P(n\Lambda^*(g) \geq c)$")
    for index, (label, rows) in enumerate(series(frame, _by_model(frame), "c")):
        draw_probabilities(ax, rows.c, rows, label, look(index))
    ends = np.array([frame.c.min(), frame.c.max()])
    ax.plot(ends, np.exp(-ends), label="Lemma 7: exp(−c)", **GUIDE)
    explain_marks(ax)
    return legend(ax)


def exponent(results: Any, ax: Axes | None = None) -> Axes:
    """The true exponent over Chernoff's as n grows, from `proof.theorem_6`."""
    frame, ax = table_of(results, "model", "n", "exponent_ratio"), axes(ax)
    for index, (label, rows) in enumerate(series(along(ax, frame, "n"), _by_model(frame), "n")):
        ax.plot(rows.n, rows.exponent_ratio, label=label, **look(index))
    ax.axhline(1, label="Theorem 6", **GUIDE)
    ax.set_ylabel(r"$-\ln P(g \geq a)\ /\ n\Lambda^*(a)$")
    return legend(ax)


def giveaway(results: Any, ax: Axes | None = None) -> Axes:
    """From δ down to the true failure probability, a step at a time, from `proof.giveaway`."""
    frame = table_of(results, "step", "probability", "factor", "lower", "upper")
    ax, colour = axes(ax), look(0)["color"]
    steps, seen = np.arange(len(frame)), frame.probability.to_numpy() > 0
    reached = np.where(seen, frame.probability, frame.upper)
    reached = np.where(reached > 0, reached, np.nan)
    ax.set_xscale("log")
    ax.barh(steps[1:], -np.diff(reached), 0.5, reached[1:], color=colour, alpha=0.3)
    ax.hlines(steps[seen], frame.lower[seen], frame.upper[seen], colour)
    ax.plot(reached[seen], steps[seen], "o", color=colour)
    ax.plot(reached[~seen], steps[~seen], "<", color=colour, markerfacecolor="white")
    for step, factor in zip(steps[1:], frame.factor.iloc[1:], strict=True):
        lost = f"÷ {factor:,.{int(factor < 10)}f}" if seen[step] else "no failure seen"
        place = ax.get_yaxis_transform()
        ax.text(1.02, step, lost, transform=place, va="center", size="small", **PLAIN)
    ax.set_yticks(steps, [textwrap.fill(step, 13) for step in frame.step], **PLAIN)
    ax.set(ylim=(len(frame) - 0.5, -0.5), xlabel="failure probability")
    ax.use_sticky_edges = False
    return ax
