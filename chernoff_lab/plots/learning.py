"""Plots of what is learned with a bound: posteriors, and curves of one's own choosing."""

from typing import Any

from matplotlib.axes import Axes

from chernoff_lab.plots.series import along, series, spacing, table_of
from chernoff_lab.plots.style import PLAIN, axes, legend, look, scale_for


def curves(results: Any, ax: Axes | None = None, *, x: str, y: str, by: str) -> Axes:
    """Column `y` against column `x`, with a curve for each value of `by`.

    Columns `lower` and `upper`, if there are any, are drawn as a band.
    """
    frame, ax = table_of(results, x, y, by), axes(ax)
    frame = along(ax, frame, x)
    for index, (label, rows) in enumerate(series(frame, [by], x)):
        style = look(index)
        ax.plot(rows[x], rows[y], label=label, markevery=spacing(len(rows)), **style)
        if {"lower", "upper"} <= set(rows):
            ax.fill_between(rows[x], rows.lower, rows.upper, color=style["color"], alpha=0.2, lw=0)
    ax.set_yscale(scale_for(frame[y].dropna()))
    ax.set_ylabel(y, **PLAIN)
    return legend(ax)


def posteriors(results: Any, ax: Axes | None = None, *, x: str = "model") -> Axes:
    """The `weight` that each `posterior` gives the models, which stand in order of column `x`."""
    ax = curves(results, ax, x=x, y="weight", by="posterior")
    ax.set(yscale="linear", ylim=(0, None))
    return ax
