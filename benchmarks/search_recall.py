"""How many of the violations that the exact formula finds does the general search find?

The same claim is written twice: with `cl.cgf_bound`, and as a plain `@cl.bound`. Its threshold is
lowered until violations are common. Worlds have scales over four decades and skewed priors.

    python benchmarks/search_recall.py [VIOLATIONS_FOR_EACH_ROW]
"""

import sys
import time

import jax.numpy as jnp
import numpy as np

import chernoff_lab as cl
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.coverage.verify import judge_for


def level(kl, n, delta):
    return (kl + jnp.log(1 / delta)) / (n - 1)


@cl.bound
def plain_corollary_15(rho, models, n, delta):
    proxy = rho.mean(models.lower_variance_proxy)
    return rho.mean(models.empirical_risk) + jnp.sqrt(2 * proxy * level(rho.kl, n, delta))


@cl.bound
def plain_theorem_8(rho, models, n, delta):
    gap = cl.inverse_rate(lambda tilt: rho.mean(models.cgf(tilt)), level(rho.kl, n, delta))
    return rho.mean(models.empirical_risk) + gap


COROLLARY_15 = cl.cgf_bound(lambda models, tilt: models.lower_variance_proxy * tilt**2 / 2, level)
THEOREM_8 = cl.cgf_bound(lambda models, tilt: models.cgf(tilt), level)

FAMILIES = {
    "Gaussian": (COROLLARY_15, plain_corollary_15, lambda rng, s: cl.laws.Gaussian(s, s)),
    "Gamma": (THEOREM_8, plain_theorem_8, lambda rng, s: cl.laws.Gamma(rng.uniform(0.3, 3), s)),
    "Laplace": (THEOREM_8, plain_theorem_8, lambda rng, s: cl.laws.Laplace(0, s)),
    "Bernoulli": (
        THEOREM_8,
        plain_theorem_8,
        lambda rng, s: cl.laws.Bernoulli(rng.uniform(0.05, 0.9, len(s))).affine(s),
    ),
}


def compare(family, count, wanted, seed=0):
    """Violations by the formula, how many of those the search misses, and how many it invents."""
    formula, plain, make_law = FAMILIES[family]
    rng, totals = np.random.default_rng([seed, count]), np.zeros(3, int)
    while totals[0] < wanted:
        scales = 10 ** (rng.choice([0.3, 2, 4]) * rng.uniform(-0.5, 0.5, count))
        prior = np.exp(rng.choice([0, 1, 4]) * rng.normal(size=count))
        world = cl.worlds.Independent(make_law(rng, scales), prior / prior.sum())
        n, delta = int(rng.choice([3, 8, 30, 1000])), rng.choice([0.1, 0.3, 0.6])
        exact, searched = (judge_for(b, world, n, delta, None, True) for b in (formula, plain))
        data = drawn(world.sampler(n, exact.depth, seed), np.arange(max(wanted // 4, 64)))
        truth = exact.decide(data).outcome == Outcome.VIOLATED
        found = searched.decide(data).outcome
        assert not np.any(found == Outcome.UNDECIDED)
        found = found == Outcome.VIOLATED
        totals += [truth.sum(), (truth & ~found).sum(), (found & ~truth).sum()]
    return totals


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if sys.argv[1:] else 625
    print(
        f"{'family':<10}{'models':>7}{'violations':>12}{'missed':>8}{'invented':>10}{'seconds':>9}"
    )
    overall = np.zeros(3, int)
    for family in FAMILIES:
        for count in (1, 8, 100, 1000):
            start = time.perf_counter()
            row = compare(family, count, wanted)
            overall += row
            print(f"{family:<10}{count:>7}{row[0]:>12}{row[1]:>8}{row[2]:>10}", end="")
            print(f"{time.perf_counter() - start:>9.0f}", flush=True)
    print(f"{'all':<17}{overall[0]:>12}{overall[1]:>8}{overall[2]:>10}")
