"""A user's function as a bound: `@bound`, `@inequality`, `@black_box` and `@lemma`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.assume import Assumptions
from chernoff_lab.bounds.claim import Bound, Claim, Learning, first_paragraph, source_of
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

Formula = Callable[..., Any]
_ARGUMENTS = "rho, models, n, delta"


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


def moment_claim(formula: Formula, assumes: Assumptions) -> Claim:
    def sides(rho: Posterior, models: Models, n: Array, delta: Array) -> tuple[Array, Array]:
        pair = formula(models, n)
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise ValueError("A lemma must end with `return exponent, constant`.")
        return rho.mean(pair[0]), jnp.log(rho.mean(pair[1]))

    return comparison(sides, [assume.binding(assume.one_model), *assume.all_of(assumes)])


def _opaque(function: Formula, assumes: Assumptions) -> Claim:
    return Claim(function, (assume.binding(assume.one_model), *assume.all_of(assumes)), True)


def _decorate(
    make: Callable[[Formula, Assumptions], Claim],
    leading: str,
    function: Formula | None,
    *,
    assumes: Assumptions = assume.finite_cgf,
    posterior: Any = "worst-case",
    kind: str = "high-probability",
    source: str = "",
) -> Any:
    assumptions, count = assume.all_of(assumes), len(leading.split())

    def decorate(function: Formula) -> Bound:
        if not callable(function):
            raise ValueError(f"Pass assumptions by name, as assumes=...; got {function!r}.")
        name = getattr(function, "__name__", "bound")
        parameters = list(inspect.signature(function).parameters.values())
        if len(parameters) < count or any(p.kind is p.KEYWORD_ONLY for p in parameters[:count]):
            raise ValueError(f"{name} must begin with {count} arguments: ({leading}).")
        if kind == "lemma" and make is not moment_claim:
            raise ValueError("A lemma has its own decorator, @cl.lemma.")
        return Bound(
            name,
            lambda **values: make(functools.partial(function, **values), assumptions),
            inspect.Signature([p for p in parameters[count:] if p.kind is not p.VAR_KEYWORD]),
            *(first_paragraph(function), source, posterior),
            kind=kind,
            opaque=function if make is _opaque else None,
        )

    return decorate if function is None else decorate(function)


def bound(function: Formula | None = None, /, **scope: Any) -> Any:
    """Declares that `function(rho, models, n, delta)` is an upper bound on the posterior's risk.

    `assumes=` takes an assumption or a list of them, `posterior=` says for which posteriors the
    claim is made (all, by default), `kind=` gives its quantifier, and `source=` is shown in
    reports. Further arguments of the function are parameters: call the bound to set them.

    >>> import jax.numpy as jnp, chernoff_lab as cl
    >>> @cl.bound(assumes=cl.assume.unit_interval)
    ... def hoeffding(rho, models, n, delta, *, c=0.5):
    ...     complexity = (rho.kl + jnp.log(n / delta)) / (n - 1)
    ...     return rho.mean(models.empirical_risk) + jnp.sqrt(c * complexity)
    >>> hoeffding(c=0.25)
    hoeffding(c=0.25)
    """
    return _decorate(upper_bound, _ARGUMENTS, function, **scope)


def inequality(function: Formula | None = None, /, **scope: Any) -> Any:
    """Like `bound`, for a function that returns `(left, right)` and claims left ≤ right."""
    return _decorate(comparison, _ARGUMENTS, function, **scope)


def black_box(
    function: Formula | None = None,
    /,
    *,
    assumes: Assumptions = assume.finite_cgf,
    source: str = "",
) -> Any:
    """Declares that `function(losses, delta)` is an upper confidence bound on one model's risk.

    It is any Python code, and gets the losses as a NumPy array, in the order in which they were
    drawn. An exception, or anything but a number, leaves the trial undecided.
    """
    return _decorate(_opaque, "losses, delta", function, assumes=assumes, source=source)


def lemma(
    function: Formula | None = None,
    /,
    *,
    assumes: Assumptions = assume.finite_cgf,
    source: str = "",
) -> Any:
    """Declares that E exp(exponent) ≤ constant, where `function(models, n)` returns those two.

    The mean is over samples of n losses of one model.
    """
    scope: dict[str, Any] = {"assumes": assumes, "source": source, "posterior": "prior"}
    return _decorate(moment_claim, "models, n", function, kind="lemma", **scope)


def learned_prior(bound: Bound, rule: Any = "gibbs", share: float = 0.5) -> Bound:
    """`bound`, with the prior that a posterior `rule` learns on the first `share` of the sample.

    The bound sees only the other examples, and their number as its n. With `share=1` the prior and
    the bound both use the whole sample, which is a mistake that the lab can show.
    """
    if not isinstance(bound, Bound) or bound.opaque or bound.kind in ("anytime", "lemma"):
        raise ValueError(
            f"{bound!r:.60} cannot learn its prior: that needs a bound with a posterior, at one n."
        )
    share = float(checks.require("share", share, lambda x: (x > 0) & (x <= 1), "in (0, 1]"))
    name = f"{bound.name}[prior from {100 * share:g}%]"
    origin = f"cl.learned_prior({bound.origin or bound.name}, {source_of(rule)}, {share})"
    return dataclasses.replace(bound, name=name, origin=origin, learning=Learning(rule, share))
