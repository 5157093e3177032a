"""The times at which a station sees the satellite."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from satbrief.orbit.element_set import Elements
from satbrief.orbit.propagate import DAY_S, Floats, valid_span_s
from satbrief.orbit.stations import Station
from satbrief.orbit.track import elevation_deg

# Samples fall on whole minutes of UTC, so a pass has the same times in every search that finds it.
_STEP_S = 60.0
_BISECTIONS = 16
# How far outside the search to look for a rise or a set: first enough for a low orbit, then for any that sets.
_REACHES_S = (1800.0, 2 * DAY_S)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Pass:
    """A time above one station's mask.

    If the satellite is already up two days before the search, `rises` is the search's start and `rises_earlier` is
    set. `sets_later` says the same of the end.
    """

    station: str
    rises: datetime
    peak: datetime
    sets: datetime
    peak_deg: float
    rises_earlier: bool = False
    sets_later: bool = False

    @property
    def duration_s(self) -> float:
        return (self.sets - self.rises).total_seconds()


def find_passes(elements: Elements, station: Station, start: datetime, end: datetime) -> list[Pass]:
    """Return every pass that overlaps [start, end), whole and in order. There are none once SGP4 has failed."""
    start_s, end_s = unix_s(start), unix_s(end)
    first_s, last_s = valid_span_s(elements)
    if max(start_s, first_s) >= min(end_s, last_s):
        return []

    def height_deg(times_s: Floats) -> Floats:
        above = elevation_deg(elements, station, times_s) - station.mask_deg
        return np.where(np.isnan(above), -180.0, above)

    for reach_s in _REACHES_S:
        times_s, heights = _samples(height_deg, max(start_s, first_s) - reach_s, min(end_s, last_s) + reach_s)
        spans = [(up, down) for up, down in _spans(height_deg, times_s, heights) if up < end_s and down > start_s]
        if np.isfinite(spans).all():
            break

    passes = []
    for up_s, down_s in spans:
        rises_earlier, sets_later = math.isinf(up_s), math.isinf(down_s)
        up_s, down_s = start_s if rises_earlier else up_s, end_s if sets_later else down_s
        inside_s = times_s[np.searchsorted(times_s, up_s) : np.searchsorted(times_s, down_s)]
        inside = heights[np.searchsorted(times_s, up_s) :][: len(inside_s)]
        if rises_earlier or sets_later or not len(inside):
            inside_s = np.append(inside_s, [up_s, down_s])
            inside = np.append(inside, height_deg(inside_s[-2:]))
        rises, peak, sets = map(utc, (up_s, inside_s[inside.argmax()], down_s))
        peak_deg = float(inside.max()) + station.mask_deg
        passes.append(Pass(station.name, rises, peak, sets, peak_deg, rises_earlier, sets_later))
    return passes


def unix_s(moment: datetime) -> float:
    """Unlike `timestamp`, this raises for a time without a zone instead of taking it as local."""
    return (moment - _UNIX_EPOCH).total_seconds()


def utc(time_s: float) -> datetime:
    return _UNIX_EPOCH + timedelta(seconds=time_s)


def _samples(height_deg: Callable[[Floats], Floats], start_s: float, end_s: float) -> tuple[Floats, Floats]:
    """Sample the grid and every turning point. Between two samples the height then crosses zero once at most."""
    grid_s = np.arange(start_s // _STEP_S, end_s // _STEP_S + 2) * _STEP_S
    heights = height_deg(grid_s)
    climbs = np.diff(heights) > 0
    turns = np.flatnonzero(climbs[:-1] != climbs[1:])

    def is_past(times_s: Floats) -> NDArray[np.bool_]:
        before, after = height_deg(np.concatenate([times_s - 0.05, times_s + 0.05])).reshape(2, -1)
        past: NDArray[np.bool_] = (after > before) != climbs[turns]
        return past

    turns_s = _bisect(is_past, grid_s[turns], grid_s[turns + 2])
    times_s = np.concatenate([grid_s, turns_s])
    order = np.argsort(times_s, kind="stable")
    return times_s[order], np.concatenate([heights, height_deg(turns_s)])[order]


def _spans(height_deg: Callable[[Floats], Floats], times_s: Floats, heights: Floats) -> list[tuple[float, float]]:
    """Return each rise and set, with an infinity for one that lies outside the samples."""
    up = heights > 0
    edges = np.flatnonzero(up[:-1] != up[1:])
    crossings_s = _bisect(lambda middle_s: (height_deg(middle_s) > 0) != up[edges], times_s[edges], times_s[edges + 1])
    events_s = [-math.inf] * int(up[0]) + crossings_s.tolist() + [math.inf] * int(up[-1])
    return list(zip(events_s[::2], events_s[1::2], strict=True))


def _bisect(is_past: Callable[[Floats], NDArray[np.bool_]], early_s: Floats, late_s: Floats) -> Floats:
    for _ in range(_BISECTIONS if len(early_s) else 0):
        middle_s = (early_s + late_s) / 2
        past = is_past(middle_s)
        early_s, late_s = np.where(past, early_s, middle_s), np.where(past, middle_s, late_s)
    return (early_s + late_s) / 2
