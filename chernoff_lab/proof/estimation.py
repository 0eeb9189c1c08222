"""How far a sample's CGF and inverse rate are from the true ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from chernoff_lab.coverage.counter import drawn
from chernoff_lab.laws import Empirical, Law
from chernoff_lab.numerics import checks
from chernoff_lab.worlds import Independent, World
from chernoff_lab.worlds.drawing import Depth

_CELLS_AT_A_TIME = 2**21


def estimation_error(
    law: Law | World,
    n: Iterable[int] = (10, 100, 1000),
    *,
    tilts: Iterable[float] | None = None,
    levels: Iterable[float] = (0.01, 0.05, 0.2),
    trials: int = 1000,
    band: float = 0.9,
    model: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """The empirical CGF at `tilts` and inverse rate at `levels`, over many samples of one model.

    Each row has the `truth`, the estimates' `mean`, their `bias` with its `standard_error`, the
    central `band` of them as `lower` and `upper`, and the share that fall `below` the truth. Tilts
    are by default ¼, 1 and 4 over the model's scale.
    """
    whole = law if isinstance(law, World) else Independent(law)
    model = checks.whole("model", model, 0, whole.count - 1)
    world = Independent(whole.model_law(model))
    trials = checks.whole("trials", trials, 2, 10**6)
    band = checks.require("band", band, lambda x: (x > 0) & (x < 1), "in (0, 1)")
    if tilts is None:
        scale = min(np.sqrt(world.truth("variance")[0]), world.truth("gap_range")[1][0])
        tilts = np.array([0.25, 1, 4]) / (scale or 1)
    arguments = {
        "cgf": checks.finite("tilts", tilts).reshape(-1, 1),
        "inverse_rate": checks.nonnegative("levels", levels).reshape(-1, 1),
    }
    tables = []
    for size in (checks.whole("n", size, 1, 10**7) for size in np.atleast_1d(np.array(n, object))):
        sampler = world.sampler(size, Depth.SAMPLE, seed)
        estimates: dict[str, list[np.ndarray]] = {name: [] for name in arguments}
        for numbers in np.array_split(
            np.arange(trials), min(-(-trials * size // _CELLS_AT_A_TIME), trials)
        ):
            samples = Empirical(drawn(sampler, numbers)["losses"][..., 0].T)
            for name, at in arguments.items():
                estimates[name].append(getattr(samples, name)(at))
        for name, at in arguments.items():
            values, truth = np.concatenate(estimates[name], 1), getattr(world.law, name)(at)
            lower, upper = np.quantile(values, [(1 - band) / 2, (1 + band) / 2], 1)
            columns = {"quantity": name, "at": at[:, 0], "n": size, "truth": truth[:, 0]}
            columns |= {"mean": values.mean(1), "bias": (values - truth).mean(1)}
            columns |= {"standard_error": values.std(1, ddof=1) / np.sqrt(trials)}
            tables.append(
                pd.DataFrame(
                    columns | {"lower": lower, "upper": upper, "below": (values < truth).mean(1)}
                )
            )
    return pd.concat(tables).sort_values(["quantity", "at", "n"], ignore_index=True)
