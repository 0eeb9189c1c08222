"""Simpler versions of a blueprint: fewer models, values and regimes, and rounder numbers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chernoff_lab.search.blueprint import ATOMS, Blueprint, as_distribution, rounded
from chernoff_lab.search.space import FEW

_ROUND = [m * 10**e for e in range(13) for m in (1, 2, 3, 5)]

Step = Callable[[Blueprint], Iterator[Blueprint]]
"""Yields simpler versions, the simplest first."""


def round_below(value: float, least: float = 1) -> list[int]:
    sizes = sorted({int(least), *(size for size in _ROUND if size > least)})
    return [size for size in sizes if size < value]


def _changed(array: np.ndarray, index: Any, value: float) -> np.ndarray:
    array = array.copy()
    array.flat[index] = value
    return array


def _uncoupled(b: Blueprint) -> Iterator[Blueprint]:
    if b.layout == "Correlated":
        yield b.but(layout="Independent", coupling=None)
        yield b.but(coupling=round(b.coupling, 1))
    elif b.layout == "LossTable":
        yield b.but(layout="Independent")
    elif b.layout == "Exchangeable":
        values, chances = b.parameters
        for gone in range(len(b.coupling) * (len(b.coupling) > 1)):
            coupling = as_distribution(np.delete(b.coupling, gone), 6)
            yield b.but(parameters=(values, np.delete(chances, gone, 1)), coupling=coupling)
        if len(b.coupling) == 1 and values.shape[1] <= ATOMS:
            spare = (0, 0), (0, ATOMS - values.shape[1])
            listed = np.pad(values, spare, "edge"), np.pad(chances[:, 0], spare)
            counts = np.full(len(b.counts), FEW // len(b.counts), float)
            yield b.but(layout="Independent", parameters=listed, counts=counts, coupling=None)


def _fewer_groups(b: Blueprint) -> Iterator[Blueprint]:
    groups = np.arange(len(b.counts))
    for kept in [*groups[:, None], *(np.delete(groups, g) for g in groups if len(groups) > 2)]:
        if len(kept) < len(groups):
            yield b.keeping(kept)


def _fewer_models(b: Blueprint) -> Iterator[Blueprint]:
    for group, count in enumerate(b.counts):
        # Endless groups are exact, and are made finite last.
        for fewer in round_below(count) if count < np.inf else ():
            yield b.but(counts=_changed(b.counts, group, fewer))


def _finite(b: Blueprint) -> Iterator[Blueprint]:
    for power in (2, 3, 4, 6, 9, 12) if np.isinf(b.counts).any() else ():
        yield b.but(counts=np.full(len(b.counts), 10.0**power))


def _fewer_values(b: Blueprint) -> Iterator[Blueprint]:
    if b.law == "Discrete" and b.layout != "LossTable":
        values, chances = b.parameters
        for index in np.flatnonzero((chances > 0) & (chances < 0.5)):
            yield b.but(parameters=(values, as_distribution(_changed(chances, index, 0), 6)))


def _merged_values(b: Blueprint) -> Iterator[Blueprint]:
    if b.law != "Discrete" or b.layout == "LossTable":
        return
    values, chances = b.parameters
    taken = chances.reshape(len(values), -1, values.shape[1]).sum(1) > 0
    for group, atom in np.argwhere(taken & (taken.sum(1, keepdims=True) > 2))[::-1]:
        others = taken[group] & (np.arange(values.shape[1]) != atom)
        nearest = np.where(others, abs(values[group] - values[group, atom]), np.inf).argmin()
        merged = chances.copy()
        merged[group, ..., nearest] += merged[group, ..., atom]
        merged[group, ..., atom] = 0
        yield b.but(parameters=(values, as_distribution(merged, 6)))


def _less_rare(b: Blueprint) -> Iterator[Blueprint]:
    if b.law not in ("Bernoulli", "Discrete") or b.layout == "LossTable":
        return
    *values, chances = b.parameters
    chances = chances if values else np.column_stack([1 - chances, chances])
    for index in np.flatnonzero((chances > 0) & (chances < chances.max(-1, keepdims=True))):
        row, own = np.arange(chances.size) // chances.shape[-1], chances.flat[index]
        largest = np.where(row == row[index], chances.ravel(), 0).argmax()
        for chance in (0.5, 0.1, 0.01, 0.001, 1e-4, 1e-6):
            if own < chance < chances.flat[largest]:
                rest = chances.flat[largest] + own - chance
                new = as_distribution(_changed(_changed(chances, index, chance), largest, rest), 6)
                yield b.but(parameters=(*values, new if values else new[:, 1]))


def _standard_losses(b: Blueprint) -> Iterator[Blueprint]:
    if b.law == "Discrete":
        values, chances = b.parameters
        taken = values[chances.reshape(len(values), -1, values.shape[1]).any(1)]
        low, width = taken.min(), np.ptp(taken) or 1
        for moved in ((values - low) / width, values - low):
            if not np.array_equal(moved, values):
                yield b.but(
                    parameters=(rounded(moved.clip(0, (taken.max() - low) * 2 + 1), 6), chances)
                )
    elif b.law not in ("Bernoulli", "Beta", "Poisson", "LogNormal", ""):
        *others, scale = b.parameters
        located = b.law in ("Gaussian", "Laplace")
        if scale.max() != 1 or (located and others[0].any()):
            others = [0 * others[0]] if located else others
            yield b.but(parameters=(*others, rounded(scale / scale.max(), 6)))


def _rounder(digits: int) -> Step:
    def step(b: Blueprint) -> Iterator[Blueprint]:
        def differs(old: np.ndarray, new: np.ndarray) -> bool:
            return not np.allclose(old, new, 1e-12, 0)

        for prior in (
            b.counts.clip(0, 1e12) / b.counts.clip(0, 1e12).sum(),
            as_distribution(b.prior, digits),
        ):
            if differs(b.prior, prior) and differs(
                b.prior / b.counts.clip(0, 1e12), b.prior[0] / min(b.counts[0], 1e12)
            ):
                yield b.but(prior=prior)
        if b.layout == "Exchangeable" and differs(b.coupling, as_distribution(b.coupling, digits)):
            yield b.but(coupling=as_distribution(b.coupling, digits))
        for place, old in enumerate(b.parameters):
            new = rounded(old, digits)
            if b.law == "Bernoulli":
                new = as_distribution(np.column_stack([1 - old, old]), digits)[:, 1]
            elif b.law == "Discrete" and place == 1:
                new = as_distribution(old, digits)
            by_group = [
                np.where((np.arange(len(old)) == g).reshape(-1, *[1] * (old.ndim - 1)), new, old)
                for g in range(len(old))
            ]
            for each in [new, *by_group * (len(old) > 1 and b.layout != "LossTable")]:
                if differs(old, each):
                    yield b.but(
                        parameters=(*b.parameters[:place], each, *b.parameters[place + 1 :])
                    )

    return step


STRUCTURE = [_fewer_groups, _uncoupled, _fewer_values, _fewer_models]
NUMBERS = [_merged_values, _standard_losses, _less_rare, *map(_rounder, (1, 2, 3))]
LAST = [_finite, _fewer_models]
