"""The search itself: fresh candidates, and mutations of the best in each niche.

Candidate k depends only on the seed and on the candidates before it, never on the clock.
"""

import contextvars
import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.coverage.splitting import Ungroupable
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.search.families import Family, families
from chernoff_lab.search.genes import Genes
from chernoff_lab.search.signal import Signal, measure
from chernoff_lab.search.space import FEW, Space

_OPENING, _REVISITS = 30, 12
"""For each unit of a family's weight: its first candidates, and its share of each later round."""
_FRESH = 0.35


@dataclass
class Candidate:
    family: Family
    genes: Genes
    blueprint: Blueprint
    """At the δ that suits it best."""
    signal: Signal
    score: float

    @property
    def niche(self) -> tuple[int, int]:
        """Large δ and n = 1 lure a search, since every bound is nearly tight there."""
        delta = sum(self.blueprint.delta < edge for edge in (0.25, 0.005, 1e-5))
        return delta, sum(self.blueprint.n > edge for edge in (2, 40))


@dataclass
class Account:
    """What has been searched."""

    candidates: int = 0
    tested: Counter[str] = field(default_factory=Counter)
    undecided: int = 0
    vacuous: int = 0
    errors: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    first_undecided: Blueprint | None = None
    remarks: tuple[str, ...] = ()
    extent: list[tuple[float, ...]] = field(default_factory=list)
    """The n, least δ, greatest δ and models of each tested candidate."""
    barred: dict[str, str] = field(default_factory=dict)
    """Families that the claim rules out, and why."""


def _on_the_boundary(family: Family, space: Space, genes: Genes) -> Blueprint:
    """Rescales the losses until the assumptions only just hold, which is where bounds break."""
    limited = space.hinted("limits_scale")

    def make(log_factor: float) -> Blueprint:
        return family.make(family, space, genes, math.exp(log_factor))

    def admitted(log_factor: float) -> bool:
        blueprint = make(log_factor)
        if blueprint.layout != "Exchangeable" and blueprint.counts.sum() > FEW:
            blueprint = blueprint.but(counts=np.ones(len(blueprint.counts))).padded(FEW)
        world = space.padded(blueprint).world()
        # An assumption may hold a parameter that changes with n.
        assumes = space.bound.at(space.bound.schedule(blueprint.n)).assumes
        limits = (each.objection for each in assumes if each.hint.limits_scale)
        return not any(objection(world, blueprint.n, blueprint.delta) for objection in limits)

    if not limited or space.hinted("ends_only") or space.worlds or family.name == "fitted tables":
        return make(0)
    inside = admitted(last := genes.memo)
    for step in (0.03, 0.3, 2, 8, 14):
        point = np.clip(last + (step if inside else -step), -25, 25)
        if admitted(point) != inside:
            good, bad = (last, point) if inside else (point, last)
            while abs(good - bad) > 0.004:
                middle = (good + bad) / 2
                good, bad = (middle, bad) if admitted(middle) else (good, middle)
            genes.memo = good
            break
        last = point
    # A lower limit on the scale is met by luck alone, as any other condition is.
    return make(genes.memo)


