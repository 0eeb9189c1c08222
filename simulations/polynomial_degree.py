"""The degree of a polynomial, chosen by code length.

The class holds every polynomial whose Legendre coefficients are binary fractions in [−2, 2). Its
code gives the degree and the precision in unary, and then the coefficients. That code is fixed
before the data, so it covers the rounded least-squares fits, although the data chose those.

    python simulations/polynomial_degree.py [DATASETS]
"""

import itertools
import sys

import numpy as np
import pandas as pd
from numpy.polynomial import legendre

import chernoff_lab as cl

TRUTH, NOISE = np.array([0.25, -0.5, 0.3, 0.8]), 0.2
SHAPES = list(itertools.product(range(13), range(1, 9)))  # degree, and bits in a coefficient
PRIOR = cl.priors.from_code_lengths(
    {f"degree {degree}, {bits} bits": degree + 1 + bits * (degree + 2) for degree, bits in SHAPES},
    normalise=False,  # the fits are a shortlist, and the rest of the class keeps its share
)


def draw(rng, n):
    x = rng.uniform(-1, 1, n)
    return legendre.legvander(x, 12), legendre.legval(x, TRUTH) + NOISE * rng.normal(size=n)


def fit(basis, y):
    coefficients = np.zeros((13, len(SHAPES)))
    for model, (degree, bits) in enumerate(SHAPES):
        exact, step = np.linalg.lstsq(basis[:, : degree + 1], y)[0], 4 / 2**bits
        coefficients[: degree + 1, model] = np.clip(step * np.round(exact / step), -2, 2 - step)
    return coefficients


def losses(coefficients, basis, y):
    return np.minimum(np.abs(basis @ coefficients - y[:, None]), 1)


def main(datasets=200):
    rng, rows = np.random.default_rng(0), []
    fresh = draw(rng, 200_000)  # the true risk, to three digits
    for n, _ in itertools.product([30, 300, 3000], range(datasets)):
        sample = draw(rng, n)
        coefficients = fit(*sample)
        chosen = cl.select(losses(coefficients, *sample), prior=PRIOR)
        picks = [chosen.model, chosen.empirical_risks.argmin()]
        risks = losses(coefficients[:, picks], *fresh).mean(0)
        for rule, model, risk in zip(("code length", "best fit"), picks, risks, strict=True):
            score = chosen.scores[model]
            row = {"degree": SHAPES[model][0], "risk": risk, "certificate": score}
            rows.append({"n": n, "chosen by": rule, **row, "failed": risk > score})
    print(chosen, "\n")
    frame = pd.DataFrame(rows).groupby(["n", "chosen by"]).mean()
    print(f"Means over {datasets} datasets; the true degree is 3.\n{frame.round(3)}")
    return frame


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
