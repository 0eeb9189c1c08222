"""Argument checks. Values are checked on the host; traced ones pass through."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chernoff_lab.numerics.precision import Numbers, is_traced, real


def require(name: str, value: Numbers, holds: Callable[[Numbers], Numbers], rule: str) -> Numbers:
    """`value` as an array, or a ValueError that shows the first entry to break the rule."""
    try:
        value = real(value)
    except (TypeError, ValueError) as error:
        reason = f" {error}" if hasattr(value, "__array__") else ""  # it may know the way out
        raise ValueError(f"{name} must be {rule}, got {value!r}.{reason}") from error
    if not is_traced(value):
        broken = ~np.asarray(holds(value))
        if broken.any():
            place = np.unravel_index(broken.argmax(), broken.shape)
            where = f" at index {', '.join(map(str, place))}" if place else ""
            raise ValueError(f"{name} must be {rule}, got {value[place]:g}{where}.")
    return value


def finite(name: str, value: Numbers) -> Numbers:
    return require(name, value, np.isfinite, "a finite number")


def positive(name: str, value: Numbers) -> Numbers:
    return require(name, value, lambda x: np.isfinite(x) & (x > 0), "positive and finite")


def nonnegative(name: str, value: Numbers) -> Numbers:
    return require(name, value, lambda x: np.isfinite(x) & (x >= 0), "finite and at least 0")


def unit(name: str, value: Numbers) -> Numbers:
    return require(name, value, lambda x: (x >= 0) & (x <= 1), "in [0, 1]")


def probability(name: str, value: Numbers) -> Numbers:
    return require(name, value, lambda x: (x > 0) & (x < 1), "a probability in (0, 1)")


def checked_delta(delta: float) -> float:
    if np.ndim(delta):
        raise ValueError(f"delta must be one number, got {delta!r:.60}.")
    return float(probability("delta", delta))


def whole(name: str, value: Any, least: int, most: float) -> int:
    """A Python integer in a range; 1e6 counts as one."""
    number = isinstance(value, int | float | np.integer | np.floating) and type(value) is not bool
    if not (number and least <= value <= most and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {least} to {most:g}, got {value!r}.")
    return int(value)


def distribution(name: str, value: Numbers) -> Numbers:
    """Probabilities along the last axis, rescaled to remove rounding."""
    value = nonnegative(name, value)
    if value.ndim == 0:
        raise ValueError(f"{name} must be a sequence of probabilities, got {value}.")
    total = value.sum(-1, keepdims=True)
    if not is_traced(total) and (worst := np.abs(total - 1)).max() > 1e-6:
        raise ValueError(
            f"{name} must sum to 1, got a sum of {total.flat[worst.argmax()]:.8g}. "
            "Divide the weights by their sum."
        )
    return value / total
