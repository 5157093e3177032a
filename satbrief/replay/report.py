"""A replay's report: one offline HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from satbrief.ground.contents import Contents
from satbrief.ground.page import render, shared_values
from satbrief.imagery.georeference import Floats
from satbrief.orbit.track import ground_track
from satbrief.replay.flight import Flight
from satbrief.replay.images import JPEG_QUALITY
from satbrief.replay.summary import Summary

_TRACK_HOURS = 24
_CHART_POINTS = 1000
_COLOURS = ("#1565c0", "#d9480f")


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    colour: str
    path: str
    """In a box 1000 wide and 100 high."""


@dataclass(frozen=True, slots=True)
class Chart:
    top: float
    lines: list[Line]


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size_text(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size:.0f} B"


def write_report(
    flight: Flight,
    contents: Contents,
    summary: Summary,
    history: Sequence[tuple[float, dict[str, float]]],
    target: Path,
) -> None:
    length_s = flight.end_s - flight.start_s
    places = np.array([(time_s - flight.start_s) / length_s for time_s, _ in history])

    def over_time(**keys: str) -> Chart:
        return _chart(
            places, {name: np.array([readings[key] for _, readings in history]) for name, key in keys.items()}
        )

    shown_until_s = min(flight.end_s, flight.start_s + _TRACK_HOURS * 3600)
    windows = dict.fromkeys(contact.window for contact in flight.radio.contacts)
    spans_s = [(window.opens.timestamp(), window.closes.timestamp()) for window in windows]
    render(
        "report.html",
        target,
        "satbrief.replay",
        summary=summary,
        scenario=flight.scenario,
        orbit=flight.elements,
        stations=[] if flight.scenario.link.always_in_view else flight.mission.stations,
        track=_track_path(flight, flight.start_s, shown_until_s),
        track_hours=(shown_until_s - flight.start_s) / 3600,
        contacts="".join(
            _track_path(flight, *span_s)
            for span_s in spans_s
            if flight.start_s < span_s[1] and span_s[0] < shown_until_s
        ),
        window_places=[(opens_s - flight.start_s) / length_s * 1000 for opens_s, _ in spans_s],
        backlog=over_time(briefs="queued/brief", pictures="queued/picture"),
        queue=over_time(tiles="queue_tiles"),
        upsets=over_time(injected="injected", repaired="repaired"),
        duration=duration_text,
        size=size_text,
        jpeg_quality=JPEG_QUALITY,
        **shared_values(contents),
    )


def _chart(places: Floats, series: dict[str, Floats]) -> Chart:
    top = max(float(values.max(initial=1)) for values in series.values())
    starts = np.arange(0, len(places), len(places) // _CHART_POINTS + 1)
    lines = []
    for (name, values), colour in zip(series.items(), _COLOURS, strict=False):
        peaks = np.maximum.reduceat(values, starts) if len(starts) else values
        points = " ".join(f"{x:.1f} {y:.1f}" for x, y in zip(places[starts] * 1000, 98 - peaks / top * 94, strict=True))
        lines.append(Line(name, colour, f"M{points}" if points else ""))
    return Chart(top, lines)


def _track_path(flight: Flight, from_s: float, to_s: float) -> str:
    """Return an SVG path in tenths of a degree, broken where it crosses 180°."""
    track = ground_track(flight.elements, np.linspace(from_s, to_s, int((to_s - from_s) / 20) + 2))
    known = np.isfinite(track.lat_deg)
    lat, lon = track.lat_deg[known], track.lon_deg[known]
    breaks = np.abs(np.diff(lon, prepend=1000)) > 180
    return "".join(
        f"{'M' if new else 'L'}{x * 10:.0f} {-y * 10:.0f}" for x, y, new in zip(lon, lat, breaks, strict=True)
    )
