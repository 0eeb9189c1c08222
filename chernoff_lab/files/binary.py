"""NPY and Parquet files. Each declares its shape, which is checked before the data are read."""

from pathlib import Path

import numpy as np

from .table import Table, check_size, to_floats


def read_npy(path: Path, header: bool | None) -> Table:
    npy = np.lib.format
    corrupt = "this is not a whole NPY file ({}). Save it again with numpy.save."
    with path.open("rb") as file:
        try:
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
        except Exception as error:  # a damaged header also raises the tokenizer's own errors
            raise ValueError(corrupt.format(error)) from None
        if dtype.kind not in "biuf":
            raise ValueError(
                f"the array has dtype {dtype}. Losses are real numbers, and nothing is unpickled. "
                "Save numpy.asarray(losses, dtype=float)."
            )
        if len(shape) not in (1, 2):
            raise ValueError(f"the array has shape {shape}. Save it as (examples, models).")
        rows, columns = (*shape, 1)[:2]
        check_size(rows, columns)
        file.seek(0)
        try:
            array = npy.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(corrupt.format(error)) from None
    values = array.astype(np.float64, copy=False).reshape(rows, columns)
    return Table(values, lambda j: [str(value) for value in values[:, j].tolist()])


def read_parquet(path: Path, header: bool | None) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns)
            table = file.read()
        names = table.column_names
        # pandas stores an index after the data, or only describes it if it is a range.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        order = sorted(range(len(names)), key=lambda j: names[j] not in index)
        columns = [table.column(j) for j in order]
        values = np.empty((table.num_rows, len(columns)), order="F")
        for j, column in enumerate(columns):
            numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
            values[:, j] = to_floats(column if numeric else column.cast(pa.string()))
    except pa.ArrowException as error:
        raise ValueError(
            f"this is not a Parquet table of numbers ({error}). "
            "Save it again, with one numeric column for each model."
        ) from None
    return Table(
        values,
        lambda j: ["" if cell is None else str(cell) for cell in columns[j].to_pylist()],
        names=[names[j] for j in order],
        declared_labels=sum(name in index for name in names),
    )
