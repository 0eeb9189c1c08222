"""Laws from frozen SciPy distributions."""

import warnings
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.laws.atomic import Bernoulli, Discrete, lattice
from chernoff_lab.laws.closed_form import Exponential, Gamma, Gaussian, Laplace, Poisson
from chernoff_lab.laws.law import INFINITE, Law, spread_over
from chernoff_lab.laws.quantiles import Scored, quantiles_at, scores
from chernoff_lab.laws.smooth import Beta, LogNormal, Pareto, Weibull
from chernoff_lab.numerics.precision import Numbers

_MOST_MODELS = 10_000
_NATIVE: dict[str, Callable[..., Law]] = {
    "bernoulli": Bernoulli,
    "beta": Beta,
    "chi2": lambda df: Gamma(df / 2, 2.0),
    "expon": Exponential,
    "gamma": Gamma,
    "laplace": Laplace,
    "lognorm": lambda s: LogNormal(0.0, s),
    "lomax": lambda c: Pareto(c).affine(1.0, -1.0),
    "norm": Gaussian,
    "pareto": Pareto,
    "poisson": Poisson,
    "uniform": lambda: Beta(1.0, 1.0),
    "weibull_min": Weibull,
}


class Sampled(Law):
    """A continuous law known through its quantiles at evenly spaced normal scores."""

    nodes: Discrete
    quantiles: Scored
    tilts: Numbers  # the least and greatest tilt at which the nodes give the CGF
    variance: Numbers
    atomless = True

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.nodes.batch_shape

    @property
    def mean(self) -> Numbers:
        return self.nodes.mean

    @property
    def support(self) -> tuple[Numbers, Numbers]:
        return self.quantiles.low, self.quantiles.high

    def cgf(self, tilt: Numbers) -> Numbers:
        beyond = (tilt < self.tilts[0]) | (tilt > self.tilts[1])
        return jnp.where(beyond, jnp.inf, self.nodes.cgf(jnp.where(beyond, 0, tilt)))

    def at_score(self, z: Array) -> Array:
        return self.quantiles.at_score(z)


class Truncated(Discrete):
    """A discrete law with no greatest value, listed as far as its mass is noticeable."""

    least_tilt: Numbers  # below this, the values left out would matter
    upper_variance_proxy = INFINITE

    def __init__(self, listed: Discrete) -> None:
        for name in ("atoms", "masses", "low", "high", "mean"):
            setattr(self, name, getattr(listed, name))
        rarest = np.min(
            self.masses, 0, where=(self.atoms > self.mean) & (self.masses > 0), initial=1
        )
        self.least_tilt = np.minimum(np.log(rarest) + 25, 0) / np.maximum(self.high - self.mean, 1)

    @property
    def support(self) -> tuple[Numbers, Numbers]:
        return self.low, np.inf

    def abridged(self) -> Law:
        return self

    def cgf(self, tilt: Numbers) -> Numbers:
        return jnp.where(tilt < self.least_tilt, jnp.inf, self.tail(tilt)[0])


