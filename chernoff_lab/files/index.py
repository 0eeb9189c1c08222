"""Which columns label the examples, and which are models."""

import re

import numpy as np

from .table import Floats, Mask, Table, is_whole, is_word, preview

LABEL = re.compile(
    r"|#|unnamed: ?\d+(\.\d+)?|level_\d+|__index_level_\d+__|(.*[ _.-])?(id|idx|index)"
    r"|(row|example|sample)[ _.]?(id|name|names|number|no)?|name|no\.?",
    re.IGNORECASE,
)


def model_columns(table: Table, index: bool | None) -> Mask:
    values = table.values
    models = np.arange(values.shape[1]) >= max(table.declared_labels, bool(index))
    if index is False:
        return models
    whole = np.asarray(is_whole(values[:100]).all(axis=0))  # spares most columns a full pass
    whole[whole] = is_whole(values[:, whole]).all(axis=0)
    # Sort only the columns whose range leaves room for every cell to differ.
    distinct = whole & (values.max(axis=0) >= values.min(axis=0) + len(values) - 1)
    distinct[distinct] = np.diff(np.sort(values[:, distinct], axis=0), axis=0).all(axis=0)
    counts = (whole & (values.max(axis=0) > 1)).sum()
    named = np.array([bool(LABEL.fullmatch(name.strip())) for name in table.names or ()] or [False])

    for j in np.flatnonzero(models & (named | distinct | np.isnan(values).any(axis=0))).tolist():
        column, leading = values[:, j], not models[:j].any()
        label = bool(table.names and named[j] and (table.names[j] or leading))
        if np.isnan(column).all() and (label or leading):
            cells = table.text(j)
            if not all(map(is_word, cells[:1000])):
                continue  # losses gone wrong, to be refused cell by cell
            if len(set(cells)) < len(cells) and not index:
                raise _doubt(table, j, "its names repeat, but each row must be one example")
            models[j] = False
        elif label and distinct[j]:
            models[j] = False
        elif label and not index:
            totalled = is_whole(column[:-1]).all() and is_word(table.text(j)[-1])
            if not totalled:  # that is refused by its own row
                raise _doubt(table, j, "its header suggests row labels, but its cells do not")
        elif distinct[j] and len(column) > 1:
            run = np.ptp(column) == len(column) - 1
            if len(column) >= 10 and j == 0 and not table.names and _counts_rows(column):
                models[j] = False
            elif len(column) == 2:
                if j == 0 and _counts_rows(column) and not (table.names and whole.all()):
                    raise _doubt(table, j, "it counts up like row numbers")
            elif run and (len(column) >= 6 or _counts_rows(column) or counts == 1):
                raise _doubt(table, j, "it holds consecutive whole numbers")
            elif not index and _looks_like_ids(column, counts == 1, distinct):
                raise _doubt(table, j, "it holds whole numbers that never repeat")
    return models


def _counts_rows(column: Floats) -> bool:
    return column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _looks_like_ids(column: Floats, alone: bool, distinct: Mask) -> bool:
    """Counts may happen not to repeat, but then they are seldom sorted or unlike the others."""
    if len(column) >= 8 and (np.diff(column) > 0).all():
        return True
    return (alone or len(column) >= 20) and not distinct.all()


def _doubt(table: Table, j: int, reason: str) -> ValueError:
    remove = "Remove it" if j else "Pass index=True (--index)"
    return ValueError(
        f"{table.column(j)} holds {preview(table.text(j))} from {table.row(0)} on, and could be "
        f"row labels or a model: {reason}. {remove} if it labels the examples, or pass "
        "index=False (--no-index) if every column is a model."
    )
