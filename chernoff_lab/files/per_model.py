"""A file with one number for each model, such as a prior or code lengths, as a column or a row."""

import os

import numpy as np

from .header import split_header
from .index import LABEL
from .losses import refuse_non_numbers, table_at
from .table import Floats, Table, is_word

Names = tuple[str, ...] | None


def read_per_model(path: str | os.PathLike[str], content: str) -> tuple[Floats, Names, str]:
    """The numbers, the models' names if the file has them, and the heading of a column."""
    with table_at(path, None, f"{content}s") as table:
        table = split_header(table, _has_header(table))
        if not table.values.size:
            raise ValueError(f"there are no numbers. Write one {content} for each model.")
        one_row = len(table.values) == 1 and not is_word(table.text(0)[0])
        return _row(table, content) if one_row or _wide(table) else _column(table, content)


def _has_header(table: Table) -> bool:
    """Whether a first row that holds numbers is a header: pandas's `,0`, or numeric names."""
    first = table.first_row
    above_a_row = len(table.values) == 2 and len(first) > 2 and not np.isnan(table.values[1]).any()
    return above_a_row or (len(first) > 1 and bool(LABEL.fullmatch(first[0])))


def _wide(table: Table) -> bool:
    return len(table.values) == 1 and table.values.shape[1] > 2


def _row(table: Table, content: str) -> tuple[Floats, Names, str]:
    labelled = is_word(table.text(0)[0]) or bool(table.names and LABEL.fullmatch(table.names[0]))
    start = max(table.declared_labels, int(labelled))
    refuse_non_numbers(table, np.arange(table.values.shape[1]) >= start, content)
    named = table.names is not None and table.values.shape[1] > 1
    return table.values[0, start:], tuple(table.names or ())[start:] if named else None, ""


def _column(table: Table, content: str) -> tuple[Floats, Names, str]:
    width = table.values.shape[1]
    # The numbers are in the last column, unless the names follow them.
    own = width - 1 - (width > 1 and all(map(is_word, table.text(width - 1)[:1000])))
    labels = [j for j in range(width) if j != own]
    if len(labels) == 2 and (np.diff(table.values[:, labels[0]]) == 1).all():
        del labels[0]  # row numbers beside the names
    if len(labels) > 1:
        raise ValueError(
            f"there are {width} columns and {len(table.values)} rows. Keep one {content} for each "
            "model, in one column or one row, and at most the models' names beside them."
        )
    refuse_non_numbers(table, np.arange(width) == own, content)
    names = tuple(cell.strip() for cell in table.text(labels[0])) if labels else None
    return table.values[:, own], names, table.names[own] if table.names else ""
