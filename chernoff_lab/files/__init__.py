"""Loss matrices from CSV, TSV, NPY and Parquet files."""

from .losses import LossMatrix, read_losses

__all__ = ["LossMatrix", "read_losses"]
