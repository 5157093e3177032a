"""The `satbrief` command. Each subcommand is imported only when it runs, so that `--help` answers at once."""

import os
import sys
from importlib import import_module

import click

from satbrief.errors import SatbriefError, UsageError

_COMMANDS = {
    "demo": "Replay a packaged scenario with a simulated camera.",
    "detect": "Find objects in image files.",
    "run": "Run the daemon.",
    "ctl": "Command a running daemon.",
    "passes": "List a satellite's passes over a station.",
    "replay": "Run the daemon through a scenario on a virtual clock.",
    "sweep": "Replay a scenario over a grid of settings, seeds or satellites.",
    "ground": "Receive, decode and export briefs, and send commands.",
    "model": "Train, quantise, score and inspect models.",
    "study": "Take a measurement of a model or of imagery.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"satbrief.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="satbrief")
def satbrief() -> None:
    """On-board object detection for small satellites: tiles in, briefs down.

    \b
    Example:
      satbrief demo
    """


def main() -> None:
    # satbrief runs its own threads. A BLAS pool beside them would only cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        satbrief(prog_name="satbrief")
    except (SatbriefError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
