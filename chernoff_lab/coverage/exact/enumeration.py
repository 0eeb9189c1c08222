"""Judges every dataset that a discrete world can give."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from chernoff_lab.coverage.exact.states import (
    MOST_CELLS,
    NEGLIGIBLE,
    States,
    alike,
    atoms_of,
    ordered_samples_of,
    samples_of,
    states_of,
)
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.parts import EARLY
from chernoff_lab.coverage.workers import in_order
from chernoff_lab.laws import Law
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.laws.sums import distinct
from chernoff_lab.numerics.counting import log_orderings, multiset_count, multisets
from chernoff_lab.posteriors.rules import ERM
from chernoff_lab.worlds import Independent, LossTable
from chernoff_lab.worlds.drawing import Data, Depth
from chernoff_lab.worlds.exchangeable import Cells

_MOST_WORK, _CHEAP_WORK = 2e8, 1e6
"""Limits on datasets × losses in each."""


class _Group(NamedTuple):
    """Models that vary independently of all others, and each way in which they can turn out."""

    models: np.ndarray
    states: States
    choices: np.ndarray  # (ways, copies): the state of each copy
    log_masses: np.ndarray


class Listing(NamedTuple):
    """Every dataset, by number, with its log probability."""

    total: int
    datasets: Callable[[np.ndarray], tuple[Data, np.ndarray]]


@dataclass(frozen=True)
class _Lister:
    judge: Judge
    n: int
    most: float
    floor: float
    idle: bool = False
    """Whether models of zero prior are taken to be of no consequence."""

    def check(self, datasets: float) -> None:
        if datasets > self.most:
            count = f"at least {datasets:.3g}" if datasets < math.inf else "more than 1e40"
            raise Unavailable(f"there are {count} different datasets, too many to list")

    def _samples(self, values: np.ndarray, masses: np.ndarray) -> States:
        if "order" in self.judge.reading.facts:
            self.check(len(values) ** min(self.n, 100) if len(values) < 1000 else math.inf)
            return ordered_samples_of(values, masses, self.n, self.floor)
        return samples_of(values, masses, self.n, self.judge.depth, self.floor)

    def _states(self, law: Law) -> States:
        if self.judge.depth is Depth.SUMS:
            return states_of(law, self.n, Depth.SUMS, self.floor)
        return self._samples(*atoms_of(law))

    def _independent(self, symmetric: bool) -> list[_Group]:
        world = self.judge.world
        traits = [world.prior, *world.features.values()] if symmetric else [np.arange(world.count)]
        listed, datasets = [], 1.0
        self.check(world.size)  # identical coins tossed once have that many outcomes
        for models in alike(world, *traits):
            states = self._states(world.model_law(models[0]))
            if self.idle and not world.prior[models].any():
                states = States({name: x[:1] for name, x in states.data.items()}, np.zeros(1))
            ways = multiset_count(len(models), len(states.log_masses))
            datasets *= ways
            self.check(datasets if ways * len(models) <= 4 * MOST_CELLS else math.inf)
            listed.append((models, states))
        groups = []
        for models, states in listed:
            choices = multisets(len(models), len(states.log_masses))
            log_masses = states.log_masses[choices].sum(1) + log_orderings(choices)
            groups.append(_Group(models, states, choices, log_masses))
        return groups

    def groups(self, symmetric: bool) -> list[_Group]:
        world = self.judge.world
        if isinstance(world, LossTable):
            table = np.asarray(world.table, float)
            kinds = len(np.unique(table @ np.random.default_rng(0).random(world.count)))
            self.check(multiset_count(self.n, kinds))
            weights = np.ones(len(table)) if world.weights is None else world.weights
            states = self._samples(*distinct(table, weights))
        elif isinstance(world, Cells):
            if np.isfinite(world.whole.sizes).any():
                raise Unavailable("the datasets of finite groups cannot be listed")
            self.check(len(world.log_masses))
            states = States(world.datasets(world.shares), world.log_masses)
        elif isinstance(world, Independent) or world.count == 1:
            return self._independent(symmetric)
        else:
            raise Unavailable("a correlated world's datasets cannot be listed")
        choices = np.arange(len(states.log_masses))[:, None]
        return [_Group(np.arange(world.count), states, choices, states.log_masses)]


def _total(groups: list[_Group]) -> int:
    return math.prod(len(group.choices) for group in groups)


def _datasets(groups: list[_Group], numbers: np.ndarray) -> tuple[Data, np.ndarray]:
    ways = np.unravel_index(
        numbers, [len(group.choices) for group in groups if len(group.choices) > 1] or [1]
    )
    remaining, parts, log_masses = iter(ways), [], np.zeros(len(numbers))
    for group in groups:
        way = next(remaining) if len(group.choices) > 1 else 0 * numbers
        log_masses += group.log_masses[way]
        parts += [
            {name: x[state] for name, x in group.states.data.items()}
            for state in group.choices[way].T
        ]
    order = np.argsort(np.concatenate([group.models for group in groups]))
    data = {
        name: np.concatenate([part[name] for part in parts], -1)[..., order] for name in parts[0]
    }
    return data, log_masses


def _is_symmetric(judge: Judge, groups: list[_Group]) -> bool:
    """Whether rulings on a few hundred datasets survive shuffling identical models."""
    if all(group.choices.shape[1] == 1 for group in groups):
        return True
    if judge.rule is ERM and any(np.ptp(g.models) >= len(g.models) for g in groups):
        return False  # ties go to the first model, so it matters how the groups interleave
    rng = np.random.default_rng(0)
    data, _ = _datasets(groups, rng.integers(_total(groups), size=256))
    order = np.tile(np.arange(judge.world.count), (256, 1))
    for group in groups:
        order[:, group.models] = rng.permuted(order[:, group.models], axis=1)
    shuffled = {
        name: np.take_along_axis(x, order[:, None] if x.ndim == 3 else order, -1)
        for name, x in data.items()
    }
    return _rules_alike(judge, data, shuffled)


def _check_unordered(judge: Judge, groups: list[_Group]) -> None:
    """Samples are listed sorted, which misleads a bound that compares models example by example."""
    rng = np.random.default_rng(0)
    data, _ = _datasets(groups, rng.integers(_total(groups), size=256))
    losses = data["losses"]
    columns = 1 if isinstance(judge.world, LossTable) else losses.shape[-1]
    order = rng.random((*losses.shape[:2], columns)).argsort(1)
    if not _rules_alike(judge, data, data | {"losses": np.take_along_axis(losses, order, 1)}):
        raise Unavailable("the bound depends on the order of the examples, or on how they pair up")


def _rules_alike(judge: Judge, data: Data, shuffled: Data) -> bool:
    before, after = judge.decide(data), judge.decide(shuffled)
    with np.errstate(invalid="ignore"):
        margins = before.left - before.right, after.left - after.right
    # A search ends a little short of the optimum, by an amount that depends on the order.
    allowed = np.nanmedian(np.abs(np.nan_to_num(margins[0]))) * (
        0.05 if judge.search == "searched" else 1e-6
    )
    return np.array_equal(before.outcome, after.outcome) and np.allclose(
        *margins, 1e-6, allowed, True
    )


def most_datasets(judge: Judge, cheap: bool) -> float:
    size = judge.world.count * (judge.n if judge.depth is Depth.SAMPLE else 1)
    return (_CHEAP_WORK if cheap else _MOST_WORK) / (size * (8 if judge.costly else 1))


def listing(judge: Judge, most: float, floor: float = NEGLIGIBLE, probed: bool = True) -> Listing:
    """Raises `Unavailable` past `most` datasets. Unless `probed`, it may assume a false symmetry.

    States of one model whose log probability is below `floor` are left out.
    """
    lister, ordered = (
        _Lister(judge, judge.n, most, floor, not probed),
        "order" in judge.reading.facts,
    )
    reading = judge.reading
    by_model = "averaged arrays" in reading.facts or (reading.averages and reading.freeform)
    symmetric = judge.plain or (judge.bound.kind == "expectation" and not (by_model or judge.early))
    groups = lister.groups(symmetric)
    if probed and not _is_symmetric(judge, groups):
        groups = lister.groups(False)
    pairs_up = judge.depth is Depth.SAMPLE and not ordered and not isinstance(judge.world, Cells)
    if not judge.early:
        if probed and pairs_up:
            _check_unordered(judge, groups)
        return Listing(_total(groups), lambda numbers: _datasets(groups, numbers))
    if pairs_up:
        raise Unavailable("whole samples in two parts cannot be listed")
    early = _Lister(judge, judge.early, most / _total(groups), floor, not probed).groups(False)

    def in_two_parts(numbers: np.ndarray) -> tuple[Data, np.ndarray]:
        first, second = np.divmod(numbers, _total(groups))
        (before, earlier), (data, later) = _datasets(early, first), _datasets(groups, second)
        return data | {EARLY + name: x for name, x in before.items()}, earlier + later

    return Listing(_total(early) * _total(groups), in_two_parts)


def enumerated(judge: Judge, cheap: bool) -> np.ndarray:
    total, datasets = listing(judge, most_datasets(judge, cheap))

    if judge.bound.opaque:
        data, log_masses = datasets(np.arange(total))
        rows = np.random.default_rng(0).choice(total, 256, p=special.softmax(log_masses))
        first, second = (judge.decide({k: x[rows] for k, x in data.items()}).right for _ in "12")
        if not np.array_equal(first, second, equal_nan=True):
            raise Unavailable("the black box is randomised, so each sample has no one outcome")

    def chances(start: int, stop: int) -> np.ndarray:
        data, log_masses = datasets(np.arange(start, stop))
        return judge.chances(data, np.exp(log_masses))

    parts = np.array([*in_order(chances, 0, total, 8 * judge.size, 8 * judge.size)]).sum(0)
    return parts / parts.sum()
