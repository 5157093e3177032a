"""Writes an archive out as files that other tools open."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from satbrief.downlink.briefs import Flag
from satbrief.ground.contents import Contents, ReceivedTile, iso_time
from satbrief.ground.page import write_ground_page
from satbrief.imagery.findings import outcome_name
from satbrief.imagery.reports import Record, records_of, write_geojson
from satbrief.proto import link_pb2 as wire

_TILE_COLUMNS = ("series", "tile", "file", "captured", "received", "model", "late", "simulated", "placed")
_BOX_COLUMNS = ("x", "y", "width", "height")


def export(contents: Contents, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_geojson(folder / "detections.geojson", detection_records(contents))
    _write_csv(
        folder / "detections.csv",
        (*_TILE_COLUMNS, "class", "confidence", "lat", "lon", *_BOX_COLUMNS),
        (record | dict(zip(_BOX_COLUMNS, record["box"], strict=True)) for record in detection_records(contents)),
    )
    _write_csv(
        folder / "tiles.csv",
        (*_TILE_COLUMNS, "status", "reason", "detections", "valid", "cloud", "water", "snow"),
        _tile_records(contents),
    )
    (folder / "pictures").mkdir(exist_ok=True)
    for item, picture in contents.pictures():
        purpose = (
            wire.Picture.Purpose.Name(picture.purpose).lower() if picture.purpose <= wire.Picture.REQUESTED else "other"
        )
        name = f"{item.series:06x}-tile{picture.tile}-{purpose}{item.id}-x{picture.x}-y{picture.y}.webp"
        (folder / "pictures" / name).write_bytes(picture.image)
    write_ground_page(contents, folder / "index.html")


def detection_records(contents: Contents) -> Iterator[Record]:
    for tile in contents.tiles.values():
        if len(tile.brief.finding.detections):
            facts = _facts(tile)
            yield from (facts | record for record in records_of(tile.brief.finding, tile.model.classes))


def _facts(tile: ReceivedTile) -> Record:
    return {
        "series": f"s{tile.item.series:06x}",
        "tile": tile.item.id,
        "file": tile.label.name or None,
        "captured": iso_time(tile.brief.captured_s),
        "received": iso_time(tile.item.received_s),
        "model": f"{tile.model.name}@{tile.model.version}" if tile.model.name else None,
    } | {str(flag.name).lower(): flag in tile.brief.flags for flag in Flag}


def _tile_records(contents: Contents) -> Iterator[Record]:
    for tile in contents.tiles.values():
        finding = tile.brief.finding
        record = _facts(tile) | {"status": outcome_name(finding.outcome), "reason": tile.label.reason}
        if finding.outcome == wire.LOOKED:  # Any other tile has no count: not looked at is not nothing there.
            record["detections"] = len(finding.detections)
        if finding.width:
            record |= {name: getattr(finding.shares, name) for name in ("valid", "cloud", "water", "snow")}
        yield record
    for (series, lost), reason in contents.losses.items():
        yield {"series": f"s{series:06x}", "tile": lost, "status": "brief-lost", "reason": reason}


def _write_csv(path: Path, columns: Sequence[str], records: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_inert(record.get(column)) for column in columns] for record in records)


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
