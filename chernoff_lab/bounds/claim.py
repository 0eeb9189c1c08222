"""What a bound is: two sides, a scope, assumptions and a source."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from chernoff_lab.bounds.assume import Assumption
from chernoff_lab.bounds.shortcut import Shortcut
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.precision import Numbers, float64
from chernoff_lab.numerics.programs import remembered
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

Sides = Callable[[Posterior, Models, Array, Array], tuple[Numbers, Numbers]]
KINDS = ("high-probability", "expectation", "single-draw", "anytime", "lemma")


class Learning(NamedTuple):
    """A prior that a posterior rule learns on a share of the sample."""

    rule: Any
    share: float


@dataclass(frozen=True)
class Claim:
    """A bound with its parameters filled in. It claims left ≤ right."""

    sides: Sides
    assumes: tuple[Assumption, ...]
    on_risk: bool
    """Whether the left side is the posterior's true risk."""
    shortcut: Shortcut | None = None
    constants: Mapping[str, Callable[[Models, int], Numbers]] = field(default_factory=dict)
    """Values worked out once from the truth and n, which the sides read as features."""


def _is_schedule(parameter: inspect.Parameter, value: Any) -> bool:
    """Whether a value is a function of n, as opposed to a parameter that is itself a function."""
    if not callable(value):
        return False
    if isinstance(parameter.default, int | float) or str(parameter.annotation).startswith(
        ("float", "<class 'float'>")
    ):
        return True
    return getattr(getattr(value, "__code__", None), "co_varnames", ())[:1] == ("n",)


def source_of(value: Any) -> str:
    if hasattr(value, "observe"):  # a posterior rule goes by its name
        return repr(value.name) if value.trusted else "..."
    if callable(value):
        return getattr(value, "__name__", "...").replace("<lambda>", "...")
    return repr(np.asarray(value).tolist() if isinstance(value, np.ndarray | np.number) else value)


def _as_arguments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={source_of(value)}" for name, value in values.items())


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """A claim with its name, scope and source. Calling it sets its parameters.

    A numeric parameter may be given as a function of n.
    """

    name: str
    recipe: Callable[..., Claim]
    signature: inspect.Signature = field(default_factory=inspect.Signature)
    statement: str = ""
    source: str = ""
    posterior: Any = "worst-case"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    built_in: bool = False
    kind: str = "high-probability"
    learning: Learning | None = None
    opaque: Callable[..., Any] | None = None
    """A black box's own function. Its claim's `sides` is that, with the parameters filled in."""

    origin: str = ""
    """Source text that gives this bound, before its parameters are set."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS[:-1])}, got {self.kind!r}.")

    def restated(self, *, kind: str | None = None, posterior: Any = None) -> "Bound":
        """The same formula as a claim of another kind, or for other posteriors."""
        if self.opaque or "lemma" in (kind, self.kind):
            raise ValueError(f"{self} cannot be restated: black boxes and lemmas have one kind.")
        given = {"kind": kind, "posterior": posterior}
        changes = _as_arguments({name: x for name, x in given.items() if x is not None})
        return dataclasses.replace(
            self,
            name=self.name if kind in (None, self.kind) else f"{self.name}[{kind}]",
            origin=f"{self.origin or self.name}.restated({changes})",
            kind=kind or self.kind,
            posterior=self.posterior if posterior is None else posterior,
        )

    def __call__(self, *values: Any, **named: Any) -> "Bound":
        try:
            given = self.signature.bind_partial(*values, **named).arguments
        except TypeError as error:
            names = ", ".join(self.signature.parameters) or "none"
            raise ValueError(f"{self.name}: {error}. Its parameters are: {names}.") from None
        return dataclasses.replace(self, arguments={**self.arguments, **given})

    def _values(self) -> dict[str, Any]:
        parameters = self.signature.parameters
        values = {name: self.arguments.get(name, p.default) for name, p in parameters.items()}
        if missing := [name for name, value in values.items() if value is inspect.Parameter.empty]:
            call = ", ".join(f"{name}=..." for name in missing)
            raise ValueError(f"{self.name} needs {' and '.join(missing)}: use {self.name}({call}).")
        return values

    def schedule(self, n: int) -> dict[str, np.float64]:
        """The values at n of those parameters that are functions of n."""
        with float64():
            return {
                name: checks.finite(f"{name} at n = {n}", value(n))
                for name, value in self._values().items()
                if _is_schedule(self.signature.parameters[name], value)
            }

    def claim(self, scheduled: Mapping[str, Numbers]) -> Claim:
        """The claim, given the result of `schedule`, which may be traced."""
        return self.recipe(**(self._values() | dict(scheduled)))

    def at(self, scheduled: Mapping[str, Numbers]) -> Claim:
        """`claim` for values that are not traced. A search reuses it."""
        return remembered((self, *scheduled.values()), lambda: self.claim(scheduled))

    @property
    def code(self) -> str:
        """Source text that gives this bound, where the user's own names are in scope."""
        name = self.origin or self.name
        return f"{name}({_as_arguments(self.arguments)})" if self.arguments else name

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            if callable(value):
                return getattr(value, "__name__", "function").replace("<lambda>", "function")
            return f"{value:g}" if isinstance(value, float) else " ".join(f"{value!r:.40}".split())

        shown = ", ".join(f"{name}={show(value)}" for name, value in self.arguments.items())
        return f"{self.name}({shown})" if shown else self.name


def first_paragraph(function: Callable[..., Any]) -> str:
    return " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())


def catalogued(
    source: str, posterior: str = "worst-case", **scope: Any
) -> Callable[[Callable[..., Claim]], Bound]:
    """Turns a function from parameters to a claim into a bound, stated in its docstring."""

    def decorate(recipe: Callable[..., Claim]) -> Bound:
        signature, statement = inspect.signature(recipe), first_paragraph(recipe)
        shelf = "controls" if recipe.__module__.endswith("controls") else "bounds"
        scope["origin"] = f"cl.{shelf}.{recipe.__name__}"
        bound = Bound(
            recipe.__name__, recipe, signature, statement, source, posterior, built_in=True, **scope
        )
        object.__setattr__(bound, "__doc__", recipe.__doc__)
        return bound

    return decorate
