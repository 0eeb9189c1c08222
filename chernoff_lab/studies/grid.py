"""A grid's cells: every combination of bounds, worlds, posterior rules, n and δ."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.verify import (
    checked_bound,
    checked_n,
    checked_world,
    judge_for,
)
from chernoff_lab.numerics.checks import checked_delta
from chernoff_lab.posteriors.rules import as_rule
from chernoff_lab.worlds import World

MOST_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Cell:
    labels: dict[str, Any]
    """The first columns of its row."""
    bound: Bound
    world: World
    posterior: Any

    def judge(self, check_assumptions: bool) -> Judge:
        n, delta = self.labels["n"], self.labels["delta"]
        return judge_for(self.bound, self.world, n, delta, self.posterior, check_assumptions)


class Varied(NamedTuple):
    """Worlds, each with the values of the parameters that made it."""

    worlds: list[tuple[dict[str, Any], World]]


def check_size(*lengths: int) -> None:
    if (count := math.prod(lengths)) > MOST_CELLS:
        raise ValueError(f"A grid has at most {MOST_CELLS:,} cells, got {count:,}. Split it.")


def listed(name: str, items: Any) -> list[Any]:
    several = isinstance(items, Iterable) and not isinstance(items, str | Varied)
    items = list(items) if several else [items]
    if not items:
        raise ValueError(f"{name} is empty; give at least one.")
    return items


def labelled(name: str, items: Any, label: Callable[[Any], Any] = str) -> list[tuple[Any, Any]]:
    """Names for a table: a mapping's keys, or else each item's own, numbered where they repeat."""
    if isinstance(items, Mapping):
        return listed(name, items.items())
    items = listed(name, items)
    labels = list(map(label, items))
    repeats = Counter(labels)
    return [
        (f"{label} #{labels[: index + 1].count(label)}" if repeats[label] > 1 else label, item)
        for index, (label, item) in enumerate(zip(labels, items, strict=True))
    ]


def vary(make: Callable[..., World], /, **values: Any) -> Varied:
    """The worlds `make(**parameters)`, for every combination. Each parameter gets a column."""
    choices = [listed(name, each) for name, each in values.items()]
    check_size(*map(len, choices))
    settings = [dict(zip(values, each, strict=True)) for each in itertools.product(*choices)]
    return Varied([(setting, make(**setting)) for setting in settings])


def grid(
    bounds: Bound | Iterable[Bound] | Mapping[str, Bound],
    worlds: World | Varied | Iterable[World] | Mapping[str, World | Varied],
    n: int | Iterable[int],
    delta: float | Iterable[float] = 0.05,
    posteriors: Any = None,
) -> list[Cell]:
    """The cells of a study. Without `posteriors`, each bound is tested in its own scope."""
    named = labelled("worlds", worlds, lambda x: "varied" if isinstance(x, Varied) else str(x))
    places = [
        ({"world": name, **parameters}, checked_world(world))
        for name, each in named
        for parameters, world in (each.worlds if isinstance(each, Varied) else [({}, each)])
    ]
    rules = labelled("posteriors", posteriors, lambda x: x and as_rule(x).name)
    claims = [(name, checked_bound(bound)) for name, bound in labelled("bounds", bounds)]
    sizes, chances = map(checked_n, listed("n", n)), map(checked_delta, listed("delta", delta))
    axes: Any = claims, places, rules, list(sizes), list(chances)
    check_size(*map(len, axes))
    cells = []
    for (name, bound), (place, world), (scope, rule), size, chance in itertools.product(*axes):
        labels = {"bound": name, **place, "n": size, "delta": chance}
        cells.append(Cell(labels | ({"posterior": scope} if scope else {}), bound, world, rule))
    return cells
