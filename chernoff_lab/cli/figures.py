"""`chernoff-lab figures`: every figure that a folder's studies describe."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from chernoff_lab.cli.app import app
from chernoff_lab.cli.console import Status, progress_bar
from chernoff_lab.cli.run import Venue, resumable


@app.command()
def figures(
    source: Annotated[Path, Argument(help="A study file, or a folder of them.")] = Path(
        "simulations"
    ),
    out: Annotated[Path, Option(help="Where the figures go.")] = Path("figures"),
    venue: Venue = "neurips",
    run: Annotated[
        bool, Option(help="First do the studies' missing work, or only draw what is stored.")
    ] = True,
) -> None:
    """Draw the studies' figures as PDF and PNG, with the numbers of each in a CSV."""
    files = [source] if source.is_file() else sorted(source.glob("*.toml"))
    faults = []
    with resumable():
        from chernoff_lab import plots
        from chernoff_lab.studies import load, read
        from chernoff_lab.studies.page import figure_files
        from chernoff_lab.studies.store import write_files

        plots.venue(venue)
        studies = []
        for file in files:  # one that lacks a library, say, does not hold up the others
            try:
                if (study := read(file)).figures:
                    studies.append(study)
            except ValueError as error:
                faults.append(str(error))
        if not (names := [name for study in studies for name in study.figures]):
            raise ValueError(
                "\n".join(faults)
                or f"{source} has no study with a [figures.NAME] table. Run this in a clone of the "
                "project, or name your own study."
            )
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Two studies have a figure called {twice[0]}. Rename one.")
        for study in studies:
            with progress_bar() as progress:
                results = study.run(progress=progress) if run else load(study.folder())
            drawn, problems = figure_files(results, study.figures, venue, ("pdf", "png"))
            write_files(out, drawn)
            print(*(out / name for name in drawn if name.endswith(".pdf")), sep="\n", flush=True)
            faults += problems + results.about["problems"] * run
            if "error" in results.verdicts:
                faults.append(f"Some cells raised: see {results.folder / 'index.html'}.")
    for fault in dict.fromkeys(faults):
        typer.echo(f"error: {fault}", err=True)
    raise typer.Exit(Status.OTHER if faults else Status.HOLDS)
