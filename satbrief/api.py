"""The calls for use from Python. Every other module may change between releases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from satbrief.detect.batch import load_models, look_at_files
from satbrief.detect.cores import allowed_cores
from satbrief.errors import SatbriefError, UsageError
from satbrief.ground.archive import open_archive
from satbrief.ground.contents import Contents, iso_time
from satbrief.imagery.findings import Finding, outcome_name
from satbrief.imagery.formats import images_in
from satbrief.imagery.reports import records_of
from satbrief.settings import ANY_SENSOR, chosen_sensor

__all__ = ["Detection", "Detector", "SatbriefError", "Tile", "read_archive"]


@dataclass(frozen=True, slots=True)
class Detection:
    name: str
    """Its class."""
    confidence: float
    box: tuple[int, int, int, int]
    """x, y, width and height, in the file's own pixels."""
    lat: float | None
    lon: float | None
    length_px: float | None = None
    length_m: float | None = None
    axis_deg: float | None = None


@dataclass(frozen=True, slots=True)
class Tile:
    file: str
    status: str
    """Only with "ok" does no detection mean that nothing is there."""
    reason: str
    detections: tuple[Detection, ...]
    id: int | None = None
    captured_at: datetime | None = None


class Detector:
    """Takes what `satbrief detect` takes. Loading is the slow part, so keep it for many files."""

    def __init__(
        self,
        model: str | Path | None = None,
        sensor: str | Path | None = None,
        offset: float | None = None,
        confidence: float | None = None,
    ) -> None:
        if confidence is not None and not 0.01 <= confidence <= 0.99:
            raise UsageError(f"confidence is {confidence}, and must be from 0.01 to 0.99.")
        self._sensor = chosen_sensor(ANY_SENSOR, str(sensor or ""), offset)
        self._models = load_models(model)
        self._confidence = confidence

    def detect(self, *paths: str | Path, threads: int | None = None) -> Iterator[Tile]:
        """Yield a tile for each file, or for each image of a folder, in order."""
        files = [file for path in paths for file in images_in(Path(path))]
        for each in look_at_files(files, self._models, self._confidence, threads or allowed_cores(), self._sensor):
            status = outcome_name(each.finding.outcome)
            yield Tile(str(each.path), status, each.problem, _detections(each.finding, each.classes))


def read_archive(folder: str | Path) -> list[Tile]:
    """Return a tile for each brief in a ground archive, and for each brief that was reported lost."""
    with open_archive(Path(folder), create=False) as archive:
        contents = Contents(archive)
        tiles = []
        for (_, number), each in contents.tiles.items():
            finding, captured_s = each.brief.finding, each.brief.captured_s
            captured_at = datetime.fromtimestamp(captured_s, UTC) if captured_s and iso_time(captured_s) else None
            found = _detections(finding, each.model.classes)
            tiles.append(
                Tile(each.label.name, outcome_name(finding.outcome), each.label.reason, found, number, captured_at)
            )
        return tiles + [Tile("", "brief-lost", reason, (), number) for (_, number), reason in contents.losses.items()]


def _detections(finding: Finding, classes: Sequence[str]) -> tuple[Detection, ...]:
    return tuple(
        Detection(record.pop("class"), box=tuple(record.pop("box")), **record)
        for record in records_of(finding, classes)
    )
