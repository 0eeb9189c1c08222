"""Bounds for unbounded losses on real data: squared errors on scikit-learn's diabetes set.

Three hundred ridge regressions are fitted on 100 patients (data of Efron, Hastie, Johnstone and
Tibshirani, 2004). Their squared errors on the other 342 are the population, so the truth is known
and the models keep their real dependence.

    python simulations/diabetes.py [TRIALS]
"""

import sys

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import chernoff_lab as cl


def squared_errors(subsets=60, penalties=(0.1, 1, 10, 100, 1000)):
    inputs, targets = (
        (array - array.mean(0)) / array.std(0) for array in load_diabetes(return_X_y=True)
    )
    rng, errors = np.random.default_rng(0), []
    train, test = np.split(rng.permutation(len(targets)), [100])
    for _ in range(subsets):
        used = inputs[:, rng.choice(10, rng.integers(2, 11), replace=False)]
        for penalty in penalties:
            model = Ridge(penalty).fit(used[train], targets[train])
            errors.append((model.predict(used[test]) - targets[test]) ** 2)
    return np.transpose(errors)


@cl.bound(posterior="erm", assumes=cl.assume.finite_variance)
def error_bar(rho, models, n, delta):
    """What is often reported: the best model's mean loss, with a normal error bar."""
    spread = jnp.sqrt(rho.mean(models.sample_variance) / n)
    return rho.mean(models.empirical_risk) - ndtri(delta) * spread


def main(trials=20_000):
    world = cl.worlds.LossTable(squared_errors())
    print(world, "\n")

    report = cl.verify(cl.bounds.pac_bayes_chernoff, world, n=50, delta=0.05, trials=trials)
    print(report, "\n")
    if report.tilted:
        print("One of the rare datasets on which Theorem 8 fails:")
        print(report.tilted.replay(report.tilted.first_violation), "\n")

    bounds = {
        "Theorem 8": cl.bounds.pac_bayes_chernoff,
        "Corollary 15": cl.bounds.model_sub_gaussian,
        "Corollary 12": cl.bounds.sub_gaussian,
        "normal error bar": error_bar,
    }
    frame = cl.sweep(bounds, world, n=[50, 500], delta=0.05, trials=trials, method="direct")
    print(frame[["bound", "n", "verdict", "violations", "upper", "slack"]].to_string(index=False))
    return frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
