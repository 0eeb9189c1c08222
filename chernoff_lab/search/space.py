"""Where a search may look: inside the bound's assumptions and the user's ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chernoff_lab.bounds.assume import Assumption, n_at_least
from chernoff_lab.bounds.claim import Bound, Claim
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.probe import WHOLE_SAMPLE, Reading, probe
from chernoff_lab.coverage.splitting import invariance
from chernoff_lab.coverage.verify import checked_bound, checked_n, judge_for
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics import checks
from chernoff_lab.posteriors.rules import Rule, as_rule
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.worlds import World
from chernoff_lab.worlds.drawing import Depth

FEW, MANY = 32, 2048
"""With one model, these are the shapes that a search compiles for."""


def _range(name: str, given: Any, default: tuple[float, float], check: Any) -> tuple[Any, Any]:
    if given is None:
        return default
    ends = [given] * 2 if np.ndim(given) == 0 else list(given)
    if len(ends) != 2 or not (ends := [*map(check, ends)])[0] <= ends[1]:
        raise ValueError(f"{name} must be one value or a range (least, greatest), got {given!r}.")
    return ends[0], ends[1]


def _starting_at(bound: Bound, least: int) -> Bound:
    def recipe(**values: Any) -> Claim:
        claim = bound.recipe(**values)
        return replace(claim, assumes=(*claim.assumes, n_at_least(least)))

    return replace(bound, recipe=recipe)


@dataclass(frozen=True)
class Space:
    bound: Bound
    posterior: Any
    rule: Rule
    reading: Reading
    assumes: tuple[Assumption, ...]
    n: tuple[int, int]
    delta: tuple[float, float]
    models: tuple[float, float]
    losses: tuple[float, float]
    worlds: Sequence[World]
    sums_over_n: bool
    """Whether the claim holds a moment that takes longer to work out as n grows."""

    @classmethod
    def of(
        cls, bound: Bound, posterior: Any, n: Any, delta: Any, models: Any, worlds: Any
    ) -> "Space":
        def count(value: Any) -> float:
            return np.inf if value == np.inf else checks.whole("models", value, 1, 1e12)

        checked_bound(bound)
        worlds = [] if worlds is None else [worlds] if isinstance(worlds, World) else list(worlds)
        if not all(isinstance(world, World) for world in worlds):
            raise ValueError("worlds= takes worlds, such as cl.worlds.Independent(law).")
        stated, ranged = n is not None, np.ndim(n) == 1
        n = _range("n", n, (1, 10**9), checked_n)
        if bound.kind == "anytime" and ranged:
            bound = _starting_at(bound, n[0])
        models = _range("models", models, (1, np.inf), count)
        rule = as_rule(bound.posterior if posterior is None else posterior)
        typical = int(np.clip(100, *n))
        claim = bound.claim(bound.schedule(typical))
        assumes = claim.assumes
        hints = [assumption.hint for assumption in assumes]
        # A mistake in the bound's own code is raised here, and not taken for an unsuitable world.
        reading = WHOLE_SAMPLE
        if not bound.opaque:
            size, features = (worlds[0].count, worlds[0].features) if worlds else (1, {})
            try:
                reading = probe(bound, rule, size, features, min(typical, 100))
            except ValueError as error:
                if "has no feature" not in str(error) or worlds:
                    raise
                raise ValueError(
                    f"{bound} reads a world's features, which a search cannot invent. "
                    "Pass worlds=[...] that have them, and it will search over n and δ."
                ) from None
        least = max([n[0], 1 + bool(bound.learning), *(hint.least_n for hint in hints)])
        ends = np.array([(-np.inf, np.inf), *(hint.losses for hint in hints)])
        return cls(
            *(bound, posterior, rule, reading, assumes),
            n=(least, n[1] if stated else max(n[1], least)),
            delta=_range("delta", delta, (1e-12, 0.99), checks.checked_delta),
            models=(models[0], 1 if any(hint.one_model for hint in hints) else models[1]),
            losses=(ends[:, 0].max(), ends[:, 1].min()),
            worlds=worlds,
            sums_over_n=bool(claim.constants),
        )

    def hinted(self, name: str) -> list[Assumption]:
        return [assumption for assumption in self.assumes if getattr(assumption.hint, name)]

    @property
    def compiles_for_each_n(self) -> bool:
        return self.reading.depth is Depth.SAMPLE or self.bound.kind == "anytime"

    @property
    def averaged(self) -> bool:
        return self.bound.kind in ("expectation", "lemma")

    def shape(self, models: float) -> int:
        """The shape that holds so many models."""
        shape = next((shape for shape in (1, FEW, MANY) if shape >= models), models)
        return int(min(shape, self.models[1]))

    def padded(self, blueprint: Blueprint) -> Blueprint:
        """The blueprint in a compiled shape: with idle models, or else with more live ones."""
        total = blueprint.counts.sum()
        if blueprint.layout in ("Exchangeable", "given") or total == self.shape(total):
            return blueprint
        if invariance(self.bound, self.reading, (), int(np.clip(100, *self.n))).padding:
            return blueprint.padded(self.shape(total))
        counts = blueprint.counts.copy()
        counts[counts.argmax()] += self.shape(total) - total
        return blueprint.but(counts=counts)

    def judge(self, blueprint: Blueprint) -> Judge:
        world = blueprint.world()
        if not self.worlds:
            spread = world.truth("variance")
            if np.any((spread > 0) & (spread < 1e-10 * world.truth("risk") ** 2)):
                raise Unavailable("a variance so small beside the risk is lost in E ℓ² − risk²")
        setting = world, blueprint.n, blueprint.delta
        return judge_for(self.bound, *setting, self.rule, check_assumptions=True, strict=True)
