import random
from datetime import timedelta
from itertools import pairwise

import pytest

from satbrief.orbit.elements import design_elements
from satbrief.orbit.passes import Pass, find_passes
from satbrief.orbit.stations import DEFAULT_STATIONS, KNOWN_STATIONS, Station
from satbrief.orbit.windows import Window, plan_windows, window_of
from tests.orbit.samples import ELLIPTICAL, EPOCH, LOW, SINKING, STATIONARY, at

DAY = timedelta(days=1)
HOUR = timedelta(hours=1)
SECOND = timedelta(seconds=1)
CLOSE_TOGETHER = tuple(Station(f"Site {index}", 66 + 4 * index, 15) for index in range(4))
CASES = {
    "low": (LOW, DEFAULT_STATIONS),
    "crowded": (LOW, CLOSE_TOGETHER),
    "elliptical": (ELLIPTICAL, CLOSE_TOGETHER),
    "stationary": (STATIONARY, CLOSE_TOGETHER),
    "never a gap": (design_elements(EPOCH, 8000, 60), KNOWN_STATIONS[:8]),
    "passes of over a day": (design_elements(EPOCH, 28500, 5), [Station("East", 0, 60), Station("West", 0, -120)]),
}


def pass_lasting(seconds, peak_after):
    return Pass("Site", EPOCH, EPOCH + peak_after * SECOND, EPOCH + seconds * SECOND, 30.0)


def test_a_short_pass_is_not_stretched_to_five_minutes():
    assert window_of(pass_lasting(140, peak_after=70), limit_s=300) == Window("Site", EPOCH, 140)


@pytest.mark.parametrize(("peak_after", "opens_after"), [(350, 200), (20, 0), (690, 400)])
def test_a_window_is_as_near_the_peak_as_its_pass_allows(peak_after, opens_after):
    assert window_of(pass_lasting(700, peak_after), limit_s=300).opens == EPOCH + opens_after * SECOND


@pytest.mark.parametrize("limit_s", [300, 90.5])
@pytest.mark.parametrize("case", ["low", "crowded", "elliptical", "never a gap"])
def test_windows_lie_in_their_passes_one_each_and_never_overlap(case, limit_s):
    elements, stations = CASES[case]
    windows = plan_windows(elements, stations, EPOCH, EPOCH + DAY, limit_s)
    passes = [visible for station in stations for visible in find_passes(elements, station, EPOCH, EPOCH + DAY)]
    used = set()
    for window in windows:
        assert 0 < window.duration_s <= limit_s
        assert window.opens.microsecond == 0
        used |= {p for p in passes if p.station == window.station and p.rises <= window.opens < window.closes <= p.sets}
    assert len(used) == len(windows) > 0
    assert all(one.closes <= following.opens for one, following in pairwise(windows))


@pytest.mark.parametrize("case", CASES)
def test_the_plan_does_not_depend_on_the_range_asked_for(case):
    elements, stations = CASES[case]
    whole = plan_windows(elements, stations, EPOCH, EPOCH + 5 * DAY)
    seeded = random.Random(0)
    starts = [EPOCH + seeded.random() * 2 * DAY for _ in range(4)]
    starts += [window.opens + SECOND / 2 for window in seeded.sample(whole[: len(whole) // 2], 2)]
    for start, length in zip(starts, [12 * HOUR, SECOND, 4 * HOUR] * 2, strict=True):
        expected = [window for window in whole if window.closes > start and window.opens < start + length]
        assert plan_windows(elements, stations[::-1], start, start + length) == expected


def test_one_station_loses_nothing_but_fractions_of_a_second():
    station, end = DEFAULT_STATIONS[0], EPOCH + 7 * DAY
    windows = plan_windows(LOW, [station], EPOCH, end)
    for window, visible in zip(windows, find_passes(LOW, station, EPOCH, end), strict=True):
        assert window.duration_s > min(300, visible.duration_s) - 2


def test_a_satellite_that_never_sets_gets_a_window_every_hour():
    windows = plan_windows(STATIONARY, [Station("Under", 10, 0)], EPOCH, EPOCH + DAY)
    assert windows == [Window("Under", EPOCH + hour * HOUR, 300) for hour in range(24)]


@pytest.mark.parametrize("start", ["1970-01-01", "2031-01-01", "2200-01-01"])
@pytest.mark.parametrize("elements", [LOW, SINKING, ELLIPTICAL], ids=lambda elements: elements.name)
def test_old_elements_or_a_wrong_clock_do_not_stop_the_planner(elements, start):
    windows = plan_windows(elements, DEFAULT_STATIONS[:1], at(start), at(start) + 12 * HOUR)
    assert elements is not SINKING or windows == []


def test_no_stations_or_no_time_give_no_windows():
    assert plan_windows(LOW, [], EPOCH, EPOCH + DAY) == []
    assert plan_windows(LOW, DEFAULT_STATIONS, EPOCH, EPOCH) == []
