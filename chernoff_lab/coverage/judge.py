"""The judge: clears what a proof can clear, and decides every other trial in float64."""

import dataclasses
import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds import assume
from chernoff_lab.bounds.claim import Bound, Claim
from chernoff_lab.bounds.envelope import refuse
from chernoff_lab.bounds.shortcut import Plan, Screen
from chernoff_lab.coverage.probe import probe
from chernoff_lab.coverage.resolution import Resolution
from chernoff_lab.numerics.precision import Numbers, float64
from chernoff_lab.numerics.programs import program
from chernoff_lab.posteriors.problem import TIE, Problem, margin
from chernoff_lab.posteriors.rules import MINIMISER, POINT_MASS, WORST_CASE, Rule
from chernoff_lab.posteriors.search import every_point
from chernoff_lab.worlds import World
from chernoff_lab.worlds.drawing import Data, Depth, tiling
from chernoff_lab.worlds.models import OBSERVED, Models
from chernoff_lab.worlds.posterior import Posterior

SINGLE_TIE = 2.0**-20
"""The tolerance, relative to the gap, for a bound that holds float32 constants."""

_ALWAYS = {"log_prior", "risk", "support", "gap_range", "features"}


class Outcome(enum.IntEnum):
    COVERED = 0
    VIOLATED = 1
    UNDECIDED = 2
    VACUOUS = 3


class Rulings(NamedTuple):
    """One entry for each trial."""

    outcome: Numbers
    left: Numbers
    right: Numbers
    kl: Numbers
    weights: Numbers


class _Setting(NamedTuple):
    """Everything traced: changing it compiles nothing."""

    facts: dict[str, Any]
    delta: Numbers
    scheduled: dict[str, Numbers]
    tolerance: Numbers


