"""The mean of left − right, exactly or with an interval."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chernoff_lab.coverage.estimate import EXACT_TIE, Estimate
from chernoff_lab.coverage.exact.enumeration import Listing, listing, most_datasets
from chernoff_lab.coverage.kinds import ExpectationJudge
from chernoff_lab.coverage.means.sums import parts, simulated
from chernoff_lab.posteriors.problem import TIE
from chernoff_lab.worlds.drawing import Data

_ASSUMES = (
    "The interval is an empirical Bernstein bound. It assumes that left − right has no rare values "
    "far outside the range that was seen"
)


class Means(NamedTuple):
    difference: float
    size: float
    """Of the two sides, about the empirical risk: the scale on which a difference is small."""
    rounding: float
    variance: float
    spread: float
    """The range of the terms."""
    vacuous: bool
    squared_gaps: np.ndarray


def means(judge: ExpectationJudge, datasets: Listing) -> Means:
    """A claim that holds averages needs two passes. Its variance is then the delta method's."""
    size, slopes = 16 * judge.size, np.zeros(0)

    def averaged(field: str, among: Listing) -> np.ndarray:
        def block(data: Data, log_masses: np.ndarray) -> np.ndarray:
            values = getattr(judge.terms(data), field)
            return np.exp(log_masses) @ np.column_stack([values, np.ones(len(values))])

        totals = np.sum([*parts(among, size, block)], 0)
        return totals[:-1] / totals[-1]

    if judge.reading.averages:
        judge.averages = averaged("inner", datasets)
        slopes = averaged("slopes", datasets._replace(total=min(datasets.total, size)))
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)  # as at √0, where nothing varies

    def block(data: Data, log_masses: np.ndarray) -> tuple[np.ndarray, ...]:
        left, right, fit, inner, _ = judge.terms(data)
        shifts = np.where(inner == judge.averages, 0, inner - judge.averages)
        differences = np.where(np.isinf(right) & (left == right), -np.inf, left - right)
        terms, masses = differences + shifts @ slopes, np.exp(log_masses)
        sizes = abs(left - fit) + abs(right - fit), abs(left) + abs(right)
        gaps = data["empirical_risk"] - judge.world.truth("risk")
        centre = masses @ terms / masses.sum()
        return (
            np.append(masses @ np.column_stack([differences, *sizes]), masses.sum()),
            np.array([centre, masses @ (terms - centre) ** 2, terms.min(), terms.max()]),
            masses @ shifts,
            masses @ gaps**2,
        )

    sums, moments, shifts, squares = map(np.array, zip(*parts(datasets, size, block), strict=True))
    with np.errstate(invalid="ignore"):
        if np.any(abs(shifts.sum(0)) > 1e-7 * abs(judge.averages) + 1e-12):
            raise ValueError(
                f"{judge.bound} has one models.over_datasets inside another. Rewrite it without: "
                "the mutual information, for one, is the mean KL less the mean posterior's KL."
            )
        difference, scale, magnitude = sums[:, :3].sum(0) / sums[:, 3].sum()
        variance = moments[:, 1].sum() + sums[:, 3] @ (moments[:, 0] - difference) ** 2
        spread = moments[:, 3].max() - moments[:, 2].min()
    rounding = np.nan_to_num(EXACT_TIE * scale + TIE * magnitude, posinf=0)
    return Means(
        difference, scale, rounding, variance, spread, difference == -np.inf, squares.sum(0)
    )


def _estimate(method: str, found: Means, error: float, radius: float) -> Estimate:
    mean = 0.0 if abs(found.difference) <= found.rounding else float(found.difference)
    radius = radius if math.isfinite(mean) else 0
    ends = (-math.inf, math.inf) if math.isnan(mean + radius) else (mean - radius, mean + radius)
    estimate = Estimate(method, mean, error, ends, ends, math.isnan(mean), found.vacuous)
    return estimate.noting(*["The claim is NaN on some datasets."] * math.isnan(mean))


def exactly(judge: ExpectationJudge, cheap: bool) -> Estimate:
    return _estimate("exact", means(judge, listing(judge, most_datasets(judge, cheap))), 0, 0)


def sampled(
    judge: ExpectationJudge, trials: int, seed: int, error: float, proceed: Callable[[], bool]
) -> Estimate:
    found = means(judge, simulated(judge.sampler(seed), trials, proceed))
    standard_error = math.sqrt(found.variance / max(trials - 1, 1))
    # Maurer and Pontil (2009).
    level = math.log(4 / error)
    radius = math.sqrt(2 * level) * standard_error + 7 * found.spread * level / (3 * trials)
    note = _ASSUMES + ", and treats the claim as linear in its averages" * bool(len(judge.averages))
    # The truth shows whether the draws have missed a tail that matters.
    variances = judge.world.truth("variance") / judge.n
    unseen = ~((found.squared_gaps >= 0.8 * variances) | (judge.world.prior == 0))
    if judge.world.grouped:
        unseen = trials * np.exp(judge.world.log_masses.min(keepdims=True)) < 30  # type: ignore[attr-defined]
    if unseen.any() or trials < 100:
        radius = math.inf
        note = (
            "The draws have not reproduced the world's variance, so rare datasets may decide this "
            "mean. More trials may help, but not if a variance is infinite"
        )
    return _estimate("direct", found, standard_error, radius).noting(note + ".")
