"""A dry run: which cells are left to do, and about how long they will take."""

import dataclasses
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.studies.grid import Cell
from chernoff_lab.studies.keys import digest, platform
from chernoff_lab.studies.ledger import Ledger
from chernoff_lab.studies.results import frame_of
from chernoff_lab.studies.store import FILE, Halted, Store
from chernoff_lab.studies.study import Folder, Row, Study, columns_of

if TYPE_CHECKING:
    import pandas as pd

_GLIMPSE_SECONDS = 0.5


class Forecast(NamedTuple):
    frame: "pd.DataFrame"
    """Each cell, with its `state`: "to run", "stored", "not applicable" or "error"."""
    seconds: float
    """On this machine, for the cells. A study's own tables are not timed."""


class _Left(Halted):
    def __init__(self, share: float) -> None:
        self.share = share


class _Idle(Bench):
    """Does nothing, but says what share of a piece of work was asked of it."""

    def solve(self, *_: Any) -> Any:
        raise _Left(1)

    def aim(self, *_: Any) -> Any:
        raise _Left(1)

    def count(self, draws: Draws, start: int, stop: int) -> Any:
        raise _Left(1 - start / stop)


class _Stopwatch(Bench):
    """Counts for a moment and extrapolates, adding up the time that the rest would have taken."""

    skipped = 0.0

    def count(self, draws: Draws, start: int, stop: int) -> Iterator[list[Tally]]:
        seen, marks = [Tally()] * len(draws.judges), list[tuple[float, int]]()
        for more in super().count(draws, start, stop):
            seen = [a + b for a, b in zip(seen, more, strict=True)]
            marks.append((time.monotonic(), seen[0].trials))
            # The first stretches include compilation, and are short.
            (began, first), (now, done) = marks[len(marks) // 2], marks[-1]
            if now - began > _GLIMPSE_SECONDS:
                self.skipped += (stop - start - done) * (now - began) / (done - first)
                break
        factor = (stop - start) / seen[0].trials
        yield [
            dataclasses.replace(
                tally,
                trials=stop - start,
                violations=int(factor * tally.violations),
                **{name: factor * getattr(tally, name) for name in ("weight", "squares")},
            )
            for tally in seen
        ]


def _rehearsed(study: Study, cells: Sequence[Cell]) -> float:
    bench, began = _Stopwatch(), time.monotonic()
    study.measure(cells, bench)
    return time.monotonic() - began + bench.skipped


def _seconds(study: Study, groups: list[dict[Cell, float]]) -> float:
    """For groups whose worlds are alike. Each cell comes with the share of it that is left."""
    sizes = [next(iter(group)).labels["n"] for group in groups]
    least, most = (list(groups[index]) for index in (np.argmin(sizes), np.argmax(sizes)))
    cold = _rehearsed(study, least)
    warm = _rehearsed(study, least) / len(least)
    longest = _rehearsed(study, most) / len(most) if max(sizes) > min(sizes) else warm
    # A trial's cost is constant if sums are drawn, and otherwise linear in n.
    each = np.interp(sizes, [min(sizes), max(sizes)], [warm, longest])
    return max(cold - warm * len(least), 0) + each @ [sum(group.values()) for group in groups]


def forecast(study: Study, folder: Folder = None) -> Forecast:
    """Rehearses a few cells of each world to time them. It stores nothing."""
    rows: dict[Cell, Row] = {}
    alike = defaultdict(list)
    with tempfile.TemporaryDirectory() as empty:
        kept = (folder or study.file) and (study.folder(folder) / FILE).exists()
        store = Store(study.folder(folder) if kept else empty, create=True)
        for cells in study.groups():
            ledger = Ledger(store, _Idle(), digest(platform(), cells[0].world), lambda *_: None)
            left = {}
            for cell in cells:
                try:
                    row = study.measure([cell], ledger)[cell]
                except _Left as work:
                    left[cell], rows[cell] = work.share, {"state": "to run", "notes": ""}
                    continue
                rows[cell] = {"state": row["verdict"], "notes": row["notes"]}
                if "method" in row:
                    rows[cell] = {"state": "stored", "notes": ""}
            if left:
                alike[cells[0].labels["world"]].append(left)
    seconds = sum(_seconds(study, groups) for groups in alike.values())
    return Forecast(frame_of(columns_of(study.cells, rows)), float(seconds))
