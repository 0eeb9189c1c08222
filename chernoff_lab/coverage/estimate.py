"""From a tally to a probability, its limits and a verdict."""

import dataclasses
import math
from dataclasses import dataclass

from scipy import special

from chernoff_lab.coverage.resolution import Resolution
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.numerics import limits

EXACT_TIE = 1e-9
"""An exact probability within this of δ, relatively, is taken to equal it."""
_LEAST_EFFECTIVE, _HEAVIEST_SHARE = 100, 0.04


@dataclass(frozen=True)
class Estimate:
    method: str
    probability: float
    standard_error: float
    limits: tuple[float, float]
    """Rigorous. Verdicts rest on these alone."""
    interval: tuple[float, float]
    undecided: bool
    vacuous: bool
    degenerate: bool = False
    notes: tuple[str, ...] = ()

    @property
    def relative_error(self) -> float:
        return self.standard_error / self.probability if self.probability else math.inf

    def verdict(self, delta: float) -> str:
        threshold = delta * (1 + EXACT_TIE) if self.method == "exact" else delta
        if self.limits[0] > threshold:
            return "refuted"
        if self.vacuous:
            return "vacuous"
        return "holds" if self.limits[1] <= threshold and not self.undecided else "inconclusive"

    def noting(self, *notes: str) -> "Estimate":
        return dataclasses.replace(self, notes=self.notes + notes)


def from_chances(chances: list[float]) -> Estimate:
    violated, undecided = min(chances[Outcome.VIOLATED], 1), chances[Outcome.UNDECIDED]
    ends = violated, min(violated + undecided, 1)
    vacuous = chances[Outcome.VACUOUS] > 0 and violated == undecided == 0
    estimate = Estimate(
        "exact",
        violated,
        0,
        ends,
        ends,
        undecided > 0,
        vacuous and chances[Outcome.VACUOUS] > 1 - 1e-13,
    )
    return (
        estimate.noting(f"The bound is NaN with probability {undecided:.3g}.")
        if undecided
        else estimate
    )


def from_counts(tally: Tally, error: float, anytime: bool) -> Estimate:
    """Undecided trials count as covered for the lower limit, and as violations for the upper."""
    trials, least, most = tally.trials, tally.violations, tally.violations + tally.undecided
    if anytime:
        ends = tuple(limits.anytime_interval(count, trials, error) for count in (least, most))
        low, high = ends[0][0], ends[1][1]
    else:
        low = limits.binomial_lower(least, trials, error / 2)
        high = limits.binomial_upper(most, trials, error / 2)
    share = least / max(trials, 1)
    spread = math.sqrt(share * (1 - share) / max(trials, 1))
    flags = tally.undecided > 0, tally.vacuous == trials > 0
    return Estimate("direct", share, spread, (low, high), (low, high), *flags)


def from_weights(tally: Tally, heaviest: float, error: float) -> Estimate:
    """`heaviest` is a proven limit on a violation's weight. The limits are anytime-valid."""
    trials, total, squares = max(tally.trials, 1), tally.weight, tally.squares
    low = min(limits.weighted_lower(total, squares, trials, error / 2), 1)
    high = limits.weighted_upper(total, squares, trials, max(heaviest, tally.heaviest), error / 2)
    high = 1.0 if tally.undecided else min(high, 1)
    mean = total / trials
    spread = math.sqrt(max(squares / trials - mean**2, 0) / trials)
    flags = tally.undecided > 0, tally.vacuous == trials
    estimate = Estimate("tilted", min(mean, 1), spread, (low, high), (low, high), *flags)
    if tally.violations == trials:  # as far as can be seen it is certain, whatever the weights
        return Estimate("tilted", 1.0, 0.0, (low, 1.0), (low, 1.0), *flags)
    if squares == 0:
        none = "No dataset can break the bound." if heaviest == 0 else "No tilted trial failed."
        return estimate.noting(none)
    effective = total**2 / squares
    if effective < _LEAST_EFFECTIVE or tally.heaviest > _HEAVIEST_SHARE * total:
        return dataclasses.replace(estimate, degenerate=True).noting(
            f"The importance weights are degenerate: {tally.violations:,} violations count as "
            f"{effective:.0f}. The estimate may be far too low, so only rigorous limits are given."
        )
    # On the log scale, which allows for the skew of the weights.
    approximate = min(mean * math.exp(-special.ndtri(error / 4) * spread / mean), 1)
    if high <= 2 * approximate:
        return estimate
    return dataclasses.replace(estimate, interval=(low, approximate))


def combined(direct: Estimate, tilted: Estimate) -> Estimate:
    """Both pairs of rigorous limits hold at once, and the better estimate stands between them."""
    low, high = max(direct.limits[0], tilted.limits[0]), min(direct.limits[1], tilted.limits[1])
    undecided = direct.undecided or tilted.undecided
    if tilted.interval[1] < direct.limits[0] or low > high:
        return dataclasses.replace(direct, undecided=undecided).noting(
            "Tilting missed failures that counting saw, so its estimate is not used."
        )
    counted_better = direct.probability > 0 and (
        tilted.degenerate or direct.relative_error <= tilted.relative_error
    )
    best = direct if counted_better or direct.vacuous else tilted
    return dataclasses.replace(
        best,
        probability=min(max(best.probability, low), high),
        limits=(low, high),
        interval=(low, max(min(best.interval[1], high), low)),
        undecided=undecided,
        vacuous=direct.vacuous and tilted.vacuous,
        notes=direct.notes + tilted.notes,
    )


def widened(estimate: Estimate, resolution: Resolution) -> Estimate:
    """The upper ends raised by whatever rounding may have hidden."""

    def raised(ends: tuple[float, float]) -> tuple[float, float]:
        return ends[0], min(ends[1] * resolution.factor + resolution.extra + resolution.unseen, 1)

    wider = dataclasses.replace(
        estimate, limits=raised(estimate.limits), interval=raised(estimate.interval)
    )
    if wider.interval[1] <= 1.01 * (estimate.interval[1] + resolution.unseen):
        return wider
    return wider.noting(
        "Float64 cannot tell some of this world's violations from ties, so the probability may be "
        f"as high as {wider.interval[1]:.3g}. Centre the losses, or raise n if they pile up at 0."
    )
