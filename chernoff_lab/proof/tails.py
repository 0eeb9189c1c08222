"""The steps about one model at a time: Theorem 6, Lemma 7, and the exponential moment.

Each is checked on up to `models` distinct laws of a world. A probability is exact where the law
of the sum is known, and is otherwise estimated from `trials` tilted datasets.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import special

from chernoff_lab.coverage.verify import checked_world
from chernoff_lab.laws import Law
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics import checks
from chernoff_lab.proof.check import Check
from chernoff_lab.proof.survival import (
    MOST_LEVELS,
    Effort,
    Model,
    Survival,
    representatives,
    survival,
)
from chernoff_lab.worlds import World

_ROUNDING = 1e-7


def _chosen(world: World, models: int) -> list[Model]:
    return representatives(checked_world(world), checks.whole("models", models, 1, 10**6))


def _effort(trials: int, seed: int) -> Effort:
    return Effort(checks.whole("trials", trials, 1, 10**6), checks.whole("seed", seed, 0, 2**64))


def _size(n: int, least: int = 1) -> int:
    return checks.whole("n", n, least, 10**9)


def _rows(model: Model, n: int, found: Survival) -> pd.DataFrame:
    probability, lower, upper = np.exp(found.logs)
    columns = {
        "model": model.number,
        "n": n,
        "gap": found.gaps,
        "c": found.c,
        "bound": np.exp(-found.c),
    }
    columns |= {"probability": probability, "lower": lower, "upper": upper, "method": found.method}
    columns |= {
        "exponent_ratio": -found.logs[0] / found.c,
        "ratio": np.exp(found.logs[0] + found.c),
    }
    return pd.DataFrame(columns | {"contradicted": found.logs[1] > -found.c * (1 - _ROUNDING)})


def theorem_6(
    world: World,
    n: Iterable[int] = (10, 100, 1000, 10_000),
    *,
    gap: float | None = None,
    models: int = 4,
    trials: int = 2000,
    seed: int = 0,
) -> Check:
    """P(g ≥ a) ≤ exp(−nΛ*(a)), and the exponent is tight: −ln P / nΛ*(a) falls to 1 as n grows.

    The gap a is by default the one at which each model's rate is 0.05. One at or past a model's
    greatest gap is replaced by one just short of that; the table shows the gap used.
    """
    sizes, tables = [_size(size) for size in np.atleast_1d(np.array(n, object))], []
    for model in _chosen(world, models):
        level = 0.05 if gap is None else min(model.law.rate(checks.positive("gap", gap)), 1e3)
        for size in sizes:
            tables.append(
                _rows(
                    model,
                    size,
                    survival(model.law, size, np.array([size * level]), _effort(trials, seed)),
                )
            )
    table = pd.concat(tables, ignore_index=True).drop(columns=["c", "ratio"])
    ratio = table.exponent_ratio[table.n == max(sizes)].max()
    meaning = f"the true exponent over Chernoff's at n = {max(sizes):,}"
    return Check("Theorem 6", not table.contradicted.any(), ratio, meaning, table)


def _levels(n: int, m: float) -> np.ndarray:
    """Evenly spaced in ln c, up to where e^(−c(1 − m/n)) leaves nothing to integrate."""
    return np.geomspace(1e-6, 25 * n / (n - m), MOST_LEVELS)


def lemma_7(
    world: World,
    n: int,
    c: Iterable[float] | None = None,
    *,
    models: int = 4,
    trials: int = 2000,
    seed: int = 0,
) -> Check:
    """P(nΛ*(g) ≥ c) ≤ e^−c: the scaled rate of the gap is lighter-tailed than an exponential."""
    n = _size(n)
    levels = (
        np.geomspace(0.01, 40, MOST_LEVELS) if c is None else np.unique(checks.positive("c", c))
    )
    tables = [
        _rows(model, n, survival(model.law, n, levels, _effort(trials, seed)))
        for model in _chosen(world, models)
    ]
    table = pd.concat(tables, ignore_index=True).drop(columns="exponent_ratio")
    meaning = "the greatest ratio of the probability to e^−c"
    return Check("Lemma 7", not table.contradicted.any(), table.ratio.max(), meaning, table)


def moment_of(law: Law, n: int, m: float, effort: Effort) -> tuple[np.ndarray, str]:
    """E exp(mΛ*(g)) with its limits; never a plain average, whose variance may be infinite."""
    try:
        sums, log_masses = law.sum_atoms(n)
        if not np.isclose(sums[0], n * law.support[0], 1e-12, 0):
            raise Unavailable("the rarest sums are missing")
        rates = law.rate(law.mean - np.clip(sums / n, *law.support))
        return np.full(3, np.exp(special.logsumexp(log_masses + m * rates))), "exact"
    except Unavailable:
        _, c, logs, method = survival(law, n, _levels(n, m), effort)
    if not len(c):
        return np.ones(3), "exact"
    # 1 + ∫ r e^(rc) P(nΛ* ≥ c) dc with r = m/n. P·e^c changes slowly, and is held flat at the ends.
    share, flat = m / n, np.exp(np.minimum(logs + c, 10))
    density = share * flat * np.exp((share - 1) * c)
    ends = density[:, 0] * c[0] + density[:, -1] / (1 - share) * [law.atomless, 0, 1]
    return 1 + np.trapezoid(
        density * c, np.log(c)
    ) + ends, "integral" if method == "exact" else method


def moment(
    world: World,
    n: int,
    m: float | None = None,
    *,
    models: int = 4,
    trials: int = 2000,
    seed: int = 0,
) -> Check:
    """E exp(mΛ*(g)) ≤ n/(n − m) for m up to n − 1, the default and Theorem 8's choice."""
    n = _size(n, 2)
    m = (
        n - 1
        if m is None
        else float(checks.require("m", m, lambda x: (x > 0) & (x <= n - 1), "in (0, n − 1]"))
    )
    rows = []
    for model in _chosen(world, models):
        values, method = moment_of(model.law, n, m, _effort(trials, seed))
        rows.append((model.number, model.weight, *values, n / (n - m), method))
    table = pd.DataFrame(
        rows, columns=["model", "weight", "moment", "lower", "upper", "bound", "method"]
    )
    passed = bool((table.lower <= table.bound * (1 + _ROUNDING)).all())
    meaning = "the greatest ratio of the moment to n/(n − m)"
    return Check("Moment", passed, (table.moment / table.bound).max(), meaning, table)
