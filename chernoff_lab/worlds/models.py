"""`models`: everything that a bound may know about the models, as arrays over them."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.laws import Empirical, Law
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.drawing import Depth

OBSERVED = {"empirical_risk": Depth.SUMS, "sample_variance": Depth.MOMENTS, "losses": Depth.SAMPLE}
GIVEN = {"log_prior", "features", "n", "order", "whole", "seen"}


def _fact(name: str, doc: str) -> Any:
    return property(lambda models: models.read(name), doc=doc)


class _Features(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise ValueError(
            f"The world has no feature {name!r}; it has {sorted(self) or 'none'}. "
            f"Pass features={{{name!r}: values}} when you make the world."
        )


class Models:
    """Facts are fetched through `read`, which is how the lab sees what a bound needs."""

    def __init__(self, read: Callable[[str], Any], count: int, focus: Array | None = None) -> None:
        self.read, self._length, self._focus = read, count, focus
        self.count = count

    empirical_risk = _fact("empirical_risk", "The sample's mean loss.")
    sample_variance = _fact("sample_variance", "The unbiased variance of the sample.")

    @property
    def losses(self) -> Array:
        """The sample, examples by models."""
        self.read("order")  # unlike an average, this may depend on the order of the examples
        return self.read("losses")

    risk = _fact("risk", "The true mean loss.")
    variance = _fact("variance", "The true variance.")
    second_moment = _fact("second_moment", "The true mean of the squared loss.")
    variance_proxy = _fact("variance_proxy", "The sub-Gaussian proxy of both tails.")
    lower_variance_proxy = _fact("lower_variance_proxy", "The proxy of the lower tail.")
    log_prior = _fact("log_prior", "The logarithm of the prior; −∞ for a weight of zero.")

    @property
    def features(self) -> Mapping[str, Array]:
        """The arrays that the world was given as `features=`."""
        return _Features(self.read("features"))

    @property
    def empirical_second_moment(self) -> Array:
        """The sample's mean squared loss."""
        n = self.read("n")
        return jnp.where(n > 1, self.sample_variance * (n - 1) / n, 0) + self.empirical_risk**2

    def empirical(self, function: Callable[[Array], Array]) -> Array:
        """The sample mean of function(loss)."""
        values = jnp.asarray(function(self.read("losses")), float)
        if (seen := self.read("seen")) is None:
            return jnp.mean(values, 0)
        return jnp.cumsum(values, 0)[seen - 1] / seen  # an anytime claim is partway through

    def over_datasets(self, value: Numbers) -> Array:
        """The mean of a number or an array over all datasets, in a claim of kind "expectation"."""
        return self.read("averager")(jnp.asarray(value, float))

    def empirical_cgf(self, tilt: Numbers) -> Array:
        """The sample's own CGF: an estimate, which certifies nothing."""
        self.read("whole")
        return Empirical(self.read("losses")).cgf(tilt)

    def cgf(self, tilt: Numbers) -> Array:
        """The true CGF, at one tilt or at one for each model."""
        return self._cgf(self.read("fast_law"), tilt)

    def lower_cgf(self, tilt: Numbers) -> Array:
        """`cgf` for tilts known not to be negative; it compiles faster."""
        return self._cgf(self.read("lower_law"), tilt)

    def _cgf(self, law: Law, tilt: Numbers) -> Array:
        if self._focus is None or jnp.ndim(tilt):
            return law.cgf(tilt)
        # A posterior on one or two models will look at no others.
        values = jnp.full(self._length, law.model_cgf(self._focus[0], tilt))
        for index in self._focus[1:]:
            values = jnp.where(
                jnp.arange(self._length) == index, law.model_cgf(index, tilt), values
            )
        return values

    def rate(self, gap: Numbers) -> Array:
        """The true Cramér transform."""
        return self.read("lower_law").rate(gap)

    def expect(self, function: Callable[[Array], Array]) -> Array:
        """The true mean of function(loss): a finite sum, or an adaptive integral.

        It knows each model's law alone, so it is NaN for a function that combines several models.
        """
        point, number = self.risk[None], jnp.arange(self._length)
        halves = jnp.stack(
            [number % 2 == 0, number % 2 == 1, 2 * number < len(number), 2 * number >= len(number)]
        )
        moved = jnp.where(halves[:, None], point, point + (1 + number) * (1 + 2 * jnp.abs(point)))
        before, after = (
            jnp.asarray(x, float) for x in (function(point), jax.vmap(function)(moved))
        )
        mixes = halves[:, None] & ~jnp.isclose(before, after, 1e-12, 0, equal_nan=True)
        return jnp.where(mixes.any(), jnp.nan, self.read("scored_law").expect(function))

    def focused(self, indices: Array) -> "Models":
        """A view for ranking posteriors on these models: other models' CGFs are not computed."""
        return Models(self.read, self.count, indices)

    def replacing(self, name: str, value: Any) -> "Models":
        return Models(lambda key: value if key == name else self.read(key), self.count, self._focus)

    def taking(self, indices: Any) -> "Models":
        """The models at these indices, which may repeat."""

        def take(values: Any) -> Any:
            return values[..., indices] if np.shape(values)[-1:] == (self._length,) else values

        def read(name: str) -> Any:
            value = self.read(name)
            if isinstance(value, Law):
                return value.model(indices)
            return value if callable(value) else jax.tree.map(take, value)

        return Models(read, len(indices))

    def observed(self) -> "Models":
        """A view that hides the truth."""

        def read(name: str) -> Any:
            if name not in OBSERVED and name not in GIVEN:
                raise ValueError(
                    "A posterior rule sees only the sample, the prior and the features, and this "
                    'one asks for the truth. For an adversary, use posterior="worst-case".'
                )
            return self.read(name)

        return Models(read, self.count)
