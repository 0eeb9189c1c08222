"""E exp(exponent) on one model: a finite sum, an integral, or a tilted average.

Such a moment is often heavy-tailed, so an average alone gives only a lower limit. An upper limit
needs the exponent to be a function of the sample mean, which can then be scanned.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.exact.enumeration import listing, most_datasets
from chernoff_lab.coverage.exact.separable import scan
from chernoff_lab.coverage.kinds import LemmaJudge
from chernoff_lab.coverage.means.sums import parts, simulated
from chernoff_lab.coverage.tilted.aim import tilted_sampler
from chernoff_lab.laws import Law
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics import limits
from chernoff_lab.worlds.drawing import Data, Depth
from chernoff_lab.worlds.tilting import UNTILTED, Proposal

_QUADRATURE_TIE = 1e-6
_NO_UPPER_LIMIT = (
    "Rare samples could make this moment far larger, and the lab has no bound on them here. "
    "So it can be refuted, but cannot be said to hold."
)


def _estimate(method: str, mean: float, low: float, high: float, error: float = 0) -> Estimate:
    undecided = math.isnan(mean)
    ends = (0.0, math.inf) if undecided else (float(low), float(high))
    estimate = Estimate(method, float(mean), error, ends, ends, undecided, bool(mean == high == 0))
    if undecided:
        return estimate.noting("The exponent or the constant is NaN on some samples.")
    return estimate.noting(*[_NO_UPPER_LIMIT] * bool(high == math.inf and low <= 1))


def _model(judge: LemmaJudge) -> tuple[int, Law]:
    index = int(judge.world.prior.argmax())
    return index, judge.world.model_law(index)


def _exponents_at(judge: LemmaJudge, means: np.ndarray) -> np.ndarray:
    risks = np.tile(judge.world.truth("risk"), (len(means), 1))
    risks[:, _model(judge)[0]] = means
    return judge.exponents({"empirical_risk": risks})


def _exp_sum(exponents: np.ndarray) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.exp(special.logsumexp(exponents))) if len(exponents) else 0.0


def _summed(judge: LemmaJudge, cheap: bool) -> Estimate:
    def block(data: Data, log_masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return judge.exponents(data) + log_masses, data["empirical_risk"][:, index]

    index, law = _model(judge)
    datasets = listing(judge, most_datasets(judge, cheap), floor=-np.inf, probed=False)
    terms, means = map(np.concatenate, zip(*parts(datasets, 8 * judge.size, block), strict=True))
    total = _exp_sum(terms)
    # A long list of sums leaves out those too rare for a float, which an exponent can outweigh.
    rest = 0.0
    if judge.depth is Depth.SUMS and not np.allclose((means.min(), means.max()), law.support):
        rest = _beyond(judge, means.min(), means.max())
    elif law.support[1] == np.inf:
        rest = math.inf
    return _estimate("exact", total, total, total + rest * (rest > 1e-12 * total))


def _beyond(judge: LemmaJudge, low: float, high: float) -> float:
    """Chernoff's bound on the part of the moment that comes from means outside [low, high]."""
    law, total = _model(judge)[1], 0.0
    steps = np.r_[0, np.geomspace(1e-4, 1e8, 4095)]
    for sign, edge, end in ((1, low, law.support[0]), (-1, high, law.support[1])):
        if sign * (edge - end) > 0:
            shares = steps / (1 + steps) if np.isfinite(end) else steps
            means = edge + shares * (end - edge if np.isfinite(end) else edge - law.mean)
            means[-1] = end if np.isfinite(end) and not law.atomless else means[-1]
            rates = judge.n * law.affine(sign).rate(sign * (law.mean - means))
            exponents = _exponents_at(judge, means)
            with np.errstate(invalid="ignore"):
                terms = np.maximum(exponents[:-1], exponents[1:]) - rates[:-1]
            terms = terms[np.isfinite(rates[:-1])]
            endless = (law.atomless or np.isinf(end)) and len(terms) and not terms[-1] < -30
            total += math.inf if endless else _exp_sum(terms)
    return math.inf if math.isnan(total) else total


def _past_the_end(terms: np.ndarray) -> float:
    """What a series would add before its first log term, if it fell as it does there."""
    outer, inner = _exp_sum(terms[:16]), _exp_sum(terms[16:32])
    if outer < 1e-30:
        return 0.0
    return 2 * outer**2 / (inner - outer) if outer < 0.95 * inner else math.inf


