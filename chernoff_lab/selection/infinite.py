"""The search of an infinite class. A score is at least its penalty, and penalties only rise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.numerics import checks
from chernoff_lab.worlds.priors import InfinitePrior, Prior, penalty


class Search(NamedTuple):
    n: int
    prior: Prior
    empirical_risks: np.ndarray
    within: float
    """No model that was left out scores more than this below the best one."""


def search(
    losses: Callable[[int], Any], prior: InfinitePrior, delta: float, eta: float, most: int
) -> Search:
    """Examines models 0, 1, 2, … until no later one can score `eta` less, or `most` are seen."""
    risks: list[float] = []
    best, n = math.inf, 0
    for j, log_weight in enumerate(prior):
        if j and (best - penalty(log_weight, n, delta) <= eta or j == most):
            break
        try:
            own = checks.unit(f"For occam, every loss of model {j}", losses(j))
        except ValueError as error:
            raise AssumptionError(error) from error
        n = n or own.size
        if own.shape != (n,) or not n:
            raise ValueError(
                f"losses({j}) has shape {own.shape}. It must give one loss for each example, on "
                f"the same {n or 'one or more'} examples for every model."
            )
        risks.append(own.mean())
        best = min(best, risks[-1] + penalty(log_weight, n, delta))
    within = max(float(best - penalty(log_weight, n, delta)), 0.0)
    return Search(n, prior.first(len(risks)), np.array(risks), within)
