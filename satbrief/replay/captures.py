"""Plans what the camera takes: when, where, and which pixels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from satbrief.downlink.areas import AreaMap, read_areas
from satbrief.errors import UsageError
from satbrief.imagery.formats import images_in
from satbrief.imagery.georeference import Floats
from satbrief.orbit.elements import Elements
from satbrief.orbit.track import ground_track, sun_elevation_deg
from satbrief.replay.drawing import DrawnObject, draw_tile
from satbrief.replay.scenario import MAX_CAPTURES, MAX_HOURS, CameraSettings, Scenario

_DAYLIGHT_DEG = 10
_BATCH = 50_000
_MAX_CHANCES = 20_000_000


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    drawn: tuple[DrawnObject, ...] | None = None
    """None for a real image."""


@dataclass(frozen=True, slots=True)
class Shot:
    time_s: float
    lat_deg: float
    lon_deg: float
    heading_deg: float
    source: Source


def plan_shots(scenario: Scenario, elements: Elements, start_s: float, once: Path | None, scratch: Path) -> list[Shot]:
    """`once` is a folder whose images are each taken once. Otherwise the scenario's pool is gone through in turn."""
    camera = scenario.camera
    images = images_in(folder) if (folder := once or camera.imagery) else None
    count = len(images) if images and once else camera.count
    if count is None and scenario.hours is None:
        raise UsageError("The replay would never end. Give the scenario `hours` or `camera.count`, or pass --imagery.")
    chances = _chances(camera, elements, start_s, (scenario.hours or MAX_HOURS) * 3600, count)
    if once and images and len(chances) < len(images):
        raise UsageError(
            f"The scenario takes {len(chances):,} tiles, and {once} has {len(images):,} images. "
            "Lengthen `hours`, or shorten `camera.every_s`."
        )
    if images:
        pool = [Source(path.absolute()) for path in images]
    else:
        pool = [_drawn(scenario.seed, index, scratch) for index in range(min(camera.distinct_drawings, len(chances)))]
    return [
        Shot(time_s, lat, lon, heading, pool[index % len(pool)])
        for index, (time_s, lat, lon, heading) in enumerate(chances.tolist())
    ]


def _chances(camera: CameraSettings, elements: Elements, start_s: float, length_s: float, count: int | None) -> Floats:
    """Return rows of time, latitude, longitude and heading."""
    targets = AreaMap(
        [area.model_copy(update={"weight": 2}) for area in read_areas(camera.targets)] if camera.targets else []
    )
    rows, taken, steps = [np.zeros((0, 4))], 0, int(np.ceil(length_s / camera.every_s))
    for first in range(0, steps, _BATCH):
        if count is not None and taken >= count:
            break
        if taken > MAX_CAPTURES or first > _MAX_CHANCES:
            raise UsageError(
                f"The camera is over the limit of {MAX_CAPTURES:,} tiles or {_MAX_CHANCES:,} tries. "
                "Lengthen `camera.every_s`."
            )
        times_s = start_s + np.arange(first, min(first + _BATCH, steps)) * camera.every_s
        track = ground_track(elements, times_s)
        batch = np.column_stack([times_s, track.lat_deg, track.lon_deg, track.heading_deg])[np.isfinite(track.lat_deg)]
        if camera.daylight_only:
            batch = batch[sun_elevation_deg(batch[:, 1], batch[:, 2], batch[:, 0]) > _DAYLIGHT_DEG]
        if camera.targets and len(batch):
            batch = batch[targets.weights(batch[:, 1], batch[:, 2]) > 1]
        rows.append(batch)
        taken += len(batch)
    return np.vstack(rows)[:count]


def _drawn(seed: int, index: int, scratch: Path) -> Source:
    pixels, objects = draw_tile(np.random.default_rng([seed, index]))
    path = scratch / f"simulated-{index}.jpg"
    cv2.imwrite(str(path), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])
    return Source(path, tuple(objects))
