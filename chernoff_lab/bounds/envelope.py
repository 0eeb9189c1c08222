"""A user's ψ, and whether it lies above the true CGF."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.numerics.precision import Numbers, float64
from chernoff_lab.numerics.programs import evaluate, remembered, traceable
from chernoff_lab.numerics.scalar import maximise
from chernoff_lab.worlds import World
from chernoff_lab.worlds.models import Models

_ROUNDING = 1e-7
_TILTS = np.exp(np.arange(-35, 35, 0.25))
_FAULTS = (
    None,
    "is NaN or negative near tilt 0, so it bounds no CGF. Write such a claim as a @cl.bound",
    "is not convex in the tilt, so it has no Legendre transform. For the lesser of two bounds, "
    "take jnp.minimum in a @cl.bound",
)


class Envelope:
    """psi(tilt) or psi(models, tilt), as a function of both that is +∞ outside its domain."""

    def __init__(self, psi: Callable[..., Numbers]) -> None:
        if not callable(psi):
            raise ValueError(f"psi must be a function of (tilt) or of (models, tilt), got {psi!r}.")
        parameters = inspect.signature(psi).parameters.values()
        self._psi, self._names = psi, [p.name for p in parameters if p.default is p.empty]

    def _raw(self, models: Models, tilt: Numbers) -> Array:
        tilt = jnp.asarray(tilt, float)
        if len(self._names) < 2:
            return self._psi(tilt)
        return self._psi(tilt, models) if self._names[1] == "models" else self._psi(models, tilt)

    def __call__(self, models: Models, tilt: Numbers) -> Array:
        # A formula such as λ²/(1 − λ) or −ln(1 − λ) is negative or NaN past its pole.
        value = self._raw(models, tilt)
        return jnp.where(value >= -_ROUNDING, value, jnp.inf)

    def fault(self, models: Models) -> Array:
        """0 if ψ rises convexly from 0 until it ends, and otherwise a code for `refuse`."""
        ratio = _TILTS[1] / _TILTS[0]

        def visit(state: tuple[Array, ...], tilt: Array) -> tuple[tuple[Array, ...], None]:
            earlier, last, fault = state
            value = jnp.where(last == jnp.inf, last, self._raw(models, tilt))
            ended = ~(value >= -_ROUNDING)
            bent = last > (ratio * earlier + value) / (ratio + 1) * (1 + 1e-6) + 1e-9
            found = jnp.where(ended, ~(last > 1e-13), 2 * bent)
            return (last, jnp.where(ended, jnp.inf, value), jnp.maximum(fault, found)), None

        start = tuple(jnp.full(models.count, value) for value in (np.nan, np.nan, 0.0))
        faults = jax.lax.scan(visit, start, _TILTS)[0][2]
        return jnp.max(faults, where=models.log_prior > -jnp.inf, initial=0)


def refuse(fault: Numbers, name: str = "psi") -> None:
    if problem := _FAULTS[int(fault)]:
        raise ValueError(f"{name} {problem}.")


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

    Tilts are searched over 20 decades around each model's own scale, and more if a rare loss lies
    far beyond that scale.
    """
    envelope = Envelope(psi)
    reach = world.truth("gap_range")[1]
    scale = np.fmin(np.sqrt(world.truth("variance")), reach)
    scale = np.where(scale > 0, scale, 1)
    ends = -np.log(np.where(np.isfinite(reach), np.maximum(reach, scale), scale)), -np.log(scale)

    def facts_read() -> set[str]:
        names = {"lower_law", "log_prior", "risk"}

        def read(name: str) -> Any:
            names.add(name)
            return world.models.read(name)

        with float64(), traceable():
            jax.eval_shape(lambda tilt: envelope(Models(read, world.count), tilt), scale)
        return names

    def search(facts: dict[str, Any], low: Array, high: Array) -> tuple[Array, ...]:
        models, law = Models(facts.__getitem__, world.count), facts["lower_law"]

        def share(log_tilt: Array) -> Array:
            tilt = jnp.exp(log_tilt)
            allowed = envelope(models, tilt) + 1e-14 * (1 + tilt * jnp.abs(models.risk))
            return jnp.where(
                allowed == jnp.inf, -1, 1 - allowed / jnp.maximum(law.cgf(tilt), 1e-300)
            )

        log_tilt, worst = maximise(share, low - 16, high + 30, 256)
        tilt = jnp.exp(log_tilt)
        return envelope.fault(models), worst, tilt, law.cgf(tilt), envelope(models, tilt) + 0 * tilt

    facts = {name: world.truth(name) for name in remembered(("facts", psi), facts_read)}
    fault, worst, *found = evaluate(search, facts, *ends, key=("excess", psi))
    refuse(fault)
    model = int(np.argmax(np.where(world.prior > 0, worst, -np.inf)))
    return Excess(model, *(float(x[model]) for x in found)) if worst[model] > 1e-8 else None
