"""What the device can do at best: each workload's unavoidable part, as a bare kernel."""

from concurrent.futures import ThreadPoolExecutor

import baselines
import jax
import jax.numpy as jnp

from chernoff_lab.numerics.devices import thread_count
from chernoff_lab.numerics.noise import philox
from chernoff_lab.numerics.precision import float64, tuned


def _rate(step, start, turns, items):
    """Items a second, when every core repeats a step on an array of its own."""
    program = tuned(lambda state: jax.lax.fori_loop(0, turns, step, state))

    def run(state):
        with float64():
            return jax.block_until_ready(program(state))

    states = [jax.tree.map(jnp.copy, start) for _ in range(thread_count())]
    with ThreadPoolExecutor(len(states)) as pool:
        return baselines.per_second(lambda: [*pool.map(run, states)], len(states) * turns * items)


def words_per_second():
    def step(turn, state):
        a, b, c, d = philox(jnp.array([1, 2], jnp.uint32), (state, turn, 0, 0))
        return a ^ b ^ c ^ d

    size = 2**15 if jax.default_backend() == "cpu" else 2**24
    return _rate(step, jnp.arange(size, dtype=jnp.uint32), 1000, 4 * size)


def _reading(size, slices, turns):
    """Bytes a second, adding up the slices of an array of float32."""

    def step(turn, state):
        array, total = state
        first = turn * slices % len(array)
        return array, total + sum(array[first + i] for i in range(slices))

    width = 2**11 if jax.default_backend() == "cpu" else size // (4 * slices)
    start = jnp.ones((size // (4 * width), width)), jnp.ones(width)
    return _rate(step, start, turns, 4 * width * slices)


LIMITS = {
    "gamma": lambda: words_per_second() / (2 * 256),  # a normal and a uniform for each model
    "lognormal": lambda: words_per_second() / (64 * baselines.N),
    "table": lambda: _reading(2**21, 16, 50_000) / (baselines.N * 256 * 2),  # in 16 bits
    "inverse-rate": lambda: _reading(2**26, 16, 20_000) / (50_000 * 4),
}
