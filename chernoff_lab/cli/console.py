"""What all commands share: exit statuses, tables and the progress bar."""

import enum
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_MOST_ROWS = 300  # that are laid out by rich, which takes a millisecond for each


class Status(enum.IntEnum):
    HOLDS = 0
    REFUTED = 1
    BAD_INPUT = 2
    OTHER = 3


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], note: str = ""
) -> None:
    """Cells are shown as they are: a name from a user's file is never read as markup."""

    def plain(cell: str) -> str:
        return "".join(c if c.isprintable() or c == "\n" else " " for c in cell)

    cells = [[*map(plain, row)] for row in (header, *rows)]
    console = Console(width=None if sys.stdout.isatty() else 160)
    if len(cells) > _MOST_ROWS:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        print(plain(title), *("   ".join(map(str.ljust, row, widths)) for row in cells), sep="\n")
    else:
        table = Table(
            title=Text(plain(title)),
            title_justify="left",
            title_style="bold",
            box=box.SIMPLE_HEAD,
            pad_edge=False,
        )
        for name in cells[0]:
            table.add_column(Text(name), overflow="fold")
        for row in cells[1:]:
            table.add_row(*map(Text, row))
        console.print(table)
    if note:
        console.print(Text(plain(note + "\n")))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    from rich import progress

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        tasks, lock = {"compiling": bar.add_task("compiling", total=None)}, threading.Lock()

        def update(stage: str, done: int, total: int | None) -> None:
            with lock:
                if stage not in tasks:
                    for old in tasks.keys() - {"cells"}:  # a study's own bar stays
                        bar.remove_task(tasks.pop(old))
                    tasks[stage] = bar.add_task(stage, total=total)
                bar.update(tasks[stage], completed=done, total=total)

        yield update
