"""Models of different families, side by side as one law."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.laws.law import Law
from chernoff_lab.numerics.precision import Numbers, is_traced


class Stack(Law):
    """Each part is a batch of one family; `places` says where its models stand in the whole."""

    parts: tuple[Law, ...]
    places: tuple[Numbers, ...]
    order: Numbers  # where each model stands once the parts are concatenated

    def join(self, values: Sequence[Numbers]) -> Numbers:
        """One array over all models, from one for each part."""
        xp = jnp if is_traced(values, self.order) else np
        lead = np.broadcast_shapes(*(np.shape(value)[:-1] for value in values))
        pairs = zip(values, self.places, strict=True)
        full = [xp.broadcast_to(value, lead + place.shape) for value, place in pairs]
        return xp.concatenate(full, -1)[..., self.order]

    def _each(self, method: str, argument: Array) -> Array:
        shared = np.shape(argument)[-1:] in ((), (1,))
        return self.join(
            [
                getattr(part, method)(argument if shared else argument[..., place])
                for part, place in zip(self.parts, self.places, strict=True)
            ]
        )

    @staticmethod
    def _joined(name: str) -> Any:
        def value(self: "Stack") -> Any:
            each = (getattr(part, name) for part in self.parts)
            return jax.tree.map(lambda *values: self.join(values), *each)

        return property(value)

    mean, variance = _joined("mean"), _joined("variance")
    support, gap_range = _joined("support"), _joined("gap_range")
    lower_variance_proxy = _joined("lower_variance_proxy")
    upper_variance_proxy = _joined("upper_variance_proxy")

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(part.name for part in self.parts))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.order.shape

    def cgf(self, tilt: Numbers) -> Numbers:
        return self._each("cgf", tilt)

    def rate(self, gap: Numbers) -> Numbers:
        return self._each("rate", gap)

    def at_score(self, z: Array) -> Array:
        return self._each("at_score", z)

    def expect(self, function: Callable[[Array], Array]) -> Array:
        # The function may differ from model to model, so it must always see all of them.
        def restricted(place: Array) -> Callable[[Array], Array]:
            def on_part(loss: Array) -> Array:
                losses = jnp.zeros(loss.shape[:-1] + self.batch_shape).at[..., place].set(loss)
                return function(losses)[..., place]

            return on_part

        pairs = zip(self.parts, self.places, strict=True)
        return self.join([part.expect(restricted(place)) for part, place in pairs])

    def model_cgf(self, index: Array, tilt: Array) -> Array:
        position, value = self.order[index], jnp.zeros(())
        for part, place in zip(self.parts, self.places, strict=True):
            own = part.model_cgf(jnp.clip(position, 0, len(place) - 1), tilt)
            value, position = jnp.where(position >= 0, own, value), position - len(place)
        return value


def families(law: Law) -> list[tuple[Law, np.ndarray]]:
    """Each batch of one family in a one-dimensional law, and the numbers of its models."""
    if isinstance(law, Stack):
        return list(zip(law.parts, law.places, strict=True))
    return [(law, np.arange(law.batch_shape[0]))]


def side_by_side(laws: Sequence[Law]) -> Law:
    """One law over all the models of `laws`. Laws of one family merge into one batch."""
    groups: dict[Any, list[tuple[Law, np.ndarray]]] = {}
    count = 0
    for law in laws:
        law = law.broadcast(law.batch_shape or (1,))
        leaves, structure = jax.tree.flatten(law)
        family = (structure, *(leaf.shape[:-1] for leaf in leaves))
        (size,) = law.batch_shape
        groups.setdefault(family, []).append((law, np.arange(count, count + size)))
        count += size

    def concatenate(*arrays: Numbers) -> Numbers:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, -1)

    parts, places = zip(
        *(jax.tree.map(concatenate, *same) for same in groups.values()), strict=True
    )
    return parts[0] if len(parts) == 1 else Stack(parts, places, np.argsort(np.concatenate(places)))
