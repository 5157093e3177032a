"""Detections as plain records and as GeoJSON, the same from `detect` and from the ground."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from satbrief.imagery.findings import Finding

Record = dict[str, Any]


def records_of(finding: Finding, classes: Sequence[str]) -> list[Record]:
    """Return one record a detection. Without a georeference, `lat` and `lon` are None."""
    found = finding.detections
    places: Sequence[tuple[float | None, float | None]] = finding.places() or [(None, None)] * len(found)
    return [
        {
            "class": classes[label] if label < len(classes) else f"class-{label}",
            "confidence": round(confidence, 3),
            "box": box,
            "lat": lat and round(lat, 8),
            "lon": lon and round(lon, 8),
        }
        for label, confidence, box, (lat, lon) in zip(
            found.labels.tolist(), found.confidences.tolist(), found.boxes.tolist(), places, strict=True
        )
    ]


def write_geojson(path: Path, records: Iterable[Record]) -> None:
    """Write one point a record. A record with no position gets a null geometry: none is invented."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, record in enumerate(records):
            point = None if record["lat"] is None else {"type": "Point", "coordinates": [record["lon"], record["lat"]]}
            file.write(
                (",\n" if index else "\n") + json.dumps({"type": "Feature", "geometry": point, "properties": record})
            )
        file.write("\n]}\n")
