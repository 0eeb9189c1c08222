"""Which bounds can certify: those that need nothing but the sample and their assumptions."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from chernoff_lab.bounds import controls
from chernoff_lab.bounds.claim import Bound, Claim
from chernoff_lab.coverage.verify import checked_bound
from chernoff_lab.numerics.precision import float64
from chernoff_lab.numerics.programs import evaluate
from chernoff_lab.worlds.models import GIVEN, OBSERVED, Models
from chernoff_lab.worlds.posterior import Posterior

Facts = dict[str, Any]
_WORDS = {"lower_law": "CGF", "fast_law": "CGF", "scored_law": "expectations"}


def oracle(name: object, needs: str) -> ValueError:
    return ValueError(
        f"{name} reads the true {needs}, which no sample reveals: it needs an oracle, and "
        "certifies nothing. Use occam or seeger for losses in [0, 1], state a limit as in "
        "sub_gaussian(variance=...), or take an estimate from plug_in_cgf."
    )


def refuse_truth(name: object, facts: frozenset[str], allowed: set[str]) -> None:
    if hidden := facts - {*OBSERVED, *GIVEN, *allowed}:
        words = {_WORDS.get(fact, fact.replace("_", " ")) for fact in hidden}
        raise oracle(name, " and ".join(sorted(words)))


def refuse_other_kinds(bound: Any) -> None:
    checked_bound(bound)
    if bound.kind != "high-probability" or bound.opaque or bound.learning:
        raise ValueError(
            f"select needs a plain high-probability bound with a given prior, and {bound} is not "
            "one. For a learned prior, pass it as prior=, with the examples that it has not seen."
        )


def is_control(bound: Bound) -> bool:
    listed = (getattr(controls, name) for name in controls.__all__)
    return any(getattr(item, "recipe", None) is bound.recipe for item in listed)


def _sides(claim: Claim, facts: Facts, delta: float) -> Callable[[Array, Array], Any]:
    def sides(logits: Array, risk: Array) -> Any:
        known = jax.tree.map(jnp.asarray, facts) | {"risk": risk}
        rho = Posterior.from_logits(logits, known["log_prior"])
        return claim.sides(rho, Models(known.__getitem__, len(risk)), known["n"], jnp.array(delta))

    return sides


def inspect_claim(bound: Bound, claim: Claim, facts: Facts, delta: float) -> bool:
    """Refuses a claim that cannot be solved for the risk. Says if it uses the sample's own CGF."""
    sides, empirical = _sides(claim, facts, delta), facts["empirical_risk"]
    with float64():
        jaxpr = jax.make_jaxpr(lambda *each: sides(*each)[1])(empirical, empirical).jaxpr
    if claim.on_risk and dce_jaxpr(jaxpr, [True])[1][1]:
        raise oracle(bound, "risk on its right side")
    if not claim.on_risk and not _reads_only_the_mean(sides, facts):
        raise ValueError(
            f"{bound} cannot be solved for the posterior's risk: it depends on the true risks of "
            "single models. Write it so that it reads them only as rho.mean(models.risk)."
        )
    # However it is spelt, a sample's CGF takes the exponential of an array over the examples.
    shapes = re.findall(r"f64\[([\d,]+)\] = (?:exp|expm1|exp2|pow|cosh|sinh)\b", str(jaxpr))
    whole = any("," in shape or shape == f"{facts['n']:.0f}" for shape in shapes)
    return "losses" in facts and whole


def _reads_only_the_mean(sides: Callable[[Array, Array], Any], facts: Facts) -> bool:
    """Whether both sides stay as they are when the risks are replaced by their mean under ρ."""
    empirical, rng = facts["empirical_risk"], np.random.default_rng(0)
    shape = (max(min(2**16 // len(empirical), 16), 1), len(empirical))
    # Not near the prior, which may be nearly a point mass.
    logits = np.where(facts["log_prior"] > -np.inf, rng.normal(size=shape), -np.inf)
    distances = np.geomspace(1, 0.01, len(logits))[:, None]
    risks = empirical + distances * (rng.random(shape) - empirical)

    def both(logits: Array, risk: Array) -> Array:
        mean = jax.nn.softmax(logits) @ risk
        return jnp.array([sides(logits, risk), sides(logits, mean + 0 * risk)], float)

    values = evaluate(lambda *each: jax.lax.map(lambda pair: both(*pair), each), logits, risks)
    same = np.allclose(values[:, 0], values[:, 1], 1e-7, 1e-13, equal_nan=True)
    return same and not np.isnan(values).any(axis=(1, 2)).all()
