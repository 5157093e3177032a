"""`satbrief study`."""

import click

from satbrief.cli.study_imagery import bands, infrared
from satbrief.cli.study_models import ablation, bit_flips, latency, threshold


@click.group(commands=[latency, ablation, bit_flips, threshold, bands, infrared])
def study() -> None:
    """Take a measurement. Each prints a table, and writes JSON and a plot.

    \b
    Example:
      satbrief study bands tile.tif
    """
