"""The command line. Results go to stdout and progress to stderr.

Heavy libraries are imported inside the commands, so that `--help` answers at once.
"""

import io
import sys

from chernoff_lab.cli import falsify, figures, run, select  # noqa: F401  (each adds its command)
from chernoff_lab.cli.app import app
from chernoff_lab.cli.console import Status
from chernoff_lab.cli.startup import prepare

__all__ = ["main"]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console with no δ must not cost the verdict
        sys.stdout.reconfigure(errors="backslashreplace")
    prepare()
    try:
        app()
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Status.BAD_INPUT)
    except Exception as error:
        # An uncaught exception would exit with 1, which means "refuted".
        print(f"error: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(Status.OTHER)
