"""Gaussian posteriors for linear regression, in units in which the prior is a standard normal."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.posteriors.descent import descend
from chernoff_lab.worlds.drawing import Data
from chernoff_lab.worlds.posterior import Posterior
from chernoff_lab.worlds.regression import Regression

_STRENGTHS = np.geomspace(0.3, 300, 4)
_SHIFTS = np.array([-2.0, 2.0])
_ROUGH, _FINE = np.array([20, 1e-2, 0.5]), np.array([60, 1e-5, 0.1])  # steps, the last, the first
_CLEARLY = 1e-3


class Gaussian(NamedTuple):
    mean: Array
    root: Array
    """Lower triangular. Times its transpose, it is the covariance."""

    @classmethod
    def tilted(cls, regression: Regression, form: Array) -> "Gaussian":
        """The prior times exp(−uᵀ·form·u), for each model's vector u."""
        d, unit = len(form) - 1, regression.input_scale * regression.prior_scale
        root = _inverse_root(jnp.eye(d) + 2 * unit**2 * form[:d, :d])
        pull = 2 * unit * form[:d] @ regression.residuals(jnp.zeros(d))
        return cls(root @ (pull @ root), root)

    def at(self, scores: Array) -> Array:
        return self.mean + scores @ self.root.T

    @property
    def kl(self) -> Array:
        squares = jnp.sum(self.root**2) + self.mean @ self.mean - len(self.mean)
        return jnp.maximum(squares / 2 - _log_volume(self.root), 0)

    def renyi(self, alpha: Numbers) -> Array:
        d, ordinary = len(self.mean), (alpha != 1) & (alpha != jnp.inf)
        root = _inverse_root(jnp.eye(d) - (1 - 1 / alpha) * self.root @ self.root.T)
        distance = jnp.sum((self.mean @ root) ** 2)
        order = jnp.where(ordinary, alpha, 2)
        spread = jnp.where(ordinary, (d * jnp.log(order) / 2 - _log_volume(root)) / (order - 1), 0)
        value = distance / 2 - _log_volume(self.root) - spread
        return jnp.where(alpha == 1, self.kl, jnp.where(jnp.isnan(value), jnp.inf, value.clip(0)))

    def moved(self, change: Array) -> "Gaussian":
        """A neighbour, in coordinates in which the KL to it is round."""
        d = len(self.mean)
        lower = jnp.zeros((d, d)).at[np.tril_indices(d)].set(change[d:])
        stretch = jnp.tril(lower, -1) + jnp.diag(jnp.exp(jnp.diag(lower) / np.sqrt(2)))
        return Gaussian(self.at(change[:d]), self.root @ stretch)


def _inverse_root(matrix: Array) -> Array:
    """The lower triangular C with C Cᵀ = matrix⁻¹, by Gram–Schmidt; NaN if there is none.

    JAX's batched LAPACK calls can deadlock when several threads run them on few cores.
    """
    index = jnp.arange(len(matrix))

    def settle(root: Array, j: Array) -> tuple[Array, None]:
        column = root[:, j] / jnp.sqrt(root[:, j] @ matrix @ root[:, j])
        overlaps = jnp.where(index < j, column @ matrix @ root, 0)
        return (root - jnp.outer(column, overlaps)).at[:, j].set(column), None

    return jax.lax.scan(settle, jnp.eye(len(matrix)), index, reverse=True)[0]


def _log_volume(root: Array) -> Array:
    return jnp.sum(jnp.log(jnp.diag(root)))


class OnNodes(Posterior):
    """A Gaussian as a bound sees it: averages are sums over nodes, and divergences are exact."""

    gaussian: Gaussian = eqx.field(kw_only=True)

    def renyi(self, alpha: Numbers) -> Array:
        return self.gaussian.renyi(jnp.asarray(alpha, float))

    @property
    def log_weights(self) -> NoReturn:
        raise AssumptionError(
            "rho.log_weights and rho.f_divergence need a finite class of models. On a continuum, "
            "use rho.kl, rho.renyi or rho.chi_square."
        )


def _starts(regression: Regression, data: Data, n: Array) -> Gaussian:
    """The prior; tilts of it towards a good fit, the truth, and the widest gaps; and shifts."""
    gram, values, vectors = data["gram"], data["eigenvalues"], data["eigenvectors"]
    d, unit = len(gram) - 1, regression.input_scale * regression.prior_scale
    identity, typical = jnp.eye(d + 1), jnp.sum(regression.residuals(jnp.zeros(d)) ** 2)
    # Each of these is 0 where the empirical risk is least, or most, in proportion to the risk.
    extremes = jnp.stack([gram - values[0] * identity, values[-1] * identity - gram])
    shapes = jnp.concatenate([extremes / (values[-1] - values[0]), identity[None]])
    fits = jnp.geomspace(0.1 / (typical + d * unit**2), 10 * n / regression.noise**2, 10)
    forms = [
        0 * gram[None],
        fits[:, None, None] * gram,
        *(strength / unit**2 * shapes for strength in _STRENGTHS),
    ]
    tilted = jax.vmap(Gaussian.tilted, (None, 0))(regression, jnp.concatenate(forms))
    ways = vectors[:d, np.array([0, d])].T
    shifts = jnp.kron(_SHIFTS[:, None], ways / jnp.linalg.norm(ways, axis=1, keepdims=True))
    shifted = Gaussian(shifts, jnp.tile(jnp.eye(d), (len(shifts), 1, 1)))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), tilted, shifted)


def least(
    objectives: Callable[[Gaussian], Array], regression: Regression, data: Data, n: Array
) -> Gaussian:
    """Minimises the first of two objectives by L-BFGS, from the three best starts.

    If it stays clearly positive, the second is minimised instead, from its own best start.
    """
    starts, d = _starts(regression, data, n), len(regression.weights)
    order = jnp.argsort(jax.lax.map(objectives, starts), 0)
    chosen = jnp.concatenate([order[:4, 0], order[:1, 1]])

    def improve(turn: Array, best: tuple[Gaussian, Array]) -> tuple[Gaussian, Array]:
        # On turn 3 the best so far goes on, in coordinates that fit it.
        start = jax.tree.map(lambda a, b: jnp.where(turn == 3, a, b[chosen[turn]]), best[0], starts)
        change, value = descend(
            lambda change: objectives(start.moved(change))[turn // 4],
            jnp.zeros(d * (d + 3) // 2),
            *jnp.where(turn < 3, _ROUGH, _FINE),
        )
        better = jnp.where(turn < 4, value < best[1], (best[1] > _CLEARLY) & (value < jnp.inf))
        return jax.tree.map(
            lambda a, b: jnp.where(better, a, b), (start.moved(change), value), best
        )

    first = jax.tree.map(lambda part: part[0], starts)
    return jax.lax.fori_loop(0, 5, improve, (first, jnp.inf))[0]
