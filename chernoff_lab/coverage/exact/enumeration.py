"""Judges every dataset that a discrete world can give."""

import math
from typing import NamedTuple

import numpy as np

from chernoff_lab.coverage.exact.states import (
    MOST_CELLS,
    States,
    alike,
    samples_of,
    states_of,
)
from chernoff_lab.coverage.judge import Judge, Outcome
from chernoff_lab.coverage.workers import in_order
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.laws.sums import distinct
from chernoff_lab.numerics.counting import log_orderings, multiset_count, multisets
from chernoff_lab.posteriors.rules import ERM
from chernoff_lab.worlds import Independent, LossTable
from chernoff_lab.worlds.drawing import Data, Depth

_MOST_WORK, _CHEAP_WORK = 2e8, 1e6
"""Limits on datasets × losses in each."""


class _Group(NamedTuple):
    """Models that vary independently of all others, and each way in which they can turn out."""

    models: np.ndarray
    states: States
    choices: np.ndarray  # (ways, copies): the state of each copy
    log_masses: np.ndarray


def _check_work(judge: Judge, datasets: float, cheap: bool) -> None:
    size = judge.world.count * (judge.n if judge.depth is Depth.SAMPLE else 1)
    if datasets * size > (_CHEAP_WORK if cheap else _MOST_WORK):
        count = f"at least {datasets:.3g}" if datasets < math.inf else "more than 1e40"
        raise Unavailable(f"there are {count} different datasets, too many to list")


def _independent_groups(judge: Judge, symmetric: bool, cheap: bool) -> list[_Group]:
    world = judge.world
    traits = [world.prior, *world.features.values()] if symmetric else [np.arange(world.count)]
    listed, datasets = [], 1.0
    _check_work(judge, world.count, cheap)  # identical coins tossed once have that many outcomes
    for models in alike(world, *traits):
        states = states_of(world.model_law(models[0]), judge.n, judge.depth)
        ways = multiset_count(len(models), len(states.log_masses))
        datasets *= ways
        _check_work(judge, datasets if ways * len(models) <= 4 * MOST_CELLS else math.inf, cheap)
        listed.append((models, states))
    groups = []
    for models, states in listed:
        choices = multisets(len(models), len(states.log_masses))
        log_masses = states.log_masses[choices].sum(1) + log_orderings(choices)
        groups.append(_Group(models, states, choices, log_masses))
    return groups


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
    return data, np.exp(log_masses)


def _is_symmetric(judge: Judge, groups: list[_Group], total: int) -> bool:
    """Whether rulings on a few hundred datasets survive shuffling identical models."""
    if all(len(group.models) == 1 for group in groups):
        return True
    if judge.rule is ERM and any(np.ptp(g.models) >= len(g.models) for g in groups):
        return False  # ties go to the first model, so it matters how the groups interleave
    rng = np.random.default_rng(0)
    data, _ = _datasets(groups, rng.integers(total, size=256))
    order = np.tile(np.arange(judge.world.count), (256, 1))
    for group in groups:
        order[:, group.models] = rng.permuted(order[:, group.models], axis=1)
    shuffled = {
        name: np.take_along_axis(x, order[:, None] if x.ndim == 3 else order, -1)
        for name, x in data.items()
    }
    return _rules_alike(judge, data, shuffled)


def _check_unordered(judge: Judge, groups: list[_Group], total: int) -> None:
    """Samples are listed sorted, which misleads a bound that compares models example by example."""
    rng = np.random.default_rng(0)
    data, _ = _datasets(groups, rng.integers(total, size=256))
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


def enumerated(judge: Judge, cheap: bool) -> np.ndarray:
    world = judge.world
    if "order" in judge.reading.facts:
        raise Unavailable("the bound reads models.losses, so it may depend on their order")
    if isinstance(world, LossTable):
        table = np.asarray(world.law.atoms, float)
        kinds = len(np.unique(table @ np.random.default_rng(0).random(world.count)))
        _check_work(judge, multiset_count(judge.n, kinds), cheap)
        states = samples_of(*distinct(table, np.ones(len(table))), judge.n, judge.depth)
        choices = np.arange(len(states.log_masses))[:, None]
        groups = [_Group(np.arange(world.count), states, choices, states.log_masses)]
    elif isinstance(world, Independent) or world.count == 1:
        groups = _independent_groups(judge, True, cheap)
        if not _is_symmetric(judge, groups, math.prod(len(group.choices) for group in groups)):
            groups = _independent_groups(judge, False, cheap)
    else:
        raise Unavailable("a correlated world's datasets cannot be listed")

    def chances(start: int, stop: int) -> np.ndarray:
        data, masses = _datasets(groups, np.arange(start, stop))
        return np.bincount(judge.outcomes(data), masses, len(Outcome))

    total, unit = math.prod(len(group.choices) for group in groups), 8 * judge.size
    if judge.depth is Depth.SAMPLE:
        _check_unordered(judge, groups, total)
    parts = np.array([*in_order(chances, 0, total, unit, unit)]).sum(0)
    return parts / parts.sum()
