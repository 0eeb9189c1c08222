"""Laws that break bounds: rare large and small losses, few values, heavy tails, unlike scales."""

from typing import Any

import numpy as np
from scipy import special

from chernoff_lab.search.blueprint import ATOMS
from chernoff_lab.search.genes import Genes
from chernoff_lab.search.space import Space

_RAREST = 20.0  # in nats; a gap much smaller than this would drown in a formula's rounding

SUPPORTS = {
    "Gaussian": (-np.inf, np.inf),
    "Laplace": (-np.inf, np.inf),
    **dict.fromkeys(("Gamma", "Exponential", "Poisson"), (0, np.inf)),
    **dict.fromkeys(("Pareto", "LogNormal", "Weibull"), (0, np.inf)),
}
"""Laws that are not listed can be fitted into any range."""


def coin(genes: Genes, name: str) -> np.ndarray:
    logit = genes.either(name, _RAREST, 0.05)
    return special.expit([-logit, logit])


def few_values(genes: Genes, name: str, ends_only: bool, alone: bool) -> tuple[np.ndarray, ...]:
    """Values in [0, 1] and their probabilities: a constant, a coin, or a coin with a middle."""
    points = genes.choice(f"{name} points", (2, 2, 3) if alone else (1, 2, 2, 2, 3))
    values, chances = np.array([0, 1, 1, 1.0]), np.zeros(ATOMS)
    if points == 1:
        chances[genes.choice(f"{name} constant", (0, 1))] = 1
    elif points == 2 or ends_only:
        chances[:2] = coin(genes, f"{name} bias")
    else:
        values[2] = special.expit(genes.either(f"{name} middle", 10, 0.1))
        ends = [2 - genes.away(f"{name} {end}", _RAREST, 0) for end in ("low", "high")]
        chances[:3] = special.softmax([*ends, 0])
    return values, chances


def spread(genes: Genes, name: str, alone: bool, factor: float) -> float:
    """One group's scale, where the losses have no bounded range to fill."""
    own = 0 if alone else genes.away(f"{name} scale", 16)
    return factor * np.exp(genes.either("scale", 9) - own)


def placed(
    genes: Genes, name: str, values: np.ndarray, space: Space, alone: bool, factor: float
) -> np.ndarray:
    """Values in [0, 1], moved and scaled to lie in the range that the losses must keep to."""
    low, high = space.losses
    if space.hinted("ends_only"):
        return values
    if np.isfinite([low, high]).all():
        width = min(factor * np.exp(-genes.away(f"{name} scale", 10, 0.6)), 1)
        start = np.clip(3 * genes.share(f"{name} place") - 1.2, 0, 1) * (1 - width)
        return np.clip(low + (high - low) * (start + width * values), low, high)
    scale, shift = spread(genes, name, alone, factor), genes.either(f"{name} place", 4, 0.6)
    if np.isfinite(low):
        return low + scale * (values + abs(shift))
    return (
        high - scale * (1 - values + abs(shift)) if np.isfinite(high) else scale * (values + shift)
    )


def parameters_of(
    law: str, genes: Genes, name: str, space: Space, alone: bool, factor: float
) -> tuple[Any, ...]:
    """One group's arguments to the law of this name."""

    def shape(low: float, high: float, label: str = "shape") -> float:
        return genes.between(f"{name} {label}", low, high)

    match law:
        case "Discrete":
            values, chances = few_values(genes, name, False, alone)
            return placed(genes, name, values, space, alone, factor), chances
        case "Bernoulli":
            return (few_values(genes, name, True, alone)[1][1],)
        case "Beta":
            return shape(0.1, 20), shape(0.1, 20, "other shape")
        case "Poisson":
            return (factor * shape(1e-6, 100),)
    scale = spread(genes, name, alone, factor)
    match law:
        case "Gaussian":
            noisy = alone or genes.share(f"{name} constant") > 0.15
            return scale * genes.either(f"{name} place", 4, 0.6), scale * noisy
        case "Laplace":
            return scale * genes.either(f"{name} place", 4, 0.6), scale
        case "Gamma":
            return np.exp(genes.either(f"{name} shape", 5)), scale
        case "Exponential":
            return (scale,)
        case "Pareto":
            return 1 + shape(0.1, 8), scale
        case "LogNormal":
            return np.log(scale), shape(0.2, 3)
    return shape(0.3, 5), scale
