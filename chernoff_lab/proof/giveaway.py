"""Where the proof of Theorem 8 loses the distance between δ and the true failure probability."""

from typing import Any

import numpy as np
import pandas as pd

from chernoff_lab.bounds import averaged_rate, pac_bayes_chernoff
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.verify import verify
from chernoff_lab.proof.check import Check
from chernoff_lab.proof.tails import moment
from chernoff_lab.worlds import World


def chain(moments: Check, stronger: Report, theorem: Report) -> pd.DataFrame:
    """The table of `giveaway`, from its three measurements."""
    table, delta = moments.table, theorem.delta
    markov = delta * (table.weight @ table[["moment", "lower", "upper"]]) / theorem.n
    rows = [
        ("the claim", delta, delta, delta, "stated"),
        ("Lemma 7 and the moment", *markov, " and ".join(table.method.unique())),
        ("Markov's inequality", stronger.probability, *stronger.interval, stronger.method),
        # The worst posterior attains Donsker and Varadhan's supremum, so that step is an equality.
        ("change of measure", stronger.probability, *stronger.interval, stronger.method),
        ("equation 10", theorem.probability, *theorem.interval, theorem.method),
    ]
    steps = pd.DataFrame(rows, columns=["step", "probability", "lower", "upper", "method"])
    with np.errstate(divide="ignore", invalid="ignore"):
        steps.insert(2, "factor", steps.probability.shift() / steps.probability)
    return steps


def giveaway(
    world: World, n: int, delta: float = 0.05, *, seed: int = 0, **options: Any
) -> pd.DataFrame:
    """How much each step of Theorem 8's proof gives away. Other options are those of `verify`.

    Each row has the failure probability that the proof would give if that step and those above it
    lost nothing, and the `factor` that the step loses. The last row is the true probability.
    """
    reports = [
        verify(b, world, n, delta, seed=seed, **options)
        for b in (averaged_rate, pac_bayes_chernoff)
    ]
    return chain(moment(world, n, models=8, seed=seed), *reports)
