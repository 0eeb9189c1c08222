"""The only source of a refutation: an exact probability, or a count on fresh draws.

The k-th attempt of a call may err with probability 1e-6/(k(k + 1)), and those sum to 1e-6.
"""

import math

import numpy as np

from chernoff_lab.coverage.budget import Budget
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.measurement import Options
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.verify import measurement_for
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.search.signal import SIGNIFICANT, Signal, trials_for
from chernoff_lab.search.space import Space

ERROR = 1e-6
_EFFORT = 48
"""A confirmation may draw this many times the trials that a candidate gets."""


def affordable(signal: Signal) -> np.ndarray:
    """At which of its δ a candidate could be confirmed."""
    return signal.needed() <= _EFFORT * signal.trials / 2


class Confirmer:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed, self.attempts = space, seed, 0

    def __call__(self, blueprint: Blueprint, exact: bool) -> tuple[Judge, Report] | None:
        """The judge and its report, if the bound is refuted."""
        self.attempts += 1
        # A search's own draws have seeds of its choosing, almost surely none of these.
        seed = int(
            np.random.SeedSequence([self._seed, self.attempts], spawn_key=[1]).generate_state(1)[0]
        )
        for method in ("exact", "direct")[not exact : 2 - self._space.averaged]:
            try:
                judge = self._space.judge(blueprint)
                trials = _EFFORT * trials_for(judge) if method == "direct" else 1
                budget = Budget(trials, deadline=math.inf, first_look=max(trials // _EFFORT, 1))
                options = Options(method, budget, seed, 1 - ERROR, lambda *_: None)
                measurement = measurement_for([judge], options, self.attempts * (self.attempts + 1))
                measurement.run()
            except Unavailable:
                continue
            except ValueError:  # outside the assumptions, or beyond what float64 resolves
                return None
            (report,) = measurement.reports()
            enough = method == "direct" or report.limits[0] > judge.threshold * SIGNIFICANT
            return (judge, report) if report.verdict == "refuted" and enough else None
        return None
