"""Two wrong ways to choose among classifiers, and what they cost in true risk.

One simple classifier errs 30% of the time, and has half the prior. Two thousand elaborate ones
share the other half, and err 36% of the time.

    python simulations/pitfalls.py [TRIALS]
"""

import sys

import numpy as np
import pandas as pd

import chernoff_lab as cl

N, DELTA, ELABORATE = 100, 0.05, 2000
RISKS = np.append(0.3, np.full(ELABORATE, 0.36))
PRIOR = cl.priors.from_weights(np.append(0.5, np.full(ELABORATE, 0.5 / ELABORATE)))


def main(trials=4000):
    world = cl.worlds.Independent(cl.laws.Bernoulli(RISKS), PRIOR)
    ways = {
        "least score": (cl.bounds.occam, "minimiser"),
        "least empirical risk": (cl.controls.no_complexity, "erm"),
        "prior after the data": (cl.controls.prior_after_data, "erm"),
    }
    rows = {}
    for way, (bound, rule) in ways.items():
        report = cl.verify(bound, world, N, DELTA, trials, posterior=rule, method="direct")
        replays = [report.replay(number) for number in range(min(trials, 500))]
        rows[way] = {
            "verdict": report.verdict,
            "fails": report.probability,
            "claimed": np.mean([trial.right for trial in replays]),
            "true risk": np.mean([trial.left for trial in replays]),
        }
    frame = pd.DataFrame(rows).T.infer_objects()
    frame["above the best"] = frame["true risk"] - RISKS.min()
    print(frame.round(4), "\n")

    print("The right way holds for infinitely many classifiers too:")
    prior = cl.priors.from_rule(weight=lambda j: 1 / ((j + 1) * (j + 2)))
    endless = cl.worlds.Countable(lambda j: cl.laws.Bernoulli(0.36 - 0.06 * (j == 0)), prior, 1000)
    print(cl.verify(cl.bounds.occam, endless, N, DELTA))
    return frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
