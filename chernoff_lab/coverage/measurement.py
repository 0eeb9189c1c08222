"""Chooses and runs the estimators for judges that share their draws."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chernoff_lab.coverage import estimate as estimates
from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.budget import DEFAULT_TRIALS, Budget, Progress, Run
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.exact import exact_chances
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics import checks

METHODS = ("auto", "direct", "tilted", "exact")
SLACK_TRIALS = 32
_ENOUGH_FAILURES = 100
_AUTO_PRECISION = 0.03
_TILTED_SHARE = 0.1
"""The share of the error probability that "auto" sets aside for a tilted run."""


@dataclass(frozen=True)
class Options:
    method: str
    budget: Budget
    seed: int
    confidence: float
    progress: Progress
    bench: Bench = dataclasses.field(default_factory=Bench)
    slack_trials: int | None = None
    """The first trials, on which the slack is measured. By default a longer run has more."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, got {self.method!r}.")
        object.__setattr__(self, "seed", checks.whole("seed", self.seed, 0, 2**64))
        checks.require("confidence", self.confidence, lambda x: (x >= 0.5) & (x < 1), "in [0.5, 1)")


def _exactly(judge: Judge, cheap: bool) -> Estimate:
    return estimates.from_chances(exact_chances(judge, cheap))


class Measurement:
    """`reports` may be called at any time, so an interrupted run loses nothing.

    `cells` is the number of results that must all be right at once. With `pooled`, one tilted run
    serves all the judges; otherwise each has its own, and no judge affects another's estimate.
    """

    def __init__(
        self, judges: Sequence[Judge], options: Options, cells: int, pooled: bool = False
    ) -> None:
        if any(judge.costly for judge in judges):
            options = dataclasses.replace(options, budget=options.budget.until_decided())
        self.judges, self.options, self.pooled = judges, options, pooled
        self.error = (1 - options.confidence) / cells
        self.finished = False
        self._exact: dict[Judge, Estimate] = {}
        self._direct: dict[Judge, Run] = {}
        self._tilted: dict[Judge, Run] = {}
        self._heaviest: dict[Judge, float] = {}
        self._notes: dict[Judge, tuple[str, ...]] = dict.fromkeys(judges, ())

    def run(self) -> None:
        method, budget = self.options.method, self.options.budget
        if method in ("auto", "exact"):
            self._solve()
        pending = [judge for judge in self.judges if judge not in self._exact]
        if method == "tilted":
            pending = self._tilt(pending, budget)
        # The others still get a few plain trials, for their slack.
        few = Budget(self._slack_trials(SLACK_TRIALS))
        self._count([judge for judge in self.judges if judge not in pending], few)
        if method == "auto":
            self._count_then_tilt(pending)
        else:
            self._count(pending, budget)
        self.finished = True

    def _slack_trials(self, wanted: int) -> int:
        """They skip the screen, so a world of very many models can afford only a few."""
        return self.options.slack_trials or min(wanted, max(2**18 // self.judges[0].world.count, 3))

    def _solve(self) -> None:
        for judge in self.judges:
            self.options.progress("exact", 0, None)
            try:
                cheap = self.options.method == "auto"
                self._exact[judge] = self.options.bench.solve(_exactly, judge, cheap)
            except Unavailable as reason:
                self._insist_on_exact(judge, reason)

    def _insist_on_exact(self, judge: Judge, reason: Unavailable) -> None:
        if self.options.method == "exact":
            raise Unavailable(
                f"{judge.bound} has no exact answer in {judge.world} at n = {judge.n:,}: "
                f'{reason}. Use method="auto" or "tilted".'
            ) from None

    def _count_then_tilt(self, judges: list[Judge]) -> None:
        budget = self.options.budget
        first = min(budget.trials, DEFAULT_TRIALS)
        self._count(
            judges, dataclasses.replace(budget, trials=first // 8) if budget.sequential else budget
        )
        scarce = [
            j
            for j in judges
            if self._tally(j).violations < _ENOUGH_FAILURES and not self._settled(j)
        ]
        if not budget.sequential:
            # Half the tilted trials are judged, which in a huge world costs far more than drawing.
            affordable = max(2**27 // self.judges[0].world.count, 2048)
            self._tilt(scarce, Budget(min(first, affordable), _AUTO_PRECISION))
            return
        self._tilt(
            scarce, dataclasses.replace(budget, trials=min(budget.trials, 4 * DEFAULT_TRIALS))
        )
        # Whichever estimator has come further goes on.
        for run in {id(run): run for run in map(self._leader, judges)}.values():
            self._advance(run, budget)

    def _settled(self, judge: Judge) -> bool:
        estimate = self._estimate(judge)
        stopped = self.options.budget.sequential and self._met(judge, self.options.budget)
        return estimate.vacuous or estimate.undecided or stopped or self.options.budget.expired

    def _leader(self, judge: Judge) -> Run:
        tilted = self._estimate(judge).method == "tilted" and not self._estimate(judge).degenerate
        rigorous = tilted and (self.options.budget.precision or self._heaviest[judge] < 1)
        return self._tilted[judge] if rigorous else self._direct[judge]

    def _met(self, judge: Judge, budget: Budget) -> bool:
        return budget.met(self._estimate(judge), judge.delta)

    def _advance(self, run: Run, budget: Budget) -> None:
        def enough() -> bool:
            return all(self._met(judge, budget) for judge in run.draws.judges)

        if not (run.trials and (budget.expired or enough())):
            run.advance(budget, enough, self.options.progress)

    def _count(self, judges: list[Judge], budget: Budget) -> None:
        if judges:
            spare = 0 if budget.sequential else min(budget.trials // 4000, 1000)
            unscreened = self._slack_trials(max(SLACK_TRIALS, spare))
            run = Run("counting", Draws(judges, self.options.seed, unscreened), self.options.bench)
            self._direct |= dict.fromkeys(judges, run)
            self._advance(run, budget)

    def _tilt(self, judges: list[Judge], budget: Budget) -> list[Judge]:
        """Returns the judges for which there is no fitting proposal."""
        left = []
        for group in [judges] if self.pooled and judges else [[judge] for judge in judges]:
            self.options.progress("aiming", 0, None)
            try:
                proposal, heaviest = self.options.bench.aim(group, self.options.seed)
            except Unavailable as reason:
                note = f"There is no tilted estimate, so failures were counted directly: {reason}."
                self._notes |= dict.fromkeys(group, (note,))
                left += group
                continue
            run = Run("tilting", Draws(group, self.options.seed, 0, proposal), self.options.bench)
            self._tilted |= dict.fromkeys(group, run)
            self._heaviest |= zip(group, heaviest, strict=True)
            self._advance(run, budget)
        return left

    def _tally(self, judge: Judge, run: Run | None = None) -> Tally:
        run = run or self._direct.get(judge)
        return run.tallies[run.draws.judges.index(judge)] if run else Tally()

    def _tilted_estimate(self, judge: Judge) -> Estimate:
        share = _TILTED_SHARE if self.options.method == "auto" else 1
        tally, heaviest = self._tally(judge, self._tilted[judge]), self._heaviest[judge]
        return estimates.from_weights(tally, heaviest, share * self.error)

    def _estimate(self, judge: Judge) -> Estimate:
        return estimates.widened(self._raw_estimate(judge), judge.resolution)

    def _raw_estimate(self, judge: Judge) -> Estimate:
        method, budget = self.options.method, self.options.budget
        if judge in self._exact:
            return self._exact[judge]
        if method == "tilted" and judge in self._tilted:
            return self._tilted_estimate(judge)
        tally, share = self._tally(judge), 1 - _TILTED_SHARE * (method == "auto")
        anytime = budget.sequential or tally.trials < budget.trials
        direct = estimates.from_counts(tally, share * self.error, anytime)
        if judge in self._tilted:
            return estimates.combined(direct, self._tilted_estimate(judge))
        return direct.noting(*self._notes[judge])

    def _report(self, judge: Judge) -> Report:
        def report(estimate: Estimate, run: Run | None, **own: Any) -> Report:
            tally = Tally() if estimate.method == "exact" else self._tally(judge, run)
            slacks, draws = self._tally(judge).slacks, run.draws if run else None
            own |= {"seed": self.options.seed, "confidence": self.options.confidence}
            return Report.of(
                judge, estimate, tally, slacks, draws, interrupted=not self.finished, **own
            )

        tilted = None
        if judge in self._tilted:
            run = self._tilted[judge]
            estimate = estimates.widened(self._tilted_estimate(judge), judge.resolution)
            tilted = report(estimate, run, tilted=None, proposal=run.draws.proposal)
            if self.options.method == "tilted":
                return tilted
        return report(self._estimate(judge), self._direct.get(judge), tilted=tilted, proposal=None)

    def reports(self) -> list[Report]:
        return [self._report(judge) for judge in self.judges]
