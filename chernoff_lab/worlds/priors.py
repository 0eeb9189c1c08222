"""Priors over countably many models. They are kept as logarithms, so no long code underflows."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any

import numpy as np
from scipy.special import logsumexp

from chernoff_lab.files.names import number_rows, places_of
from chernoff_lab.files.per_model import read_per_model
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.checks import checked_delta
from chernoff_lab.numerics.precision import Numbers

__all__ = [
    "InfinitePrior",
    "Prior",
    "from_code_lengths",
    "from_rule",
    "from_weights",
    "geometric",
    "read_code_lengths",
    "read_weights",
]

_ROUNDING = 1e-9
_CHECKED_AT_ONCE = 1000


def penalty(log_weight: Numbers, n: int, delta: float) -> Numbers:
    """What `occam` adds to the empirical risk of a model of this prior."""
    return np.sqrt(-(log_weight + math.log(delta)) / (2 * n))


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """A prior on a list of models. Any world takes it as `prior=`, and so does `select`."""

    log_weights: np.ndarray
    names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (total := self.weights.sum()) <= 1 + 10 * _ROUNDING:
            raise ValueError(f"A prior sums to at most 1, got {total:.10g}. Use from_weights.")

    def __repr__(self) -> str:
        return f"Prior({len(self):,} models)"

    def __len__(self) -> int:
        return len(self.log_weights)

    @property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    @property
    def positive_weights(self) -> np.ndarray:
        """The weights, with those that underflow raised, so that only a zero prior gives 0."""
        return np.where(self.log_weights > -np.inf, np.maximum(self.weights, 1e-300), 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # A weight of 0 would take the model out of a world, and hide its failures.
        if (lost := (self.weights < np.finfo(float).tiny) & (self.log_weights > -np.inf)).any():
            raise ValueError(
                f"The prior of model {lost.argmax()} is e^{self.log_weights[lost.argmax()]:.6g}, "
                "too small for a float. Use its log_weights, cl.select or cl.worlds.Countable."
            )
        return self.weights.astype(dtype or float)

    def penalties(self, n: int, delta: float = 0.05) -> np.ndarray:
        """√((ln(1/π) + ln(1/δ))/2n) for each model.

        >>> from_code_lengths([1, 1, 4000]).penalties(n=10**6).round(4)
        array([0.0014, 0.0014, 0.0373])
        """
        return penalty(self.log_weights, checks.whole("n", n, 1, np.inf), checked_delta(delta))

    def scores(self, empirical_risk: Numbers, n: int, delta: float = 0.05) -> np.ndarray:
        """Empirical risk plus penalty, along the last axis. All bound their risks at once."""
        empirical_risk = checks.unit("empirical_risk", empirical_risk)
        self.matched(None, np.atleast_1d(empirical_risk).shape[-1])
        return empirical_risk + self.penalties(n, delta)

    def matched(self, names: Sequence[str] | None, models: int) -> "Prior":
        """This prior in the order of the given models, by name where both have names."""
        own, numbers = self.names, map(str, range(models))
        if own is not None and (names is None or set(own) != set(names)):
            if number_rows(own, names):
                own = None
            elif names is None and all(map(str.isdigit, own)):
                names = tuple(numbers)
        if own is not None and names is not None:
            return replace(
                self, log_weights=self.log_weights[places_of(own, names)], names=(*names,)
            )
        if len(self) != models:
            raise ValueError(
                f"The prior has {len(self):,} entries and there are {models:,} models. "
                "Give one entry for each model, with no header of numbers and no total."
            )
        return replace(self, names=own if names is None else (*names,))


def _named(content: str, values: Any, names: Any) -> tuple[np.ndarray, tuple[str, ...] | None]:
    if hasattr(values, "keys") and names is None:  # a mapping, or a pandas Series
        names, values = values.keys(), [*values.values()] if isinstance(values, Mapping) else values
    values = checks.require(f"Every {content}", values, lambda x: x >= 0, "at least 0")
    if values.ndim != 1 or not values.size or (names is not None and len(names) != len(values)):
        raise ValueError(
            f"A prior needs one {content} for each model, and as many names if any; "
            f"got shape {values.shape}."
        )
    return values, None if names is None else tuple(map(str, names))


def from_weights(weights: Any, names: Sequence[str] | None = None) -> Prior:
    """The prior in proportion to `weights`: a sequence, or a mapping from the models' names."""
    weights, names = _named("weight", weights, names)
    if not 0 < (total := weights.sum()) < np.inf:
        raise ValueError(f"The weights must have a positive and finite sum, got {total:g}.")
    note = f"The prior's weights sum to {total:.7g}, and were divided by that."
    with np.errstate(divide="ignore"):
        return Prior(np.log(weights) - np.log(total), names, (note,) * int(abs(total - 1) > 1e-6))


