"""An invented satellite in every form, and the real files where they are present."""

import json
from datetime import UTC, datetime

from sgp4.io import fix_checksum

from satbrief.orbit.elements import Elements, load_elements
from tests.shared_data import DATA

ORBIT = DATA / "orbit"
EPOCH = datetime(2026, 3, 1, 12, tzinfo=UTC)
LOW = Elements("TESTSAT 1", 90001, EPOCH, 15.1, 0.0012, 97.6, 140.25, 80.5, 279.75, 0.00021)
STATIONARY = Elements("PARKED", 90002, EPOCH, 1.0027379, 0.0001, 0.05, 0.0, 0.0, 339.0, 0.0)
ELLIPTICAL = Elements("LOOPER", 90003, EPOCH, 2.006, 0.7, 63.4, 30.0, 270.0, 10.0, 0.0)
SINKING = Elements("SINKER", 90004, EPOCH, 15.9, 0.001, 98.0, 110.0, 270.0, 90.0, 0.04)

LINE_1 = fix_checksum("1 90001U 26001A   26060.50000000  .00004000  00000+0  21000-3 0  999")
LINE_2 = fix_checksum("2 90001  97.6000 140.2500 0012000  80.5000 279.7500 15.10000000  100")
TLE = f"TESTSAT 1\n{LINE_1}\n{LINE_2}\n"
OMM = {
    "OBJECT_NAME": "TESTSAT 1",
    "NORAD_CAT_ID": "90001",
    "EPOCH": "2026-03-01T12:00:00.000000",
    "MEAN_MOTION": "15.1",
    "ECCENTRICITY": ".0012",
    "INCLINATION": "97.6",
    "RA_OF_ASC_NODE": "140.25",
    "ARG_OF_PERICENTER": "80.5",
    "MEAN_ANOMALY": "279.75",
    "BSTAR": ".21E-3",
}


def as_csv(fields: dict[str, str], separator: str = ",") -> str:
    return f"{separator.join(fields)}\n{separator.join(fields.values())}\n"


def as_json(fields: dict[str, str]) -> str:
    return json.dumps([fields])


def as_kvn(fields: dict[str, str]) -> str:
    return "CCSDS_OMM_VERS = 3.0\nCOMMENT a = b\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())


def as_xml(fields: dict[str, str]) -> str:
    body = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    return f'<omm xmlns="urn:ccsds:schema:ndmxml"><body><segment><data>{body}</data></segment></body></omm>'


OMM_FORMS = (as_csv, as_json, as_kvn, as_xml)


def fleet(name: str) -> Elements:
    return load_elements(ORBIT / "tle" / "fleet_2026-06-18.tle", name)


def at(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def apart_s(one: datetime, other: datetime) -> float:
    return abs((one - other).total_seconds())
