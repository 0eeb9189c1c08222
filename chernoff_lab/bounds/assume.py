"""Assumptions: what a bound asks of a world, of n and of δ. Models of zero prior are exempt."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from chernoff_lab.bounds.envelope import excess_over
from chernoff_lab.laws import Law
from chernoff_lab.laws.stack import Stack, families
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.precision import Numbers, float64
from chernoff_lab.worlds import World
from chernoff_lab.worlds.models import Models


class Hint(NamedTuple):
    """Where a search should look for worlds. Only the objection decides which ones count."""

    losses: tuple[float, float] = (-np.inf, np.inf)
    ends_only: bool = False
    family: type[Law] = Law
    least_n: int = 1
    one_model: bool = False
    limits_scale: bool = False
    """Whether a world that it rules out may be admitted once its losses are rescaled."""
    reads_setting: bool = False
    """Whether it may depend on n and δ in ways that are not stated here."""


@dataclass(frozen=True)
class Assumption:
    needs: str
    objection: Callable[[World, int, float], str | None]
    """Why a world, n and δ do not meet it, or None if they do."""
    binding: bool = False
    """Whether the claim is meaningless without it, so that it is checked even for a misuse."""
    hint: Hint = field(default_factory=Hint)

    def __repr__(self) -> str:
        return self.needs


Assumptions = Assumption | Sequence[Assumption]


class AssumptionError(ValueError):
    """A world lies outside a bound's assumptions."""


def all_of(assumes: Assumptions) -> tuple[Assumption, ...]:
    listed = tuple(assumes) if isinstance(assumes, list | tuple) else (assumes,)
    for item in listed:
        if not isinstance(item, Assumption):
            raise ValueError(
                f"assumes= takes items of cl.assume, such as cl.assume.unit_interval or "
                f"cl.assume.bounded(0, 5), or a list of them; got {item!r}."
            )
    return tuple(item for item in listed if isinstance(item, Assumption))


def check(name: str, assumes: Sequence[Assumption], world: World, n: int, delta: float) -> None:
    for assumption in assumes:
        if objection := assumption.objection(world, n, delta):
            misuse = (
                " Choose another bound or world, or study the misuse with "
                "check_assumptions=False (--no-check-assumptions)."
            )
            way_out = "" if assumption.binding else misuse
            raise AssumptionError(f"{name} needs {assumption.needs}, and {objection}.{way_out}")


def _each_model(
    needs: str, holds: Callable[[World], Numbers], fault: Callable[[World, int], str], **hint: Any
) -> Assumption:
    def objection(world: World, n: int, delta: float) -> str | None:
        broken = ~np.asarray(holds(world)) & (world.prior > 0)
        if not broken.any():
            return None
        index = int(broken.argmax())
        return f"model {index} ({world.model_law(index).name}) {fault(world, index)}"

    return Assumption(needs, objection, hint=Hint(**hint))


def _losses(world: World, index: int) -> str:
    low, high = (end[index] for end in world.truth("support"))
    unbounded = "is unbounded, with" if np.isinf([low, high]).any() else "has"
    return f"{unbounded} losses from {low:.10g} to {high:.10g}"


def bounded(low: float, high: float) -> Assumption:
    """Every loss lies in [low, high]."""
    if not low <= high:
        raise ValueError(f"bounded needs low <= high, got {low} and {high}.")

    def holds(world: World) -> Numbers:
        least, greatest = world.truth("support")
        rounding = 4e-16 * np.abs([low, high])  # an affine map may miss its end by a last digit
        return (least >= low - rounding[0]) & (greatest <= high + rounding[1])

    return _each_model(f"losses in [{low:g}, {high:g}]", holds, _losses, losses=(low, high))


def _is_zero_one(world: World) -> Numbers:
    # On [0, 1], E ℓ(1 − ℓ) vanishes only if every loss is 0 or 1.
    (low, high), risk = world.truth("support"), world.truth("risk")
    two_point = np.isclose(world.truth("variance"), risk * (1 - risk), 1e-11, 4e-16 * risk)
    return np.isin(low, [0, 1]) & np.isin(high, [0, 1]) & two_point


def _has_cgf(world: World) -> Numbers:
    if (bounded_below := np.isfinite(world.truth("support")[0])).all():
        return True
    spread = np.sqrt(world.truth("variance"))
    tilt = 1e-9 / np.where((spread > 0) & np.isfinite(spread), spread, 1)
    return bounded_below | np.isfinite(world.law.cgf(tilt))


