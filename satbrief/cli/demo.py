"""`satbrief demo`."""

from pathlib import Path

import click

from satbrief.cli.options import FOLDER
from satbrief.cli.replay import fly, live_options
from satbrief.replay.run import Live
from satbrief.replay.scenario import SHIPPED, load_scenario
from satbrief.settings import Address


@click.command()
@click.option("--out", type=FOLDER, default="satbrief-demo", show_default=True, help="Where the results go.")
@live_options
def demo(out: Path, live: bool, speed: float, metrics: Address) -> None:
    """Replay six hours with a simulated camera and link, the real model, and a few bit flips.

    \b
    Examples:
      satbrief demo
      satbrief demo --live
    """
    fly(load_scenario(str(SHIPPED / "demo.toml")), out, None, Live(speed, metrics) if live else None)
