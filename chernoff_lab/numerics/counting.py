"""Listing the outcomes of repeated draws, up to their order."""

import math

import numpy as np
from scipy import special


def multiset_count(size: int, kinds: int) -> float:
    """How many ways there are to draw `size` items of `kinds` kinds; ∞ if absurdly many."""
    if special.gammaln(size + kinds) - special.gammaln(size + 1) - special.gammaln(kinds) > 100:
        return math.inf
    return math.comb(size + kinds - 1, min(size, kinds - 1))


def multisets(size: int, kinds: int) -> np.ndarray:
    """Every non-decreasing sequence of `size` numbers below `kinds`, one in each row."""
    last, steps = np.zeros(1, int), []
    for _ in range(size):
        choices = kinds - last
        parent = np.repeat(np.arange(len(last)), choices)
        last = kinds - np.cumsum(choices)[parent] + np.arange(len(parent))
        steps.append((parent, last))
    rows, at = np.empty((len(last), size), np.int32), np.arange(len(last))
    for column in reversed(range(size)):
        parent, values = steps[column]
        rows[:, column], at = values[at], parent[at]
    return rows


def log_orderings(rows: np.ndarray) -> np.ndarray:
    """The logarithm of how many distinct sequences sort to each row."""
    total, run = np.zeros(len(rows)), np.ones(len(rows))
    for column in range(1, rows.shape[1]):
        run = np.where(rows[:, column] == rows[:, column - 1], run + 1, 1)
        total += np.log((column + 1) / run)
    return total


def partitions(n: int, kinds: int) -> np.ndarray:
    """Every way to share n draws among so many kinds, in lexicographic order."""
    return np.diff(multisets(kinds - 1, n + 1), prepend=0, append=n)


def multinomial(n: int, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every way to share n draws among the outcomes, and the log probability of each."""
    counts = partitions(n, len(probabilities))
    terms = special.xlogy(counts, probabilities) - special.gammaln(counts + 1)
    log_masses = terms.sum(1)
    # Normalising removes the rounding that the large factorials have in common.
    return counts, log_masses - special.logsumexp(log_masses)
