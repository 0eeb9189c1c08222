"""How long a run goes on: a number of trials, or until it is decided, precise or out of time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.noise import MOST_TRIALS

DEFAULT_TRIALS = 100_000
DEFAULT_SECONDS = 120.0

Progress = Callable[[str, int, int | None], None]
"""Told the stage, the trials done in it, and how many there will be if that is known."""


@dataclass(frozen=True)
class Budget:
    trials: int
    precision: float | None = None
    deadline: float | None = None
    stated: bool = True
    """False if the number of trials is only the default."""
    first_look: int = 2048

    @classmethod
    def of(cls, trials: int | None, seconds: float | None, precision: float | None) -> "Budget":
        if precision is not None:
            rule = "a relative standard error in (0, 1), such as 0.05"
            precision = float(
                checks.require("precision", precision, lambda x: (x > 0) & (x < 1), rule)
            )
            # An event that never happens is never measured precisely.
            seconds = DEFAULT_SECONDS if seconds is None and trials is None else seconds
        stated = trials is not None
        if trials is None:
            trials = DEFAULT_TRIALS if seconds is None else MOST_TRIALS
        deadline = (
            None if seconds is None else time.monotonic() + checks.positive("seconds", seconds)
        )
        return cls(checks.whole("trials", trials, 1, MOST_TRIALS), precision, deadline, stated)

    def until_decided(self) -> "Budget":
        """This, but stopping at a verdict unless more was asked for."""
        if self.stated or self.sequential:
            return self
        return replace(self, deadline=math.inf, first_look=256)

    @property
    def sequential(self) -> bool:
        """Whether the run looks at its results before the end, and so must pay for that."""
        return self.precision is not None or self.deadline is not None

    @property
    def expired(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def met(self, estimate: Estimate, delta: float) -> bool:
        if self.precision is None:
            return estimate.undecided or estimate.verdict(delta) != "inconclusive"
        impossible = estimate.limits[1] == 0 or estimate.vacuous
        return impossible or (estimate.relative_error <= self.precision and not estimate.degenerate)


@dataclass
class Run:
    """Some draws and their tallies so far. They stay whole if `advance` is interrupted."""

    stage: str
    draws: Draws
    bench: Bench
    tallies: Sequence[Tally] = field(init=False)

    def __post_init__(self) -> None:
        self.tallies = [Tally()] * len(self.draws.judges)

    @property
    def trials(self) -> int:
        return self.tallies[0].trials

    def advance(self, budget: Budget, enough: Callable[[], bool], progress: Progress) -> None:
        """Counts on. Looks come at fixed numbers of trials, so only a deadline varies a result."""
        total = budget.trials if budget.trials < MOST_TRIALS else None
        progress(self.stage, self.trials, total)
        while self.trials < budget.trials:
            look = (
                max(self.trials * 3 // 2, budget.first_look) if budget.sequential else budget.trials
            )
            for more in self.bench.count(self.draws, self.trials, min(look, budget.trials)):
                self.tallies = [a + b for a, b in zip(self.tallies, more, strict=True)]
                progress(self.stage, self.trials, total)
                if budget.expired:
                    return
            if budget.sequential and enough():
                return
