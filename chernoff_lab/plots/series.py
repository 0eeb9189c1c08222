"""Splits a table into labelled series, and draws the probabilities of one."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from chernoff_lab.plots.style import PLAIN, scale_for, tick_plainly

_SYMBOLS = {"n": "$n$", "delta": r"$\delta$"}
_NAMES = ("bound", "world", "posterior")
_MOST_MARKERS, _MOST_TICKS = 16, 4


def table_of(results: Any, *columns: str) -> pd.DataFrame:
    """A DataFrame with these columns, from itself, a study's results or a check."""
    frame = results
    if not isinstance(frame, pd.DataFrame):
        frame = getattr(results, "frame", getattr(results, "table", None))
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"A plot takes a DataFrame of results, got {results!r:.60}.")
    if missing := [name for name in columns if name not in frame]:
        raise ValueError(
            f"This plot needs the column {missing[0]!r}, and the table has only: "
            f"{', '.join(map(str, frame.columns))}."
        )
    return frame


def settings_of(frame: pd.DataFrame) -> list[str]:
    """The columns that tell cells apart. A world's own parameters stand before `delta`."""
    leading = list(frame.columns[: list(frame).index("delta") + 1])
    return leading + [name for name in _NAMES if name in frame and name not in leading]


def shown(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def series(
    frame: pd.DataFrame, by: Sequence[str], x: str | None = None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each series in order of x, labelled by just the columns that tell it apart."""
    telling: list[str] = []
    count = 1
    for name in by:
        if name != x and (more := len(frame.drop_duplicates([*telling, name]))) > count:
            telling, count = [*telling, name], more
    telling = telling or list(by[:1])
    for values, rows in frame.groupby(telling, sort=False, dropna=False):
        parts = [
            value if isinstance(value, str) else f"{name.replace('delta', 'δ')} = {shown(value)}"
            for name, value in zip(telling, values, strict=True)
            if not pd.isna(value)
        ]
        # Matplotlib leaves out of a legend any label that starts with an underscore.
        label = textwrap.fill(", ".join(parts), 48, max_lines=3, placeholder="…")
        ordered = x is not None and pd.api.types.is_numeric_dtype(rows[x])
        yield " " * label.startswith("_") + label, rows.sort_values(x) if ordered else rows


def along(ax: Axes, frame: pd.DataFrame, x: str, scale: str | None = None) -> pd.DataFrame:
    """Sets up the x axis for a column. Returns its rows, with text replaced by positions."""
    frame = frame[frame[x].notna()]
    ax.set_xlabel(_SYMBOLS.get(x, x), **({} if x in _SYMBOLS else PLAIN))
    if pd.api.types.is_numeric_dtype(frame[x]):
        ax.set_xscale(scale or scale_for(frame[x]))
        tick_plainly(ax.xaxis, frame[x])
        if len(values := frame[x].unique()) <= _MOST_TICKS:
            ax.set_xticks(values, list(map(shown, values)))
            ax.set_xticks([], minor=True)
        return frame
    places, names = pd.factorize(frame[x])
    ax.set_xticks(range(len(names)), [textwrap.fill(shown(name), 14) for name in names], **PLAIN)
    return frame.assign(**{x: places})


def spacing(count: int) -> int:
    """Every how many points a curve gets a marker."""
    return -(-count // _MOST_MARKERS) or 1


def draw_probabilities(
    ax: Axes, x: pd.Series, rows: pd.DataFrame, label: str, style: dict[str, Any]
) -> None:
    """Estimates with their intervals, on a log axis. An estimate of zero is never a point."""
    at, middle, lower, upper = (
        np.asarray(values, float) for values in (x, rows.probability, rows.lower, rows.upper)
    )
    seen, colour = middle > 0, style["color"]
    ax.plot(at, np.where(seen, middle, np.nan), label=label, markevery=spacing(len(at)), **style)
    ax.vlines(at[seen], lower[seen], upper[seen], colour, linewidth=0.6)
    limited, never = ~seen & (upper > 0), upper == 0
    if limited.any():
        hollow: Any = style | {"marker": "v", "markerfacecolor": "white", "linewidth": 0.5}
        ax.plot(at, np.where(limited, upper, np.nan), gid="limit", **hollow)
    if never.any():
        floor = np.full(never.sum(), 0.025)
        mark: Any = {"marker": "$0$", "linestyle": "", "markeredgewidth": 0.2, "markersize": 4}
        ax.plot(
            at[never], floor, color=colour, transform=ax.get_xaxis_transform(), gid="never", **mark
        )


def explain_marks(ax: Axes) -> None:
    """Adds the marks that stand in for zeros to the legend, if any were drawn."""
    drawn = {line.get_gid() for line in ax.lines}
    for kind, marker, label in (
        ("limit", "v", "none seen: upper limit"),
        ("never", "$0$", "cannot fail"),
    ):
        if kind in drawn:
            face = "white" if kind == "limit" else "0.2"
            ax.plot([], [], ls="", marker=marker, color="0.2", mfc=face, mew=0.4, label=label)
