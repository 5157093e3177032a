"""`satbrief study`."""

import click

from satbrief.cli.study_imagery import bands


@click.group(commands=[bands])
def study() -> None:
    """Take a measurement. Each prints a table, and writes JSON and a plot.

    \b
    Example:
      satbrief study bands tile.tif
    """
