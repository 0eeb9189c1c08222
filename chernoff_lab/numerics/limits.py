"""Rigorous confidence limits for a probability. `error` is the chance that one limit is wrong."""

import math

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
