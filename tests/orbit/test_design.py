import numpy as np
import pytest

from satbrief.orbit.elements import ElementsError, design_elements
from satbrief.orbit.track import ground_track
from tests.orbit.samples import EPOCH


def one_orbit(elements, days_later=0):
    times_s = EPOCH.timestamp() + days_later * 86400 + np.arange(0, elements.period_s + 60)
    return times_s, ground_track(elements, times_s)


def test_sentinel_2s_altitude_gives_its_inclination_and_its_143_orbits_in_ten_days():
    elements = design_elements(EPOCH, 786)
    assert elements.inclination_deg == pytest.approx(98.57, abs=0.02)
    assert elements.mean_motion_rev_day == pytest.approx(14.308, abs=0.003)


@pytest.mark.parametrize("days_later", [0, 100, 1000])
@pytest.mark.parametrize("local_time_h", [1.5, 10.5, 18])
def test_a_sun_synchronous_orbit_keeps_its_local_time(local_time_h, days_later):
    times_s, track = one_orbit(design_elements(EPOCH, 550, local_time_h=local_time_h), days_later)
    node = np.flatnonzero((track.lat_deg[:-1] > 0) & (track.lat_deg[1:] <= 0))[0]
    assert (times_s[node] / 3600 + track.lon_deg[node] / 15) % 24 == pytest.approx(local_time_h, abs=1 / 60)


@pytest.mark.parametrize("inclination_deg", [0, 51.6])
def test_an_inclined_orbit_has_its_altitude_and_reaches_its_latitude(inclination_deg):
    _, track = one_orbit(design_elements(EPOCH, 420, inclination_deg), days_later=365)
    assert track.lat_deg.max() == pytest.approx(inclination_deg, abs=0.3)
    assert track.alt_km.mean() == pytest.approx(420, abs=12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((50,), "altitude"),
        ((550_000,), "altitude"),
        ((float("nan"),), "altitude"),
        ((8000,), "sun-synchronous"),
        ((500, 200), "inclination"),
        ((500, None, 1030), "local time"),
    ],
)
def test_an_impossible_design_is_refused(arguments, cause):
    with pytest.raises(ElementsError, match=cause):
        design_elements(EPOCH, *arguments)
