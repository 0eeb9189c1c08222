"""A world, n and δ as plain numbers, which can be built, simplified and printed as code."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chernoff_lab import laws, worlds
from chernoff_lab.worlds import World

ATOMS = 4
"""Every discrete law in a search has this many, so that they share compiled code."""


def rounded(values: Any, digits: int) -> np.ndarray:
    values = np.asarray(values, float)
    return np.reshape([float(f"{x:.{digits}g}") for x in values.flat], values.shape)


def as_distribution(weights: Any, digits: int) -> np.ndarray:
    """Rounded probabilities along the last axis. The largest takes up what rounding leaves."""
    shares = rounded(weights / np.sum(weights, -1, keepdims=True), digits)
    largest = np.arange(shares.shape[-1]) == shares.argmax(-1)[..., None]
    rest = np.sum(np.where(largest, 0, shares), -1, keepdims=True)
    return np.where(largest, rounded(1 - rest, 15), shares)


class _Code(NamedTuple):
    """A value, and the source text that gives it."""

    value: Any
    text: Any  # called only for printing


def _literal(values: Any) -> _Code:
    def text(x: Any) -> str:
        if isinstance(x, list):
            return f"[{', '.join(map(text, x))}]"
        return "np.inf" if x == np.inf else repr(float(x) + 0).removesuffix(".0")

    return _Code(values, lambda: text(np.asarray(values).tolist()))


def _call(name: str, function: Any, *values: _Code, **named: _Code) -> _Code:
    def text() -> str:
        parts = [x.text() for x in values] + [f"{key}={x.text()}" for key, x in named.items()]
        return f"{name}({', '.join(parts)})"

    keywords = {key: x.value for key, x in named.items()}
    return _Code(function(*(x.value for x in values), **keywords), text)


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Models come in groups of identical ones, along the first axis of every array."""

    layout: str
    """The name of a class in `worlds`."""
    law: str
    """The name of a class in `laws`. A table's columns, and groups, are Discrete."""
    parameters: tuple[np.ndarray, ...]
    counts: np.ndarray
    prior: np.ndarray
    n: int
    delta: float
    coupling: Any = None
    """A correlation, the chances of regimes, or the world itself if the user gave it."""
    affine: tuple[float, float] | None = None

    def but(self, **changes: Any) -> "Blueprint":
        return dataclasses.replace(self, **changes)

    def keeping(self, groups: np.ndarray) -> "Blueprint":
        prior = self.prior[groups]
        parameters = tuple(x[groups] for x in self.parameters)
        return self.but(
            parameters=parameters, counts=self.counts[groups], prior=prior / prior.sum()
        )

    def without_idle(self) -> "Blueprint":
        return self.keeping(np.flatnonzero(self.prior))

    def padded(self, shape: int) -> "Blueprint":
        """With copies of the last model, of zero prior, up to this many models."""
        if self.layout in ("Exchangeable", "given") or self.counts.sum() >= shape:
            return self
        longer = self.keeping(np.r_[: len(self.counts), -1])
        counts = np.append(self.counts, shape - self.counts.sum())
        return longer.but(counts=counts, prior=np.append(self.prior, 0))

    def tidied(self) -> "Blueprint":
        """The same world without the values that it never takes."""
        if self.law != "Discrete" or self.layout == "LossTable":
            return self
        values, chances = self.parameters
        taken = chances.reshape(-1, chances.shape[-1]).any(0)
        values, chances = values[:, taken], chances[..., taken]
        if self.layout != "Exchangeable" and all(row == [0, 1] for row in values.tolist()):
            return self.but(law="Bernoulli", parameters=(chances[:, 1],))
        return self.but(parameters=(values, chances))

    def _each_model(self, values: np.ndarray, needed: bool) -> _Code:
        """One entry for each model, unless all are equal and the count is `needed` elsewhere."""
        counts = self.counts.astype(int)
        if counts.sum() == 1 or (not needed and np.all(values == values[0])):
            return _literal(values[0])
        if np.all(counts == 1):
            return _literal(values)
        if values.ndim == 1 and np.all(values == values[0]):
            return _call("np.full", np.full, _literal(counts.sum()), _literal(values[0]))
        axis = {"axis": _literal(0)} if values.ndim > 1 else {}
        return _call("np.repeat", np.repeat, _literal(values), _literal(counts), **axis)

    def _built(self) -> _Code:
        name, layout = f"cl.worlds.{self.layout}", getattr(worlds, self.layout)
        if self.layout == "Exchangeable":
            values, chances = self.parameters[0], self.parameters[1].swapaxes(0, 1)
            named = {"sizes": self.counts, "prior": self.prior}
            if len(self.counts) == 1:
                values, chances, named = values[0], chances[:, 0], {"sizes": self.counts[0]}
            named |= {"chances": self.coupling} if len(chances) > 1 else {}
            given = values, chances if len(chances) > 1 else chances[0]
            return _call(
                name, layout, *map(_literal, given), **{k: _literal(x) for k, x in named.items()}
            )
        each, options = rounded(self.prior / self.counts, 15), {}
        if not np.allclose(each, each[0], 1e-9, 0):
            options["prior"] = self._each_model(each, True)
        if self.layout == "LossTable":
            table = np.repeat(self.parameters[0], self.counts.astype(int), 0).T
            return _call(
                name, layout, _literal(table), **options, weights=_literal(self.parameters[1][0])
            )
        *others, last = self.parameters
        each_given = *(self._each_model(x, False) for x in others), self._each_model(last, True)
        law = _call(f"cl.laws.{self.law}", getattr(laws, self.law), *each_given)
        if self.affine:
            base, moved = law, _call("affine", law.value.affine, *map(_literal, self.affine))
            law = _Code(moved.value, lambda: f"{base.text()}.{moved.text()}")
        coupling = [_literal(self.coupling)] if self.layout == "Correlated" else []
        return _call(name, layout, law, *coupling, **options)

    def world(self) -> World:
        return self.coupling[1] if self.layout == "given" else self._built().value

    def code(self) -> str:
        return f"worlds[{self.coupling[0]}]" if self.layout == "given" else self._built().text()
