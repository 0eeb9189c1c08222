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
from chernoff_lab.bounds.shortcut import Plan, Screen
from chernoff_lab.coverage.probe import probe
from chernoff_lab.numerics.precision import Numbers, float64
from chernoff_lab.numerics.programs import program
from chernoff_lab.posteriors.problem import TIE, Problem, margin
from chernoff_lab.posteriors.rules import MINIMISER, WORST_CASE, Rule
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
        _check_resolution(world, n)

        names = (self.reading.facts | _ALWAYS) - {*OBSERVED, "n"}
        facts = {name: world.truth(name) for name in names} | {"n": np.float64(n)}
        constants = {name: value(world.models, n) for name, value in claim.constants.items()}
        facts["features"] = facts["features"] | constants
        tolerance = np.float64(SINGLE_TIE * self.reading.single_precision)
        with float64():
            self._setting = jax.device_put(_Setting(facts, np.float64(delta), scheduled, tolerance))
        self._notes, self.screen, self._shortcut = None, None, claim.shortcut
        if claim.shortcut:
            self._adopt(self._program("plan", self._plan, self._setting)(self._setting))

        self.depth = self.reading.depth
        cells = world.count * (n if self.depth is Depth.SAMPLE else 1)
        self.size = min(max(tiling(cells)[0] // 8, 1), 1024 if jax.default_backend() == "cpu" else 2**16)
        """The trials decided at a time."""

    def _adopt(self, plan: Plan) -> None:
        if not plan.convex:
            raise ValueError(
                f"The psi of {self.bound} is not convex in the tilt, so it has no Legendre "
                "transform. For the lesser of two bounds, take jnp.minimum in a @cl.bound."
            )
        if not plan.applies:
            self._shortcut = None
            return
        self._notes = plan.notes
        self.screen: Screen | None = plan.screen if plan.screens and self.rule.trusted else None

    @property
    def search(self) -> str:
        """Whether the worst posterior is found exactly, searched for, or replaced by a fixed rule."""
        if self.rule is not WORST_CASE:
            return "fixed"
        exact = np.count_nonzero(self.world.prior) == 1 or self.rule.proposal(self._shortcut)
        return "exact" if exact else "searched"

    def _program(self, stage: Any, function: Any, *example: Any) -> Any:
        shortcut = self._shortcut and self._shortcut.plan.__qualname__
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

    def _decide_one(self, setting: _Setting, notes: Any, data: Data) -> Rulings:
        risk, empirical = setting.facts["risk"], data["empirical_risk"]
        # A violation must survive moving each risk towards its empirical risk by the rounding of
        # the two. So a tie is no violation, however the claim happens to be arranged.
        gap = risk - empirical
        rounding = TIE * jnp.maximum(jnp.abs(risk), jnp.abs(empirical))
        rounding += setting.tolerance * jnp.abs(gap)
        facts = setting.facts | data | {"risk": risk - jnp.clip(gap, -rounding, rounding)}
        models = Models(facts.__getitem__, self.world.count)
        problem = Problem(
            self._claim(setting), models, facts["n"], setting.delta, notes, self.reading.freeform
        )
        rho = Posterior.from_logits(self.rule.choose(problem), models.log_prior)
        left, right = problem.sides(rho, models)
        excess = margin(left, right)
        outcome = jnp.select(
            [jnp.isnan(excess) | jnp.isnan(rho.shares.sum()), excess > 0, right == jnp.inf],
            [Outcome.UNDECIDED, Outcome.VIOLATED, Outcome.VACUOUS],
            Outcome.COVERED,
        )
        return Rulings(outcome, left, right, rho.kl, rho.shares)

    @functools.cached_property
    def _decide(self) -> Any:
        shapes = dict.fromkeys(list(OBSERVED)[: self.depth + 1], (self.size, self.world.count))
        if self.depth is Depth.SAMPLE:
            shapes["losses"] = (self.size, self.n, self.world.count)
        data = {name: jax.ShapeDtypeStruct(shape, np.float64) for name, shape in shapes.items()}
        stage = ("decide", self.rule.optimise, self.rule.observe is None)
        decide = jax.vmap(self._decide_one, (None, None, 0))
        return self._program(stage, decide, self._setting, self._notes, data)

    def decide(self, data: Data) -> Rulings:
        """Rules on any number of trials, in blocks of one shape."""
        data = {name: data[name] for name in list(OBSERVED)[: self.depth + 1]}
        count, blocks = len(data["empirical_risk"]), []
        for start in range(0, count, self.size):
            rows = np.minimum(np.arange(start, start + self.size), count - 1)
            block = {name: values[rows] for name, values in data.items()}
            blocks.append(self._decide(self._setting, self._notes, block))
        return Rulings(*(np.concatenate(parts)[:count] for parts in zip(*blocks, strict=True)))


def _check_resolution(world: World, n: int) -> None:
    """Refuses a world in which every violation would pass for a tie."""
    error = np.sqrt(world.truth("variance") / n)[world.prior > 0]
    risk = np.abs(world.truth("risk"))[world.prior > 0]
    if error.any() and np.all(error <= 300 * TIE * risk):
        index = error.argmax()
        raise ValueError(
            f"An empirical risk near {risk[index]:.3g} that varies by only {error[index]:.3g} is "
            "beyond what float64 resolves. Subtract a constant from the losses, or lower n."
        )
