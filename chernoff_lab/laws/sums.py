"""The exact law of a sum of draws from finitely many values."""

from fractions import Fraction

import numpy as np

from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics.counting import multinomial, multiset_count

_MOST_TERMS = 2**23
_WIDEST_LATTICE = 40_000


def distinct(values: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values (or rows) that have any mass, ascending, and their probabilities."""
    values, which = np.unique(values[masses > 0], axis=0, return_inverse=True)
    return values, np.bincount(which.ravel(), masses[masses > 0]) / masses.sum()


def _lattice_steps(values: np.ndarray) -> np.ndarray | None:
    """Whole numbers in proportion to each value's distance from the least, if there are any."""
    shares = (values - values[0]) / (values[-1] - values[0])
    steps = 1
    for share in shares[:64]:
        steps *= Fraction(share * steps).limit_denominator(max(1000 // steps, 1)).denominator
    whole = np.round(shares * steps)
    return whole.astype(int) if np.allclose(shares * steps, whole, 0, 1e-13 * steps) else None


def _convolution_power(masses: np.ndarray, n: int) -> tuple[int, np.ndarray]:
    """The first index with any mass, and the masses from there. No FFT: tails keep their digits."""
    if n == 1:
        return 0, masses
    first, half = _convolution_power(masses, n // 2)
    total = np.convolve(half, half)
    total = np.convolve(total, masses) if n % 2 else total
    kept = np.flatnonzero(total > 1e-300)
    return 2 * first + kept[0], total[kept[0] : kept[-1] + 1]


def sum_of_draws(values: np.ndarray, masses: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The values of the sum of n draws, ascending, and their log probabilities."""
    values, masses = distinct(values, masses)
    if n == 1 or len(values) == 1:
        return n * values, np.log(masses)
    if len(values) > 2 and (steps := _lattice_steps(values)) is not None:
        spread = np.sqrt(n * np.cov(steps, aweights=masses, bias=True))
        if min(n * steps[-1], 75 * spread + 150 * steps[-1]) <= _WIDEST_LATTICE:
            first, total = _convolution_power(np.bincount(steps, masses), n)
            (places,) = np.nonzero(total)
            span = values[-1] - values[0]
            return n * values[0] + (first + places) * span / steps[-1], np.log(total[places])
    if multiset_count(n, len(values)) * len(values) > _MOST_TERMS:
        raise Unavailable(
            f"a sum of {n:,} losses with {len(values):,} values has too many outcomes"
        )
    counts, log_masses = multinomial(n, masses)
    order = np.argsort(sums := counts @ values)
    return sums[order], log_masses[order]