def from_code_lengths(
    bits: Any, names: Sequence[str] | None = None, *, normalise: bool = True
) -> Prior:
    """π ∝ 2^−bits, for the lengths of a prefix code: Kraft's sum Σ 2^−bits is at most 1.

    If the models are a shortlist that the data chose from a larger code, pass `normalise=False`:
    π is then 2^−bits itself.

    >>> from_code_lengths([5000, 5001, 5001]).weights.round(12)
    array([0.5 , 0.25, 0.25])
    """
    bits, names = _named("code length", bits, names)
    shortest = checks.finite("The shortest code length", bits.min())
    logits = (shortest - bits) * math.log(2)
    log_total = logsumexp(logits)
    if (log_kraft := log_total - shortest * math.log(2)) > _ROUNDING:
        raise ValueError(
            f"No prefix code has these lengths: Kraft's sum Σ 2^−bits is {np.exp(log_kraft):.10g}, "
            f"and must be at most 1. Add {log_kraft / math.log(2):.4g} bits or more to each."
        )
    return Prior(logits - log_total + (0 if normalise else min(log_kraft, 0)), names)


def read_weights(path: str | os.PathLike[str]) -> Prior:
    """`from_weights` of a file: one column or row, with or without the models' names."""
    weights, names, heading = read_per_model(path, "weight")
    if re.search(r"bits|len", heading, re.IGNORECASE):
        raise ValueError(
            f"{path}: the column is headed {heading!r}, and is being read as weights. Use "
            "read_code_lengths (--code-lengths), or head it 'weight'."
        )
    return from_weights(weights, names)


def read_code_lengths(path: str | os.PathLike[str], *, normalise: bool = True) -> Prior:
    """`from_code_lengths` of a file laid out as for `read_weights`."""
    bits, names, heading = read_per_model(path, "code length")
    if re.search(r"weight|prob", heading, re.IGNORECASE):
        raise ValueError(
            f"{path}: the column is headed {heading!r}, and is being read as code lengths. Use "
            "read_weights (--prior), or head it 'bits'."
        )
    return from_code_lengths(bits, names, normalise=normalise)


def as_prior(prior: Any, names: Sequence[str] | None, models: int) -> Prior:
    """From None (uniform), weights, a file of them, or the start of an infinite prior."""
    if prior is None:
        prior = Prior(np.full(models, -math.log(models)))
    elif isinstance(prior, InfinitePrior):
        prior = prior.first(models)
    elif isinstance(prior, str | os.PathLike):
        prior = read_weights(prior)
    return (prior if isinstance(prior, Prior) else from_weights(prior)).matched(names, models)


@dataclass(frozen=True)
class InfinitePrior:
    """A prior on models 0, 1, 2, …, in order of falling weight. Its sum may be less than 1."""

    log_weight: Callable[[int], float] = field(repr=False)

    def __post_init__(self) -> None:
        self.first(_CHECKED_AT_ONCE)

    def __iter__(self) -> Iterator[float]:
        """The log weights, checked as far as they are read. No guarantee rests on the others."""
        total, last = 0.0, math.inf
        for j in count():
            value = self.log_weight(j)
            total += math.exp(min(value, 1))
            if not total <= 1 + _ROUNDING:
                raise ValueError(
                    f"The prior of models 0 to {j} sums to {total:.10g}, and may not exceed 1 "
                    "(Kraft's inequality). Lower the weights, or lengthen the codes."
                )
            if value > last + _ROUNDING:
                raise ValueError(
                    f"Model {j} has more prior than model {j - 1}. Number the models in order of "
                    "falling prior, which is what lets a search stop."
                )
            yield (last := value)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise ValueError("An infinite prior needs cl.worlds.Countable or cl.select.")

    def first(self, models: int) -> Prior:
        """The first models with their own weights, not scaled up."""
        return Prior(np.fromiter(islice(self, checks.whole("models", models, 1, 10**7)), float))

    def mass_after(self, models: int) -> float:
        """An upper limit on the prior of all the later models."""
        return max(1 - math.fsum(self.first(models).weights), 0) + 1e-15


def from_rule(
    *,
    weight: Callable[[int], float] | None = None,
    code_length: Callable[[int], float] | None = None,
) -> InfinitePrior:
    """The prior with the given weight, or code length in bits, for model j = 0, 1, 2, …

    >>> round(from_rule(weight=lambda j: 1 / ((j + 1) * (j + 2))).mass_after(99), 12)
    0.01
    """
    rule = weight or code_length
    if (weight and code_length) or not callable(rule):
        raise ValueError("from_rule needs one function of j, as weight= or as code_length=.")

    def log_weight(j: int) -> float:
        if not (value := float(rule(j))) >= 0:
            raise ValueError(f"The rule must give a number of at least 0, got {value} at j = {j}.")
        return -value * math.log(2) if code_length else math.log(value) if value else -math.inf

    return InfinitePrior(log_weight)


def geometric(ratio: float = 0.5) -> InfinitePrior:
    """π(j) = (1 − ratio)·ratio^j. At ½, model j has a code of j + 1 bits."""
    ratio = float(checks.require("ratio", ratio, lambda x: (x > 0) & (x < 1), "in (0, 1)"))
    return InfinitePrior(lambda j: math.log1p(-ratio) + j * math.log(ratio))
