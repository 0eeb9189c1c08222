"""`rho`: a posterior over the models, and the averages that a bound takes under it."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from chernoff_lab.numerics.elementary import log, log_sum_exp
from chernoff_lab.numerics.precision import Numbers

_HUGE = 1e100


def _over_models(values: Numbers, count: int) -> Array:
    values = jnp.asarray(values, float)
    if values.shape[-1:] not in ((), (1,), (count,)):
        raise ValueError(
            f"An average needs one value for each of the {count} models along the last axis, "
            f"got shape {values.shape}."
        )
    return jnp.broadcast_to(values, (*values.shape[:-1], count))


def _average(weights: Array, values: Array) -> Array:
    """A weighted mean in which 0·∞ = 0. It is exact for a point mass and for equal values."""
    # Where an infinite value has no weight, the gradient must still tell the search to avoid it.
    tamed = jnp.where(jnp.isfinite(values), values, jnp.where(values < 0, -_HUGE, _HUGE))
    rough = jnp.sum(jnp.where(jnp.isfinite(values) | (weights == 0), weights * tamed, values), -1)
    # A second pass removes the rounding of the first, which would otherwise break ties.
    weights, tamed, fixed = jax.lax.stop_gradient((weights, tamed, rough))
    fixed = jnp.where(jnp.isfinite(fixed), fixed, 0)
    rest = jnp.sum(weights * (tamed - fixed[..., None]), -1)
    # A risk just below 1 must not round up to it, where a kl is infinite.
    return rough + rest - 2.0**-53 * ((fixed + rest == 1) & (fixed - 1 + rest < -1e-28))


class Posterior(eqx.Module):
    """Shares of all the models, or of only those at `indices`."""

    log_prior: Array
    shares: Array
    log_shares: Array
    kl: Array
    """KL(ρ‖π)."""
    indices: Array | None = None
    drawn: Array | None = None
    """In a single-draw claim, the model that was drawn."""

    @classmethod
    def from_logits(
        cls, logits: Array, log_prior: Array, indices: Array | None = None
    ) -> "Posterior":
        """ρ ∝ exp(logits), except that a model of zero prior gets no weight."""
        own_prior = log_prior if indices is None else log_prior[indices]
        logits = jnp.where(own_prior == -jnp.inf, -jnp.inf, logits)
        logits -= jax.lax.stop_gradient(logits.max())
        unscaled = jnp.exp(logits)
        total = unscaled.sum()
        return cls.of(unscaled / total, logits - log(total), log_prior, indices)

    @classmethod
    def of(
        cls, shares: Array, log_shares: Array, log_prior: Array, indices: Array | None = None
    ) -> "Posterior":
        own_prior = log_prior if indices is None else log_prior[indices]
        kl = jnp.sum(shares * jnp.where(shares == 0, 0, log_shares - own_prior))
        return cls(log_prior, shares, log_shares, jnp.maximum(kl, 0), indices)

    @classmethod
    def point_mass(cls, index: Array, log_prior: Array) -> "Posterior":
        return cls(log_prior, jnp.ones(1), jnp.zeros(1), -log_prior[index], index[None])

    def _everywhere(self, values: Array, absent: float) -> Array:
        if self.indices is None:
            return values
        return jnp.full_like(self.log_prior, absent).at[self.indices].max(values)

    @property
    def weights(self) -> Array:
        return self._everywhere(self.shares, 0)

    @property
    def log_weights(self) -> Array:
        """−∞ where a weight is zero."""
        return self._everywhere(self.log_shares, -jnp.inf)

    def mean(self, values: Numbers) -> Array:
        """E_ρ of an array over models (its last axis). A model of no weight counts for nothing."""
        if not jnp.ndim(values):
            return jnp.asarray(values, float)
        return self.average(_over_models(values, len(self.log_prior)))

    def average(self, values: Array) -> Array:
        if self.drawn is not None:
            return values[..., self.drawn]
        return _average(self.shares, values if self.indices is None else values[..., self.indices])

    @property
    def log_ratio(self) -> Array:
        """ln ρ(θ)/π(θ) at the model θ that was drawn."""
        if self.drawn is None:
            raise ValueError('rho.log_ratio needs a drawn model, so state kind="single-draw"')
        return self.log_weights[self.drawn] - self.log_prior[self.drawn]

    def prior_mean(self, values: Numbers) -> Array:
        """E_π of an array over models."""
        return _average(jnp.exp(self.log_prior), _over_models(values, len(self.log_prior)))

    def renyi(self, alpha: Numbers) -> Array:
        """The Rényi divergence D_α(ρ‖π) = ln E_ρ (ρ/π)^(α−1) / (α − 1), for α > 0."""
        own_prior = self.log_prior if self.indices is None else self.log_prior[self.indices]
        absent = self.log_shares == -jnp.inf
        ratios = jnp.where(absent, 0, self.log_shares - own_prior)
        power = jnp.where((alpha == 1) | (alpha == jnp.inf), 1, alpha - 1)
        value = log_sum_exp(self.log_shares + power * ratios) / power
        value = jnp.where(alpha == jnp.inf, jnp.where(absent, 0, ratios).max(), value)
        return jnp.where(alpha == 1, self.kl, jnp.maximum(value, 0))

    @property
    def chi_square(self) -> Array:
        """χ²(ρ‖π) = Σ ρ²/π − 1."""
        return jnp.expm1(self.renyi(2.0))

    def f_divergence(self, f: Callable[[Array], Array]) -> Array:
        """E_π f(ρ/π). A ratio of 0 is given to f as 1e-300, so that x·ln x needs no guard."""
        live = self.log_prior > -jnp.inf
        log_ratios = jnp.where(live, self.log_weights, 0) - jnp.where(live, self.log_prior, 0)
        return self.prior_mean(f(jnp.exp(jnp.maximum(log_ratios, -690))))
