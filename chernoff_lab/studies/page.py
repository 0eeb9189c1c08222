"""The files in which a study ends: its page, its tables and its figures."""

import base64
import shlex
from collections.abc import Mapping
from importlib import resources

import jinja2
import pandas as pd

from chernoff_lab import plots
from chernoff_lab.plots import Figure, Panel
from chernoff_lab.plots.series import settings_of, shown
from chernoff_lab.studies.export import summary, to_csv, to_latex
from chernoff_lab.studies.results import VERDICTS, Results

_MOST_FIGURES = 12


def usual_figures(frame: pd.DataFrame) -> dict[str, Figure]:
    """For each world, failure and slack along its longest axis, with the others held still."""
    figures: dict[str, Figure] = {}
    if "probability" not in frame:
        return figures
    for world, rows in frame[frame.probability.notna()].groupby("world", sort=False):
        free = [name for name in settings_of(rows) if name not in ("bound", "posterior", "world")]
        x = max(free, key=lambda name: (rows[name].nunique(), name == "n"))
        held = {name: rows[name].iloc[0] for name in free if name != x and rows[name].notna().all()}
        where = {"world": world, **held}
        panels = [Panel(plots.failure, where=where, options={"x": x})]
        if panels[0].rows({"cells": frame}).slack.abs().lt(float("inf")).any():
            panels.append(Panel(plots.tightness, where=where, options={"x": x}))
        setting = ", ".join(f"{name} = {shown(value)}" for name, value in held.items())
        caption = (
            f"{world}, at {setting}. How often each bound fails, and its median slack: the right "
            "side less the left, in the claim's own units."
        )
        figures[f"world-{len(figures) + 1}"] = Figure(panels, caption)
    return dict(list(figures.items())[:_MOST_FIGURES])


def figure_files(
    results: Results, figures: Mapping[str, Figure], venue: str, formats: tuple[str, ...]
) -> tuple[dict[str, bytes], list[str]]:
    """The files of the figures that can be drawn, and what is wrong with the others."""
    files, problems = dict[str, bytes](), list[str]()
    for name, figure in figures.items():
        try:
            drawn = figure.render(results.tables, formats, venue)
            drawn["csv"] = to_csv(figure.numbers(results.tables))
        except Exception as error:
            problems.append(f"The figure {name} raised {type(error).__name__}: {error}")
        else:
            files |= {f"{name}.{kind}": content for kind, content in drawn.items()}
    return files, problems


def _page(results: Results, images: list[tuple[str, bytes]]) -> str:
    frame, about, rows = results.frame, results.about, []
    if len(frame):
        frame = frame.sort_values("verdict", key=lambda x: x.map(VERDICTS.index), kind="stable")
        rows = list(zip(summary(frame).to_dict("records"), frame.notes.fillna(""), strict=True))
    name = about["file"] or ""
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        about=about,
        verdicts=results.verdicts,
        rows=rows,
        figures=[(caption, base64.b64encode(image).decode()) for caption, image in images],
        command=shlex.join(["chernoff-lab", "run", "./" * name.startswith("-") + name]),
        settings=[name for name in about if name not in ("title", "file", "source", "problems")],
    )


def study_files(results: Results, figures: Mapping[str, Figure], venue: str) -> dict[str, bytes]:
    """By their names in the study's folder. Figures that fail are added to the problems."""
    figures = figures or usual_figures(results.frame)
    drawn, problems = figure_files(results, figures, venue, ("pdf", "png", "svg"))
    results.about["problems"] += problems
    images = [
        (figure.caption or name, drawn.pop(f"{name}.svg"))
        for name, figure in figures.items()
        if f"{name}.svg" in drawn
    ]
    files = {f"figures/{name}": content for name, content in drawn.items()}
    if len(results.frame):
        files["results.csv"] = to_csv(results.frame)
        files["results.tex"] = to_latex(results.frame).encode()
    return files | {"index.html": _page(results, images).encode()}
