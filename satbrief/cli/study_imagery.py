"""The studies of imagery: `satbrief study bands` and `satbrief study infrared`."""

from pathlib import Path

import click

from satbrief.cli.extras import needs_extra
from satbrief.cli.options import sensor_options
from satbrief.cli.study_output import out_option, show
from satbrief.settings import ANY_SENSOR, chosen_sensor


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@sensor_options
@click.option("--synthesize", is_flag=True, help="Compute infrared bands from red, green and blue, and study those.")
@out_option
def bands(file: Path, sensor: str | None, offset: float | None, synthesize: bool, out: Path) -> None:
    """Print a tile's singular values, and say whether its bands are independent.

    \b
    Example:
      satbrief study bands tile.jpg --synthesize
    """
    with needs_extra("lab"):
        from satbrief.lab.studies.bands import study_bands

    show(study_bands(file, chosen_sensor(ANY_SENSOR, sensor, offset), synthesize), out)
