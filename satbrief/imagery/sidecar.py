"""The optional JSON file that gives a tile's capture time and corners."""

import os
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from satbrief.errors import problems_in
from satbrief.imagery.georeference import Georeference, unit_vectors
from satbrief.imagery.scene import UnreadableError

SUFFIX = ".json"
_MAX_BYTES = 64 << 10


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Place(_Strict):
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=360)


class Corners(_Strict):
    top_left: Place
    top_right: Place
    bottom_left: Place
    bottom_right: Place

    @model_validator(mode="after")
    def _enclose_an_area(self) -> Self:
        ring = [self.top_left, self.top_right, self.bottom_right, self.bottom_left]
        points = unit_vectors([place.lat for place in ring], [place.lon for place in ring])
        sides = np.roll(points, -1, 0) - points
        turns = (np.cross(sides, np.roll(sides, -1, 0)) * points).sum(1)
        if not ((turns > 0).all() or (turns < 0).all()):
            raise ValueError("they do not outline a tile. Two may be the same, or swapped")
        return self

    def georeference(self, width: int, height: int) -> Georeference:
        return Georeference.from_corners(width, height, [(place.lat, place.lon) for _, place in self])


class Sidecar(_Strict):
    # A brief holds the time as 32 bits of Unix seconds, in which 0 stands for unknown.
    captured_at: (
        Annotated[AwareDatetime, Field(ge=datetime(1971, 1, 1, tzinfo=UTC), lt=datetime(2106, 1, 1, tzinfo=UTC))] | None
    ) = None
    corners: Corners | None = None
    simulated: bool = False
    """The pixels were drawn, not photographed."""
    placed: bool = False
    """The pixels are real, but were not taken at these corners."""


def sidecar_of(image: Path) -> Path | None:
    """Return `tile.jpg.json` or `tile.json`, whichever exists."""
    return next((path for path in (Path(f"{image}{SUFFIX}"), image.with_suffix(SUFFIX)) if os.path.isfile(path)), None)


def read_sidecar(path: Path | None) -> bytes | None:
    """Return the file's bytes, but no more than it takes to see that they are over the limit."""
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(f"its sidecar cannot be read: {error.strerror}") from None


@lru_cache(64)  # The daemon asks once for the worker, and again for the brief.
def parse_sidecar(content: bytes | None) -> Sidecar:
    if content is None:
        return Sidecar()
    if len(content) > _MAX_BYTES:
        raise UnreadableError(f"its sidecar is over the {_MAX_BYTES >> 10} KB limit")
    try:
        return Sidecar.model_validate_json(content.decode("utf-8-sig"))
    except ValidationError as error:
        raise UnreadableError(f"its sidecar is wrong: {'; '.join(problems_in(error)[:4])}") from None
    except UnicodeDecodeError:
        raise UnreadableError("its sidecar is not UTF-8 text") from None
