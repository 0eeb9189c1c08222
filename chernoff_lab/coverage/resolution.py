"""How much failure probability float64 might hide, by making violations pass for ties."""

import math
from typing import NamedTuple

import numpy as np

from chernoff_lab.laws.stack import families
from chernoff_lab.posteriors.problem import TIE
from chernoff_lab.worlds import World


class Resolution(NamedTuple):
    """The true probability is at most factor × the measured one + extra + unseen."""

    factor: float
    extra: float
    unseen: float = 0.0
    """What models that are not simulated may add."""

    @classmethod
    def of(cls, world: World, n: int, delta: float) -> "Resolution":
        risk, error = np.abs(world.truth("risk")), np.sqrt(world.truth("variance") / n)
        blur = 3 * TIE * risk  # the most that the two tolerances take off a gap
        noisy = (world.prior > 0) & (error > 0)
        # A loss that varies only in its last digits is a constant, as far as a float can tell.
        resolved = noisy & (np.ptp(world.truth("gap_range"), axis=0) > 1000 * blur)
        shifts = blur[resolved] / error[resolved]
        if noisy.any() and not np.any(shifts < 0.01):
            index = np.where(noisy, error, 0).argmax()
            raise ValueError(
                f"An empirical risk near {risk[index]:.3g} that varies by {error[index]:.3g} is "
                "beyond what float64 resolves. Subtract a constant from the losses, or lower n."
            )
        # Moving a threshold z standard errors out by s of them costs a factor of about e^(zs).
        factor = math.exp(min(12 * np.max(shifts, initial=0), 50))
        extra = _chance_at_the_floor(world, n, resolved, blur, 1e-9 * delta)
        return cls(factor if factor > 1 + 1e-6 else 1.0, extra if extra > 1e-9 * delta else 0.0)


def _chance_at_the_floor(
    world: World, n: int, among: np.ndarray, blur: np.ndarray, negligible: float
) -> float:
    """Chernoff's bound on a continuous model's empirical risk rounding to its least loss."""
    greatest = world.truth("gap_range")[1]
    among = among & np.isfinite(greatest)
    for law, places in families(world.law):
        among[places] &= law.atomless
    reach = np.where(among, greatest, 1)
    # By Paley and Zygmund, a loss is halfway up to its mean with at least this probability.
    rates = 0.25 / (1 + world.truth("variance") / reach**2)
    if np.exp(-n * rates[among]).sum() > negligible:
        for share in (1e-9, 1e-6, 1e-3, 0.1):
            tilts = np.where(among, share / np.maximum(blur, TIE * reach), 0)
            rates = np.fmax(rates, tilts * (reach - 3 * blur) - world.truth("lower_law").cgf(tilts))
    return float(np.exp(-n * rates[among]).sum())
