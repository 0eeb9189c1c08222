"""Small networks on scikit-learn's digits: their log-loss CGFs and rates, and the bounds' coverage.

Each is trained with optax on 600 images (data of Alpaydin and Kaynak, 1998): plainly, with an L2
penalty, or on random labels. The other 1,197 images are the population.

    python simulations/digits.py [TRIALS]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from sklearn.datasets import load_digits

import chernoff_lab as cl


def logits(network, image):
    hidden = jax.nn.relu(image @ network["first"] + network["bias"])
    return hidden @ network["second"]


def log_loss(network, example):
    image, label = example
    return optax.softmax_cross_entropy_with_integer_labels(logits(network, image), label)


@jax.jit
def train(key, examples, decay):
    first, second = jax.random.split(key)
    network = {"first": jax.random.normal(first, (64, 64)) / 8, "bias": jnp.zeros(64)}
    network["second"] = jax.random.normal(second, (64, 10)) / 8
    adam = optax.chain(optax.add_decayed_weights(decay), optax.adam(0.01))

    def step(_, state):
        network, memory = state
        gradient = jax.grad(lambda network: log_loss(network, examples).mean())(network)
        change, memory = adam.update(gradient, memory, network)
        return optax.apply_updates(network, change), memory

    return jax.lax.fori_loop(0, 1500, step, (network, adam.init(network)))[0]


def trained(seeds=4):
    """For each way of training: its name, its networks' world, and their training losses."""
    images, labels = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    seen, held_out = ((images[i] / 16, labels[i]) for i in np.split(rng.permutation(1797), [600]))
    recipes = {
        "plain": (seen, 0.0),
        "L2": (seen, 0.002),
        "random labels": ((seen[0], rng.permutation(seen[1])), 0.0),
    }
    for name, (examples, decay) in recipes.items():
        networks = [train(jax.random.key(seed), examples, decay) for seed in range(seeds)]
        fits = [log_loss(network, examples).mean() for network in networks]
        yield name, cl.worlds.FromLoss(log_loss, networks, held_out), fits


def main(trials=20_000, seeds=4):
    worlds, rows = {}, {}
    for name, world, fits in trained(seeds):
        worlds[name], law = world, world.law
        rows[name] = {
            "training loss": fits,
            "risk": law.mean,
            "variance": law.variance,
            "‖θ‖²": world.features["squared_norm"],
            **{f"cgf({tilt})": law.cgf(tilt) for tilt in (0.1, 1, 10)},
            **{f"rate({gap})": law.rate(gap) for gap in (0.01, 0.05)},
            "inverse_rate(0.05)": law.inverse_rate(0.05),
        }
    facts = pd.DataFrame(rows).map(lambda values: float(np.mean(values)))
    print(f"Means over {seeds} networks of each kind:\n{facts.to_string(float_format='%.4g')}\n")

    bounds = [cl.bounds.pac_bayes_chernoff, cl.bounds.model_sub_gaussian, cl.bounds.second_moment]
    options = {"n": [30, 300], "trials": trials, "method": "direct"}
    plug_in = options | {"trials": trials // 10, "posterior": "erm"}
    frame = pd.concat(
        [cl.sweep(bounds, worlds, **options), cl.sweep(cl.controls.plug_in_cgf, worlds, **plug_in)]
    )
    print(frame[["bound", "world", "n", "verdict", "probability", "slack"]].to_string(index=False))
    return facts, frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
