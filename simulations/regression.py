"""Continuous models: Gaussian posteriors for linear regression, and logistic regression.

python simulations/regression.py [TRIALS]
"""

import sys

import jax
import jax.numpy as jnp
import pandas as pd

import chernoff_lab as cl

WEIGHTS = (1.0, -0.5, 0.3)


def example(key):
    """An input in the unit ball, and a label of ±1."""
    first, second = jax.random.split(key)
    x = jax.random.ball(first, len(WEIGHTS))
    return x, 2 * jax.random.bernoulli(second, jax.nn.sigmoid(3 * x @ jnp.array(WEIGHTS))) - 1


def logistic_loss(theta, example):
    x, label = example
    return jax.nn.softplus(-label * x @ theta)


def main(trials=4000):
    linear = cl.worlds.LinearRegression(WEIGHTS, noise=0.5)
    bounds = [cl.bounds.pac_bayes_chernoff, cl.bounds.input_gradient]
    frames = [
        cl.sweep(bounds, {"linear": linear}, n=100, trials=trials, posterior=rule, method="direct")
        for rule in ("bayes", "minimiser", "worst-case")
    ]
    # Inputs in the unit ball give ‖∇ℓ‖² ≤ 1. The smaller constant is false, and is refused.
    logistic = cl.worlds.FromLoss(logistic_loss, lambda key: jax.random.normal(key, (3,)), example)
    bounds = [bounds[0], cl.bounds.parameter_norm(1.0), cl.bounds.parameter_norm(0.01)]
    frames.append(cl.sweep(bounds, {"logistic": logistic}, n=100, trials=trials, method="direct"))
    frame = pd.concat(frames)
    print(f"linear: {linear}\nlogistic: {logistic}\n")
    columns = ["world", "bound", "posterior", "verdict", "violations", "upper", "slack"]
    print(frame[columns].to_string(index=False, na_rep=""))
    return frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
