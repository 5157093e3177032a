"""CCSDS Orbit Mean-Elements Messages as CSV, JSON, XML and KVN."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from xml.etree import ElementTree

from satbrief.orbit.element_set import Elements, ElementsError, Entry
from satbrief.orbit.text import find_table, key_of, to_number

_Fields = dict[str, str]

_KVN_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*=(.*)$", re.MULTILINE)
_EPOCH = re.compile(
    r"(?P<year>\d{4})[-/](?:(?P<ordinal>\d{3})|(?P<month>\d\d)[-/](?P<day>\d\d))[T ]"
    r"(?P<time>\d\d?:\d\d:\d\d(?:[.,]\d+)?) ?(?:Z|UTC|(?P<offset>[+-]\d\d(?::?\d\d)?))?",
    re.IGNORECASE | re.ASCII,
)
_NUMBERS = (
    "MEAN_MOTION",
    "ECCENTRICITY",
    "INCLINATION",
    "RA_OF_ASC_NODE",
    "ARG_OF_PERICENTER",
    "MEAN_ANOMALY",
    "BSTAR",
)
_USED = {key_of(keyword) for keyword in ("EPOCH", *_NUMBERS)}
# Any other value means that the numbers are not the ones that SGP4 expects.
_REQUIRED_VALUES = {
    "MEAN_ELEMENT_THEORY": ("SGP4", "SGP/SGP4", "SDP4", "SGP4/SDP4", "TLE"),
    "REF_FRAME": ("TEME",),
    "TIME_SYSTEM": ("UTC",),
    "CENTER_NAME": ("EARTH",),
}


def omm_entries(text: str) -> list[Entry]:
    """Return the satellites of an OMM file, or none if the text is something else."""
    entries = []
    for fields in _records(text):
        if "meanmotion" in fields or "epoch" in fields:
            number = to_number(fields.get("noradcatid", ""))
            catalogue_number = int(number) if number is not None and 0 <= number < 1e12 else None
            name = fields.get("objectname") or (f"NORAD {catalogue_number}" if catalogue_number else "unnamed")
            entries.append(Entry(name, catalogue_number, partial(_read, name, catalogue_number, fields)))
    return entries


def _records(text: str) -> list[_Fields]:
    start = text.lstrip()
    if start.startswith(("[", "{")):
        return _json_records(start)
    if start.startswith("<"):
        return _xml_records(start)
    return _csv_records(text) or _kvn_records(text)


def _fields(pairs: Iterable[tuple[str, object]]) -> _Fields:
    fields: _Fields = {}
    for name, value in pairs:
        text = "" if value is None else " ".join(str(value).split())
        if text and fields.setdefault(key_of(name), text) != text and key_of(name) in _USED:
            raise ElementsError(f"one record gives {name} twice, with different values")
    return fields


def _json_records(text: str) -> list[_Fields]:
    records: list[_Fields] = []
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: records.append(_fields(pairs)))
    try:
        # One document, or one a line.
        end = 0
        while following := re.compile(r"\S").search(text, end):
            _, end = decoder.raw_decode(text, following.start())
    except (ValueError, RecursionError) as cause:
        raise ElementsError(f"the JSON is broken ({cause})") from None
    return records


def _xml_records(text: str) -> list[_Fields]:
    if "<!ENTITY" in text:
        raise ElementsError("the XML declares entities, which an OMM never does")
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as cause:
        raise ElementsError(f"the XML is broken ({cause})") from None
    return [
        _fields((node.tag.rpartition("}")[2], node.text) for node in segment.iterfind("./*//*"))
        for segment in root.iterfind(".//{*}segment")
    ]


def _csv_records(text: str) -> list[_Fields]:
    table = find_table(text, lambda row: {"epoch", "meanmotion"} <= set(map(key_of, row)))
    if table is None:
        return []
    width = max(index for index, name in enumerate(table.header, 1) if name)
    for line, row in table.rows:
        # A single cell is a note. Any other short row may have been cut in the middle of a number.
        if sum(map(bool, row)) > 1 and (len(row) < width or any(row[width:])):
            raise ElementsError(f"line {line} has {len(row)} cells, and the header has {width}")
    return [_fields(zip(table.header, row, strict=False)) for _, row in table.rows]


def _kvn_records(text: str) -> list[_Fields]:
    messages: list[list[tuple[str, str]]] = [[]]
    for name, value in _KVN_LINE.findall(text):
        if name.upper() == "CCSDS_OMM_VERS":
            messages.append([])
        messages[-1].append((name, value))
    return [_fields(message) for message in messages]


def _read(name: str, catalogue_number: int | None, fields: _Fields) -> Elements:
    if to_number(fields.get("ephemeristype", "")) == 4 or "XP" in fields.get("meanelementtheory", "").upper():
        raise ElementsError(f"{name} has SGP4-XP elements (ephemeris type 4), for which SGP4 gives wrong positions")
    for keyword, allowed in _REQUIRED_VALUES.items():
        if (value := fields.get(key_of(keyword), allowed[0])).upper() not in allowed:
            raise ElementsError(f"{name} has the {keyword} {value[:40]!r}, and SGP4 needs {allowed[0]}")

    def given(keyword: str) -> str:
        if key_of(keyword) not in fields:
            raise ElementsError(f"{name} has no {keyword}")
        return fields[key_of(keyword)]

    def number(keyword: str) -> float:
        # KVN may add the unit, which the standard fixes, in brackets.
        value = to_number(given(keyword).partition("[")[0])
        if value is None:
            raise ElementsError(f"{name} has the {keyword} {given(keyword)[:40]!r}, which is not a number")
        return value

    motion, eccentricity, inclination, node, perigee, anomaly, bstar = map(number, _NUMBERS)
    epoch = _epoch(name, given("EPOCH"))
    return Elements(name, catalogue_number, epoch, motion, eccentricity, inclination, node, perigee, anomaly, bstar)


def _epoch(name: str, text: str) -> datetime:
    """Refuse a date alone, a time without seconds and a day-first or month-first date: each moves every pass."""
    problem = ElementsError(f"{name} has the EPOCH {text[:40]!r}, which is not a time like 2026-06-18T13:24:05.123")
    match = _EPOCH.fullmatch(text)
    if not match:
        raise problem
    clock = match["time"] if match["time"][2] == ":" else f"0{match['time']}"
    try:
        date = f"{match['year']}-{match['month'] or '01'}-{match['day'] or '01'}"
        epoch = datetime.fromisoformat(f"{date}T{clock}{match['offset'] or 'Z'}")
        epoch += timedelta(days=int(match["ordinal"] or 1) - 1)
        if epoch.year != int(match["year"]):
            raise problem
        return epoch.astimezone(UTC)
    except (ValueError, OverflowError):
        raise problem from None