class Judge:
    """One bound and posterior rule, in one world at one n and δ."""

    def __init__(
        self, bound: Bound, rule: Rule, world: World, n: int, delta: float, check_assumptions: bool
    ) -> None:
        self.bound, self.rule, self.world, self.n, self.delta = bound, rule, world, n, delta
        scheduled = bound.schedule(n)
        claim = bound.claim(scheduled)
        if rule is MINIMISER and not claim.on_risk:
            raise ValueError(
                f'posterior="minimiser" needs an upper bound on the risk, and {bound} is an '
                "inequality. Solve it for the risk with @cl.bound, or choose another rule."
            )
        self.reading = probe(bound, rule, world.count, world.features, n)
        # A formula that divides by n − 1 has no misuse to study.
        binding = [a for a in claim.assumes if check_assumptions or a.binding]
        assume.check(str(bound), binding, world, n, delta)
        self.resolution = Resolution.of(world, n, delta)

        names = (self.reading.facts | _ALWAYS) - {*OBSERVED, "n"}
        facts = {name: world.truth(name) for name in names}
        facts["n"] = np.float64(n)
        constants = {name: value(world.models, n) for name, value in claim.constants.items()}
        facts["features"] = facts["features"] | constants
        tolerance = np.float64(SINGLE_TIE * self.reading.single_precision)
        with float64():
            self._setting = jax.device_put(_Setting(facts, np.float64(delta), scheduled, tolerance))
        self.screen: Screen | None = None
        self._notes, self._shortcut = None, claim.shortcut
        self._programs: dict[Any, Any] = {}
        if claim.shortcut:
            self._adopt(self._program("plan", self._plan, self._setting)(self._setting))

        self.depth = self.reading.depth
        cells = world.count * (n if self.depth is Depth.SAMPLE else 1)
        self.size = min(
            max(tiling(cells)[0] // 8, 1), 1024 if jax.default_backend() == "cpu" else 2**16
        )
        """The trials decided at a time."""

    def _adopt(self, plan: Plan) -> None:
        refuse(plan.fault, f"The psi of {self.bound}")
        if not plan.applies:
            self._shortcut = None
            return
        self._notes = plan.notes
        if plan.screens and self.rule.trusted:
            self.screen = jax.tree.map(np.asarray, plan.screen)

    @property
    def search(self) -> str:
        """Whether the worst posterior is found exactly, searched for, or not sought."""
        if self.rule is not WORST_CASE:
            return "fixed"
        exact = np.count_nonzero(self.world.prior) == 1 or self.rule.proposal(self._shortcut)
        return "exact" if exact else "searched"

    @property
    def one_sided(self) -> bool:
        """Whether it is proven that a higher empirical risk can only help the bound."""
        return self.screen is not None and self.screen.ceilings is None

    @property
    def only_points(self) -> bool:
        """Whether a trial fails exactly when the point mass on some model does."""
        linear = self._shortcut and self._shortcut.worst is self._shortcut.worst_point is not None
        return self.rule is POINT_MASS or (self.rule is WORST_CASE and bool(linear))

    def _program(self, stage: Any, function: Any, *example: Any) -> Any:
        shortcut = self._shortcut and self._shortcut.key
        return program((stage, self.reading, shortcut), function, *example)

    def _claim(self, setting: _Setting) -> Claim:
        claim = self.bound.claim(setting.scheduled)
        return claim if self._shortcut else dataclasses.replace(claim, shortcut=None)

    def _plan(self, setting: _Setting) -> Plan:
        def read(name: str) -> Any:
            if name in OBSERVED:
                raise ValueError(
                    f"The psi of {self.bound} reads the sample, and a CGF bound must be fixed "
                    "before it. Write the claim as a @cl.bound, with cl.inverse_rate."
                )
            return setting.facts[name]

        shortcut = self._claim(setting).shortcut
        assert shortcut
        return shortcut.plan(Models(read, self.world.count), setting.facts["n"], setting.delta)

    def _problem(self, setting: _Setting, notes: Any, data: Data) -> Problem:
        risk, empirical = setting.facts["risk"], data["empirical_risk"]
        # A violation must survive moving each risk towards its empirical risk by the rounding of
        # the two. So a tie is no violation, however the claim happens to be arranged.
        gap = risk - empirical
        rounding = TIE * jnp.maximum(jnp.abs(risk), jnp.abs(empirical))
        rounding += setting.tolerance * jnp.abs(gap)
        facts = setting.facts | data | {"risk": risk - jnp.clip(gap, -rounding, rounding)}
        models, claim = Models(facts.__getitem__, self.world.count), self._claim(setting)
        return Problem(claim, models, facts["n"], setting.delta, notes, self.reading.freeform)

    def _decide_one(self, setting: _Setting, notes: Any, data: Data) -> Rulings:
        problem = self._problem(setting, notes, data)
        rho = Posterior.from_logits(self.rule.choose(problem), problem.models.log_prior)
        left, right = problem.sides(rho, problem.models)
        return Rulings(
            _outcome(left + 0 * rho.shares.sum(), right), left, right, rho.kl, rho.shares
        )

    def _decide_points(self, rough: bool, setting: _Setting, notes: Any, data: Data) -> Array:
        problem = self._problem(setting, notes, data)

        def outcome(index: Array) -> Array:
            rho = Posterior.point_mass(index, problem.models.log_prior)
            models = problem.models.focused(index[None]) if rough else problem.models
            return _outcome(*problem.sides(rho, models))

        return jnp.maximum(every_point(outcome, problem.models)[0], Outcome.COVERED).astype(int)

    def _in_blocks(self, stage: Any, function: Any, data: Data) -> Any:
        data = {name: data[name] for name in list(OBSERVED)[: self.depth + 1]}
        count, results = len(data["empirical_risk"]), []
        for start in range(0, max(count, 1), self.size):
            rows = np.minimum(np.arange(start, start + self.size), count - 1)
            arguments = self._setting, self._notes, {name: x[rows] for name, x in data.items()}
            if stage not in self._programs:
                batched = jax.vmap(function, (None, None, 0))
                self._programs[stage] = self._program(stage, batched, *arguments)
            results.append(self._programs[stage](*arguments))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

    def decide(self, data: Data) -> Rulings:
        """Rules on one or more trials."""
        stage = ("decide", self.rule.optimise, self.rule.observe is None)
        return self._in_blocks(stage, self._decide_one, data)

    def decide_points(self, data: Data, rough: bool = False) -> np.ndarray:
        """The outcome of a point mass on each model. If `rough`, other CGFs are not computed."""
        if self.world.count == 1:
            return self.decide(data).outcome[:, None]
        return self._in_blocks(
            ("points", rough), functools.partial(self._decide_points, rough), data
        )

    def outcomes(self, data: Data) -> np.ndarray:
        """The outcome of each trial, with the screen's help."""
        outcomes = np.full(len(data["empirical_risk"]), Outcome.COVERED)
        kept = self.screen.survivors(data["empirical_risk"]) if self.screen else outcomes >= 0
        if kept.any():
            outcomes[kept] = self.decide({name: x[kept] for name, x in data.items()}).outcome
        return outcomes


def _outcome(left: Array, right: Array) -> Array:
    excess = margin(left, right)
    return jnp.select(
        [jnp.isnan(excess), excess > 0, right == jnp.inf],
        [Outcome.UNDECIDED, Outcome.VIOLATED, Outcome.VACUOUS],
        Outcome.COVERED,
    )
