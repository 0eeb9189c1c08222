"""The only source of a refutation: an exact probability, or a count on fresh draws.

The k-th attempt of a call may err with probability 1e-6/(k(k + 1)), and those sum to 1e-6.
"""

import math

import numpy as np

from chernoff_lab.coverage.budget import Budget
from chernoff_lab.coverage.exact.enumeration import listing, most_datasets
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.measurement import Options
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.coverage.verify import measurement_for
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.search.signal import SIGNIFICANT, Signal, trials_for
from chernoff_lab.search.space import Space

ERROR = 1e-6
_EFFORT = 48
"""A confirmation may draw this many times the trials that a candidate gets."""


def affordable(signal: Signal, patience: int = 1) -> np.ndarray:
    """At which of its δ a candidate could be confirmed."""
    return signal.needed() <= patience * _EFFORT * signal.trials / 2


class Confirmer:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed, self.attempts = space, seed, 0

    def __call__(
        self, blueprint: Blueprint, exact: bool, patience: int = 1
    ) -> tuple[Judge, Report] | None:
        """The judge and its report, if the bound is refuted."""
        self.attempts += 1
        # A search's own draws have seeds of its choosing, almost surely none of these.
        seed = int(
            np.random.SeedSequence([self._seed, self.attempts], spawn_key=[1]).generate_state(1)[0]
        )
        for method in ("exact", "direct")[not exact : 2 - self._space.averaged]:
            try:
                judge = self._space.judge(blueprint)
                first = trials_for(judge) if method == "direct" else 1
                budget = Budget(patience * _EFFORT * first, deadline=math.inf, first_look=first)
                options = Options(method, budget, seed, 1 - ERROR, lambda *_: None)
                measurement = measurement_for([judge], options, self.attempts * (self.attempts + 1))
                measurement.run()
                (report,) = measurement.reports()
            except Unavailable:
                continue
            except ValueError:  # outside the assumptions, or beyond what float64 resolves
                return None
            refuted = report.verdict == "refuted"
            if refuted and method == "exact":
                refuted = report.limits[0] > judge.threshold * SIGNIFICANT
                if refuted and judge.bound.opaque:
                    refuted = _fails_again(judge, seed, measurement.error)
            return (judge, report) if refuted else None
        return None


def _fails_again(judge: Judge, seed: int, error: float) -> bool:
    """A black box may toss coins. So samples on which it failed are drawn, and must all fail again.

    Were its failure probability δ, that would happen with probability at most `error`.
    """
    total, datasets = listing(judge, most_datasets(judge, cheap=False))
    data, log_masses = datasets(np.arange(total))
    masses = np.exp(log_masses) * (judge.outcomes(data) == Outcome.VIOLATED)
    if masses.sum() < 1.01 * judge.delta:
        return False
    calls = math.ceil(math.log(error) / math.log(judge.delta / masses.sum()))
    rows = np.random.default_rng(seed).choice(total, calls, p=masses / masses.sum())
    return bool(np.all(judge.outcomes({k: x[rows] for k, x in data.items()}) == Outcome.VIOLATED))
