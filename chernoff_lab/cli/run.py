"""`chernoff-lab run`: a study, from its file to its page."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from chernoff_lab.cli.app import Json, app
from chernoff_lab.cli.console import Status, print_table, progress_bar

Venue = Annotated[
    str, Option(help="Size figures for aistats, iclr, icml, jmlr, neurips, tmlr or uai.")
]


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Interrupted. Finished work is kept: run the same command to go on.", err=True)
        raise typer.Exit(Status.OTHER) from None


def _records(frame: Any) -> list[dict[str, Any]]:
    from chernoff_lab.coverage.report import strict

    return list(map(strict, frame.to_dict("records")))


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), ("seconds", 1))
    return f"{seconds / length:.0f} {unit}"


def _dry_run(study: Any, folder: Path | None, as_json: bool) -> None:
    from chernoff_lab.plots.series import shown
    from chernoff_lab.studies import forecast

    with progress_bar() as progress:
        progress("timing", 0, None)
        frame, seconds = forecast(study, folder)
    if as_json:
        print(json.dumps({"seconds": seconds, "cells": _records(frame)}))
        return
    counts = frame.state.value_counts().items() if len(frame) else ()
    note = f"{len(frame):,} cells" + "".join(f", {count:,} {state}" for state, count in counts)
    note += f". About {_duration(seconds)} on this machine" if seconds else ""
    note += ", besides the study's own tables." if study.tables else "."
    print_table(study.title, list(frame), frame.astype(object).map(shown).to_numpy(), note)


def _show(results: Any) -> None:
    from chernoff_lab.studies.export import summary

    frame = results.frame
    if len(frame):
        table, errors = summary(frame), frame.notes[frame.verdict == "error"].unique()
        print_table(str(results), list(table), table.to_numpy(), "\n".join(errors))
    print(f"The page is {results.folder / 'index.html'}")


@app.command()
def run(
    file: Annotated[Path, Argument(help="A study file, in TOML.")],
    out: Annotated[
        Path | None, Option(help="The results' folder; NAME-results beside the file by default.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the cells, and estimate the time.")
    ] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")
    ] = None,
    venue: Venue = "neurips",
    as_json: Json = False,
) -> None:
    """Run a study, or go on with it, and write its page, tables and figures."""
    with resumable():
        from chernoff_lab.studies import read

        study = read(file)
        if dry_run:
            return _dry_run(study, out, as_json)
        with progress_bar() as progress:
            results = study.run(out, scheduler=scheduler, venue=venue, progress=progress)
    if as_json:
        print(json.dumps(results.about | {"cells": _records(results.frame)}))
    else:
        _show(results)
    for problem in results.about["problems"]:
        typer.echo(f"error: {problem}", err=True)
    verdicts = set(results.verdicts) - {"not applicable"}
    sound = (verdicts == {"holds"} or not study.cells) and not results.about["problems"]
    status = Status.HOLDS if sound else Status.OTHER
    raise typer.Exit(Status.REFUTED if "refuted" in verdicts else status)
