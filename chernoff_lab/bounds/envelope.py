"""A user's ψ, and whether it lies above the true CGF."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.programs import evaluate
from chernoff_lab.numerics.scalar import maximise
from chernoff_lab.worlds import World
from chernoff_lab.worlds.models import Models

Envelope = Callable[[Models, Numbers], Array]


def as_envelope(psi: Callable[..., Numbers]) -> Envelope:
    """psi(tilt) or psi(models, tilt), as a function of both that is +∞ outside its domain."""
    if not callable(psi):
        raise ValueError(f"psi must be a function of (tilt) or of (models, tilt), got {psi!r}.")
    parameters = inspect.signature(psi).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty]

    def envelope(models: Models, tilt: Numbers) -> Array:
        tilt = jnp.asarray(tilt, float)
        if len(names) < 2:
            value = psi(tilt)
        else:
            value = psi(tilt, models) if names[1] == "models" else psi(models, tilt)
        # A formula such as λ²/(1 − λ) is negative past its pole; rounding is never this large.
        return jnp.where(value >= -1e-7, value, jnp.inf)

    return envelope


class Excess(NamedTuple):
    """A model and a tilt at which the CGF is above ψ."""

    model: int
    tilt: float
    cgf: float
    psi: float

    def __str__(self) -> str:
        return (
            f"at tilt {self.tilt:.4g} the CGF of model {self.model} is {self.cgf:.6g}, "
            f"above psi = {self.psi:.6g}"
        )


def excess_over(psi: Callable[..., Numbers], world: World) -> Excess | None:
    """Where the CGF most exceeds ψ in proportion, or None if ψ dominates it up to rounding.

    Tilts are searched over 20 decades around each model's own scale.
    """
    envelope = as_envelope(psi)
    scale = np.fmin(np.sqrt(world.truth("variance")), world.truth("gap_range")[1])
    centre = -np.log(np.where(scale > 0, scale, 1))

    def search(law: Numbers, centre: Array) -> tuple[Array, ...]:
        models = Models(lambda name: law if name == "lower_law" else world.truth(name), world.count)

        def share(log_tilt: Array) -> Array:
            tilt = jnp.exp(log_tilt)
            allowed = envelope(models, tilt) + 1e-14 * (1 + tilt * jnp.abs(models.risk))
            return jnp.where(
                allowed == jnp.inf, -1, 1 - allowed / jnp.maximum(law.cgf(tilt), 1e-300)
            )

        log_tilt, worst = maximise(share, centre - 16, centre + 30, 256)
        tilt = jnp.exp(log_tilt)
        return worst, tilt, law.cgf(tilt), envelope(models, tilt) + 0 * tilt

    worst, *found = evaluate(search, world.truth("lower_law"), centre)
    model = int(np.argmax(np.where(world.prior > 0, worst, -np.inf)))
    return Excess(model, *(float(x[model]) for x in found)) if worst[model] > 1e-8 else None
