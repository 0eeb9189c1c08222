"""How plots look: a venue's sizes, and series that differ without the help of colour."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import ScaledTranslation

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that may hold a user's words, which are not to be read as mathematics."""
GUIDE: dict[str, Any] = {"color": "0.7", "linewidth": 1.8, "zorder": 1}

# Okabe and Ito's palette (2008), without its yellow. Lengths differ, so combinations last longer.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = ("o", "s", "^", "D", "X", "P", "*", "p")  # "v" is kept for upper limits
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

VENUES = {
    "aistats": ("aistats2025", "_half", "_full"),
    "iclr": ("iclr2024", "", ""),
    "icml": ("icml2024", "_half", "_full"),
    "jmlr": ("jmlr2001", "", ""),
    "neurips": ("neurips2024", "", ""),
    "tmlr": ("tmlr2023", "", ""),
    "uai": ("uai2023", "_half", "_full"),
}
_SETTINGS = {
    "text.usetex": False,
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # both come with Matplotlib
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,  # TrueType: venues reject Type 3
    "ps.fonttype": 42,
    "svg.hashsalt": "chernoff_lab",
    "savefig.dpi": 300,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.2,
    "lines.markeredgewidth": 0.6,
    **{f"{axis}tick.major.{k}": v for axis in "xy" for k, v in (("width", 0.5), ("size", 2.5))},
    **{f"{axis}tick.minor.{k}": v for axis in "xy" for k, v in (("width", 0.3), ("size", 1.5))},
}


def venue(name: str = "neurips", rows: int = 1, columns: int = 1) -> AbstractContextManager[None]:
    """A context in which figures have a venue's width and type sizes, and need no LaTeX.

    One panel is a column wide, or two thirds of a page that has one column; more span the page.
    """
    from tueplots import figsizes, fontsizes

    if name not in VENUES:
        raise ValueError(f"venue must be one of {', '.join(VENUES)}, got {name!r}.")
    edition, half, full = VENUES[name]
    share = {"rel_width": 2 / 3} if columns == 1 and not half else {}
    sizes = getattr(figsizes, edition + (half if columns == 1 else full))(
        nrows=rows, ncols=columns, height_to_width_ratio=min(0.55 + 0.15 * columns, 1), **share
    )
    return mpl.rc_context(_SETTINGS | getattr(fontsizes, edition)() | sizes)


def look(index: int, markers: bool = True) -> dict[str, Any]:
    """The colour, dashes and marker of a plot's series number `index`."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)] if markers else "",
    }


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def scale_for(values: Any, span: float = 20) -> str:
    """Logarithmic for positive values that span more than a given factor."""
    values = np.asarray(values)
    numeric = values.size and values.dtype.kind in "iuf"
    return (
        "log" if numeric and values.min() > 0 and values.max() > span * values.min() else "linear"
    )


def tick_plainly(axis: Axis, values: Any, steps: tuple[float, ...] = (1, 2, 5)) -> None:
    """A log axis of under two decades gets plain numbers, which unlike powers do not collide."""
    if axis.get_scale() == "log" and values.max() < 100 * values.min():
        axis.set_major_locator(ticker.LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())


def legend(ax: Axes) -> Axes:
    """Lists the labelled artists under the plot, where the legend cannot hide a result."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return ax
    size, figure = mpl.rcParams["font.size"], ax.get_figure(root=True)
    assert figure
    below = ax.transAxes + ScaledTranslation(0, -3.1 * size / 72, figure.dpi_scale_trans)
    spec = ax.get_subplotspec()
    share = 1 / spec.get_geometry()[1] if spec else ax.get_position().width
    letters = share * figure.get_figwidth() * 72 / (0.35 * size)
    box = ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=int(np.clip(letters // (max(map(len, labels)) + 9), 1, 3)),
        **{"frameon": False, "borderaxespad": 0, "columnspacing": 1, "labelspacing": 0.3},
        **{"handlelength": 2.6, "handletextpad": 0.5},
    )
    for text in box.get_texts():
        text.set(**PLAIN)
    return ax
