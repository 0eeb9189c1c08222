"""The steps about the rate itself: equation 10, Lemma 17, and whether a ψ dominates the CGF."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from chernoff_lab.bounds.envelope import Excess, excess_over
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.verify import checked_world
from chernoff_lab.laws import Law
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.legendre import transform
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.numerics.programs import program
from chernoff_lab.proof.check import Check
from chernoff_lab.worlds import World
from chernoff_lab.worlds.drawing import Depth
from chernoff_lab.worlds.posterior import Posterior

_SHARPNESS = np.array([0.0, 1.0, 4.0])


def _both_sides(law: Law, log_prior: Array, gaps: Array) -> Array:
    """Equation 10 for posteriors ρ ∝ π exp(sharpness × gap / largest gap), on each dataset."""

    def on_dataset(gaps: Array) -> Array:
        rates, unit = law.rate(gaps), gaps / jnp.maximum(jnp.abs(gaps).max(), 1e-300)

        def under(sharpness: Array) -> Array:
            rho = Posterior.from_logits(log_prior + sharpness * unit, log_prior)
            joint = transform(lambda tilt: rho.mean(law.cgf(tilt)), rho.mean(gaps))
            return jnp.stack([joint, rho.mean(rates)])

        return jax.vmap(under)(jnp.asarray(_SHARPNESS))

    return jax.lax.map(on_dataset, gaps, batch_size=1 if len(log_prior) > 512 else None)


def equation_10(world: World, n: int, *, trials: int = 1000, seed: int = 0) -> Check:
    """(E_ρΛ)*(g) ≤ E_ρΛ*(g(θ)): one tilt for all models does no better than one for each.

    It is tried on drawn datasets, with the prior and with two posteriors that favour lucky models.
    """
    n, trials = checks.whole("n", n, 1, 10**9), checks.whole("trials", trials, 1, 10**5)
    sampler = checked_world(world).sampler(n, Depth.SUMS, seed)
    risk, empirical = world.truth("risk"), drawn(sampler, np.arange(trials))["empirical_risk"]
    # Rounding must not push a gap past the greatest, where the rate is infinite.
    gaps = np.minimum(risk - empirical, world.truth("gap_range")[1] * (1 - 1e-12))
    arguments = world.truth("lower_law"), world.truth("log_prior"), gaps
    left, right = np.asarray(program("equation 10", _both_sides, *arguments)(*arguments)).T
    ratios = np.divide(left, right, where=left > 1e-12, out=np.full_like(left, np.nan))
    table = pd.DataFrame(ratios.T).describe(percentiles=[0.5]).T[["count", "min", "50%", "max"]]
    table = table.rename(columns={"50%": "median"}).assign(sharpness=_SHARPNESS)
    table["contradicted"] = np.sum(~(left <= right * (1 + 1e-8) + 1e-14), 1)
    meaning = "the median of left over right, for the sharpest posterior"
    return Check(
        "Equation 10", not table.contradicted.any(), table["median"].iloc[-1], meaning, table
    )


def lemma_17(world: World) -> Check:
    """Λ* is finite at every gap inside the support, and infinite beyond it."""
    greatest = checked_world(world).truth("gap_range")[1]
    shares = np.array([1e-3, 0.1, 0.5, 0.9, 0.999, 1 - 1e-6, 1.001])
    # An unbounded lower tail is tried out to a million standard deviations.
    far = np.sqrt(world.truth("variance")) * np.geomspace(1e-3, 1e6, len(shares))[:, None]
    gaps = np.where(np.isfinite(greatest), shares[:, None] * greatest, far)
    rates = world.truth("lower_law").rate(gaps)
    models = np.broadcast_to(np.arange(world.count), gaps.shape)
    columns = {"model": models, "gap": gaps, "inside": gaps <= greatest, "rate": rates}
    table = pd.DataFrame({name: x[:, world.prior > 0].T.ravel() for name, x in columns.items()})
    table["contradicted"] = np.isfinite(table.rate) != table.inside
    finite = np.isfinite(table.rate[table.inside]).mean()
    meaning = "the share of gaps tried inside the support that have a finite rate"
    return Check("Lemma 17", not table.contradicted.any(), finite, meaning, table)


def dominates(psi: Callable[..., Numbers], world: World) -> Check:
    """Whether psi(tilt) or psi(models, tilt) is at least every CGF; if not, where it fails most."""
    excess = excess_over(psi, checked_world(world))
    table = pd.DataFrame([excess] if excess else [], columns=Excess._fields)
    summary = str(excess) if excess else "no model's CGF was found above psi"
    return Check("ψ dominates the CGF", excess is None, None, summary, table)
