"""`satbrief run`."""

from pathlib import Path

import anyio
import click

from satbrief.cli.options import FILE, address, state_option
from satbrief.daemon.mission import load_mission
from satbrief.daemon.service import Service
from satbrief.daemon.systemd import log_to_stderr
from satbrief.replay.link import live_simulated_link
from satbrief.settings import Address


@click.command()
@click.option("--config", type=FILE, help="The settings file. SIGHUP reads it again.")
@state_option
@click.option("--metrics", callback=address, metavar="HOST:PORT", help="Serve metrics here.  [default: 127.0.0.1:9464]")
@click.option("--require-link", is_flag=True, help="Refuse to start unless the settings choose link.kind.")
def run(config: Path | None, state: Path, metrics: Address | None, require_link: bool) -> None:
    """Run the daemon. It takes tiles from STATE/inbox. With no settings, the orbit and the link are simulated.

    \b
    Example:
      satbrief run --state satbrief-state
    """
    log_to_stderr()
    anyio.run(Service(lambda: load_mission(config, metrics, require_link), state, live_simulated_link).run)
