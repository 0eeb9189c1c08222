"""Worlds: models, a prior, and the joint distribution of their losses. A world knows the truth."""

from chernoff_lab.worlds.correlated import Correlated
from chernoff_lab.worlds.countable import Countable
from chernoff_lab.worlds.exchangeable import Exchangeable
from chernoff_lab.worlds.independent import Independent
from chernoff_lab.worlds.learning import FromLoss
from chernoff_lab.worlds.regression import LinearRegression
from chernoff_lab.worlds.table import LossTable
from chernoff_lab.worlds.world import World

__all__ = [
    "Correlated",
    "Countable",
    "Exchangeable",
    "FromLoss",
    "Independent",
    "LinearRegression",
    "LossTable",
    "World",
]
