"""A long list of losses as a short weighted one with the same CGF, at every tilt of either sign.

Losses are binned by their distance from the nearer end, in steps of an eighth of an octave. Within
a bin exp(−λ·loss) is a polynomial, to about 1e-12 of the whole sum whatever λ is, provided that no
loss is rarer than `LEAST_MASS`. So a bin's losses can be replaced by a few fixed nodes, with
weights that match their moments. Weights may be negative.
"""

import numpy as np
from numpy.polynomial import chebyshev

_NODES = chebyshev.chebpts1(12)
_TO_WEIGHTS = np.linalg.inv(np.vander(_NODES, increasing=True))
_SPLITS, _OCTAVES = 8, 128
LEAST_MASS = 1e-9


def _binned(distances: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for distances in [0, 1)."""
    apart = distances > 2.0**-_OCTAVES
    fraction, exponent = np.frexp(distances[apart])
    place = (2 * fraction - 1) * _SPLITS
    split = place.astype(int)
    bins, offsets = split - _SPLITS * exponent, 2 * (place - split) - 1
    terms, moments = masses[apart], []
    for _ in _NODES:
        moments.append(np.bincount(bins, terms))
        terms *= offsets
    (used,) = np.nonzero(moments[0])
    octave, split = np.divmod(used[:, None], _SPLITS)
    nodes = np.ldexp(1 + (split + (1 + _NODES) / 2) / _SPLITS, -octave - 1)
    weights = np.transpose(moments)[used] @ _TO_WEIGHTS
    return np.append(nodes, 0), np.append(weights, masses[~apart].sum())


def abridge(losses: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One model's nodes, as distances above its least loss, and their weights."""
    losses, masses = losses[masses > 0], masses[masses > 0]
    low, high = losses.min(), losses.max()
    lower, span = losses - low <= high - losses, (high - low) or 1
    below = _binned((losses[lower] - low) / span, masses[lower])
    above = _binned((high - losses[~lower]) / span, masses[~lower])
    return (high - low) * np.append(below[0], 1 - above[0]), np.append(below[1], above[1])
