"""The worlds, bounds and tables that the studies in this folder name."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import chernoff_lab as cl

LAWS = {
    "Gaussian": cl.laws.Gaussian(0, 1),
    "Exponential": cl.laws.Exponential(1),
    "Bernoulli(0.3)": cl.laws.Bernoulli(0.3),
    "Pareto(2.5)": cl.laws.Pareto(2.5),
}


def _stacked(tables, column):
    return pd.concat(tables, names=[column]).reset_index(column)


def estimates():
    options = {"tilts": np.linspace(0, 3, 25), "levels": np.linspace(0, 0.8, 25) ** 2}
    return _stacked(
        {
            name: cl.proof.estimation_error(LAWS[name], n=[20, 200], trials=400, **options)
            for name in ("Gaussian", "Pareto(2.5)")
        },
        "law",
    )


def _for_each_law(check, **options):
    tables = {
        name: check(cl.worlds.Independent(law), **options).table for name, law in LAWS.items()
    }
    return _stacked(tables, "law")


def lemma_7():
    return _for_each_law(cl.proof.lemma_7, n=20, c=np.linspace(0.25, 12, 48))


def theorem_6():
    return _for_each_law(cl.proof.theorem_6, n=[10, 30, 100, 300, 1000, 3000], trials=1000)


def giveaways():
    worlds = {
        "gaussians": cl.worlds.Independent(cl.laws.Gaussian(0, np.geomspace(0.1, 10, 16))),
        "coins": cl.worlds.Independent(cl.laws.Bernoulli(np.linspace(0.02, 0.12, 16))),
    }
    options = {"n": 100, "method": "tilted", "trials": 20_000}
    return _stacked({k: cl.proof.giveaway(x, **options) for k, x in worlds.items()}, "world")


def spread(ratio):
    """Models of one risk, whose variances run from 1/ratio to 1."""
    return cl.worlds.Independent(cl.laws.Gaussian(1, np.geomspace(ratio**-0.5, 1, 16)))


def theorem_16():
    """The weights that two posteriors give the models, averaged over datasets."""
    world, rows = spread(100), []
    for name, rule in {"Theorem 16": "minimiser", "Gibbs": "gibbs:4"}.items():
        report = cl.verify(
            cl.bounds.model_sub_gaussian, world, 100, trials=1000, posterior=rule, method="direct"
        )
        weights = np.mean([report.replay(k).posterior for k in range(report.trials)], 0)
        variances = world.law.variance
        rows.append(pd.DataFrame({"posterior": name, "variance": variances, "weight": weights}))
    return pd.concat(rows)


@cl.bound(assumes=cl.assume.unit_interval)
def seeger(rho, models, n, delta):
    """Solved for the risk, so that its slack is in the same units as the other bounds'."""
    level = (rho.kl + jnp.log(2 * jnp.sqrt(n) / delta)) / n
    return cl.kl_inverse(rho.mean(models.empirical_risk), level)


halved_variance = cl.cgf_bound(
    lambda models, tilt: models.variance * tilt**2 / 4,
    lambda kl, n, delta: (kl - jnp.log(delta)) / n,
    tilt=0.4,
    name="halved_variance",
)


@cl.bound(assumes=cl.assume.finite_variance)
def chi_square(rho, models, n, delta):
    """One side of Alquier and Guedj's bound (2018), likewise as a bound on the risk."""
    spread = rho.prior_mean(models.variance) * jnp.exp(rho.renyi(2))
    return rho.mean(models.empirical_risk) + jnp.sqrt(spread / (n * delta))


# The CGF of the widest model in tightness.toml, a Gamma(2, 1).
rodriguez_galvez = cl.bounds.rodriguez_galvez(lambda tilt: 2 * (tilt - jnp.log1p(tilt)))
