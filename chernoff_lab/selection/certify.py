"""One bound on one sample: its value for any posterior, and the posterior that makes it least."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chernoff_lab.bounds.claim import Bound
from chernoff_lab.bounds.envelope import refuse
from chernoff_lab.bounds.shortcut import best_model, one_hot
from chernoff_lab.bounds.solving import Supposed, largest_risk
from chernoff_lab.coverage.probe import probe
from chernoff_lab.numerics.precision import Numbers, float64, to_numpy
from chernoff_lab.numerics.programs import program
from chernoff_lab.posteriors.points import at_points
from chernoff_lab.posteriors.problem import Problem
from chernoff_lab.posteriors.rules import MINIMISER, POINT_MASS, PRIOR, Rule
from chernoff_lab.selection import vetting
from chernoff_lab.selection.sample import Sample
from chernoff_lab.worlds.models import Models
from chernoff_lab.worlds.posterior import Posterior

_FOR_SHORTCUTS = {"risk", "support", "gap_range"}
"""Only a shortcut's screen reads these, so the sample's own may stand in."""


def _upper(problem: Problem, rho: Posterior) -> Array:
    return largest_risk(problem.claim, rho, problem.models, problem.n, problem.delta)


def _at_points(function: Callable[[Posterior], Array], models: Models) -> Array:
    """A function of each point mass; +∞ where it is NaN or the prior is zero."""
    values = at_points(function, models.log_prior, jnp.arange(models.count))
    return jnp.where(jnp.isnan(values) | (models.log_prior == -jnp.inf), jnp.inf, values)


def _scores(problem: Problem) -> Array:
    return _at_points(lambda rho: _upper(problem, rho), problem.models)


def _best_point(problem: Problem) -> Array:
    claim, models = problem.claim, problem.models
    if claim.on_risk:
        return best_model(models, -_scores(problem))

    # Solving an inequality for every model is slow. A better model is one that rules out the best
    # bound so far, which takes one evaluation to see.
    def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        best, least, index, _ = state
        upper = _upper(problem, Posterior.point_mass(index, models.log_prior))

        def room(rho: Posterior) -> Array:
            supposed = Supposed(claim, rho, models, problem.n, problem.delta)
            return jnp.where(supposed.empirical_risk < upper, -supposed.excess(upper), jnp.inf)

        better, following = upper < least, jnp.argmin(_at_points(room, models))
        going = better & (following != index)
        return jnp.where(better, index, best), jnp.fmin(upper, least), following, going

    guess = models.empirical_risk + jnp.sqrt(-models.log_prior / (2 * problem.n))
    first = jnp.argmin(guess)
    start: tuple[Array, ...] = first, jnp.array(jnp.inf), first, jnp.array(True)
    return one_hot(jax.lax.while_loop(lambda state: state[3], improve, start)[0], models.count)


class Certifier:
    """Making one refuses a bound that cannot speak about this sample."""

    def __init__(self, bound: Bound, rule: Rule, sample: Sample, delta: float) -> None:
        self.bound, self.rule, self.sample = bound, rule, sample
        shape = sample.count, sample.features, sample.n
        scheduled = bound.schedule(sample.n)
        self.claim = claim = bound.claim(scheduled)
        own, self._reading = (probe(bound, each, *shape) for each in (PRIOR, rule))
        vetting.refuse_truth(bound, own.facts, {"risk"})
        vetting.refuse_truth(f"The posterior rule {rule}", self._reading.facts, _FOR_SHORTCUTS)
        for assumption in claim.assumes:
            sample.check(str(bound), assumption, delta)

        always = {"empirical_risk", "log_prior", "n", *_FOR_SHORTCUTS}
        facts = {name: sample.truth(name) for name in self._reading.facts | always}
        facts["features"] = sample.features | self._constants()
        read = {name: facts[name] for name in own.facts | {"empirical_risk", "log_prior", "n"}}
        self.estimates = vetting.inspect_claim(bound, claim, read, delta)
        if vetting.is_control(bound) and not self.estimates:
            raise ValueError(f"{bound} is a control: it is false on purpose. Use one of cl.bounds.")
        with float64():
            self._setting = jax.device_put((facts, np.float64(delta), scheduled))

    def _constants(self) -> dict[str, Any]:
        def read(name: str) -> Any:
            vetting.refuse_truth(self.bound, frozenset([name]), set())
            return self.sample.truth(name)

        models = Models(read, self.sample.count)
        return {name: value(models, self.sample.n) for name, value in self.claim.constants.items()}

    def _run(self, stage: Any, function: Callable[..., Any], *more: Any) -> Any:
        def posed(setting: Any, *more: Any) -> Any:
            facts, delta, scheduled = setting
            models, claim = (
                Models(facts.__getitem__, self.sample.count),
                self.bound.claim(scheduled),
            )
            problem = Problem(claim, models, facts["n"], delta, None, self._reading.freeform)
            return function(problem, *more)

        key = "select", stage, self._reading, self.claim.shortcut and self.claim.shortcut.key
        return program(key, posed, self._setting, *more)(self._setting, *more)

    def choose(self) -> Array:
        """The logits of the rule's posterior. Here "point-mass" means the best single model."""
        rule, notes, direct = self.rule, None, False
        if rule is POINT_MASS:
            return self._run("point", _best_point)
        if rule is MINIMISER and rule.proposal(self.claim.shortcut):
            fault, direct, notes = self._run("plan", _plan)
            refuse(fault, f"The psi of {self.bound}")

        def choose(problem: Problem, notes: Any) -> Array:
            claim = problem.claim if direct else dataclasses.replace(problem.claim, shortcut=None)
            return rule.choose(dataclasses.replace(problem, claim=claim, notes=notes))

        return self._run((rule.optimise, bool(direct)), choose, notes)

    def evaluate(self, logits: Numbers) -> Any:
        """The upper bound, the weights, the empirical risk and the KL."""

        def evaluate(problem: Problem, logits: Array) -> tuple[Array, ...]:
            rho = Posterior.from_logits(logits, problem.models.log_prior)
            return _upper(problem, rho), rho.shares, rho.mean(problem.models.empirical_risk), rho.kl

        return to_numpy(self._run("evaluate", evaluate, logits))

    def scores(self) -> np.ndarray:
        return to_numpy(self._run("scores", _scores))


def _plan(problem: Problem) -> tuple[Any, ...]:
    assert problem.claim.shortcut
    plan = problem.claim.shortcut.plan(problem.models, problem.n, problem.delta)
    return plan.fault, plan.applies, plan.notes
