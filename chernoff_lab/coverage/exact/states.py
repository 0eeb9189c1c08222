"""Every sample that a discrete model, or a table of them, can give, as far as a bound can tell."""

from typing import NamedTuple

import jax
import numpy as np

from chernoff_lab.laws import Law
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.laws.stack import families
from chernoff_lab.numerics.counting import multinomial, multiset_count
from chernoff_lab.worlds import World
from chernoff_lab.worlds.drawing import Data, Depth

MOST_CELLS = 2**24
_NEGLIGIBLE = -690.0  # the logarithm of a probability that a float cannot add to anything


class States(NamedTuple):
    data: Data
    """Statistics with one row for each state, and one column for each model."""
    log_masses: np.ndarray


def samples_of(values: np.ndarray, masses: np.ndarray, n: int, depth: Depth) -> States:
    """All unordered samples of n rows from `values`, which is (rows, models)."""
    width = len(values) + values.shape[1] * (n if depth is Depth.SAMPLE else 1)
    if (count := multiset_count(n, len(values))) * width > MOST_CELLS:
        raise Unavailable(
            f"there are {count:.3g} different samples of {n:,} from {len(values):,} values"
        )
    counts, log_masses = multinomial(n, masses)
    counts, log_masses = counts[log_masses > _NEGLIGIBLE], log_masses[log_masses > _NEGLIGIBLE]
    data = {"empirical_risk": np.clip(counts @ values / n, values.min(0), values.max(0))}
    if depth >= Depth.MOMENTS:
        # Pairwise differences give a constant sample a variance of exactly 0.
        pairs = sum(counts[:, [i]] * (counts @ (values - row) ** 2) for i, row in enumerate(values))
        data["sample_variance"] = pairs / (2 * n * (n - 1) or np.nan)
    if depth is Depth.SAMPLE:
        rows = np.repeat(np.tile(np.arange(len(values)), len(counts)), counts.ravel())
        data["losses"] = values[rows].reshape(len(counts), n, -1)
    return States(data, log_masses)


def states_of(law: Law, n: int, depth: Depth) -> States:
    """The states of one model."""
    low, high = law.support
    if low == high:
        return samples_of(np.full((1, 1), low), np.ones(1), n, depth)
    if depth is not Depth.SUMS:
        values, log_masses = law.sum_atoms(1)
        return samples_of(values[:, None], np.exp(log_masses), n, depth)
    sums, log_masses = law.sum_atoms(n)
    kept = log_masses > _NEGLIGIBLE
    return States({"empirical_risk": np.clip(sums[kept, None] / n, low, high)}, log_masses[kept])


def alike(world: World, *traits: np.ndarray) -> list[np.ndarray]:
    """The models in groups that have one law, and are equal in any other traits."""
    groups: list[np.ndarray] = []
    for law, places in families(world.law):
        leaves = [np.reshape(leaf, (-1, len(places))) for leaf in jax.tree.leaves(law)]
        columns = np.ascontiguousarray(np.vstack([*leaves, *(t[places] for t in traits)]).T, float)
        members: dict[bytes, list[int]] = {}
        for model, column in zip(places, columns, strict=True):
            members.setdefault(column.tobytes(), []).append(model)
        groups += map(np.array, members.values())
    return groups
