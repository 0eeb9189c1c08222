"""Theorem 16's posterior against the Gibbs posterior, when the models' variances differ.

Gibbs ranks models by empirical risk alone, so it favours noisy ones that were lucky. Theorem 16
(Casado et al., 2024) also charges each model its CGF. All rows use Corollary 15 on the same data.

    python simulations/unequal_variances.py [TRIALS]
"""

import sys

import numpy as np
import pandas as pd

import chernoff_lab as cl


def main(trials=20_000):
    sds = {"equal": np.full(64, 1.0), "unequal": np.geomspace(0.1, 3, 64)}
    risks = np.random.default_rng(0).permutation(np.linspace(1, 1.2, 64))
    rules = {
        "Theorem 16": cl.posteriors.theorem_16(lambda models, tilt: models.variance * tilt**2 / 2),
        "optax": "optax",
        **{f"Gibbs at {t:g}": cl.posteriors.gibbs(t) for t in (0.3, 1, 2.5, 10, 30)},
    }
    rows = {}
    for variances, sd in sds.items():
        world = cl.worlds.Independent(cl.laws.Gaussian(risks, sd))
        for name, rule in rules.items():
            options = {"trials": trials, "posterior": rule, "method": "direct"}
            report = cl.verify(cl.bounds.model_sub_gaussian, world, 100, **options)
            replays = [report.replay(number) for number in range(min(trials, 200))]
            values = np.mean([(t.right, t.left, t.posterior @ sd**2, t.kl) for t in replays], 0)
            rows[variances, name] = [*values, report.verdict]
    frame = pd.DataFrame(
        rows, ["bound", "true risk", "variance", "KL", "verdict"]
    ).T.infer_objects()
    print(frame.round(4))
    return frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
