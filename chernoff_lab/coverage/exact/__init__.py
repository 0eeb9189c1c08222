"""Exact failure probabilities, by enumeration or by one integral."""

from chernoff_lab.coverage.exact.enumeration import enumerated
from chernoff_lab.coverage.exact.separable import model_by_model
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.laws.law import Unavailable

__all__ = ["exact_chances"]


def exact_chances(judge: Judge, cheap: bool) -> list[float]:
    """The probability of each `Outcome`. Raises `Unavailable`, with reasons, if out of reach."""
    reasons = []
    for method in (model_by_model, enumerated):
        try:
            return method(judge, cheap).tolist()
        except Unavailable as reason:
            reasons.append(str(reason))
    raise Unavailable("; ".join(dict.fromkeys(reasons)))
