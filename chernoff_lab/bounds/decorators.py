"""`@bound` and `@inequality`: a user's function as a bound."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax import Array

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.assume import Assumptions
from chernoff_lab.bounds.claim import Bound, Claim, first_paragraph
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

Formula = Callable[..., Any]


def upper_bound(formula: Formula, assumes: Assumptions, **extras: Any) -> Claim:
    """The claim that formula(rho, models, n, delta) is at least the posterior's true risk."""

    def sides(rho: Posterior, models: Models, n: Array, delta: Array) -> tuple[Numbers, Numbers]:
        value = formula(rho, models, n, delta)
        if isinstance(value, tuple):
            raise ValueError(
                "A @cl.bound returns one number, an upper bound on the risk, and this one returns "
                "a tuple. To claim left <= right, use @cl.inequality."
            )
        return rho.mean(models.risk), value

    return Claim(sides, assume.all_of(assumes), on_risk=True, **extras)


def comparison(formula: Formula, assumes: Assumptions, **extras: Any) -> Claim:
    """The claim that formula(rho, models, n, delta) returns (left, right) with left ≤ right."""
    return Claim(formula, assume.all_of(assumes), on_risk=False, **extras)


def _decorate(
    make: Callable[[Formula, Assumptions], Claim],
    function: Formula | None = None,
    *,
    assumes: Assumptions = assume.finite_cgf,
    posterior: Any = "worst-case",
    kind: str = "high-probability",
    source: str = "",
) -> Any:
    if kind != "high-probability":
        raise ValueError(f'kind must be "high-probability", the only kind supported, got {kind!r}.')
    assumptions = assume.all_of(assumes)

    def decorate(function: Formula) -> Bound:
        if not callable(function):
            raise ValueError(f"Pass assumptions by name, as assumes=...; got {function!r}.")
        name = getattr(function, "__name__", "bound")
        parameters = list(inspect.signature(function).parameters.values())
        if len(parameters) < 4 or any(p.kind is p.KEYWORD_ONLY for p in parameters[:4]):
            raise ValueError(f"{name} must begin with four arguments: (rho, models, n, delta).")
        return Bound(
            name,
            lambda **values: make(functools.partial(function, **values), assumptions),
            inspect.Signature([p for p in parameters[4:] if p.kind is not p.VAR_KEYWORD]),
            *(first_paragraph(function), source, posterior),
        )

    return decorate if function is None else decorate(function)


def bound(function: Formula | None = None, /, **scope: Any) -> Any:
    """Declares that `function(rho, models, n, delta)` is an upper bound on the posterior's risk.

    `assumes=` takes an assumption or a list of them, `posterior=` says for which posteriors the
    claim is made (all, by default), and `source=` is shown in reports. Further arguments of the
    function are parameters: call the bound to set them.

    >>> import jax.numpy as jnp, chernoff_lab as cl
    >>> @cl.bound(assumes=cl.assume.unit_interval)
    ... def hoeffding(rho, models, n, delta, *, c=0.5):
    ...     complexity = (rho.kl + jnp.log(n / delta)) / (n - 1)
    ...     return rho.mean(models.empirical_risk) + jnp.sqrt(c * complexity)
    >>> hoeffding(c=0.25)
    hoeffding(c=0.25)
    """
    return _decorate(upper_bound, function, **scope)


def inequality(function: Formula | None = None, /, **scope: Any) -> Any:
    """Like `bound`, for a function that returns `(left, right)` and claims left ≤ right."""
    return _decorate(comparison, function, **scope)
