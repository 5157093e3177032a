"""The camera port, as a plan of shots. It hands over links, so real images are never moved or changed."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import anyio
import cv2
import numpy as np

from satbrief.daemon.ports import Arrival
from satbrief.files import size_of
from satbrief.imagery.bands import RGB
from satbrief.imagery.georeference import EARTH_RADIUS_M, degrees_of, east_and_north, unit_vectors
from satbrief.imagery.read import open_scene
from satbrief.imagery.scene import UnreadableError
from satbrief.imagery.sidecar import Corners, Place, Sidecar, parse_sidecar, read_sidecar, sidecar_of
from satbrief.replay.captures import Shot
from satbrief.settings import Sensor

_BATCH = 64


@dataclass(slots=True)
class Capture:
    """The camera's own record, which the invariants hold the daemon to."""

    shot: Shot
    path: Path
    """The pixels as they were handed over."""
    tiles: list[int]
    """The ids that the daemon gave it. One, once it has been accepted."""


class ReplayCamera:
    def __init__(
        self, shots: Sequence[Shot], folder: Path, pixel_m: float, sensor: Sensor, clock: Callable[[], float]
    ) -> None:
        self.folder = folder
        self.captures: list[Capture] = []
        self.dead_bands: list[str] = []
        self.missed = 0
        """Shots that fell in a power cut."""
        self._shots = deque(shots)
        self._pixel_m = pixel_m
        self._sensor = sensor
        self._clock = clock
        self._offered: dict[Path, tuple[Arrival, Capture]] = {}
        self._facts = cache(_facts)
        self._without = cache(self._with_dead_bands)

    @property
    def finished(self) -> bool:
        return not self._shots and not self._offered

    def power_on(self, off_since_s: float) -> None:
        taken = [shot for shot in self._shots if not off_since_s <= shot.time_s < self._clock()]
        self.missed += len(self._shots) - len(taken)
        self._shots = deque(taken)

    async def arrivals(self, within_s: float) -> list[Arrival]:
        due_s = self._shots[0].time_s - self._clock() if self._shots else within_s
        await anyio.sleep(0 if self._offered else min(max(due_s, 0), within_s))
        while self._shots and self._shots[0].time_s <= self._clock() + 1e-4 and len(self._offered) < _BATCH:
            self._take(self._shots.popleft())
        return [arrival for arrival, _ in self._offered.values()]

    def hand_over(self, moves: Sequence[tuple[Path, Path]]) -> None:
        for source, target in moves:
            _, capture = self._offered.pop(source)
            capture.tiles.append(int(target.name.partition("-")[0]))
            target.symlink_to(capture.path)

    def _take(self, shot: Shot) -> None:
        path = self._without(shot.source.path, frozenset(self.dead_bands)) if self.dead_bands else shot.source.path
        size, sidecar, unplaced_px = self._facts(shot.source.path, self._sensor)
        with suppress(UnreadableError):  # A sidecar that is wrong goes to the daemon as it is.
            own = parse_sidecar(sidecar)
            placing = unplaced_px if own.corners is None else None
            drawn = shot.source.drawn is not None
            sidecar = (
                Sidecar(
                    captured_at=datetime.fromtimestamp(shot.time_s, UTC),
                    corners=corners_under(shot, *placing, self._pixel_m) if placing else own.corners,
                    simulated=drawn or own.simulated,
                    placed=(bool(placing) and not drawn) or own.placed,
                )
                .model_dump_json()
                .encode()
            )
        capture = Capture(shot, path, [])
        self.captures.append(capture)
        # Only the name matters to the daemon. The folder keeps two shots of one image apart.
        offered = self.folder / str(len(self.captures)) / shot.source.path.name
        self._offered[offered] = Arrival(offered, size, sidecar), capture

    def _with_dead_bands(self, path: Path, bands: frozenset[str]) -> Path:
        try:
            with open_scene(path, self._sensor) as scene:
                pixels = scene.read(scene.extent).true_colour() * np.array(
                    [band not in bands for band in RGB], np.uint8
                )
        except UnreadableError:
            return path
        copy = self.folder / f"dead-{self._without.cache_info().misses}.png"
        cv2.imwrite(str(copy), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        return copy


def _facts(path: Path, sensor: Sensor) -> tuple[int, bytes | None, tuple[int, int] | None]:
    """Return an image's size on disk, its sidecar, and its size in pixels if it has no georeference of its own."""
    sidecar, unplaced_px = None, None
    with suppress(UnreadableError):
        sidecar = read_sidecar(sidecar_of(path))
        with open_scene(path, sensor) as scene:
            unplaced_px = None if scene.georeference else (scene.width, scene.height)
    return size_of(path), sidecar, unplaced_px


def corners_under(shot: Shot, width: int, height: int, pixel_m: float) -> Corners:
    """Centre a tile under the satellite, with its top edge ahead."""
    sine, cosine = np.sin(np.radians(shot.heading_deg)), np.cos(np.radians(shot.heading_deg))
    right_and_ahead = np.array([[cosine, -sine], [sine, cosine]]) @ east_and_north(shot.lat_deg, shot.lon_deg)
    offsets = np.array([[-1, 1], [1, 1], [-1, -1], [1, -1]]) * (width, height) * (pixel_m / 2 / EARTH_RADIUS_M)
    lat, lon = degrees_of(unit_vectors(shot.lat_deg, shot.lon_deg) + offsets @ right_and_ahead)
    places = (Place(lat=a, lon=b) for a, b in zip(lat.tolist(), lon.tolist(), strict=True))
    return Corners.model_construct(None, **dict(zip(Corners.model_fields, places, strict=True)))
