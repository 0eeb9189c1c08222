"""A file with one number for each model, such as a prior or code lengths, as a column or a row."""

import os
import re
from dataclasses import replace

import numpy as np

from .header import split_header
from .index import LABEL
from .losses import refuse_non_numbers, table_at
from .names import counts_rows
from .table import Floats, Table, is_word
from .totals import refuse_totals

_REMARK = re.compile(r"^$|note|remark|comment|desc|why|reason", re.IGNORECASE)

Names = tuple[str, ...] | None


def read_per_model(path: str | os.PathLike[str], content: str) -> tuple[Floats, Names, str]:
    """The numbers, the models' names if the file has them, and the heading of a column."""
    with table_at(path, None, f"{content}s") as table:
        table = split_header(table, _has_header(table))
        if not table.values.size:
            raise ValueError(f"there are no numbers. Write one {content} for each model.")
        rows, width = table.values.shape
        across = rows == 1 and (width > 2 or (width == 2 and not is_word(table.text(0)[0])))
        return _row(table, content) if across else _column(table, content)


def _has_header(table: Table) -> bool:
    """Whether a first row that holds numbers is a header: pandas's `,0`, or numeric names."""
    first = table.first_row
    above_a_row = len(table.values) == 2 and len(first) > 2 and not np.isnan(table.values[1]).any()
    return above_a_row or (len(first) > 1 and bool(LABEL.fullmatch(first[0])))


def _heads_labels(heading: str) -> bool:
    return bool(LABEL.fullmatch(heading)) or heading.casefold() in ("model", "models")


def _row(table: Table, content: str) -> tuple[Floats, Names, str]:
    names, width = tuple(table.names or ()), table.values.shape[1]
    labelled = _heads_labels(names[0]) if names else is_word(table.text(0)[0])
    start = max(table.declared_labels, int(labelled and width > 1))
    refuse_non_numbers(table, np.arange(width) >= start, content)
    return table.values[0, start:], names[start:] or None, ""


def _column(table: Table, content: str) -> tuple[Floats, Names, str]:
    rows, width = table.values.shape
    refuse_totals(replace(table, lines=None), np.ones(width, bool))  # by its label alone
    # The numbers are in the last column that has any. Before it are names, and after it remarks.
    own = max(np.flatnonzero(~np.isnan(table.values).all(0)).tolist(), default=width - 1)
    labels = [*range(own)]
    if len(labels) == 2 and (np.diff(table.values[:, 0]) == 1).all():
        del labels[0]  # row numbers beside the names
    if len(labels) > 1:
        raise ValueError(
            f"there are {width} columns and {rows} rows. Keep one {content} for each model, in "
            "one column or one row, with at most the models' names before them."
        )
    # A later column holds the names, unless its heading calls it a remark.
    later = [
        j for j in range(own + 1, width) if not (table.names and _REMARK.search(table.names[j]))
    ]
    if later and (not labels or counts_rows(table.text(labels[0]))):
        labels = later[:1]
    refuse_non_numbers(table, np.arange(width) == own, content)
    names = tuple(cell.strip() for cell in table.text(labels[0])) if labels else None
    return table.values[:, own], names, table.names[own] if table.names else ""
