"""The relative standard error of 100,000 tilted trials, on cases that are hard to aim at.

python benchmarks/tilting.py
"""

import time

import baselines
import numpy as np

import chernoff_lab as cl

laws, Independent, THEOREM_8 = cl.laws, cl.worlds.Independent, cl.bounds.pac_bayes_chernoff
PRIOR = np.random.default_rng(0).dirichlet(np.full(1000, 0.3))

CASES = {
    "one Gaussian": (THEOREM_8, Independent(laws.Gaussian()), 1000, 2e-11),
    "1,000 unlike Gammas": (
        THEOREM_8,
        Independent(laws.Gamma(2, np.geomspace(0.01, 100, 1000)), PRIOR),
        1000,
        0.05,
    ),
    "table, 4,000 × 256": (THEOREM_8, cl.worlds.LossTable(baselines.loss_table()), 1000, 0.05),
    "diffuse, 20 like coins": (THEOREM_8, Independent(laws.Bernoulli([0.5] * 20)), 6, 0.45),
    "diffuse, 200 unlike coins": (
        cl.bounds.fixed_tilt(1),
        Independent(laws.Bernoulli(np.linspace(0.3, 0.7, 200))),
        5,
        0.62,
    ),
}

if __name__ == "__main__":
    print(f"{'case':<28}{'probability':>12}{'error':>8}{'seconds':>9}")
    for name, setting in CASES.items():
        start = time.perf_counter()
        report = cl.verify(*setting, method="tilted")
        error, seconds = report.standard_error / report.probability, time.perf_counter() - start
        print(f"{name:<28}{report.probability:>12.2e}{error:>8.1%}{seconds:>9.0f}", flush=True)
