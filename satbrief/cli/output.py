"""Tables on stdout and progress on stderr."""

import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import click

from satbrief.text import printable

T = TypeVar("T")


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. No cell is wrapped or cut, so the output can be piped."""
    lines = [[printable(str(cell)) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def with_progress(items: Iterable[T], total: int) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "", total, console=Console(stderr=True), transient=True)


def step_counter(total: int) -> Callable[[], None]:
    """Return a function to call after each step of long work. It reports each twentieth."""
    steps = itertools.count(1)

    def stepped() -> None:
        if (step := next(steps)) % max(total // 20, 1) == 0:
            click.echo(f"step {step:,} of {total:,}", err=True)

    return stepped
