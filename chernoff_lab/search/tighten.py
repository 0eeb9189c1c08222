"""`tighten`: the least value of a constant that the search cannot refute."""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any

from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.budget import Progress
from chernoff_lab.coverage.verify import checked_bound
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.programs import unchanging
from chernoff_lab.search.blueprint import rounded
from chernoff_lab.search.climb import Candidate
from chernoff_lab.search.falsify import Hunt
from chernoff_lab.search.outcome import Counterexample, Outcome, as_json
from chernoff_lab.search.signal import measure
from chernoff_lab.search.space import Space


@dataclass(frozen=True, repr=False)
class Tightening:
    parameter: str
    value: float | None
    """The least value that survived; None if even the greatest is refuted, or is untestable."""
    refuted: float | None
    """The greatest value that was refuted, by `counterexample`."""
    counterexample: Counterexample | None
    outcome: Outcome
    """Of the search at the last value tried."""

    def to_json(self) -> str:
        details = {
            "counterexample": as_json(self.counterexample),
            "outcome": json.loads(self.outcome.to_json()),
        }
        return json.dumps(vars(self) | details)

    def __repr__(self) -> str:
        if self.outcome.verdict == "untestable":
            return str(self.outcome)
        survived = (
            f"{self.parameter} = {self.value:g} survived"
            if self.value is not None
            else "No value survived"
        )
        if self.refuted is None:
            return f"{survived}, and it is the least that was asked for.\n\n{self.outcome}"
        return (
            f"{survived}, after {self.outcome.candidates:,} candidates; "
            f"{self.refuted:g} is refuted. The true constant may be higher."
            f"\n\n{self.counterexample}"
        )


def tighten(
    bound: Bound,
    parameter: str,
    low: float,
    high: float,
    seconds: float | None = None,
    seed: int = 0,
    *,
    tolerance: float = 0.01,
    candidates: int | None = None,
    n: Any = None,
    delta: Any = None,
    models: Any = None,
    worlds: Any = None,
    posterior: Any = None,
    progress: Progress | None = None,
) -> Tightening:
    """The least value in [low, high] of a `parameter` that a search cannot refute.

    A greater value must give a weaker claim. One search runs throughout: each counterexample
    raises the value to just past the greatest that it refutes, to within a relative `tolerance`.
    Other options are those of `falsify`, and so is the error of 1e-6 for the whole call.
    """
    low, high = float(checks.finite("low", low)), float(checks.finite("high", high))
    tolerance = float(
        checks.require("tolerance", tolerance, lambda x: (x >= 1e-4) & (x < 1), "in [1e-4, 1)")
    )
    if not low < high:
        raise ValueError(f"tighten needs low < high, got {low:g} and {high:g}.")
    value, refuted, counterexample = low, None, None

    def step() -> float:
        return tolerance * max(abs(value), 1e-3 * (high - low))

    def at(value: float) -> Bound:
        return bound(**{parameter: value})

    def highest(candidate: Candidate) -> Candidate:
        """Raises the value as far as this world seems to refute it."""
        nonlocal value
        good, bad, best = value, high, candidate
        value = high
        while True:
            try:
                signal = measure(hunt.space.judge(candidate.blueprint), hunt.space, hunt.seed)
                again = hunt.worthwhile(dataclasses.replace(candidate, signal=signal))
            except ValueError:
                again = None
            good, bad, best = (value, bad, again) if again else (good, value, best)
            if bad - good <= step() / 2:
                value = good
                return best
            value = float(rounded((good + bad) / 2, 6))

    def pushed(candidate: Candidate) -> Counterexample | None:
        """A counterexample at a value as high as can be confirmed, or else no change."""
        nonlocal value
        before, best = value, highest(candidate)
        for attempt in dict.fromkeys([value, float(rounded((before + value) / 2, 6)), before]):
            value = attempt
            if found := hunt.confirmed(best, at(value).code):
                return found
            best = candidate
        return None

    with unchanging():
        # As a function of n the parameter is traced, so one compilation serves every value.
        free = checked_bound(bound)(**{parameter: lambda n: value})
        hunt = Hunt(
            Space.of(free, posterior, n, delta, models, worlds), seconds, candidates, seed, progress
        )
        with hunt.search.compiling_ahead():
            for candidate in filter(None, hunt.promising()):
                while candidate and (found := pushed(candidate)):
                    report = dataclasses.replace(found.report, bound=str(at(value)))
                    refuted, counterexample = value, dataclasses.replace(found, report=report)
                    if value >= high:
                        outcome = hunt.outcome(at(high), counterexample)
                        return Tightening(parameter, None, high, counterexample, outcome)
                    digits = 2 - math.floor(math.log10(tolerance))
                    value, hunt.nearest = min(float(rounded(value + step(), digits)), high), None
                    again = filter(None, map(hunt.worthwhile, hunt.search.measure_again(candidate)))
                    candidate = max(again, key=lambda elite: elite.score, default=None)  # type: ignore[assignment]
        outcome = hunt.outcome(at(value), None)
    return Tightening(
        parameter, value if outcome.closest else None, refuted, counterexample, outcome
    )
