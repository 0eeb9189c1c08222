"""`sweep` and `curve`: many results as one tidy table, all right at once."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.verify import judge_for, measure, measurement_for, options_from
from chernoff_lab.studies.grid import grid, listed
from chernoff_lab.worlds import World

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    bounds: Bound | Iterable[Bound] | Mapping[str, Bound],
    worlds: World | Iterable[World] | Mapping[str, World],
    n: int | Iterable[int],
    delta: float | Iterable[float] = 0.05,
    *,
    posterior: Any = None,
    check_assumptions: bool = True,
    **options: Any,
) -> "pd.DataFrame":
    """`verify` on every combination, with one row for each. Other options are those of `verify`.

    Bounds and δ share their draws. The confidence covers all rows at once (Bonferroni). A
    combination outside a bound's assumptions has the verdict "not applicable", and says why.

    >>> import chernoff_lab as cl
    >>> coin = cl.worlds.Independent(cl.laws.Bernoulli(0.2))
    >>> sweep([cl.bounds.occam, cl.controls.wald], {"coin": coin}, n=40)[["bound", "verdict"]]
       bound  verdict
    0  occam    holds
    1   wald  refuted
    """
    import pandas as pd

    settings = options_from(**options)
    rows: list[dict[str, Any]] = []
    row_of: dict[Judge, dict[str, Any]] = {}
    shared: dict[Any, list[Judge]] = defaultdict(list)
    for cell in grid(bounds, worlds, n, delta, [posterior]):
        rows.append(dict(cell.labels))
        try:
            judge = cell.judge(check_assumptions)
        except AssumptionError as error:
            rows[-1] |= {"verdict": "not applicable", "notes": str(error)}
            continue
        row_of[judge] = rows[-1]
        shared[judge.draws].append(judge)
    if not row_of:
        raise AssumptionError(rows[0]["notes"])

    reports = measure(
        [measurement_for(judges, settings, len(row_of)) for judges in shared.values()]
    )
    for judge, report in zip(itertools.chain(*shared.values()), reports, strict=True):
        row = row_of[judge]
        row |= report.to_row() | {"bound": row["bound"], "world": row["world"]}
    return pd.DataFrame(rows, columns=list(reports[0].to_row()))


def curve(
    bound: Bound,
    world: World,
    n: int,
    delta: Iterable[float] | None = None,
    *,
    posterior: Any = None,
    check_assumptions: bool = True,
    **options: Any,
) -> "pd.DataFrame":
    """The failure probability at many δ, from one run; by default 25 of them, from 1e-12 to ½.

    `lower` and `upper` are a simultaneous band. Other options are those of `verify`.
    """
    import pandas as pd

    deltas = np.geomspace(1e-12, 0.5, 25) if delta is None else listed("delta", delta)
    settings = options_from(**options)
    judges = [judge_for(bound, world, n, each, posterior, check_assumptions) for each in deltas]
    judges.sort(key=lambda judge: judge.delta)
    reports = measure([measurement_for(judges, settings, len(judges), pooled=True)])
    return pd.DataFrame([report.to_row() for report in reports])
