"""`verify`: how often does a bound fail in a world?"""

from collections.abc import Sequence
from typing import Any

from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.budget import Budget, Progress
from chernoff_lab.coverage.continuous import ContinuousJudge
from chernoff_lab.coverage.countable import CountableJudge
from chernoff_lab.coverage.foresight import compiling_ahead
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.kinds import (
    AnytimeJudge,
    BoxJudge,
    ExpectationJudge,
    LemmaJudge,
    SingleDrawJudge,
)
from chernoff_lab.coverage.means import MeanMeasurement
from chernoff_lab.coverage.measurement import Measurement, Options
from chernoff_lab.coverage.report import Report
from chernoff_lab.laws import Law
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.checks import checked_delta
from chernoff_lab.posteriors.rules import as_rule
from chernoff_lab.worlds import Countable, LinearRegression, World

MOST_N = 10**12
_JUDGES: dict[str, type[Judge]] = {
    "high-probability": Judge,
    "single-draw": SingleDrawJudge,
    "anytime": AnytimeJudge,
    "expectation": ExpectationJudge,
    "lemma": LemmaJudge,
}
_WORLDS: dict[type, type[Judge]] = {Countable: CountableJudge, LinearRegression: ContinuousJudge}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `reports` holds what had been counted, with anytime-valid limits."""

    def __init__(self, reports: Sequence[Report]) -> None:
        super().__init__("\n" + "\n".join(map(str, reports[:3])))
        self.reports = reports


def options_from(
    *,
    trials: int | None = None,
    seconds: float | None = None,
    precision: float | None = None,
    seed: int = 0,
    method: str = "auto",
    confidence: float = 0.999,
    progress: Progress | None = None,
) -> Options:
    budget = Budget.of(trials, seconds, precision)
    return Options(method, budget, seed, confidence, progress or (lambda *_: None))


def checked_bound(bound: Bound) -> Bound:
    if not isinstance(bound, Bound):
        raise ValueError(
            f"{bound!r:.60} is not a bound. Take one from cl.bounds, or put @cl.bound above a "
            "function of (rho, models, n, delta)."
        )
    return bound


def checked_world(world: World) -> World:
    if not isinstance(world, World):
        hint = (
            "cl.worlds.Independent(law)"
            if isinstance(world, Law)
            else "cl.worlds.LossTable(losses)"
        )
        raise ValueError(f"A {type(world).__name__} is not a world. Use, for example, {hint}.")
    return world


def checked_n(n: int) -> int:
    return checks.whole("n", n, 1, MOST_N)


def judge_for(
    bound: Bound,
    world: World,
    n: int,
    delta: float,
    posterior: Any,
    check_assumptions: bool,
    strict: bool = False,
) -> Judge:
    bound, world, delta = checked_bound(bound), checked_world(world), checked_delta(delta)
    rule = as_rule(bound.posterior if posterior is None else posterior)
    judge = BoxJudge if bound.opaque else _JUDGES[bound.kind]
    judge = next((own for kind, own in _WORLDS.items() if isinstance(world, kind)), judge)
    return judge(bound, rule, world, checked_n(n), delta, check_assumptions, strict)


def measurement_for(
    judges: Sequence[Judge], options: Options, cells: int, pooled: bool = False
) -> Measurement:
    """The measurement that suits judges with equal `draws`."""
    averaged = judges[0].bound.kind in ("expectation", "lemma")
    return (MeanMeasurement if averaged else Measurement)(judges, options, cells, pooled)


def measure(measurements: Sequence[Measurement]) -> list[Report]:
    started: list[Measurement] = []
    try:
        for measurement in measurements:
            started.append(measurement)
            measurement.run()
    except KeyboardInterrupt:
        raise Interrupted([report for each in started for report in each.reports()]) from None
    return [report for each in started for report in each.reports()]


def verify(
    bound: Bound,
    world: World,
    n: int,
    delta: float = 0.05,
    trials: int | None = None,
    seed: int = 0,
    *,
    posterior: Any = None,
    method: str = "auto",
    confidence: float = 0.999,
    seconds: float | None = None,
    precision: float | None = None,
    check_assumptions: bool = True,
    progress: Progress | None = None,
) -> Report:
    """Measures how often `bound` fails on datasets of n examples, and compares that with δ.

    For an anytime claim n is the horizon. A claim in expectation or a lemma has no δ, and its
    report gives a `mean`.

    Args:
        trials: how many datasets to draw; 100,000 by default, or for a black box or an anytime
            claim as many of those as its verdict needs.
        posterior: overrides the bound's own scope. "worst-case", "point-mass", "minimiser", "erm",
            "prior", `cl.posteriors.gibbs(temperature)`, or a function of the observed statistics.
        method: "direct" counts, "tilted" uses importance sampling, and "exact" sums or integrates.
            "auto" is exact if that is cheap; else it counts, and tilts if it sees few failures.
        confidence: of the interval, and so of the verdict.
        seconds: run until the verdict is settled, or this time is up.
        precision: run until the relative standard error is this small.
        check_assumptions: False studies a bound in a world for which it makes no claim.
        progress: called with (stage, trials done, trials planned or None).

    >>> import chernoff_lab as cl
    >>> world = cl.worlds.Independent(cl.laws.Gaussian(0, 1))
    >>> report = verify(cl.bounds.pac_bayes_chernoff, world, n=100, delta=0.05)
    >>> print(report.verdict, f"{report.probability:.6e}")
    holds 4.453398e-05
    """
    options = options_from(
        trials=trials,
        seconds=seconds,
        precision=precision,
        seed=seed,
        method=method,
        confidence=confidence,
        progress=progress,
    )
    judge = judge_for(bound, world, n, delta, posterior, check_assumptions)
    with compiling_ahead(judge, options.method):
        return measure([measurement_for([judge], options, cells=1)])[0]
