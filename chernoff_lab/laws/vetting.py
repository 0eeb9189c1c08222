"""Checks a user's law against its own draws: a slip in its CGF would give a wrong verdict."""

import numpy as np

from chernoff_lab.laws.law import Law

_DRAWS, _MOST_MODELS = 2**16, 8


def vet(law: Law) -> Law:
    """Raises if a one-dimensional batch of laws, or any part of it, contradicts itself."""
    if type(law).__module__.startswith("chernoff_lab."):
        return law.map_parts(vet)
    few = law.model(np.linspace(0, law.batch_shape[0] - 1, _MOST_MODELS).round().astype(int))
    gaps = few.mean - few.sample(0, _DRAWS)
    varies = np.ptp(gaps, axis=0) > 0
    if not np.isfinite(gaps).all():
        raise ValueError(f"{law.name} draws losses, or has a mean, that is not finite.")
    if np.any(np.isnan(few.variance) | (varies & ~(few.variance > 0))):
        raise ValueError(
            f"{law.name} has variance {np.min(few.variance)}, which is by default its cgf's "
            "curvature at tilt 0. If the formula is singular there, give the law a `variance`."
        )
    scale = np.abs(gaps - np.median(gaps, 0)).mean(0)
    for share in (0.02, 0.08, 0.3):
        tilt = share / np.where(varies, scale, 1)
        claimed, doubled = few.cgf(tilt), few.cgf(2 * tilt)
        with np.errstate(all="ignore"):
            values = np.exp(tilt * gaps - claimed)  # their mean must be 1
            variance = np.fmax(np.expm1(doubled - 2 * claimed), values.var(0))
            wrong = np.abs(values.mean(0) - 1) > 10 * np.sqrt(variance / _DRAWS) + 1e-3
        if np.any(wrong := wrong & np.isfinite(doubled) | np.isnan(claimed) & (share < 0.05)):
            at = wrong.argmax()
            seen = np.log(np.exp(tilt[at] * gaps[:, at]).mean())
            raise ValueError(
                f"{law.name} contradicts itself: at tilt {tilt[at]:.3g} its cgf is "
                f"{claimed[at]:.3g}, and its draws give {seen:.3g}. The cgf must be "
                "ln E exp(tilt × (mean − loss))."
            )
    return law
