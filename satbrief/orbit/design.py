"""Elements for a satellite that is not yet launched."""

import math
from dataclasses import replace
from datetime import datetime

import numpy as np

from satbrief.orbit.element_set import Elements, ElementsError
from satbrief.orbit.propagate import DAY_S, EARTH_RADIUS_KM, sgp4_record, sidereal_angle_rad

_DEFAULT_LOCAL_TIME_H = 10.5
_SUN_RATE_RAD_MIN = math.tau / (365.2422 * 1440)
_ALTITUDES_KM = (150.0, 100_000.0)


def design_elements(
    epoch: datetime, altitude_km: float, inclination_deg: float | None = None, local_time_h: float | None = None
) -> Elements:
    """Return a circular orbit without drag, at its ascending node at `epoch`.

    `altitude_km` is the mean semi-major axis less the equatorial radius. `local_time_h` is the mean solar time at the
    descending node, 10:30 by default. Without an inclination the orbit is sun-synchronous and keeps that time.
    """
    local_time_h = _DEFAULT_LOCAL_TIME_H if local_time_h is None else local_time_h
    _require("altitude", altitude_km, *_ALTITUDES_KM, "km")
    _require("local time", local_time_h, 0, 24, "h")
    if inclination_deg is not None:
        _require("inclination", inclination_deg, 0, 180, "degrees")

    node_lon_deg = 15 * (local_time_h + 12 - epoch.timestamp() % DAY_S / 3600)
    node_deg = (math.degrees(sidereal_angle_rad(np.array([epoch.timestamp()]))[0]) + node_lon_deg) % 360
    radius_km = EARTH_RADIUS_KM + altitude_km
    orbit = Elements(
        f"{altitude_km:g} km " + ("sun-synchronous" if inclination_deg is None else f"at {inclination_deg:g} deg"),
        catalogue_number=None,
        epoch=epoch,
        mean_motion_rev_day=math.sqrt(398600.8 / radius_km**3) * DAY_S / math.tau,
        eccentricity=0.0,
        inclination_deg=98.0 if inclination_deg is None else float(inclination_deg),
        node_deg=round(node_deg, 4),
        perigee_deg=0.0,
        mean_anomaly_deg=0.0,
        bstar=0.0,
        designed=True,
    )
    # Fit to SGP4's own axis and nodal drift. Textbook formulas differ enough to move the local time by minutes a year.
    for _ in range(5):
        record = sgp4_record(orbit)
        motion = orbit.mean_motion_rev_day * (record.a * record.radiusearthkm / radius_km) ** 1.5
        orbit = replace(orbit, mean_motion_rev_day=round(motion, 8))
        if inclination_deg is None:
            cosine = math.cos(record.inclo) * _SUN_RATE_RAD_MIN / record.nodedot
            if cosine < -1:
                raise ElementsError(
                    f"No orbit at {altitude_km:g} km is sun-synchronous. Stay under 5,900 km, or give an inclination."
                )
            orbit = replace(orbit, inclination_deg=round(math.degrees(math.acos(cosine)), 4))
    return orbit


def _require(label: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:
        raise ElementsError(f"An orbit cannot be designed with the {label} {value:g}. Give {low:g} to {high:g} {unit}.")