def _greatest_tilt(z: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """How far an unbounded tail may be tilted: 0 if it is heavy, else until its nodes run out."""
    marks = [len(z) // 2, 3 * len(z) // 4, len(z) - 1]
    log_mass = z[marks] ** 2 / 2 + np.log(z[marks])
    with np.errstate(all="ignore"):
        inner, outer = np.diff(log_mass, axis=0) / np.diff(distances[marks], axis=0)
        # The tilted density at the last node must be negligible beside that at the middle one.
        safe = (log_mass[2] - log_mass[0] - 18) / (distances[marks[2]] - distances[marks[0]])
    return np.where(outer < 0.97 * inner, 0, np.maximum(safe, 0))


def _continuous(frozen: Any) -> Law:
    low, high = (np.asarray(end, float) for end in frozen.support())
    z = scores(36, low.ndim)
    values = quantiles_at(z, frozen.ppf, frozen.isf)
    # SciPy's quantiles give out at different depths; keep the middle run of good ones.
    middle = len(z) // 2
    rises = np.diff(values, axis=0).reshape(len(z) - 1, -1)
    good = np.all(np.isfinite(rises) & (rises >= 0), axis=1)
    runs = [np.append(side, False).argmin() for side in (good[middle - 1 :: -1], good[middle:])]
    if min(runs) < 7 * 64:
        raise ValueError(
            f"SciPy's quantiles of {frozen.dist.name} fail before a tail probability of 1e-12, "
            "so its CGF cannot be trusted. Subclass Law instead."
        )
    kept = slice(middle - runs[0], middle + runs[1] + 1)
    masses = np.exp(-(z[kept].ravel() ** 2) / 2)
    nodes = Discrete(np.moveaxis(values[kept], 0, -1), masses / masses.sum())
    down = _greatest_tilt(
        -z[middle : kept.start or None : -1], -values[middle : kept.start or None : -1]
    )
    up = _greatest_tilt(z[middle : kept.stop], values[middle : kept.stop])
    tilts = np.stack(
        [np.where(np.isinf(high), -up, -np.inf), np.where(np.isinf(low), down, np.inf)]
    )
    quantiles = Scored.through(values[middle - min(runs) : middle + min(runs) + 1], low, high)
    variance = np.where(np.isfinite(frozen.var()), frozen.var(), np.inf)
    return Sampled(nodes, quantiles, tilts, spread_over(variance, nodes.batch_shape))


def _discrete(frozen: Any) -> Law:
    if hasattr(frozen.dist, "xk"):
        return Discrete(frozen.dist.xk + frozen.support()[0] - frozen.dist.xk[0], frozen.dist.pk)
    low, high = frozen.support()
    if np.isinf(low).any() or not np.isfinite(frozen.stats("k")).all():
        raise ValueError(
            f"{frozen.dist.name} has no least value or has a heavy tail, so its values cannot be "
            "listed. Subclass Law instead."
        )
    if np.isfinite(high).all():
        return lattice(frozen.pmf, low * 1.0, high)
    return Truncated(lattice(frozen.pmf, low * 1.0, frozen.mean() + 80 * frozen.std() + 80))


def from_scipy(frozen: Any) -> Law:
    """The law of a frozen SciPy distribution, such as `scipy.stats.halfnorm(scale=2)`.

    Families that the lab has become its own laws. Any other is integrated through its quantiles,
    or listed. On a side where it is unbounded, its CGF counts as infinite beyond the tilts that
    those reach, and so its variance proxy there is infinite.

    >>> from scipy import stats
    >>> print(f"{from_scipy(stats.halfnorm()).mean:.9f}")
    0.797884561
    """
    family = getattr(frozen, "dist", None)
    if family is None:
        raise ValueError(
            f"from_scipy needs a frozen distribution, such as scipy.stats.gamma(2), got {frozen!r}."
        )
    if not np.isfinite(mean := frozen.mean()).all():
        raise ValueError(f"This {family.name} law has mean {mean}, so it has no risk to bound.")
    if family.name in _NATIVE:
        names = (family.shapes or "").replace(",", " ").split()
        given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
        law = _NATIVE[family.name](*(np.asarray(given[name], float) for name in names))
        if given.keys() == set(names):
            return law
        return law.affine(given.get("scale", 1.0), given.get("loc", 0.0))
    if np.size(mean) > _MOST_MODELS:
        raise ValueError(
            f"Each {family.name} model takes a table of thousands of values, so there may be at "
            f"most {_MOST_MODELS:,}; got {np.size(mean):,}. Use a law of the lab's."
        )
    with warnings.catch_warnings(action="ignore"):  # quantiles that give out are checked for
        law = _discrete(frozen) if hasattr(frozen, "pmf") else _continuous(frozen)
    if np.any(np.abs(law.mean - mean) > 1e-6 * (frozen.ppf(0.99) - frozen.ppf(0.01) + abs(mean))):
        raise ValueError(
            f"The quantiles of {family.name} integrate to a mean of {law.mean}, not {mean}: its "
            "density is too rough or its tail too heavy. Use Mixture, or subclass Law."
        )
    return law
