"""The three kinds of work in a measurement: solving at one go, aiming a tilt, and counting."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from chernoff_lab.coverage.counter import Counter
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.replay import Trial
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.coverage.tilted import Aim, tilted_counter
from chernoff_lab.coverage.workers import in_order
from chernoff_lab.worlds.tilting import Proposal


@dataclass(frozen=True, eq=False)
class Draws:
    """A stream of trials, and who judges them. Nothing is set up until some are counted."""

    judges: Sequence[Judge]
    seed: int
    unscreened: int = 0
    proposal: Proposal | None = None

    @functools.cached_property
    def counter(self) -> Counter:
        if self.proposal is not None:
            return tilted_counter(self.judges, self.seed, self.proposal)
        return Counter(self.judges[0].sampler(self.seed), self.judges, self.unscreened)

    def replay(self, judge: Judge, number: int) -> Trial:
        return self.counter.replay(judge, number)


class Bench:
    """Does the work here and now. A study's benches remember it, or send it to a cluster."""

    def solve(self, work: Callable[..., Estimate], judge: Judge, *arguments: Any) -> Estimate:
        """Work that comes whole, as an exact sum does. Raises `Unavailable` if out of reach."""
        return work(judge, *arguments)

    def aim(self, judges: Sequence[Judge], seed: int) -> tuple[Proposal, list[float]]:
        """A proposal, and each judge's limit on a violation's weight. Or raises `Unavailable`."""
        aim = Aim(judges, seed)
        return aim.proposal, [aim.heaviest[judge] for judge in judges]

    def count(self, draws: Draws, start: int, stop: int) -> Iterator[list[Tally]]:
        """Each judge's tally of one stretch of trials after another, from `start` to `stop`."""
        return in_order(draws.counter.count, start, stop, draws.counter.unit)
