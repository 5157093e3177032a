import numpy as np
import pytest
from pyorbital.astronomy import sun_zenith_angle
from pyproj import Geod
from skyfield.api import EarthSatellite, load, wgs84

from satbrief.orbit.stations import Station
from satbrief.orbit.track import elevation_deg, ground_track, sun_elevation_deg
from tests.orbit.samples import EPOCH, LINE_1, LINE_2, LOW

AGES_S = np.arange(0.0, 86400, 307)
TIMES_S = EPOCH.timestamp() + AGES_S
GEOD = Geod(ellps="WGS84")


@pytest.fixture(scope="module")
def skyfield():
    timescale = load.timescale(builtin=True)
    return EarthSatellite(LINE_1, LINE_2, ts=timescale), timescale.utc(2026, 3, 1, 12, 0, AGES_S)


def test_the_track_agrees_with_skyfields_full_reduction(skyfield):
    satellite, times = skyfield
    expected = wgs84.geographic_position_of(satellite.at(times))
    track = ground_track(LOW, TIMES_S)
    assert GEOD.inv(track.lon_deg, track.lat_deg, expected.longitude.degrees, expected.latitude.degrees)[2].max() < 100
    assert track.alt_km == pytest.approx(expected.elevation.km, abs=0.001)


def test_elevation_agrees_with_skyfield(skyfield):
    satellite, times = skyfield
    expected = (satellite - wgs84.latlon(-72, 2.5, 1270)).at(times).altaz()[0].degrees
    assert elevation_deg(LOW, Station("Ice", -72, 2.5, 1270), TIMES_S) == pytest.approx(expected, abs=0.01)


def test_the_heading_points_at_the_next_point_of_the_track():
    now, soon = ground_track(LOW, TIMES_S), ground_track(LOW, TIMES_S + 0.1)
    bearing = GEOD.inv(now.lon_deg, now.lat_deg, soon.lon_deg, soon.lat_deg)[0]
    assert np.abs((now.heading_deg - bearing + 180) % 360 - 180).max() < 0.05


def test_the_sun_agrees_with_pyorbital_all_year_and_everywhere():
    random = np.random.default_rng(0)
    times_s = (EPOCH.timestamp() + random.uniform(0, 4e8, 500)).round()
    lat, lon = random.uniform(-90, 90, 500), random.uniform(-180, 180, 500)
    expected = 90 - sun_zenith_angle(times_s.astype("int64").astype("datetime64[s]"), lon, lat)
    assert sun_elevation_deg(lat, lon, times_s) == pytest.approx(expected, abs=0.02)


def test_times_may_be_unordered_or_absent():
    assert (ground_track(LOW, TIMES_S[::-1]).lat_deg[::-1] == ground_track(LOW, TIMES_S).lat_deg).all()
    assert ground_track(LOW, np.array([])).lat_deg.shape == (0,)
