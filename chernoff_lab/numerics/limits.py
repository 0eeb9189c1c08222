"""Rigorous confidence limits for a probability. `error` is the chance that one limit is wrong."""

import math

import numpy as np
from scipy import special


def binomial_lower(count: int, trials: int, error: float) -> float:
    """Clopper and Pearson (1934); the number of trials must be fixed beforehand."""
    return float(special.betaincinv(count, trials - count + 1, error)) if count else 0.0


def binomial_upper(count: int, trials: int, error: float) -> float:
    return float(special.betainccinv(count + 1, trials - count, error)) if count < trials else 1.0


def anytime_interval(count: int, trials: int, error: float) -> tuple[float, float]:
    """Limits that hold at every number of trials at once, so a run may stop whenever it likes.

    They are the p at which a Jeffreys mixture of likelihood ratios is below 1/error
    (Robbins, 1970). Here `error` covers both limits together.
    """
    from scipy import optimize

    evidence = special.betaln(count + 0.5, trials - count + 0.5) - math.log(math.pi / error)

    def excluded(logit: float) -> float:
        fit = count * special.log_expit(logit) + (trials - count) * special.log_expit(-logit)
        return evidence - fit

    centre = special.logit((count + 0.5) / (trials + 1))
    low = special.expit(optimize.brentq(excluded, -200, centre)) if count else 0.0
    high = special.expit(optimize.brentq(excluded, centre, 200)) if count < trials else 1.0
    return float(low), float(high)


_STAKES = np.concatenate([[0.95, 0.75], 0.5 ** np.arange(1, 23)])


def weighted_lower(total: float, squares: float, trials: int, error: float) -> float:
    """An anytime-valid lower limit on the mean of non-negative values, bounded or not.

    Wealth ∏(1 + λ(x/μ − 1)) is a martingale under mean μ, and its logarithm is bounded below by a
    quadratic (Fan, Grama and Liu, 2015). A union over stakes λ and Ville's inequality do the rest.
    """
    if total <= 0 or squares <= 0:
        return 0.0
    cost = -np.log1p(-_STAKES) - _STAKES
    # In y = 1/μ the bound exceeds the threshold between the roots of a·y² − b·y + c.
    a, b = cost * squares, (_STAKES + 2 * cost) * total
    c = (_STAKES + cost) * trials + math.log(len(_STAKES) / error)
    discriminant = b * b - 4 * a * c
    roots = (b + np.sqrt(np.maximum(discriminant, 0))) / (2 * c)
    return float(np.max(roots, where=discriminant > 0, initial=0))


def weighted_upper(total: float, squares: float, trials: int, most: float, error: float) -> float:
    """An anytime-valid upper limit on the mean of values in [0, most]: the same bet, mirrored."""
    if most == 0:
        return 0.0
    total, squares = total / most, squares / most**2
    mirrored = weighted_lower(trials - total, trials - 2 * total + squares, trials, error)
    return most * (1 - mirrored)
