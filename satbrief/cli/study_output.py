"""Shows a study, and saves it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from satbrief.cli.options import FOLDER
from satbrief.cli.output import print_table

if TYPE_CHECKING:
    from satbrief.lab.studies.result import Study

out_option = click.option(
    "--out", type=FOLDER, default="satbrief-studies", show_default=True, help="Where the JSON and the plot go."
)


def show(study: "Study", out: Path) -> None:
    for title, rows in study.tables.items():
        click.echo(title)
        print_table(list(rows[0]), [[_text(cell) for cell in row.values()] for row in rows])
        click.echo()
    if study.verdict:
        click.echo(study.verdict)
    click.echo(f"Wrote {' and '.join(map(str, study.save(out)))}.", err=True)


def _text(cell: object) -> object:
    return "-" if cell is None else f"{cell:.3g}" if isinstance(cell, float) and abs(cell) < 1000 else cell
