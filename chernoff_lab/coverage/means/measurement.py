"""Chooses and runs the estimator of each claim about a mean."""

import math
from collections.abc import Sequence

from chernoff_lab.coverage.bench import Draws
from chernoff_lab.coverage.budget import Budget
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.kinds import ExpectationJudge, LemmaJudge
from chernoff_lab.coverage.means import expectation, moment
from chernoff_lab.coverage.measurement import Measurement, Options
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.laws.law import Unavailable

_FIRST_LOOK = 4096
_ANYTHING = -math.inf, math.inf
_NOTHING = Estimate("direct", math.nan, math.nan, _ANYTHING, _ANYTHING, False, False)


def exact_mean(judge: Judge, cheap: bool) -> Estimate:
    if isinstance(judge, LemmaJudge):
        return moment.exactly(judge, cheap)
    assert isinstance(judge, ExpectationJudge)
    return expectation.exactly(judge, cheap)


def _sampled(judge: Judge, budget: Budget, seed: int, error: float, tilted: bool) -> Estimate:
    if isinstance(judge, LemmaJudge):
        return moment.sampled(judge, budget.trials, seed, error, tilted, lambda: not budget.expired)
    assert isinstance(judge, ExpectationJudge)
    return expectation.sampled(judge, budget.trials, seed, error, lambda: not budget.expired)


class MeanMeasurement(Measurement):
    def __init__(
        self, judges: Sequence[Judge], options: Options, cells: int, pooled: bool = False
    ) -> None:
        super().__init__(judges, options, cells, pooled)
        self._results = dict.fromkeys(judges, (_NOTHING, 0))

    def run(self) -> None:
        for judge in self.judges:
            if self.options.method == "tilted" and judge.bound.kind == "expectation":
                raise ValueError(
                    f'{judge.bound} is a claim in expectation, so method="tilted" has no rare '
                    'failure to aim at. Use method="auto".'
                )
            if self.options.method in ("auto", "exact"):
                self.options.progress("exact", 0, None)
                try:
                    cheap = self.options.method == "auto"
                    self._results[judge] = self.options.bench.solve(exact_mean, judge, cheap), 0
                    continue
                except Unavailable as reason:
                    self._insist_on_exact(judge, reason)
            self._simulate(judge)
        self.finished = True

    def _simulate(self, judge: Judge) -> None:
        """A run that may stop early looks at four times the trials each time, and pays for it."""
        budget, seed, look = self.options.budget, self.options.seed, 0
        most = budget.trials
        while self._results[judge][1] < most:
            look += 1
            trials = min(_FIRST_LOOK * 4 ** (look - 1), most) if budget.sequential else most
            error = self.error / (look * (look + 1) if budget.sequential else 1)
            self.options.progress("averaging", self._results[judge][1], None)
            part = Budget(trials, deadline=budget.deadline if look > 1 else None)
            try:
                tilted = self.options.method != "direct"
                estimate = self.options.bench.solve(_sampled, judge, part, seed, error, tilted)
            except TimeoutError:
                return
            self._results[judge] = estimate, trials
            if budget.expired or budget.met(estimate, judge.threshold):
                return

    def _report(self, judge: Judge) -> Report:
        estimate, trials = self._results[judge]
        return Report.of(
            *(judge, estimate, Tally(trials), (), Draws([judge], self.options.seed)),
            seed=self.options.seed,
            confidence=self.options.confidence,
            interrupted=not self.finished,
            tilted=None,
            proposal=None,
        )
