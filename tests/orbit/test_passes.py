import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pyorbital.orbital import Orbital

from satbrief.orbit.elements import load_elements, parse_elements
from satbrief.orbit.passes import find_passes
from satbrief.orbit.stations import Station
from satbrief.orbit.track import elevation_deg
from tests.orbit.samples import ELLIPTICAL, EPOCH, LOW, ORBIT, SINKING, STATIONARY, TLE, apart_s, at, fleet
from tests.shared_data import needs_data

SVALBARD = Station("Svalbard", 78.23, 15.41)
MIDDLE = Station("Middle", 47.9, 11.1, 600)
DAY = timedelta(days=1)
SECOND = timedelta(seconds=1)


def worst_gap_to_pyorbital_s(tle: str, station: Station, days: int) -> float:
    """Compare every rise and set. pyorbital's own search misses short passes, so its elevations are searched here."""
    name, line_1, line_2 = tle.splitlines()
    reference = Orbital(name, line1=line_1, line2=line_2)

    def height(times_s):
        times = (times_s * 1e6).astype("int64").astype("datetime64[us]")
        look = reference.get_observer_look(times, station.lon_deg, station.lat_deg, station.alt_m / 1000)
        return look[1] - station.mask_deg

    elements = parse_elements(tle)
    found = find_passes(elements, station, elements.epoch, elements.epoch + days * DAY)
    ours_s = np.array([moment.timestamp() for visible in found for moment in (visible.rises, visible.sets)])
    grid_s = np.arange(min(elements.epoch.timestamp(), ours_s[0] - 1), ours_s[-1] + 60, 30)
    grid_s = np.union1d(grid_s, [visible.peak.timestamp() for visible in found])
    up = height(grid_s) > 0
    edges = np.flatnonzero(up[:-1] != up[1:])
    early_s, late_s = grid_s[edges], grid_s[edges + 1]
    for _ in range(14):
        middle_s = (early_s + late_s) / 2
        past = (height(middle_s) > 0) != up[edges]
        early_s, late_s = np.where(past, early_s, middle_s), np.where(past, middle_s, late_s)
    assert len(late_s) == len(ours_s)
    return float(np.abs(late_s - ours_s).max())


def test_rise_and_set_agree_with_pyorbital():
    assert worst_gap_to_pyorbital_s(TLE, MIDDLE, days=3) < 1


@needs_data
def test_the_fleets_low_orbits_agree_with_pyorbital_for_a_week():
    lines = (ORBIT / "tle" / "fleet_2026-06-18.tle").read_text().splitlines()
    tles = ["\n".join(lines[index : index + 3]) for index in range(0, len(lines), 3)]
    low = [tle for tle in tles if parse_elements(tle).mean_motion_rev_day > 11]
    gaps_s = [
        worst_gap_to_pyorbital_s(tle, station, days=7)
        for tle in low
        for station in (MIDDLE, SVALBARD)
        if station is MIDDLE or not tle.startswith("ISS")
    ]
    print(f"pyorbital: {len(low)} satellites, worst {max(gaps_s):.3f} s")
    assert len(low) == 11
    assert max(gaps_s) < 1


@needs_data
def test_rise_peak_and_set_agree_with_stk():
    case = json.loads((ORBIT / "passes" / "stk_bugsat1.json").read_text())
    station = Station("STK", *(case["station"][key] for key in ("lat", "lon", "alt_m")), case["mask_deg"])
    found = find_passes(parse_elements("\n".join(case["tle"])), station, at(case["start"]), at(case["end"]))
    gaps_s = []
    for visible, expected in zip(found, case["passes"], strict=True):
        gaps_s += [apart_s(visible.rises, at(expected["aos"])), apart_s(visible.sets, at(expected["los"]))]
        assert apart_s(visible.peak, at(expected["tca"])) < 1
        assert visible.peak_deg == pytest.approx(expected["max_el_deg"], abs=0.05)
    print(f"STK: {len(found)} passes, worst {max(gaps_s):.3f} s")
    assert max(gaps_s) < 1


