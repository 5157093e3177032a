"""One satellite's mean elements, whatever form they came in."""

import json
import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

from pydantic import TypeAdapter, ValidationError

from satbrief.errors import SatbriefError

MAX_NAME_CHARS = 80
COMPACT_TAG = "satbrief/1"

_Compact = tuple[str, str, int | None, datetime, float, float, float, float, float, float, float, bool]
_RANGES = {
    "mean_motion_rev_day": ("mean motion", 0.05, 17.0),
    "eccentricity": ("eccentricity", 0.0, 0.99),
    "inclination_deg": ("inclination", 0.0, 180.0),
    "node_deg": ("ascending node", -360.0, 360.0),
    "perigee_deg": ("argument of perigee", -360.0, 360.0),
    "mean_anomaly_deg": ("mean anomaly", -360.0, 360.0),
    "bstar": ("drag term BSTAR", -10.0, 10.0),
}


class ElementsError(SatbriefError):
    """The text or the numbers do not describe one satellite's SGP4 orbit."""


@dataclass(frozen=True, slots=True)
class Elements:
    """SGP4 mean elements. `designed` marks an orbit that was chosen and not measured, so that it cannot age."""

    name: str
    catalogue_number: int | None
    epoch: datetime
    mean_motion_rev_day: float
    eccentricity: float
    inclination_deg: float
    node_deg: float
    perigee_deg: float
    mean_anomaly_deg: float
    bstar: float
    designed: bool = False

    def __post_init__(self) -> None:
        if len(self.name) > MAX_NAME_CHARS or not self.name.isprintable():
            raise ElementsError(f"the name {self.name[:30]!r} is not up to {MAX_NAME_CHARS} printable characters")
        if self.epoch.tzinfo is None or not 1957 <= self.epoch.year <= 2200:
            raise ElementsError(f"the epoch {self.epoch} is not a time from 1957 to 2200 with a time zone")
        object.__setattr__(self, "epoch", self.epoch.astimezone(UTC))
        for field, (label, low, high) in _RANGES.items():
            if not low <= getattr(self, field) <= high:
                raise ElementsError(f"the {label} {getattr(self, field):g} is outside {low:g} to {high:g}")

    @property
    def period_s(self) -> float:
        return 86400 / self.mean_motion_rev_day

    @property
    def apogee_radius_km(self) -> float:
        return math.cbrt(398600.8 * (self.period_s / math.tau) ** 2) * (1 + self.eccentricity)

    def to_text(self) -> str:
        """Return one line of about 130 bytes. A TLE would round the numbers, and has no room for `designed`."""
        return json.dumps([COMPACT_TAG, *astuple(self)], separators=(",", ":"), default=datetime.isoformat)


def from_compact(text: str) -> Elements:
    """Read what `Elements.to_text` wrote."""
    try:
        return Elements(*TypeAdapter(_Compact).validate_json(text)[1:])
    except ValidationError:
        raise ElementsError(f"the {COMPACT_TAG} line is damaged or cut short") from None


@dataclass(frozen=True, slots=True)
class Entry:
    """A satellite listed in a file. It is read only if chosen, so one bad record does not spoil a catalogue."""

    name: str
    catalogue_number: int | None
    read: Callable[[], Elements]
