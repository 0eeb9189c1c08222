"""How close a bound comes to failing too often, measured so that a search can climb on it.

A dataset's margin is turned into nats: how far ln δ would have to move for the bound to fail on it.
The score is then ln(probability/δ) at the best threshold, less a charge for the nats still missing.
It is informative long before any failure is seen, and at many δ for the price of one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.exact.enumeration import listing
from chernoff_lab.coverage.exact.separable import between
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.kinds import ExpectationJudge, LemmaJudge
from chernoff_lab.coverage.means import expectation, moment
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.laws import Laplace
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.search.space import Space
from chernoff_lab.worlds.drawing import Data, Depth

_DELTAS = np.r_[10.0 ** np.arange(-12, -2), 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9]
_CHARGE = 1.5
SIGNIFICANT = 1.001
"""An exact probability must exceed δ by this factor, which no numerical truth is out by."""
_MOST_LOSSES = 2**24


class Datasets(NamedTuple):
    data: Data
    masses: np.ndarray
    exact: bool


class Signal(NamedTuple):
    """At each of several δ. For a claim about a mean, `ratios` compares its two sides."""

    deltas: np.ndarray
    scores: np.ndarray
    ratios: np.ndarray
    trials: int
    """0 if the ratios are exact, or nearly."""
    undecided: bool = False
    vacuous: bool = False
    """Whether the bound was never below the greatest loss that its assumptions allow."""

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    def cautious(self, sigmas: float = 1.5) -> np.ndarray:
        """The ratios, less what luck is likely to have added."""
        if not self.trials:
            return self.ratios
        return _shrunk(self.ratios * self.deltas * self.trials, sigmas) / (
            self.deltas * self.trials
        )

    def needed(self) -> np.ndarray:
        """About how many fresh trials would confirm a refutation at each δ; ∞ if none would."""
        ratios = self.cautious()
        if not self.trials:
            return np.where(ratios > SIGNIFICANT, 0, np.inf)
        chance = np.minimum(ratios * self.deltas, 1)
        kl = special.rel_entr(chance, self.deltas) + special.rel_entr(1 - chance, 1 - self.deltas)
        return np.where(
            ratios > 1, np.maximum(30 / np.maximum(kl, 1e-30), 5 / (chance + 1e-30)), np.inf
        )


def _shrunk(counts: np.ndarray, sigmas: float = 1.5) -> np.ndarray:
    return counts * np.exp(-sigmas / np.sqrt(np.maximum(counts, 1e-9)))


def _entries(judge: Judge) -> int:
    """The datasets × models that a candidate may cost; fewer if each step needs a CGF."""
    heavy = judge.reading.laws or "whole" in judge.reading.facts
    return 2**13 // (4 if heavy and judge.search == "searched" else 1 if judge.plain else 2)


def trials_for(judge: Judge) -> int:
    """As many as take a few milliseconds."""
    sources = [] if judge.world.grouped else judge.world.sources(judge.n)
    summed = judge.depth is Depth.SUMS and all(source.direct for source in sources)
    losses = judge.world.count * (1 if summed else judge.n)
    if losses * 16 > _MOST_LOSSES:
        raise Unavailable(f"drawing {losses:,} losses for each trial is too slow for a search")
    most = _entries(judge) // judge.world.count
    if judge.costly:
        most = 256 if judge.world.count == 1 else 32
    return int(np.clip(min(most, 2**20 // losses), 16, 1024))


def _scanned(judge: Judge) -> Datasets:
    """One model with a density: a fine grid of its empirical risks."""
    law = judge.world.model_law(0)
    if judge.world.count > 1 or judge.depth is not Depth.SUMS or not judge.plain:
        raise Unavailable
    if isinstance(law, Laplace) or not law.variance > 0:  # the tails of Laplace's sums are slow
        raise Unavailable
    edges = [law.mean + np.sqrt(law.variance / judge.n) * 3 * np.sinh(np.linspace(-3.5, 3.5, 767))]
    edges += [
        e + (law.mean - e) * np.geomspace(1e-9, 1, 250) for e in law.support if abs(e) < np.inf
    ]
    inner = np.unique(np.clip(np.concatenate(edges), *law.support))
    points = np.r_[inner[0], (inner[1:] + inner[:-1]) / 2, inner[-1]]
    return Datasets({"empirical_risk": points[:, None]}, between(law, judge.n, inner), True)


def _shuffled(judge: Judge, rng: np.random.Generator) -> Datasets:
    """For a black box on a coin: every count of heads that matters, in a few random orders."""
    if not judge.bound.opaque or judge.world.count > 1:
        raise Unavailable
    law = judge.world.model_law(0)
    if len(values := law.sum_atoms(1)[0]) != 2:
        raise Unavailable
    masses = np.exp(law.sum_atoms(judge.n)[1])
    copies = np.ceil(192 * masses).astype(int) * (masses > 1e-3 * judge.delta)
    heads = np.repeat(np.arange(judge.n + 1), copies)
    losses = rng.permuted(values[1 * (np.arange(judge.n) < heads[:, None])], axis=1)[..., None]
    return Datasets(
        {"empirical_risk": losses.mean(1), "losses": losses}, masses[heads] / copies[heads], True
    )


def datasets(judge: Judge, space: Space, seed: int) -> Datasets:
    """Every dataset that matters if there are few, and otherwise a sample."""
    floor = math.log(space.delta[0]) - 8
    most = _entries(judge) // judge.world.count if judge.world.count > 1 else 2048
    try:
        if judge.n > 3e4:
            raise Unavailable
        total, listed = listing(judge, 256 if judge.costly else most, floor, probed=False)
        data, log_masses = listed(np.arange(total))
        kept = log_masses > floor
        return Datasets({name: x[kept] for name, x in data.items()}, np.exp(log_masses[kept]), True)
    except Unavailable:
        pass
    for other in (_scanned, lambda judge: _shuffled(judge, np.random.default_rng(seed))):
        try:
            return other(judge)
        except Unavailable:
            pass
    trials = trials_for(judge)
    data = drawn(judge.sampler(seed), np.arange(trials))
    return Datasets(data, np.full(trials, 1 / trials), False)


def _scores(nats: np.ndarray, masses: np.ndarray, trials: int, deltas: np.ndarray) -> np.ndarray:
    order = np.argsort(-nats, 0)
    chances = np.cumsum(masses[order], 0)
    chances = _shrunk(chances * trials) / trials if trials else chances
    ranked = np.take_along_axis(nats, order, 0)
    # Until it fails, a dataset is charged a little, so that a tie never looks like a failure.
    missing = np.where(ranked > 0, 0, _CHARGE * ranked - 0.02)
    return np.max(np.log(chances + 1e-300) + missing, 0) - np.log(deltas)


def _of_probability(judge: Judge, space: Space, seed: int) -> Signal:
    data, masses, exact = datasets(judge, space, seed)
    rulings, trials = judge.decide(data), 0 if exact else len(masses)
    violated = rulings.outcome == Outcome.VIOLATED
    if judge.bound.kind == "high-probability" and not judge.costly:
        asked = np.r_[_DELTAS, judge.delta, space.delta]
        deltas, first = np.unique(asked, return_index=True)
        margins = judge.margins(data, rulings.weights, asked)[:, first]
        slopes = np.gradient(margins, np.log(deltas), axis=1)
        nats = margins / np.fmax(slopes, 1e-3 * abs(margins))
        nats = np.where(margins == np.inf, 1, nats)
    else:  # the claim is judged at its own δ alone, and the spread of its margins sets the unit
        deltas, margins = np.array([judge.delta]), rulings.left - rulings.right
        finite = np.where(np.isfinite(margins), margins, np.nan)
        unit = np.sqrt(np.nansum(masses * (finite - np.nansum(masses * finite)) ** 2))
        unit += 0.02 * np.nanmax(abs(finite), initial=0)
        nats = np.where(violated, 1, np.minimum(3 * margins / unit, -0.01))[:, None]
    nats = np.nan_to_num(nats, nan=-1e3, neginf=-1e3).clip(-1e3, 1e3)
    scores, chances = _scores(nats, masses, trials, deltas), masses @ (nats > 0)
    if judge.bound.kind == "single-draw" and exact:
        chances = judge.chances(data, masses)[[Outcome.VIOLATED]]
        scores = np.maximum(np.minimum(scores, -3), np.log(chances / deltas + 1e-300))
    inside = (deltas >= space.delta[0]) & (deltas <= space.delta[1])
    for assumption in (each for each in judge.assumes if each.hint.reads_setting):
        world, n = judge.stated[0], judge.n
        inside &= [
            ok and not assumption.objection(world, n, d)
            for ok, d in zip(inside, deltas, strict=True)
        ]
    undecided = bool(np.any(rulings.outcome == Outcome.UNDECIDED))
    vacuous = bool(np.all(rulings.right >= (space.losses[1] if judge.on_risk else np.inf)))
    ratios = (chances / deltas)[inside]
    return Signal(deltas[inside], scores[inside], ratios, trials, undecided, vacuous)


def _of_mean(judge: Judge) -> Signal:
    """Only an exact mean is used: no average can refute such a claim with a known error."""
    if isinstance(judge, LemmaJudge):
        estimate = moment.exactly(judge, cheap=True)
        ratio, vacuous = np.nan if estimate.undecided else estimate.limits[0], estimate.vacuous
    else:
        assert isinstance(judge, ExpectationJudge)
        found = expectation.means(judge, listing(judge, 2**16 // judge.world.count, probed=False))
        # Both sides may be so far below the losses' range that they are mostly rounding.
        reach = np.nan_to_num(np.ptp(judge.world.truth("gap_range"), axis=0), posinf=1).max()
        excess = found.difference / (found.size + 1e6 * found.rounding + 1e-3 * reach + 1e-300)
        ratio, vacuous = 0 if found.vacuous else (1 + excess) / max(1 - excess, 1e-9), found.vacuous
        ratio = np.inf if found.difference == np.inf else ratio
    ratios = np.nan_to_num([float(ratio)], posinf=1e300)
    return Signal(
        np.array([judge.delta]), np.log(ratios + 1e-300), ratios, 0, np.isnan(ratio), vacuous
    )


def measure(judge: Judge, space: Space, seed: int) -> Signal:
    with np.errstate(all="ignore"):
        return _of_mean(judge) if space.averaged else _of_probability(judge, space, seed)
