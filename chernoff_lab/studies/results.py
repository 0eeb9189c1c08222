"""What a study found, as tables."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chernoff_lab.studies.store import Store

if TYPE_CHECKING:
    import pandas as pd

VERDICTS = ("refuted", "error", "inconclusive", "vacuous", "holds", "not applicable")
"""From the one that most needs a reader's attention."""


def frame_of(columns: Mapping[str, Sequence[Any]]) -> "pd.DataFrame":
    """Counts stay whole numbers, and flags stay flags, where some cells have none."""
    import pandas as pd

    def column(values: Sequence[Any]) -> Any:
        kinds = set(map(type, values))
        return pd.array(values) if kinds in ({int, type(None)}, {bool, type(None)}) else values

    return pd.DataFrame({name: column(values) for name, values in columns.items()})


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    folder: Path
    about: dict[str, Any]
    """The format, title, seed and other options, versions, device, and the study file's text."""
    tables: dict[str, "pd.DataFrame"]
    """The grid's table, as "cells", and each of the study's own."""

    @classmethod
    def of(cls, folder: Path, stored: Mapping[str, Any]) -> "Results":
        tables = {name: frame_of(columns) for name, columns in stored["tables"].items()}
        return cls(folder, stored["about"], tables)

    @property
    def frame(self) -> "pd.DataFrame":
        """One row for each cell."""
        return self.tables["cells"]

    @property
    def verdicts(self) -> dict[str, int]:
        """How many cells have each verdict."""
        found = list(self.frame.get("verdict", ()))
        return {verdict: count for verdict in VERDICTS if (count := found.count(verdict))}

    def __repr__(self) -> str:
        counts = [f"{count:,} {verdict}" for verdict, count in self.verdicts.items()]
        return f"{self.about['title']}: {', '.join(counts) or 'no cells'}"


def load(folder: str | os.PathLike[str]) -> Results:
    """The results of the last run that finished in a folder. Nothing is simulated or unpickled."""
    store = Store(folder)
    if not (stored := store.results()):
        raise ValueError(f"No run has finished in {folder}. Run the study again to go on with it.")
    return Results.of(store.folder, stored)
