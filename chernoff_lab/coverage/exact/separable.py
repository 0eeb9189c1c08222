"""Exact probabilities where each model can be judged alone: one model, or point masses.

A model with a density is judged on a fine grid of empirical risks; each change of outcome is then
located to the last digit, and the pieces are weighed with the law of the sum.
"""

from typing import NamedTuple

import numpy as np

from chernoff_lab.coverage.exact.states import alike, states_of
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.laws import Law
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.posteriors.rules import ERM
from chernoff_lab.worlds import Independent
from chernoff_lab.worlds.drawing import Depth

_MOST_WORK, _CHEAP_WORK = 2**26, 2**20
_MOST_CHANGES = 256


class _Pieces(NamedTuple):
    """One model's empirical risks: a point in each piece, its probability and its outcome."""

    points: np.ndarray
    masses: np.ndarray
    outcomes: np.ndarray


def scan(law: Law, n: int, points: int) -> np.ndarray:
    """Empirical risks out to a probability of 1e-300: densest near the mean and the ends."""
    law.sum_log_tails(n, np.zeros(0))  # refuses a law whose sum is not known
    error, (low, high) = np.sqrt(law.variance / n), law.support
    grid = [law.mean + error * 3 * np.sinh(np.linspace(-1, 1, points) * np.arcsinh(3000))]
    for end in (low, high):
        if np.isfinite(end):
            grid.append(end + (law.mean - end) * np.geomspace(1e-18, 1, points // 4))
    return np.unique(np.clip(np.concatenate(grid), low, high))


def _judged(judge: Judge, columns: list[np.ndarray]) -> list[np.ndarray]:
    """Each model's outcomes at its own list of empirical risks."""
    rows = max(map(len, columns))
    risks = np.tile(judge.world.truth("risk"), (rows, 1))
    for model, column in enumerate(columns):
        risks[: len(column), model] = column
    outcomes = judge.decide_points({"empirical_risk": risks})
    return [outcomes[: len(column), model] for model, column in enumerate(columns)]


def _boundaries(
    judge: Judge, grids: list[np.ndarray], outcomes: list[np.ndarray], smooth: list[bool]
) -> list[np.ndarray]:
    changes = [
        np.flatnonzero(np.diff(each) * flag) for each, flag in zip(outcomes, smooth, strict=True)
    ]
    if max(map(len, changes)) > _MOST_CHANGES:
        raise Unavailable("the bound's outcome changes too often to integrate")
    lows = [grid[at] for grid, at in zip(grids, changes, strict=True)]
    widths = [np.diff(grid)[at] for grid, at in zip(grids, changes, strict=True)]
    bits = int(np.clip(np.log2(judge.size), 1, 8))
    shares = np.arange(1, 2**bits) / 2**bits
    for _ in range(-(-44 // bits) if any(map(len, changes)) else 0):
        inner = [
            (low[:, None] + width[:, None] * shares).ravel()
            for low, width in zip(lows, widths, strict=True)
        ]
        for model, found in enumerate(_judged(judge, inner)):
            same = found.reshape(-1, len(shares)) == outcomes[model][changes[model], None]
            widths[model] = widths[model] / 2**bits
            lows[model] = lows[model] + widths[model] * np.cumprod(same, 1).sum(1)
    return lows


def between(law: Law, n: int, boundaries: np.ndarray) -> np.ndarray:
    """The probabilities between boundaries, each from the tail that keeps its digits."""
    below, above = map(np.exp, law.sum_log_tails(n, n * boundaries))
    below, above = np.r_[0, below, 1], np.r_[1, above, 0]
    return np.where(below[1:] < above[:-1], np.diff(below), -np.diff(above))


def _all_pieces(judge: Judge, cheap: bool) -> tuple[list[_Pieces], bool]:
    world, n, limit = judge.world, judge.n, _CHEAP_WORK if cheap else _MOST_WORK
    points = int(np.clip(2**20 // world.count, 1024, 16384))
    # A point mass may need every model's CGF at a tilt of its own.
    each = max(world.count // 8, 1) if judge.reading.laws else 1
    listed: dict[int, tuple[Law, np.ndarray, np.ndarray | None]] = {}
    for models in alike(world):
        law = world.model_law(models[0])
        try:
            data, log_masses = states_of(law, n, Depth.SUMS)
            grid, masses = data["empirical_risk"][:, 0], np.exp(log_masses)
        except Unavailable:
            grid, masses = scan(law, n, points), None
        if len(grid) * world.count * each > 2 * limit:
            raise Unavailable(f"judging {world.count:,} models one by one would take too long")
        listed |= dict.fromkeys(models, (law, grid, masses))
    laws, grids, atoms = map(
        list, zip(*(listed[model] for model in range(world.count)), strict=True)
    )
    smooth = [masses is None for masses in atoms]
    outcomes = _judged(judge, grids)
    pieces = []
    for model, boundaries in enumerate(_boundaries(judge, grids, outcomes, smooth)):
        grid, found = grids[model], outcomes[model]
        if smooth[model]:
            ends = np.flatnonzero(np.diff(found))
            # Each piece is represented by its point nearest the mean, where it is hardest to judge.
            at = np.clip(
                np.searchsorted(grid, laws[model].mean),
                np.r_[0, ends + 1],
                np.r_[ends, len(grid) - 1],
            )
            pieces.append(_Pieces(grid[at], between(laws[model], n, boundaries), found[at]))
        else:
            pieces.append(_Pieces(grid, atoms[model], found))
    return pieces, any(smooth)


def _check_separable(judge: Judge, pieces: list[_Pieces]) -> None:
    """Tries the real judge on datasets with one model at the edge of failing, and the rest safe."""
    rng, live = np.random.default_rng(0), np.flatnonzero(judge.world.prior)
    failing = Outcome.VIOLATED
    trials, error = 128, np.sqrt(judge.world.truth("variance") / judge.n)
    risks = judge.world.truth("risk") + error * rng.normal(size=(trials, len(pieces)))
    for row, model in zip(risks, rng.choice(live, trials), strict=True):
        changes = np.flatnonzero(np.diff(pieces[model].outcomes))
        if len(changes):
            row[model] = pieces[model].points[rng.choice(changes) + rng.integers(2)]
    risks = np.clip(risks, *judge.world.truth("support"))
    together = judge.decide_points({"empirical_risk": risks}) == failing
    others = np.array([rng.permutation(column) for column in risks.T]).T
    kept = rng.random(risks.shape) < 0.5
    apart = judge.decide_points({"empirical_risk": np.where(kept, risks, others)}) == failing
    first = np.argmin(np.where(judge.world.prior > 0, risks, np.inf), 1)
    expected = together[np.arange(trials), first] if judge.rule is ERM else together.any(1)
    actual = judge.decide({"empirical_risk": risks}).outcome == failing
    if np.any(together[kept] != apart[kept]) or np.any(expected != actual):
        raise Unavailable("the bound at one model depends on the other models")


def _chances_of_any(pieces: list[_Pieces]) -> np.ndarray:
    each = np.array([np.bincount(p.outcomes, p.masses, len(Outcome)) for p in pieces]).clip(0, 1)

    def some(chances: np.ndarray) -> float:
        with np.errstate(divide="ignore"):
            return float(-np.expm1(np.log1p(-np.minimum(chances, 1)).sum()))

    violated = some(each[:, Outcome.VIOLATED])
    undecided = some(each[:, Outcome.VIOLATED] + each[:, Outcome.UNDECIDED]) - violated
    vacuous = each[:, Outcome.VACUOUS].prod()
    return (
        np.array([max(1 - violated - undecided - vacuous, 0), violated, undecided, vacuous]) + 0.0
    )


def _chances_of_least(pieces: list[_Pieces]) -> np.ndarray:
    """The outcome of the model of least empirical risk, the first of any that tie."""
    values = np.unique(np.concatenate([p.points for p in pieces]))
    if len(values) * len(pieces) > _MOST_WORK:
        raise Unavailable("the models' empirical risks take too many values")
    tails = [np.r_[np.cumsum(p.masses[::-1])[::-1], 0] for p in pieces]
    above, at_least = (
        np.array(
            [t[np.searchsorted(p.points, values, side)] for p, t in zip(pieces, tails, strict=True)]
        )
        for side in ("right", "left")
    )
    ones = np.ones((1, len(values)))
    earlier = np.cumprod(np.r_[ones, above[:-1]], 0)
    later = np.cumprod(np.r_[ones, at_least[:0:-1]], 0)[::-1]
    each = [
        np.bincount(p.outcomes, p.masses * wins[np.searchsorted(values, p.points)], len(Outcome))
        for p, wins in zip(pieces, earlier * later, strict=True)
    ]
    return np.sum(each, 0)


def model_by_model(judge: Judge, cheap: bool) -> np.ndarray:
    world = judge.world
    if not judge.plain:
        raise Unavailable("this kind of claim cannot be judged model by model")
    if world.count > 1 and not (judge.only_points or judge.rule is ERM):
        raise Unavailable("the posterior can spread over several models")
    if world.count > 1 and not isinstance(world, Independent):
        raise Unavailable("the models are not independent")
    if judge.depth is not Depth.SUMS:
        raise Unavailable("the bound reads more of the sample than its mean")
    pieces, smooth = _all_pieces(judge, cheap)
    if world.count > 1:
        _check_separable(judge, pieces)
    pieces = [piece for piece, weight in zip(pieces, world.prior, strict=True) if weight > 0]
    if judge.rule is not ERM or len(pieces) == 1:
        return _chances_of_any(pieces)
    if smooth:
        raise Unavailable("choosing by empirical risk is exact only for discrete losses")
    return _chances_of_least(pieces)
