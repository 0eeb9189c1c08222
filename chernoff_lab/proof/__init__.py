"""The steps in the proof of the PAC-Bayes-Chernoff bound, as checks on any world."""

from chernoff_lab.proof.check import Check
from chernoff_lab.proof.estimation import estimation_error
from chernoff_lab.proof.giveaway import giveaway
from chernoff_lab.proof.rates import dominates, equation_10, lemma_17
from chernoff_lab.proof.tails import lemma_7, moment, theorem_6

__all__ = [
    "Check",
    "dominates",
    "equation_10",
    "estimation_error",
    "giveaway",
    "lemma_7",
    "lemma_17",
    "moment",
    "theorem_6",
]