def _integrated(judge: LemmaJudge) -> Estimate:
    """The midpoint rule against the exact law of the mean, on three grids, extrapolated."""
    if judge.depth is not Depth.SUMS:
        raise Unavailable("the lemma reads more of the sample than its mean")
    law, n = _model(judge)[1], judge.n
    coarse = scan(law, n, 2048)
    for end in filter(np.isfinite, law.support):  # closer than this, a gap has lost its digits
        coarse = coarse[abs(coarse - end) > 1e-10 * (abs(law.mean - end) + abs(end))]
    edges = coarse[:-1, None] + np.diff(coarse)[:, None] * np.linspace(0, 1, 33)
    below, above = law.sum_log_tails(n, n * edges)
    known = np.isfinite(below + above).all(1)
    below, above = below[known], above[known]
    exponents = _exponents_at(judge, edges[known].ravel()).reshape(below.shape)

    def log_masses(step: int) -> np.ndarray:
        low, high = below[:, ::step], above[:, ::step]
        lower = low[:, 1:] + np.log(np.maximum(-np.expm1(-np.diff(low)), 0))
        upper = high[:, :-1] + np.log(np.maximum(-np.expm1(np.diff(high)), 0))
        return np.where(low[:, 1:] < high[:, :-1], lower, upper)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Where the exponent is steep, only its values at a cell's two ends can be trusted.
        smooth = np.ptp(exponents, axis=1) < 3
        least, most = (
            special.logsumexp(log_masses(1) + pick(exponents[:, 1:], exponents[:, :-1]), 1)
            for pick in (np.minimum, np.maximum)
        )
        sums = [
            _exp_sum((log_masses(step) + exponents[:, step // 2 :: step])[smooth].ravel())
            for step in (8, 4, 2)
        ]
    rough, total = ((4 * fine - wide) / 3 for wide, fine in itertools.pairwise(sums))
    error = 4 * abs(total - rough) if math.isfinite(total) else 0
    total = total if math.isfinite(total) else sums[2]
    low = max(total - error, 0) + _exp_sum(least[~smooth])
    high = total + error + _exp_sum(most[~smooth]) + _past_the_end(most) + _past_the_end(most[::-1])
    tied = low > 1 - _QUADRATURE_TIE and high < 1 + _QUADRATURE_TIE
    return _estimate("exact", total + _exp_sum(least[~smooth]), *((1, 1) if tied else (low, high)))


def exactly(judge: LemmaJudge, cheap: bool) -> Estimate:
    try:
        return _summed(judge, cheap)
    except Unavailable as reason:
        try:
            return _integrated(judge)
        except Unavailable as other:
            raise Unavailable(f"{reason}; {other}") from None


def sampled(
    judge: LemmaJudge,
    trials: int,
    seed: int,
    error: float,
    tilted: bool,
    proceed: Callable[[], bool],
) -> Estimate:
    world, (index, law) = judge.world, _model(judge)
    risk, (low, high) = world.truth("risk"), law.support
    try:
        tilting = world.tilting(judge.n, both_sides=True) if tilted else None
    except Unavailable:
        tilting = None
    sampler = judge.sampler(seed)
    if tilting:
        singles = np.zeros(tilting.ladder.tilts.shape)
        singles[:, index] = 0.8 / len(singles)
        singles[UNTILTED, index] += 0.2
        proposal = Proposal.of_singles(singles)
        sampler = tilted_sampler(judge, tilting, proposal, seed, 1)
        # Past the last rung that a side has, Chernoff's bound takes over.
        gaps = tilting.ladder.gaps[:, index]
        low, high = (
            law.mean - gap if gap else end for gap, end in ((gaps.max(), low), (gaps.min(), high))
        )

    def log_terms(exponents: np.ndarray, risks: np.ndarray) -> np.ndarray:
        if not tilting:
            return exponents
        return exponents + proposal.log_weights(tilting, tilting.columns(risk - risks))

    def block(data: Data, _: np.ndarray) -> np.ndarray:
        risks = data["empirical_risk"]
        terms = np.exp(np.minimum(log_terms(judge.exponents(data), risks), 300))
        core = terms * ((risks[:, index] >= low) & (risks[:, index] <= high))
        return np.array([terms.sum(), terms @ terms, core.sum(), core @ core, core.max()])

    blocks = np.array([*parts(simulated(sampler, trials, proceed), 8 * judge.size, block)])
    total, squares, core, core_squares = blocks[:, :4].sum(0)
    upper = math.inf
    if tilting and judge.depth is Depth.SUMS and not math.isnan(total):
        reach = np.sinh(np.linspace(-30, 30, 8001)) * np.fmin(
            np.sqrt(law.variance), law.gap_range[1]
        )
        means = np.clip(law.mean + reach / np.sqrt(judge.n), low, high)
        risks = np.where(np.arange(world.count) == index, means[:, None], risk)
        with np.errstate(over="ignore"):
            most = 1.05 * max(
                np.exp(log_terms(_exponents_at(judge, means), risks).max()), blocks[:, 4].max()
            )
        if most < 1e100:
            upper = limits.weighted_upper(core, core_squares, trials, most, error / 2) + _beyond(
                judge, low, high
            )
    mean, lower = total / trials, limits.weighted_lower(total, squares, trials, error / 2)
    spread = math.sqrt(max(squares / trials - mean**2, 0) / trials)
    return _estimate("tilted" if tilting else "direct", mean, lower, upper, spread)