@needs_data
def test_a_search_inside_a_sentinel_2_pass_finds_its_true_rise_and_set():
    (visible,) = find_passes(fleet("SENTINEL-2A"), SVALBARD, at("2026-06-18T13:24"), at("2026-06-18T13:28"))
    assert apart_s(visible.rises, at("2026-06-18T13:22:56")) < 1
    assert apart_s(visible.sets, at("2026-06-18T13:35:29")) < 1


@needs_data
def test_goes_19_is_visible_all_day():
    start = at("2026-06-18")
    (visible,) = find_passes(fleet("GOES 19"), Station("Wallops", 37.94, -75.46), start, start + DAY)
    assert (visible.rises, visible.sets) == (start, start + DAY)
    assert visible.peak_deg == pytest.approx(46, abs=0.5)


@needs_data
def test_no_rise_or_set_of_a_very_elliptical_orbit_is_lost():
    start = at("2024-12-07T12:35")
    elements = load_elements(ORBIT / "tle" / "elliptical.tle")
    found = find_passes(elements, Station("Sea", 53, 5, mask_deg=0), start, start + 2 * DAY)
    events = [moment for visible in found for moment in (visible.rises, visible.sets) if moment.day == 8]
    for moment, expected in zip(events, ["00:26:42", "12:10:55", "15:33:56", "17:05:39", "22:56:50"], strict=True):
        assert apart_s(moment, at(f"2024-12-08T{expected}")) < 1


@pytest.mark.parametrize("elements", [LOW, ELLIPTICAL], ids=["low", "elliptical"])
def test_passes_hold_exactly_the_times_above_the_mask(elements):
    times_s = EPOCH.timestamp() + np.arange(0.0, 2 * 86400, 7)
    inside = np.zeros(len(times_s), bool)
    for visible in find_passes(elements, MIDDLE, EPOCH, EPOCH + 2 * DAY):
        inside |= (visible.rises.timestamp() < times_s) & (times_s < visible.sets.timestamp())
    assert inside.any()
    assert (inside == (elevation_deg(elements, MIDDLE, times_s) > 5)).all()


@pytest.mark.parametrize("elements", [LOW, ELLIPTICAL], ids=["low", "elliptical"])
def test_a_pass_is_the_same_from_any_search_that_touches_it(elements):
    for visible in find_passes(elements, MIDDLE, EPOCH, EPOCH + DAY):
        for start in (visible.rises - SECOND / 3, visible.peak, visible.sets - SECOND / 7):
            assert find_passes(elements, MIDDLE, start, start + SECOND) == [visible]
        assert find_passes(elements, MIDDLE, visible.sets + SECOND, visible.sets + 2 * SECOND) == []


def test_a_pass_of_a_few_seconds_is_found():
    full = find_passes(LOW, MIDDLE, EPOCH, EPOCH + DAY)[0]
    (grazing,) = find_passes(LOW, replace(MIDDLE, mask_deg=full.peak_deg - 0.001), full.rises, full.sets)
    assert 0 < grazing.duration_s < 10


def test_a_satellite_that_never_sets_has_one_pass_marked_as_cut():
    (visible,) = find_passes(STATIONARY, MIDDLE, EPOCH, EPOCH + DAY)
    assert (visible.rises, visible.sets) == (EPOCH, EPOCH + DAY)
    assert visible.rises_earlier
    assert visible.sets_later


def test_a_satellite_that_never_rises_or_has_fallen_has_no_passes():
    assert find_passes(STATIONARY, Station("Far side", 0, 180), EPOCH, EPOCH + DAY) == []
    assert find_passes(SINKING, SVALBARD, EPOCH, EPOCH + DAY)
    assert find_passes(SINKING, SVALBARD, EPOCH + 5 * DAY, EPOCH + 60 * DAY) == []
