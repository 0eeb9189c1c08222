"""The workloads of baselines.py, as a user of the lab would write them."""

import time

import baselines  # first, since it limits OpenBLAS to one thread before NumPy loads
import jax.numpy as jnp
import numpy as np

import chernoff_lab as cl


@cl.bound(assumes=cl.assume.lower_sub_gaussian)
def plain_corollary_15(rho, models, n, delta):
    complexity = (rho.kl + jnp.log(n / delta)) / (n - 1)
    proxy = rho.mean(models.lower_variance_proxy)
    return rho.mean(models.empirical_risk) + jnp.sqrt(2 * proxy * complexity)


COROLLARY_15 = {
    "catalogue": cl.bounds.model_sub_gaussian,
    "cgf_bound": cl.cgf_bound(
        lambda models, tilt: models.lower_variance_proxy * tilt**2 / 2,
        assumes=cl.assume.lower_sub_gaussian,
    ),
    "plain": plain_corollary_15,
}


def world_of(workload, times=1):
    """With so many times the usual number of models."""
    if workload == "table":
        return cl.worlds.LossTable(baselines.loss_table(models=256 * times))
    if workload == "gamma":
        scales = np.tile(baselines.GAMMA_SCALES, times)
        return cl.worlds.Independent(cl.laws.Gamma(baselines.GAMMA_SHAPE, scales))
    return cl.worlds.Independent(cl.laws.LogNormal(0.0, np.tile(baselines.LOGNORMAL_SIGMAS, times)))


def counting(world, bound=cl.bounds.pac_bayes_chernoff, n=baselines.N):
    """A function of the number of trials."""
    return lambda trials: cl.verify(bound, world, n, baselines.DELTA, trials, method="direct")


def inverting(rows=50_000, models=256):
    losses = jnp.asarray(baselines.loss_table(rows, models), jnp.float32)
    return lambda: cl.laws.Empirical(losses).inverse_rate(baselines.INVERSE_LEVEL)


def seconds(run, *arguments):
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start
