"""Plots of results. Each takes a table and an Axes, returns the Axes, and never simulates."""

from chernoff_lab.plots.cells import failure, failure_map, tightness
from chernoff_lab.plots.figure import Figure, Panel
from chernoff_lab.plots.learning import curves, posteriors
from chernoff_lab.plots.proof import cgf, exponent, giveaway, rate, survival
from chernoff_lab.plots.style import venue

__all__ = [
    "Figure",
    "Panel",
    "cgf",
    "curves",
    "exponent",
    "failure",
    "failure_map",
    "giveaway",
    "posteriors",
    "rate",
    "survival",
    "tightness",
    "venue",
]
