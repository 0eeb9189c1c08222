"""Whether a first row that holds numbers names the models or is an example."""

from dataclasses import replace

import numpy as np

from .index import LABEL
from .table import Floats, Table, is_whole, is_word, preview


def split_header(table: Table, header: bool | None) -> Table:
    if table.names is not None or header is False or not table.values.size:
        return table
    cells = list(table.first_row) or [f"{value:.15g}" for value in table.values[0].tolist()]
    if header is None and not _is_header(table, cells):
        return table
    return replace(
        table,
        values=table.values[1:],
        text=lambda j: table.text(j)[1:],
        names=cells,
        lines=None if table.lines is None else table.lines[1:],
    )


def _is_header(table: Table, cells: list[str]) -> bool:
    def doubt(reason: str) -> ValueError:
        return ValueError(
            f"{table.row(0)} is {preview(cells)}, which could be a header or an example: {reason}. "
            "Pass header=True (--header) if it names the models, or header=False (--no-header)."
        )

    if any(cell and LABEL.fullmatch(cell) for cell in cells):
        return True
    first, below = table.values[0], table.values[1 : 2 + 100_000 // len(cells)]
    if not len(below):
        below = np.zeros_like(table.values[:1])  # one row alone gives no evidence
    numeric = np.asarray(~np.isnan(below).all(axis=0))
    if not cells[0] and len(cells) > 1 and len(table.values) > 1:
        # pandas leaves the corner empty. Above anything but row labels, it is a missing loss.
        labels = below[:, 0]
        counted = cells[1:] == [str(j) for j in range(len(cells) - 1)]
        distinct = is_whole(labels).all() and len(set(labels)) == len(labels)
        evident = counted or len(labels) >= 20 or not is_whole(below).all()
        return bool(not numeric[0] or (distinct and evident) or (counted and len(cells) > 3))
    for j in np.flatnonzero(numeric & np.isnan(first)).tolist():
        if is_word(cells[j]):
            raise doubt(f"{table.column(j)} is {cells[j]!r}, and others are numbers")
    first, below = first[numeric], below[:, numeric]
    if not first.size or not np.isfinite(first).all():
        return False

    count, whole = len(first), is_whole(below)
    zero_one = np.isin(below, (0, 1)).all()
    if first[0] in ((0, 1) if count > 1 else (0,)) and (np.diff(first) == 1).all():
        bare = table.lines is not None and all(cells[j].isdigit() for j in np.flatnonzero(numeric))
        long = len(below) >= 10
        if bare and count >= 3 and (not whole.all() or (zero_one and long)):
            return True
        if bare and count == 2 and long and not whole.any():
            return True
        if bare or (count >= 3 and (zero_one or not whole.all() or count >= 6)):
            raise doubt("it counts up like column numbers")
    # A column of row numbers has a number above it too, which says nothing either way.
    losses = slice(int(count > 1 and len(below) > 1 and (np.diff(below[:, 0]) == 1).all()), None)
    if len(table.values) > 1 and _looks_like_settings(first[losses], below[:, losses]):
        raise doubt("it looks like hyper-parameters, unlike the rows below")
    return False


def _looks_like_settings(first: Floats, below: Floats) -> bool:
    """Distinct values on a grid, or of a kind that the rows below make very unlikely."""
    if len(set(first)) < len(first) or not first.any():
        return False
    if _is_grid(first) and not _is_grid(below[0]):
        return True
    cells = below.ravel()[:2000]
    for kind in (is_whole, np.vectorize(lambda value: float(f"{value:.2g}") == value)):
        share = (kind(cells).sum() + 0.5) / (len(cells) + 1)
        if kind(first).all() and share ** len(first) < 1e-3:
            return True
    return len(below) >= 10 and bool(
        (is_whole(below).all() and not is_whole(first).all())
        or (len(first) > 1 and np.isin(below, (0, 1)).all() and first.max() > 1)
    )


def _is_grid(row: Floats) -> bool:
    with np.errstate(all="ignore"):
        steps, decades = np.diff(row), np.diff(np.log10(row))
        if len(row) < 4:
            return len(row) == 3 and np.allclose(np.abs(decades), 1)
        return any(np.allclose(gaps / gaps[0], 1) for gaps in (steps, decades))
