"""Tests on reflectance that say what a pixel shows, without a model. docs/imagery.md gives each rule's source."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from satbrief.imagery.pixels import Plane, Reflectance

STEP = 2
"""Cover is tested on every second row and column. Sentinel-2's short-wave bands have no more detail than that."""
BANDS = ("B2", "B3", "B4", "B8", "B11")
"""Without all of these, cloud cannot be told from snow or a white roof."""

Mask = NDArray[np.bool_]

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True, slots=True, eq=False)
class Cover:
    """One cell for `STEP` by `STEP` pixels. A cell is at most one of cloud, snow and water."""

    valid: Mask
    cloud: Mask
    snow: Mask
    water: Mask


def cover_of(pixels: Reflectance) -> Cover | None:
    if not pixels.planes.keys() >= set(BANDS):
        return None
    cells = {band: np.ascontiguousarray(plane[::STEP, ::STEP]) for band, plane in pixels.planes.items()}
    valid, snow = pixels.blank[::STEP, ::STEP] == 0, is_snow(cells)
    cloud = is_cloud(cells) & valid & ~snow
    return Cover(valid, cloud, snow, is_water(cells) & valid & ~cloud & ~snow)


def is_snow(cells: Mapping[str, Plane]) -> Mask:
    green, nir, swir = cells["B3"], cells["B8"], cells["B11"]
    return _index_over(green, swir, 0.42) & (nir > 0.11) & (green > 0.1)


def is_water(cells: Mapping[str, Plane]) -> Mask:
    return (cells["B3"] >= cells["B11"]) & (cells["B8"] <= 0.11)


def is_cloud(cells: Mapping[str, Plane]) -> Mask:
    blue, green, red, nir, swir = (cells[band] for band in BANDS)
    mean = (blue + green + red) / 3
    white = np.abs(blue - mean) + np.abs(green - mean) + np.abs(red - mean) < 0.7 * mean
    candidates = white & (blue - 0.5 * red > 0.08) & (nir > 0.75 * swir) & (cells.get("B12", swir) > 0.03)
    candidates &= ~_index_over(nir, red, 0.8) & ~is_snow(cells)
    return np.asarray(cv2.morphologyEx(candidates.view(np.uint8), cv2.MORPH_OPEN, _CROSS)).view(bool)


def is_fire(pixels: Reflectance) -> Mask | None:
    """Return the burning pixels, or None if there are none."""
    if not pixels.planes.keys() >= {"B8", "B11", "B12"}:
        return None
    nir, swir1, swir2 = (pixels.planes[band] for band in ("B8", "B11", "B12"))
    if swir2.max() < 0.15:
        return None
    certain = (swir2 >= 0.15) & (swir2 >= 1.4 * np.maximum(swir1, nir))
    if not certain.any():
        return None
    likely = (swir1 >= 2 * nir) & (swir1 >= 0.5) | (swir1 > pixels.ceilings["B11"]) | (swir2 > pixels.ceilings["B12"])
    groups = np.asarray(cv2.connectedComponents((certain | likely).view(np.uint8))[1], np.int32)
    burning = np.zeros(groups.max() + 1, bool)
    burning[groups[certain]] = True
    return burning[groups]


def _index_over(a: Plane, b: Plane, limit: float) -> Mask:
    """Whether (a - b) / (a + b) is over the limit, without dividing by 0."""
    return a * ((1 - limit) / (1 + limit)) > b
