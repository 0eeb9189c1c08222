"""A study: cells, the options that they share, and any tables and figures of its own."""

import dataclasses
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.coverage.bench import Bench
from chernoff_lab.coverage.budget import DEFAULT_TRIALS, Progress
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.measurement import SLACK_TRIALS, Options
from chernoff_lab.coverage.verify import measurement_for, options_from
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.programs import make_room
from chernoff_lab.studies.cluster import connected
from chernoff_lab.studies.grid import Cell, check_size
from chernoff_lab.studies.keys import digest, platform
from chernoff_lab.studies.ledger import Ledger
from chernoff_lab.studies.results import Results
from chernoff_lab.studies.store import FILE, FORMAT, Halted, Store

if TYPE_CHECKING:
    import pandas as pd

    from chernoff_lab.plots import Figure

Row = dict[str, Any]
Folder = str | os.PathLike[str] | None
_OPTIONS = ("trials", "precision", "seed", "method", "confidence")
_OUTPUTS = ("index.html", "results.csv", "results.tex", "figures")


def _failed(error: Exception) -> Row:
    if isinstance(error, Halted):
        raise error
    if isinstance(error, AssumptionError):
        return {"verdict": "not applicable", "notes": str(error)}
    return {"verdict": "error", "notes": f"{type(error).__name__}: {error}"}


