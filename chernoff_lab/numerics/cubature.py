"""Averages under a standard normal in several dimensions: shells of rotated spherical designs.

Every rule has positive weights and is exact for polynomials of degree 4 (after Genz and
Monahan, 1999). Rules with other radii and rotations err differently on anything else.
"""

import itertools

import numpy as np
from scipy import special


def _cube(d: int) -> np.ndarray:
    """Corners of the cube among which any four coordinates are independent signs."""
    masks: list[int] = []
    for mask in itertools.count(1):
        if len(masks) == d:
            break
        others = itertools.combinations_with_replacement([0, *masks], 3)
        masks += [mask] * all(a ^ b ^ c != mask for a, b, c in others)
    rows = np.arange(2 ** masks[-1].bit_length())
    return (-1.0) ** np.bitwise_count(rows[:, None] & masks)


def normal_rule(d: int, radii: int, turns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights, on each of so many radii (at least 2) with so many rotations."""
    cube = _cube(d)
    sphere = np.vstack([np.eye(d), -np.eye(d), cube / np.sqrt(d)])
    shares = np.repeat([1 / d, d / len(cube)], [2 * d, len(cube)]) / (d + 2)
    halves, masses = special.roots_genlaguerre(radii, d / 2 - 1)  # ‖z‖²/2 is a gamma variate
    frames, signs = np.linalg.qr(np.random.default_rng(seed).normal(size=(turns, radii, d, d)))
    frames *= np.sign(np.diagonal(signs, 0, -2, -1))[..., None, :]
    nodes = np.sqrt(2 * halves)[:, None, None] * (sphere @ frames)
    weights = np.tile(np.outer(masses, shares).ravel(), turns)
    return nodes.reshape(-1, d), weights / weights.sum()