def _finite(needs: str, fact: str) -> Assumption:
    return _each_model(
        needs,
        lambda world: np.isfinite(world.truth(fact)),
        lambda *_: f"has an infinite {fact.replace('_', ' ')}",
    )


finite_cgf = _each_model(
    "a CGF that is finite at some positive tilt", _has_cgf, lambda *_: "has a heavy lower tail"
)
nonnegative = dataclasses.replace(bounded(0, np.inf), needs="non-negative losses")
unit_interval = bounded(0, 1)
zero_one = _each_model(
    "0–1 losses", _is_zero_one, lambda *_: "takes other values", losses=(0, 1), ends_only=True
)
sub_gaussian = _finite("losses that are sub-Gaussian in both tails", "variance_proxy")
lower_sub_gaussian = _finite("a sub-Gaussian lower tail", "lower_variance_proxy")
finite_variance = _finite("a finite variance", "variance")
one_model = Assumption(
    "a single model",
    lambda world, *_: f"the world has {world.size:g}" if world.size > 1 else None,
    hint=Hint(one_model=True),
)


def cgf_below(psi: Callable[..., Numbers]) -> Assumption:
    """Every model's CGF is at most psi(tilt), or psi(models, tilt), at all positive tilts."""

    def objection(world: World, n: int, delta: float) -> str | None:
        excess = excess_over(psi, world)
        return None if excess is None else str(excess)

    return Assumption("a CGF at most psi", objection, hint=Hint(limits_scale=True))


def family(kind: type[Law]) -> Assumption:
    """Every model's law is of this class. Exponential counts as Gamma, Bernoulli as Discrete."""
    if not (isinstance(kind, type) and issubclass(kind, Law)):
        raise ValueError(f"family needs a class of law, such as cl.laws.Gamma, got {kind!r}.")

    def holds(world: World) -> Numbers:
        result = np.zeros(world.count, bool)
        for law, places in families(world.law):
            result[places] = isinstance(law, kind)
        return result

    return _each_model(
        f"{kind.__name__} losses", holds, lambda *_: "is of another family", family=kind
    )


def n_at_least(least: int) -> Assumption:
    least = checks.whole("n_at_least's argument", least, 1, np.inf)
    return Assumption(
        f"n ≥ {least}",
        lambda _, n, delta: f"n is {n}" if n < least else None,
        hint=Hint(least_n=least),
    )


def _counts_entries(condition: Callable[..., Numbers], world: World, n: int, delta: float) -> bool:
    """Whether a condition may depend on how many entries there are, beside their values."""

    def traced(zero: Numbers) -> Numbers:
        def read(name: str) -> Any:
            value = world.models.read(name)
            return value if isinstance(value, Law) else jax.tree.map(lambda x: x + zero, value)

        models = Models(read, world.count)
        models.count = world.models.count
        return condition(models, n, delta)

    try:
        return bool(
            re.search(
                r"reduce_(sum|prod)|dot_general|cum|sort|slice", str(jax.make_jaxpr(traced)(0.0))
            )
        )
    except jax.errors.JAXTypeError:
        return True


def that(condition: Callable[[Models, int, float], Numbers], needs: str = "") -> Assumption:
    """Any condition on the truth, n and δ. It returns a boolean, or one for each model."""

    def objection(world: World, n: int, delta: float) -> str | None:
        with float64():
            holds = np.asarray(condition(world.models, n, delta), bool)
            if world.grouped and _counts_entries(condition, world, n, delta):
                return "it may add over models, which cannot be checked on groups of them"
            idle = not (
                world.prior.all() or world.grouped or isinstance(getattr(world, "law", 0), Stack)
            )
            if holds.shape != (world.count,) and not holds.all() and idle:
                live = world.models.taking(world.prior.nonzero()[0])
                holds = np.array(np.all(condition(live, n, delta)))
        if holds.shape == (world.count,):
            each = _each_model("", lambda _: holds, lambda *_: "breaks it")
            return each.objection(world, n, delta)
        return None if holds.all() else f"it is false at n = {n}, delta = {delta:g}"

    hint = Hint(limits_scale=True, reads_setting=True)
    return Assumption(needs or "its stated condition", objection, hint=hint)


def binding(assumption: Assumption) -> Assumption:
    return dataclasses.replace(assumption, binding=True)


two_examples = binding(n_at_least(2))
"""What a bound needs if it divides by n − 1."""