class Search:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed, self.account = space, seed, Account()
        self.families = families(space)
        self.elites: dict[Family, dict[tuple[int, int], Candidate]] = {f: {} for f in self.families}
        self.opened, self._paused = 0, False
        self._progressed = threading.Condition()

    def evaluate(self, family: Family, genes: Genes, account: Account) -> Candidate | None:
        try:
            blueprint = self.space.padded(_on_the_boundary(family, self.space, genes))
            judge = self.space.judge(blueprint)
            signal = measure(judge, self.space, int(genes.rng.integers(2**62)))
        except Ungroupable as reason:
            account.barred[family.name] = str(reason)
            return None
        except ValueError as reason:  # outside the assumptions, or past a limit
            account.errors += not isinstance(reason, AssumptionError | Unavailable)
            if account.errors >= 20 and not (account.tested or account.undecided + account.vacuous):
                raise  # the fault is the claim's, since no world escapes it
            account.reasons[str(reason)] += 1
            return None
        account.undecided += signal.undecided
        account.vacuous += signal.vacuous
        if signal.undecided and not account.first_undecided:
            account.first_undecided, account.remarks = blueprint, judge.remarks * judge.costly
        if not (signal.undecided or signal.vacuous):
            account.tested[family.name] += 1
            account.extent.append((blueprint.n, *signal.deltas[[0, -1]], judge.world.size))
        blueprint = blueprint.but(delta=float(signal.deltas[signal.best]))
        return Candidate(family, genes, blueprint, signal, float(signal.scores[signal.best]))

    def _order(self) -> Iterator[Family]:
        """Each round opens a new family, while any is left, and revisits the others."""
        for turn in itertools.count():
            with self._progressed:
                self.opened = turn + 1
                self._progressed.notify_all()
            opened = [f for f in self.families[: turn + 1] if f.name not in self.account.barred]
            if not opened and turn >= len(self.families):
                return
            for family in reversed(opened):
                first = turn < len(self.families) and family is self.families[turn]
                share = _OPENING if first else _REVISITS / max(min(len(opened) / 4, 2), 1)
                for _ in range(math.ceil(family.weight * share)):
                    if family.name not in self.account.barred:
                        yield family

    def candidates(self) -> Iterator[Candidate | None]:
        """Every candidate in turn; None for one outside the assumptions."""
        for number, family in enumerate(self._order()):
            rng = np.random.default_rng([self.seed, number])
            elites = sorted(self.elites[family].values(), key=lambda elite: -elite.score)
            genes = Genes(rng)
            if (
                elites
                and self.account.tested[family.name] > 8 * family.weight
                and rng.random() > _FRESH
            ):
                genes = elites[int(len(elites) * rng.random() ** 2)].genes.mutated(rng)
            self.account.candidates += 1
            candidate = self.evaluate(family, genes, self.account)
            yield candidate
            if candidate:
                self.keep(candidate)

    def keep(self, candidate: Candidate) -> None:
        niches = self.elites[candidate.family]
        rival = niches.get(candidate.niche)
        if not rival or candidate.score >= rival.score:
            niches[candidate.niche] = candidate

    def measure_again(self, also: Candidate) -> list[Candidate]:
        """Scores the best candidates and one more afresh, after a parameter has changed."""
        old = [also, *(elite for niches in self.elites.values() for elite in niches.values())]
        self.elites = {family: {} for family in self.families}
        new = [*filter(None, (self.evaluate(x.family, x.genes, Account()) for x in old))]
        for candidate in new:
            self.keep(candidate)
        also.score = -math.inf  # it is about to be offered to its niche, with its old score
        return new

    def pause(self) -> None:
        """Stops compiling ahead."""
        with self._progressed:
            self._paused = True
            self._progressed.notify_all()

    @contextmanager
    def compiling_ahead(self) -> Iterator[None]:
        """Another thread tries throwaway candidates of the next families, to compile their code."""

        def warm() -> None:
            for turn, family in enumerate(self.families[1:], 1):
                with self._progressed:
                    self._progressed.wait_for(lambda: self._paused or self.opened + 3 > turn)  # noqa: B023
                rng, wanted = np.random.default_rng(0), 3
                for _ in range(12):
                    if self._paused or not wanted or self.opened > turn:
                        break
                    with suppress(Exception):  # the search itself will meet it, and raise it
                        wanted -= bool(self.evaluate(family, Genes(rng), Account()))

        pool = ThreadPoolExecutor(1)
        if not self.space.bound.opaque:
            pool.submit(contextvars.copy_context().run, warm)
        try:
            yield
        finally:
            self.pause()
            pool.shutdown(wait=False)
