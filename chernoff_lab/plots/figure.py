"""A figure as data: panels that name their plots and tables, drawn at a venue's size."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib.figure
import pandas as pd

from chernoff_lab.plots import style
from chernoff_lab.plots.series import table_of

# Without dates, a figure drawn again from the same results is the same file.
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


@dataclass(frozen=True)
class Panel:
    """`plot(rows, ax, **options)`, on those rows of a table that match `where`."""

    plot: Callable[..., Any]
    table: str = "cells"
    where: Mapping[str, Any] = field(default_factory=dict)
    """A value, or a list of values, for each of some columns."""
    options: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    axes: Mapping[str, Any] = field(default_factory=dict)
    """Passed to `Axes.set` afterwards, as in {"yscale": "log"}."""

    def rows(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        frame = table_of(tables[self.table], *self.where)
        for name, wanted in self.where.items():
            frame = frame[frame[name].isin(wanted if isinstance(wanted, list) else [wanted])]
        if frame.empty:
            raise ValueError(f"No row of the table {self.table!r} matches {dict(self.where)}.")
        return frame


@dataclass(frozen=True)
class Figure:
    panels: Sequence[Panel]
    caption: str = ""
    columns: int = 2

    def numbers(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The rows that the figure shows, after the number of their panel."""
        parts = {number: panel.rows(tables) for number, panel in enumerate(self.panels, 1)}
        return pd.concat(parts, names=["panel"]).reset_index("panel").reset_index(drop=True)

    def render(
        self, tables: Mapping[str, pd.DataFrame], formats: Sequence[str], venue: str = "neurips"
    ) -> dict[str, bytes]:
        """The figure's file in each of some formats: "pdf", "png" or "svg"."""
        columns = min(self.columns, len(self.panels))
        rows = -(-len(self.panels) // columns)
        with style.venue(venue, rows, columns):
            canvas, legends = matplotlib.figure.Figure(), [0.0] * rows
            for index, panel in enumerate(self.panels):
                ax = canvas.add_subplot(rows, columns, index + 1)
                panel.plot(panel.rows(tables), ax, **panel.options)
                ax.set(**panel.axes)
                for text in (ax.set_title(panel.title), *_labels_set(ax, panel.axes)):
                    text.set(**style.PLAIN)
                if box := ax.get_legend():
                    height = box.get_window_extent().height / canvas.dpi
                    legends[index // columns] = max(legends[index // columns], height)
            canvas.set_figheight(canvas.get_figheight() + sum(legends))
            files = {kind: io.BytesIO() for kind in formats}
            for kind, file in files.items():
                canvas.savefig(file, format=kind, metadata=_METADATA[kind])
        return {kind: file.getvalue() for kind, file in files.items()}


def _labels_set(ax: Any, settings: Mapping[str, Any]) -> list[Any]:
    return [getattr(ax, f"{x}axis").label for x in "xy" if f"{x}label" in settings]
