"""A row of totals or means under the table is not an example."""

import re

import numpy as np

from .table import Floats, Mask, Table, is_whole

_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|mean|average|avg|median|std|sd):?", re.IGNORECASE
)


def refuse_totals(table: Table, models: Mask) -> None:
    last = len(table.values) - 1
    for j in np.flatnonzero(np.isnan(table.values[last])).tolist():
        for i, cell in list(enumerate(table.text(j)[-3:], max(0, last - 2))):
            if _TOTAL.fullmatch(cell.strip()):
                raise ValueError(
                    f"{table.row(i)}, {table.column(j)} is {cell!r}, so the row is a summary. "
                    "Every row must be one example. Remove the row, or rename it if it is one."
                )
    if table.lines is not None and (summary := _summary(table.values, models)):
        raise ValueError(
            f"{table.row(last)} is the {summary} of the rows above it. Every row must be one "
            "example. Remove the row or, if it is an example, move it up."
        )


def _summary(values: Floats, models: Mask) -> str | None:
    losses = values if models.all() else values[:, models]
    above, last = losses[:-1], losses[-1]
    if len(above) < 3 or above.size < 6:  # too few cells to rule out chance
        return None
    with np.errstate(all="ignore"):
        spread = above[:: 1 + len(above) // 10_000].std(axis=0)
        # Allow for rounding as far as keeps a chance match near one in a million.
        tolerance = spread * min(0.05, 1e-6 ** (1 / max(1, int(np.count_nonzero(spread)))))
        if not spread.any() or not np.isfinite(spread).all():
            return None
        if (abs(last - above.sum(axis=0)) <= tolerance).all() and (last > above.max(axis=0)).any():
            return "total"
        # A count, or a rounded loss that occurs above as well, can hit the mean by chance.
        near = (abs(last - above.mean(axis=0)) <= tolerance).all()
        if near and (~is_whole(last) & (above != last).all(axis=0)).any():
            return "mean"
    return None
