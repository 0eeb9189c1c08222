"""A costly, smooth function of one positive parameter, at very many values of it."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from chernoff_lab.numerics.precision import Numbers

BATCH = 64
_MOST_BATCHES = 8


def at_many(
    function: Callable[[np.ndarray], np.ndarray],
    parameters: np.ndarray,
    allowed: Callable[[np.ndarray], Numbers],
) -> np.ndarray:
    """`function`, which maps `BATCH` parameters to an array with one column for each.

    It is interpolated in the parameter's logarithm if, on a batch of the real parameters, that errs
    by no more than is `allowed` for those values. Otherwise each distinct parameter is evaluated.
    """

    def directly(values: np.ndarray) -> np.ndarray:
        batches = np.resize(values, (-(-len(values) // BATCH), BATCH))
        return np.hstack([*map(function, batches)])[:, : len(values)]

    distinct, which = np.unique(parameters, return_inverse=True)
    if len(distinct) <= _MOST_BATCHES * BATCH:
        return directly(distinct)[:, which]
    low, high = np.log(distinct[[0, -1]])
    places = (2 * np.log(parameters) - low - high) / (high - low)
    tested = np.argsort(places)[np.linspace(0, len(places) - 1, BATCH).astype(int)]
    truth, size = function(parameters[tested]), BATCH
    while size <= _MOST_BATCHES * BATCH and np.isfinite(truth).all():
        nodes = chebyshev.chebpts1(size)
        values = directly(np.exp((low + high + nodes * (high - low)) / 2))
        series = np.linalg.solve(chebyshev.chebvander(nodes, size - 1), values.T).T
        if np.all(np.abs(_summed(series, places[tested]) - truth) <= allowed(truth)):
            return _summed(series, places)
        size *= 2
    return directly(distinct)[:, which]


def _summed(series: np.ndarray, places: np.ndarray) -> np.ndarray:
    parts = np.array_split(places, -(-len(places) // 4096))
    return np.hstack([series @ chebyshev.chebvander(x, series.shape[1] - 1).T for x in parts])
