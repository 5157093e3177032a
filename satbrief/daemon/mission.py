"""The settings, with the files that they name read and checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from satbrief.detect.bundle import Bundle, BundleError, shipped_bundles
from satbrief.downlink.areas import Area, read_areas
from satbrief.downlink.uplink import read_key
from satbrief.errors import SatbriefError, SettingsError, UsageError
from satbrief.orbit.elements import Elements, UnusableElementsError, check_elements, design_elements, load_elements
from satbrief.orbit.stations import DEFAULT_STATIONS, Station, find_station, load_stations
from satbrief.settings import Address, MetricsSettings, OrbitSettings, Settings, StationSettings, load_toml

_DEFAULT_ALTITUDE_KM = 550.0
_DEFAULT_LOCAL_TIME_H = 10.5


@dataclass(frozen=True, slots=True)
class Mission:
    settings: Settings
    stations: tuple[Station, ...]
    elements: Elements | None
    """None when the orbit is to be designed."""
    areas: tuple[Area, ...]
    key: bytes | None
    bundles: tuple[Bundle, ...]
    bundle_problem: str
    """A damaged bundle stops only a first start. Later, the stored copies serve."""

    def orbit_at(self, epoch: datetime) -> Elements:
        return self.elements or _designed(self.settings.orbit, epoch)

    def check_orbit(self, moment: datetime | None) -> None:
        """Refuse elements that say nothing about `moment`, which is None while the clock is not trusted."""
        try:
            if self.elements:
                check_elements(self.elements, moment or self.elements.epoch)
        except UnusableElementsError as error:
            raise UsageError(f"orbit.elements: {error}") from None


def load_mission(path: Path | None, metrics: Address | None, require_link: bool) -> Mission:
    settings = load_toml(Settings, path, plan_mission) if path else Settings()
    if require_link and not settings.link.kind:
        raise UsageError(
            f'Set link.kind in {path or "the settings"} to "udp" or "simulated". '
            "There is no default here, because a simulated station would acknowledge real briefs."
        )
    return plan_mission(
        settings.model_copy(update={"metrics": MetricsSettings(listen=metrics)}) if metrics else settings
    )


def plan_mission(settings: Settings) -> Mission:
    """Raises one SettingsError that lists every problem."""
    problems = []

    @contextmanager
    def checking(key: str) -> Iterator[None]:
        try:
            yield
        except (SatbriefError, OSError) as error:
            problems.append(f"{key}: {error}")

    stations: list[Station] = []
    elements, areas, key, bundles, bundle_problem = None, tuple[Area, ...](), None, tuple[Bundle, ...](), ""
    for index, station in enumerate(settings.stations):
        with checking(f"stations.{index}"):
            stations.append(_station(station))
            if stations[-1].name in [other.name for other in stations[:-1]]:
                raise UsageError(f"{stations[-1].name!r} is listed twice")
    with checking("orbit"):
        if settings.orbit.elements:
            elements = load_elements(settings.orbit.elements, settings.orbit.satellite)
        else:
            _designed(settings.orbit, datetime.fromisoformat("2030-01-01T00:00Z"))
    with checking("priorities.areas"):
        areas = read_areas(settings.priorities.areas) if settings.priorities.areas else ()
    with checking("link.key_file"):
        key = read_key(settings.link.key_file) if settings.link.key_file else None
    if settings.link.kind == "udp" and not settings.link.always_in_view and not (elements and stations):
        problems.append("link: a real link needs orbit.elements and stations, or always_in_view = true on a test bench")
    try:
        bundles = tuple(Bundle.load(folder) for folder in settings.detect.models or shipped_bundles())
    except (BundleError, OSError) as error:
        bundle_problem = f"detect.models: {error}"
    if problems:
        raise SettingsError("The settings have errors:", *problems, *filter(None, [bundle_problem]))
    return Mission(settings, tuple(stations) or DEFAULT_STATIONS, elements, areas, key, bundles, bundle_problem)


def _station(given: StationSettings) -> Station:
    if given.lat_deg is not None and given.lon_deg is not None:
        station = Station(given.name, given.lat_deg, given.lon_deg, given.alt_m)
    elif given.catalogue:
        station = find_station(given.name, load_stations(given.catalogue))
    else:
        station = find_station(given.name)
    return station if given.mask_deg is None else replace(station, mask_deg=given.mask_deg)


def _designed(orbit: OrbitSettings, epoch: datetime) -> Elements:
    default_time_h = _DEFAULT_LOCAL_TIME_H if orbit.inclination_deg is None else None
    local_time_h = default_time_h if orbit.local_time_h is None else orbit.local_time_h
    return design_elements(epoch, orbit.altitude_km or _DEFAULT_ALTITUDE_KM, orbit.inclination_deg, local_time_h)
