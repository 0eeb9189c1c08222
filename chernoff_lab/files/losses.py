"""From a path to a checked matrix of losses."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .binary import read_npy, read_parquet
from .header import split_header
from .index import model_columns
from .table import Floats, Mask, Table
from .text import read_text
from .totals import refuse_totals

READERS = {
    ".csv": read_text,
    ".tsv": read_text,
    ".txt": read_text,
    ".npy": read_npy,
    ".parquet": read_parquet,
}


@dataclass(frozen=True, eq=False)
class LossMatrix:
    """Finite float64 losses, examples by models, and the models' names if the file has them."""

    values: Floats
    names: tuple[str, ...] | None = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)


def read_losses(
    path: str | os.PathLike[str], *, header: bool | None = None, index: bool | None = None
) -> LossMatrix:
    """Read a CSV, TSV, NPY or Parquet file with one row an example and one column a model.

    `header` says whether the first row names the models, and `index` whether the first column
    labels the examples. Left as None, each is read off the file. A file that could be taken two
    ways raises ValueError, like every other bad input. Nothing is unpickled.
    """
    for option, value in (("header", header), ("index", index)):
        if value is not None and not isinstance(value, bool):  # pandas's header=0 means True
            raise ValueError(f"{option}={value!r} is not a yes or no. Pass True, False or None.")
    with table_at(path, header, "losses") as table:
        return _losses(table, header, index)


@contextmanager
def table_at(path: str | os.PathLike[str], header: bool | None, content: str) -> Iterator[Table]:
    """The cells of a file. An error in reading or in using them names the file."""
    file = Path(path)
    try:
        if not file.is_file():
            found = "is not a file" if file.exists() else "does not exist"
            raise ValueError(f"this path {found}. Give the path of one file of {content}.")
        if file.suffix.lower() not in READERS:
            raise ValueError(
                f"the extension {file.suffix!r} is not one of {', '.join(READERS)}. "
                f"Save the {content} in one of those formats."
            )
        yield READERS[file.suffix.lower()](file, header)
    except (OSError, csv.Error) as error:
        raise ValueError(f"{file}: cannot be read ({error}). Check it, or save it anew.") from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _losses(table: Table, header: bool | None, index: bool | None) -> LossMatrix:
    table = split_header(table, header)
    if not table.values.size:
        raise ValueError("there are no rows of losses. Write one row for each example.")
    models = model_columns(table, index)
    if not models.any():
        raise ValueError(
            "every column labels the examples, so no model is left. Add a column of losses, "
            "or pass index=False (--no-index) if these are losses."
        )
    refuse_totals(table, models)
    refuse_non_numbers(table, models, "loss")
    names = None if table.names is None else tuple(compress(table.names, models))
    return LossMatrix(table.values if models.all() else table.values[:, models], names)


def refuse_non_numbers(table: Table, used: Mask, content: str) -> None:
    bad = ~np.isfinite(table.values) & used
    if bad.any():
        row, column = divmod(int(bad.argmax()), len(used))
        cell = table.text(column)[row].strip()
        raise ValueError(
            f"{table.row(row)}, {table.column(column)} is {repr(cell) if cell else 'empty'}. "
            f"Every {content} must be a finite number, with no unit or thousands separator, and "
            "one decimal mark for the whole file. Correct the cell, or remove its row or column."
        )
