"""SGP4 positions in the Earth-fixed frame, and the span of time in which they mean anything."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sgp4.api import WGS72, Satrec
from skyfield.sgp4lib import theta_GMST1982

from satbrief.orbit.element_set import Elements

Floats = NDArray[np.float64]

DAY_S = 86400.0
EARTH_RADIUS_KM = 6378.137
_UNIX_EPOCH_JD = 2440587.5
_SGP4_EPOCH_JD = 2433281.5
_EARTH_RATE_RAD_S = 7.2921158553e-5
_LOWEST_RADIUS_KM = EARTH_RADIUS_KM + 80
_FARTHEST_S = 100 * 365.25 * DAY_S


def sgp4_record(elements: Elements) -> Any:
    record = Satrec()
    record.sgp4init(
        WGS72,
        "i",
        0,  # SGP4 does not use the catalogue number, and refuses one over 339,999.
        elements.epoch.timestamp() / DAY_S + (_UNIX_EPOCH_JD - _SGP4_EPOCH_JD),
        elements.bstar,
        0.0,  # Nor does it use the two derivatives of the mean motion.
        0.0,
        elements.eccentricity,
        math.radians(elements.perigee_deg),
        math.radians(elements.inclination_deg),
        math.radians(elements.mean_anomaly_deg),
        elements.mean_motion_rev_day * math.tau / 1440,
        math.radians(elements.node_deg),
    )
    return record


def sidereal_angle_rad(times_s: Floats) -> Floats:
    """UTC stands in for UT1. That turns the Earth by 420 m at most, and needs no table that goes out of date."""
    days, seconds = np.divmod(times_s, DAY_S)
    angle: Floats = theta_GMST1982(days + _UNIX_EPOCH_JD, seconds / DAY_S)[0]
    return angle


def earth_fixed(elements: Elements, times_s: Floats) -> tuple[Floats, Floats]:
    """Return positions (km) and velocities (km/s) as 3 by N arrays, with NaN where SGP4 has no valid position."""
    first_s, last_s = valid_span_s(elements)
    valid = (first_s < times_s) & (times_s < last_s)
    state = np.full((6, len(times_s)), np.nan)
    state[:, valid] = _inertial(elements, times_s[valid] - elements.epoch.timestamp())
    x, y, z, vx, vy, vz = state
    angle = sidereal_angle_rad(times_s)
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = cos * x + sin * y, cos * y - sin * x
    vx, vy = cos * vx + sin * vy + _EARTH_RATE_RAD_S * y, cos * vy - sin * vx - _EARTH_RATE_RAD_S * x
    return np.array([x, y, z]), np.array([vx, vy, vz])


@lru_cache(maxsize=64)
def valid_span_s(elements: Elements) -> tuple[float, float]:
    """Return the Unix times, before and after the epoch, at which SGP4 first fails.

    Past a decay its drag polynomial changes sign, and it reports success again for a satellite that climbs for ever.
    So the error code at one time proves nothing, and the search has to go outwards from the epoch.
    """
    # Steps of 1% of the age cannot jump the failure, which lasts about as long as the life before it.
    ages_s = np.concatenate([[0.0], np.geomspace(60.0, _FARTHEST_S, 1800)])

    def reach_s(direction: int) -> float:
        radius_km = np.linalg.norm(_inertial(elements, direction * ages_s)[:3], axis=0)
        failed = ~((radius_km > _LOWEST_RADIUS_KM) & (radius_km < 1.5 * elements.apogee_radius_km))
        return float(ages_s[failed.argmax()]) if failed.any() else _FARTHEST_S

    return elements.epoch.timestamp() - reach_s(-1), elements.epoch.timestamp() + reach_s(1)


def _inertial(elements: Elements, ages_s: Floats) -> Floats:
    record = sgp4_record(elements)
    # For a resonant orbit SGP4 integrates from the epoch again whenever a time is nearer to it than the last was.
    order = np.lexsort((np.abs(ages_s), ages_s > 0))
    days = np.full(len(ages_s), record.jdsatepoch)
    errors, position, velocity = record.sgp4_array(days, record.jdsatepochF + ages_s[order] / DAY_S)
    state = np.empty((6, len(ages_s)))
    state[:, order] = np.where(errors == 0, np.concatenate([position.T, velocity.T]), np.nan)
    return state
