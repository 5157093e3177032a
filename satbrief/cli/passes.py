"""`satbrief passes`."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table

from satbrief.cli.options import NumberRange
from satbrief.orbit.elements import UnusableElementsError, check_elements, load_elements
from satbrief.orbit.passes import Pass, find_passes
from satbrief.orbit.stations import KNOWN_STATIONS, StationError, load_stations, parse_station
from satbrief.orbit.windows import DEFAULT_LIMIT_S, window_of

_MAX_HOURS = 366 * 24


def _time(_context: click.Context, _option: click.Parameter, text: str) -> datetime:
    if text == "now":
        return datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time. Write it like 2026-06-18T13:00:00Z.") from None
    if not 1957 <= moment.year <= 2200:
        raise click.BadParameter(f"{text!r} is outside the years 1957 to 2200.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command()
@click.option(
    "--elements",
    "elements_path",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A TLE, or an OMM as CSV, JSON, XML or KVN.",
)
@click.option("--satellite", metavar="NAME", help="A name or catalogue number, if the file holds several.")
@click.option("--station", "place", required=True, metavar="LAT,LON[,ALT_M]|NAME", help="Degrees north and east.")
@click.option(
    "--stations",
    "stations_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A CSV file in which to find the station's name.  [default: the built-in list]",
)
@click.option(
    "--mask",
    type=NumberRange(-5, 90),
    metavar="DEG",
    help="The lowest usable elevation.  [default: the station's, or 5]",
)
@click.option(
    "--start", default="now", show_default=True, callback=_time, metavar="TIME", help="ISO 8601; UTC if it has no zone."
)
@click.option(
    "--hours",
    default=24.0,
    show_default=True,
    type=NumberRange(0, _MAX_HOURS, min_open=True),
    metavar="N",
    help="How long to search.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def passes(
    elements_path: Path,
    satellite: str | None,
    place: str,
    stations_path: Path | None,
    mask: float | None,
    start: datetime,
    hours: float,
    as_json: bool,
) -> None:
    """List a satellite's passes over a station, each with its downlink window of up to five minutes.

    \b
    Examples:
      satbrief passes --elements fleet.tle --satellite SENTINEL-2A --station Svalbard
      satbrief passes --elements iss.json --station 47.88,11.08,600 --mask 10 --start 2026-06-18T12:00Z --hours 48
    """
    catalogue = load_stations(stations_path) if stations_path else KNOWN_STATIONS
    try:
        station = parse_station(place, catalogue)
    except StationError as error:
        raise click.BadParameter(str(error), param_hint="--station") from None
    if mask is not None:
        station = replace(station, mask_deg=mask)
    elements = load_elements(elements_path, satellite)
    end = start + timedelta(hours=hours)
    warning = check_elements(elements, start)
    try:
        warning = warning or check_elements(elements, end)
    except UnusableElementsError as error:
        warning = str(error)
    if warning:
        click.echo(f"Warning: {warning}", err=True)

    found = find_passes(elements, station, start, end)
    if as_json:
        click.echo(json.dumps([_record(visible) for visible in found], indent=2))
        return
    click.echo(
        f"{elements.name} from {station.name}, above {station.mask_deg:g}°, {start:%Y-%m-%d %H:%M} + {hours:g} h"
    )
    if found:
        _print_table(found)
    else:
        click.echo("No passes. Try more --hours, a lower --mask, or a station nearer to the ground track.")


def _record(visible: Pass) -> dict[str, str | float]:
    def iso(moment: datetime) -> str:
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    window = window_of(visible, DEFAULT_LIMIT_S)
    return {
        "rise": iso(visible.rises),
        "set": iso(visible.sets),
        "peak_deg": round(visible.peak_deg, 2),
        "window_opens": iso(window.opens),
        "window_s": round(window.duration_s, 3),
    }


def _print_table(found: list[Pass]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("Rise (UTC)", "Set", "Length", "Peak", "Window opens", "Window"):
        table.add_column(heading, justify="right", no_wrap=True)
    for visible in found:
        window = window_of(visible, DEFAULT_LIMIT_S)
        minutes, seconds = divmod(round(visible.duration_s), 60)
        table.add_row(
            "already up" if visible.rises_earlier else f"{_nearest_second(visible.rises):%Y-%m-%d %H:%M:%S}",
            "stays up" if visible.sets_later else _clock(visible.sets, visible.rises),
            f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m {seconds:02}s",
            f"{visible.peak_deg:.1f}°",
            _clock(window.opens, visible.rises),
            f"{window.duration_s:.0f} s",
        )
    # A fixed width keeps a narrow terminal from cutting digits off. click can print "°" in an ASCII locale.
    console = Console(width=100)
    with console.capture() as rendered:
        console.print(table)
    click.echo(rendered.get(), nl=False)
    link_s = sum(window_of(visible, DEFAULT_LIMIT_S).duration_s for visible in found)
    click.echo(f"{len(found)} {'pass' if len(found) == 1 else 'passes'}, {link_s / 60:.1f} min of windows")


def _clock(moment: datetime, since: datetime) -> str:
    days = (_nearest_second(moment).date() - _nearest_second(since).date()).days
    return (f"+{days}d " if days else "") + f"{_nearest_second(moment):%H:%M:%S}"


def _nearest_second(moment: datetime) -> datetime:
    return (moment + timedelta(seconds=0.5)).replace(microsecond=0)