def _columns(table: "pd.DataFrame") -> dict[str, list[Any]]:
    if not hasattr(table, "columns"):
        raise ValueError(f"It must return a DataFrame, got {table!r:.60}.")
    return table.reset_index([name for name in table.index.names if name]).to_dict("list")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """`cells` come from `grid`, and lists of them may be added. Options are those of `verify`.

    `slack_trials` are the first trials, on which the slack is measured. Each of `tables` is a
    function that returns a DataFrame, which is stored too. `figures` replace the usual ones.
    """

    cells: Sequence[Cell] = ()
    _: KW_ONLY
    title: str = "Study"
    trials: int | None = None
    precision: float | None = None
    seed: int = 0
    method: str = "auto"
    confidence: float = 0.999
    slack_trials: int = SLACK_TRIALS
    check_assumptions: bool = True
    tables: Mapping[str, Callable[[], "pd.DataFrame"]] = field(default_factory=dict)
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    file: Path | None = None
    source: str = ""
    """The text of the file from which it was read."""

    def __post_init__(self) -> None:
        if not (self.cells or self.tables) or not all(isinstance(x, Cell) for x in self.cells):
            raise ValueError("A study needs cells, as in Study(grid(bounds, worlds, n, delta)).")
        check_size(len(self.cells))
        self.options(Bench())

    def options(self, bench: Bench) -> Options:
        given = {name: getattr(self, name) for name in _OPTIONS}
        if self.precision is not None and self.trials is None:
            given["trials"] = DEFAULT_TRIALS  # and not a time limit, which would vary the counts
        options = options_from(**given)
        slack_trials = checks.whole("slack_trials", self.slack_trials, 1, 10**5)
        return dataclasses.replace(options, bench=bench, slack_trials=slack_trials)

    def folder(self, folder: Folder = None) -> Path:
        """Where the results go: by default `name-results`, beside `name.toml`."""
        if folder is not None:
            return Path(folder)
        if self.file is None:
            raise ValueError('Name a folder for the results, as in study.run("results").')
        return self.file.with_name(f"{self.file.stem}-results")

    def groups(self) -> list[list[Cell]]:
        """The cells of each world and n, which can share draws."""
        groups = defaultdict(list)
        for cell in self.cells:
            groups[id(cell.world), cell.labels["n"]].append(cell)
        return list(groups.values())

    def measure(self, cells: Sequence[Cell], bench: Bench) -> dict[Cell, Row]:
        """The rows of one group's cells. What one of them raises does not stop the others."""
        make_room()
        rows: dict[Cell, Row] = {}
        shared: dict[Any, dict[Judge, Cell]] = defaultdict(dict)
        for cell in cells:
            try:
                judge = cell.judge(self.check_assumptions)
                shared[judge.draws][judge] = cell
            except Exception as error:
                rows[cell] = _failed(error)

        def measured(judges: list[Judge]) -> list[Row]:
            try:
                measurement = measurement_for(judges, self.options(bench), len(self.cells))
                measurement.run()
                for judge, report in zip(judges, measurement.reports(), strict=True):
                    if judge.bound.opaque and report.first_undecided is not None:
                        report.replay(report.first_undecided)  # for its notes: tallies have no text
                return [report.to_row() for report in measurement.reports()]
            except Exception as error:
                row = _failed(error)
            return [row] if len(judges) == 1 else [measured([judge])[0] for judge in judges]

        for owners in shared.values():
            rows |= zip(owners.values(), measured(list(owners)), strict=True)
        return rows

    def _rows(
        self, store: Store, bench: Bench, where: Any, progress: Progress
    ) -> Iterator[dict[Cell, Row]]:
        place = functools.cache(lambda world: digest(where, world))

        def rows(cells: list[Cell]) -> dict[Cell, Row]:
            return self.measure(cells, Ledger(store, bench, place(cells[0].world), progress))

        if not (threads := getattr(bench, "threads", 0)):
            yield from map(rows, self.groups())
            return
        pool = ThreadPoolExecutor(threads)
        try:
            for done in as_completed([pool.submit(rows, cells) for cells in self.groups()]):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _own_tables(self, store: Store, problems: list[str]) -> dict[str, Any]:
        tables = {}
        for name, make in self.tables.items():
            key = digest(platform(), make)
            try:
                tables[name] = store.answer(key) or store.keep_answer(key, _columns(make()))
            except Exception as error:
                problems.append(f"The table {name} raised {_failed(error)['notes']}")
        return tables

    def run(
        self,
        folder: Folder = None,
        *,
        scheduler: Any = None,
        venue: str = "neurips",
        progress: Progress = lambda *_: None,
    ) -> Results:
        """Does whatever work `folder` does not yet hold, and writes the page and tables there.

        `scheduler` is the address of a Dask scheduler, or a Dask cluster. `progress` is called with
        ("cells", done, all), and with ("counting", done, all) for the trials of a count.
        """
        from chernoff_lab import plots
        from chernoff_lab.studies.page import study_files

        plots.venue(venue)
        folder, rows = self.folder(folder), dict[Cell, Row]()
        if taken := [x for x in _OUTPUTS if (folder / x).exists() > (folder / FILE).exists()]:
            raise ValueError(f"{folder} has a {taken[0]} that is no study's. Use another folder.")
        with ExitStack() as stack:
            bench = Bench()
            if scheduler is not None:
                bench = stack.enter_context(connected(scheduler, self.check_assumptions))
            where, store = getattr(bench, "platform", platform()), Store(folder, create=True)
            progress("cells", 0, len(self.cells))
            for more in self._rows(store, bench, where, progress):
                rows |= more
                progress("cells", len(rows), len(self.cells))

        progress("tables and figures", 0, None)
        about = {"title": self.title, "format": FORMAT, **where, "problems": []}
        about |= {name: getattr(self, name) for name in (*_OPTIONS, "slack_trials", "source")}
        about |= {"check_assumptions": self.check_assumptions, "file": self.file and self.file.name}
        versions = "chernoff_lab {chernoff_lab}, jax {jax}, {device}".format(**where)
        common = {"seed": self.seed, "versions": versions, "format": FORMAT}
        cells = columns_of(self.cells, {cell: row | common for cell, row in rows.items()})
        tables = {**self._own_tables(store, about["problems"]), "cells": cells}
        stored = {"about": about, "tables": tables}
        results = Results.of(folder, stored)
        store.publish(stored, study_files(results, self.figures, venue))
        return results

    def __repr__(self) -> str:
        return f"Study({self.title!r}, {len(self.cells):,} cells)"


def columns_of(cells: Sequence[Cell], rows: Mapping[Cell, Row]) -> dict[str, list[Any]]:
    """The cells' labels and rows as one table, with the worlds' parameters after their names."""
    whole = [rows[cell] | cell.labels for cell in cells]
    places = (itertools.takewhile("n".__ne__, cell.labels) for cell in cells)
    fullest = sorted(whole, key=len, reverse=True)
    names = dict.fromkeys(itertools.chain(*places, ["n", "delta"], *fullest))
    return {name: [row.get(name) for row in whole] for name in names}
