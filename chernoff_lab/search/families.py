"""Families of worlds, each one compiled shape. They are tried in order, the cheapest first."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chernoff_lab import laws
from chernoff_lab.numerics.counting import multiset_count
from chernoff_lab.search import tables
from chernoff_lab.search.blueprint import ATOMS, Blueprint, as_distribution, rounded
from chernoff_lab.search.genes import Genes
from chernoff_lab.search.losses import SUPPORTS, coin, few_values, parameters_of, placed
from chernoff_lab.search.space import FEW, MANY, Space
from chernoff_lab.worlds.drawing import Depth

DIGITS = 6
_CELLS = 64
_SLOW = ("Pareto", "LogNormal", "Weibull", "Beta")


@dataclass(frozen=True)
class Family:
    name: str
    make: Callable[["Family", Space, Genes, float], Blueprint]
    """The last argument multiplies the scale of the losses."""
    law: str
    models: float
    layout: str = "Independent"
    mirrored: bool = False
    weight: float = 1.0
    """Its share of the candidates."""

    def sizes(self, space: Space) -> list[int]:
        """The only n that are tried, for a claim that is compiled for each."""
        if space.bound.opaque:
            sizes = (
                [1, 2, 5, 10, 30, 100, 100, 400]
                if self.law in ("Discrete", "Bernoulli")
                else [10, 100]
            )
        elif space.bound.kind == "anytime":
            sizes = [40, 2000] if self.models == 1 else [40]
        elif self.layout in ("Exchangeable", "LossTable") or self.models > FEW:
            sizes = [6]
        else:
            sizes = [2, 12, 200] if self.models == 1 and self.law not in SUPPORTS else [12]
        return np.clip(sizes, *space.n).tolist()

    def n(self, space: Space, genes: Genes, most: float) -> int:
        if space.compiles_for_each_n:
            return genes.choice("n", self.sizes(space))
        low, high = space.n
        if space.sums_over_n:
            most = min(most, 2e5 / min(self.models, MANY))
        return min(int(genes.between("n", low, np.clip(most, low, high) + 1, 1.5)), high)


def _delta(space: Space, genes: Genes) -> float:
    low, high = space.delta
    return float(np.clip(rounded(genes.between("delta", high, low, 2.5), 3), low, high))


def _prior(genes: Genes, counts: np.ndarray) -> np.ndarray:
    if len(counts) == 1:
        return np.ones(1)
    skews = np.exp([-genes.away(f"{group} prior", 25, 0.3) for group in range(len(counts))])
    even = np.isinf(counts).any() or genes.share("prior by group") > 0.3
    return as_distribution(skews * (1 if even else counts), DIGITS)


def _stacked(law: str, groups: list[tuple]) -> tuple[np.ndarray, ...]:
    parameters = [np.array(values, float) for values in zip(*groups, strict=True)]
    if law == "Discrete":
        return rounded(parameters[0], DIGITS), as_distribution(parameters[1], DIGITS)
    if law == "Bernoulli":
        return (as_distribution(np.column_stack([1 - parameters[0], parameters[0]]), DIGITS)[:, 1],)
    return tuple(rounded(values, DIGITS) for values in parameters)


def _counts(space: Space, genes: Genes, groups: int, most: float) -> np.ndarray:
    """One group is as large as the shape allows, or smaller; the others are mostly single."""
    most = space.shape(max(most, space.models[0]))
    groups = min(groups, most)
    counts = [int((most / groups) ** genes.away(f"{g} count", 1, 0.6)) for g in range(1, groups)]
    room = most - sum(counts)
    share = 1 - genes.away("0 count", 1 if most <= FEW else 0.4, 0.4)
    least = max(space.models[0], min(FEW + 1 if most > FEW else 2, most)) - sum(counts)
    return np.array([max(round(room**share), least, 1), *counts], float)


def _listed(family: Family, space: Space, genes: Genes, factor: float) -> Blueprint:
    """Models that are independent, or coupled by a shared factor."""
    alone, low = family.models == 1, space.losses[0]
    counts = np.ones(1)
    if not alone:
        counts = _counts(space, genes, genes.choice("groups", (1, 1, 2, 2, 2, 3, 6)), family.models)
    lone = len(counts) == 1
    groups = [
        parameters_of(family.law, genes, str(g), space, lone, factor) for g in range(len(counts))
    ]
    parameters, affine = _stacked(family.law, groups), None
    if family.mirrored:
        affine = -1.0, float(min(space.losses[1], 0))
    elif family.law == "Beta" and np.isfinite(space.losses).all() and space.losses != (0, 1):
        affine = float(np.ptp(space.losses)), float(low)
    elif family.law not in ("Discrete", "Bernoulli") and low > 0:
        affine = 1.0, float(low)
    # Huge n is tried where sums are drawn in one step; elsewhere n is kept quick to list or draw.
    most = 3e4 if alone and family.law in ("Discrete", "Bernoulli") else 300
    if alone and family.law == "Discrete" and np.count_nonzero(parameters[1]) > 2:
        most = 50
    direct = family.law not in _SLOW and (
        family.layout == "Independent" or family.law == "Gaussian"
    )
    if direct and space.reading.depth is Depth.SUMS and not space.averaged:
        most = genes.choice("reach of n", (most, most, 1e4, math.inf))
    elif space.averaged and not alone:
        most = 6
    coupling = round(genes.share("correlation"), 2) if family.layout == "Correlated" else None
    setting = family.n(space, genes, most), _delta(space, genes)
    prior = _prior(genes, counts)
    return Blueprint(
        family.layout, family.law, parameters, counts, prior, *setting, coupling, affine
    )


def _lucky_shares(genes: Genes, n: int, delta: float) -> tuple[np.ndarray, ...]:
    """Rare regimes, in each of which a small share of the models meets a loss far from the rest.

    Each loss lies about where a tail exp(−|x|^power) has that loss's overall probability.
    """
    levels, power = genes.choice("levels", (1, 2, 2, 3, 3)), genes.choice("tail", (2, 2, 2, 1, 4))
    sides = genes.choice("sides", ((-1, 1), (-1, 1), (-1,), (1,)))
    wanted = [delta ** (1 / n) * np.exp(genes.either(f"{j} chance", 3)) for j in range(levels)]
    chances = np.minimum(wanted, 1 / (levels + 0.2))
    nats = 1 - np.log(chances.min()) + genes.between("rarity", 0.5, 12)
    values, table = [0.0], np.zeros((levels + 1, 1 + levels * len(sides)))
    for level, chance in enumerate(chances):
        size = nats ** (1 / power) * np.exp(genes.either(f"{level} size", 0.7))
        table[level + 1, len(values) : len(values) + len(sides)] = np.exp(-nats) / chance
        values += [side * size for side in sides]
        nats = min(nats * genes.between(f"{level} ratio", 2, 4), 150)
    table[:, 0] = 1 - table.sum(1)
    return (
        (np.array(values) - min(values)) / np.ptp(values),
        table,
        np.r_[1 - chances.sum(), chances],
    )


def _groups(family: Family, space: Space, genes: Genes, factor: float) -> Blueprint:
    delta, ends_only = _delta(space, genes), bool(space.hinted("ends_only"))
    style = genes.choice("style", ["alike", "unlike", "regimes"] + ["lucky"] * 2 * (not ends_only))
    n, chances = family.n(space, genes, 3 if style == "lucky" else _CELLS - 1), np.ones(1)
    if style == "lucky":
        values, table, chances = _lucky_shares(genes, n, delta)
        groups = [(values, table)]
    elif style == "regimes":
        groups = [(np.arange(2.0), np.array([coin(genes, f"regime {r}") for r in range(2)]))]
        chances = coin(genes, "regimes")
    else:
        lone = style == "alike"
        drawn = [few_values(genes, str(group), ends_only, lone) for group in range(2 - lone)]
        groups = [(values, table[None]) for values, table in drawn]
    lone = len(groups) == 1
    groups = [(placed(genes, str(g), x, space, lone, factor), t) for g, (x, t) in enumerate(groups)]
    parameters = _stacked("Discrete", groups)
    kinds = parameters[1].any((0, 1)).sum()
    while n > space.n[0] and len(groups) * multiset_count(n, kinds) > _CELLS:
        n = space.n[0] if space.compiles_for_each_n else n - 1
    counts = np.full(len(groups), np.floor(space.models[1] / len(groups)))
    coupling, prior = as_distribution(chances, DIGITS), _prior(genes, counts)
    return Blueprint("Exchangeable", "Discrete", parameters, counts, prior, n, delta, coupling)


def _table(family: Family, space: Space, genes: Genes, factor: float) -> Blueprint:
    """A free-form table, fitted by gradient ascent where the claim allows it."""
    count = int(np.clip(4, *space.models))
    n, delta = family.n(space, genes, tables.MOST_N), _delta(space, genes)
    start = tables.Table(
        np.reshape([genes.either(f"cell {i}", 6, 0) for i in range(count * ATOMS)], (count, -1)),
        np.array([-genes.away(f"row {row}", 8, 0.3) for row in range(ATOMS)]),
        np.array([-genes.away(f"{model} prior", 10) for model in range(count)]),
    )
    fitted = family.name.startswith("fitted")
    values, weights, prior = (tables.fitted if fitted else tables.opened)(space, start, n, delta)
    values = placed(genes, "table", values, space, True, factor)
    parameters = _stacked("Discrete", [(row, np.maximum(weights, 1e-9)) for row in values])
    prior = as_distribution(np.maximum(prior, 1e-30), DIGITS)
    return Blueprint("LossTable", "Discrete", parameters, np.ones(count), prior, n, delta)


def _given(family: Family, space: Space, genes: Genes, factor: float) -> Blueprint:
    index = int(family.law)
    setting = (
        family.n(space, genes, genes.choice("reach of n", (30, 1000, 1e5))),
        _delta(space, genes),
    )
    counts = np.array([space.worlds[index].count])
    return Blueprint("given", "", (), counts, np.ones(1), *setting, (index, space.worlds[index]))


def _fits(family: Family, space: Space) -> bool:
    (least, most), (low, high) = space.models, space.losses
    if family.layout == "Exchangeable":
        sized = most >= 1e4 and space.bound.kind != "anytime" and space.n[0] < 1000
    elif family.layout == "LossTable":
        sized = least <= 8 and space.n[0] <= tables.MOST_N
    else:
        below = {1: 0, FEW: 1, MANY: FEW}[int(family.models)]
        sized = most > below and (
            least <= family.models or (family.models == MANY and least <= 1e5)
        )
    ends = SUPPORTS.get(family.law, (0, 0))
    bottom, top = (-ends[1], -ends[0]) if family.mirrored else ends
    ranged = (bottom > -np.inf or low == -np.inf) and (top < np.inf or high == np.inf)
    if space.hinted("ends_only"):
        ranged = family.law == "Bernoulli" or family.layout in ("Exchangeable", "LossTable")
    wanted = all(issubclass(getattr(laws, family.law), a.hint.family) for a in space.assumes)
    return sized and ranged and wanted


def families(space: Space) -> list[Family]:
    if space.worlds:
        return [Family(str(w), _given, str(i), w.count) for i, w in enumerate(space.worlds)]

    def listed(law: str, models: int, weight: float = 1, how: str = "") -> Family:
        size = {1: "one model", FEW: "a few models", MANY: "thousands of models"}[models]
        name, layout = f"{size}, {how} {law}".replace("  ", " "), "Independent"
        layout = "Correlated" if how == "correlated" else layout
        return Family(name, _listed, law, models, layout, how == "mirrored", weight)

    stated = [a.hint.family.__name__ for a in space.assumes if a.hint.family is not laws.Law]
    main = next((name for name in stated if name in (*SUPPORTS, "Beta", "Bernoulli")), None)
    main = main or ("Bernoulli" if space.hinted("ends_only") else "Discrete")
    everything = [
        listed(main, 1, 3),
        listed(main, FEW, 1.5),
        Family("exchangeable groups", _groups, "Discrete", np.inf, "Exchangeable", weight=3),
        listed("Gaussian", 1, 0.5),
        listed("Gamma", 1, 0.5),
        listed(main, MANY, 0.3),
        Family("free-form tables", _table, "Discrete", 4, "LossTable", weight=0.7),
        listed("Gaussian", FEW, 0.7),
        listed("Gamma", FEW, 0.7),
        listed("Gamma", 1, 0.3, "mirrored"),
        listed("Pareto", 1, 0.2),
        Family("fitted tables", _table, "Discrete", 4, "LossTable", weight=0.1),
        listed(main, FEW, 0.3, "correlated"),
        listed("Beta", 1, 0.2),
        listed("Poisson", 1, 0.3),
        listed("Laplace", 1, 0.2),
        listed("Pareto", 1, 0.2, "mirrored"),
        listed("LogNormal", 1, 0.2),
        listed("Gaussian", MANY, 0.2),
    ]
    distinct = {family.name: family for family in reversed(everything)}
    kept = [family for family in everything if distinct[family.name] is family]
    kept = [
        f for f in kept if _fits(f, space) and (f.name != "fitted tables" or tables.suits(space))
    ]
    if space.averaged:  # only an exact mean can be confirmed
        kept = [
            f for f in kept if f.law not in _SLOW and f.models != MANY and f.layout != "Correlated"
        ]
    return kept
