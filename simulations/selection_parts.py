"""The world and the table that selection.toml names."""

import numpy as np
import pandas as pd
import pitfalls
import polynomial_degree as polynomials

import chernoff_lab as cl

classifiers = cl.worlds.Independent(cl.laws.Bernoulli(pitfalls.RISKS), pitfalls.PRIOR)


def degrees(n=300):
    """On one dataset, the polynomial of each degree that has the least score."""
    rng = np.random.default_rng(0)
    sample, fresh = polynomials.draw(rng, n), polynomials.draw(rng, 100_000)
    coefficients = polynomials.fit(*sample)
    chosen = cl.select(polynomials.losses(coefficients, *sample), prior=polynomials.PRIOR)
    frame = pd.DataFrame(polynomials.SHAPES, columns=["degree", "bits"])
    frame["certificate"] = chosen.scores
    frame["true risk"] = polynomials.losses(coefficients, *fresh).mean(0)
    frame["empirical risk"] = chosen.empirical_risks
    best = frame.loc[frame.groupby("degree").certificate.idxmin()]
    return best.melt(["degree", "bits"], var_name="quantity", value_name="risk")
