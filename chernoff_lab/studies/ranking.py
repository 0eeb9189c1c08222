"""`rank`: which bound is tightest, on the same datasets?"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.bounds.claim import Bound, Claim
from chernoff_lab.bounds.solving import solved
from chernoff_lab.coverage.counter import drawn
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.coverage.verify import checked_bound, judge_for
from chernoff_lab.coverage.workers import in_order
from chernoff_lab.numerics import checks
from chernoff_lab.studies.grid import labelled
from chernoff_lab.worlds import World

if TYPE_CHECKING:
    import pandas as pd


def _on_the_risk(bound: Bound) -> Bound:
    if checked_bound(bound).kind != "high-probability" or bound.learning:
        raise AssumptionError(f"{bound} is another kind of claim, and so has other draws.")

    def recipe(**values: Any) -> Claim:
        claim = bound.recipe(**values)
        return dataclasses.replace(solved(claim), constants=claim.constants)

    return dataclasses.replace(bound, recipe=recipe, built_in=False)


def rank(
    bounds: Iterable[Bound] | Mapping[str, Bound],
    world: World,
    n: int,
    delta: float = 0.05,
    trials: int = 1000,
    seed: int = 0,
    *,
    posterior: Any = "gibbs",
) -> "pd.DataFrame":
    """Each bound's upper limit on the risk, on the same datasets, with the tightest first.

    All get the same `posterior` rule; "minimiser" gives each its own best. An inequality is solved
    for the largest risk, common to all models, that it allows.

    The columns are the limit's `mean` and `median`; its `excess` over the first row's, dataset by
    dataset, with a `standard_error`; and the shares of datasets on which it is the `tightest`, and
    on which it `fails`. A bound that does not apply comes last, with a note.

    >>> import chernoff_lab as cl
    >>> coins = cl.worlds.Independent(cl.laws.Bernoulli([0.05, 0.2]))
    >>> rank([cl.bounds.mcallester, cl.bounds.seeger], coins, n=200).bound.tolist()
    ['seeger', 'mcallester']
    """
    import pandas as pd

    trials, seed = checks.whole("trials", trials, 2, 10**7), checks.whole("seed", seed, 0, 2**64)
    judges: dict[str, Judge] = {}
    others = []
    for name, bound in labelled("bounds", bounds):
        try:
            judges[name] = judge_for(_on_the_risk(bound), world, n, delta, posterior, True)
        except AssumptionError as error:
            others.append({"bound": name, "notes": f"Not applicable: {error}"})
    if not judges:
        raise AssumptionError(others[0]["notes"])
    sampler = max(judges.values(), key=lambda judge: judge.depth).sampler(seed)

    def judged(start: int, stop: int) -> np.ndarray:
        data = drawn(sampler, np.arange(start, stop))
        rulings = [judge.decide(data) for judge in judges.values()]
        return np.array([(each.right, each.outcome == Outcome.VIOLATED) for each in rulings])

    blocks = in_order(judged, 0, trials, min(sampler.least, 1024), sampler.size)
    limits, failures = np.concatenate([*blocks], -1).swapaxes(0, 1)
    order = np.lexsort((np.median(limits, 1), limits.mean(1)))
    with np.errstate(invalid="ignore"):
        excess = np.where(limits == limits[order[0]], 0, limits - limits[order[0]])
        columns = {
            "bound": list(judges),
            "mean": limits.mean(1),
            "median": np.median(limits, 1),
            "excess": excess.mean(1),
            "standard_error": excess.std(1, ddof=1) / np.sqrt(trials),
            "tightest": np.mean(limits <= np.fmin.reduce(limits), 1),
            "fails": failures.mean(1),
            "notes": np.where(np.isnan(limits).any(1), "It is NaN on some datasets.", ""),
        }
    rows = pd.DataFrame(columns).iloc[order].to_dict("records")
    return pd.DataFrame([*rows, *others])
