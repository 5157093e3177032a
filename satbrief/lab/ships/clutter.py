"""Draws what passes for a ship and is none, which ten clear ports hardly show: cloud, foam, ice and glint."""

import cv2
import numpy as np

from satbrief.imagery.georeference import Floats
from satbrief.imagery.pixels import Plane

# Relative reflectance in red, green, blue, near infrared and short-wave infrared. Water and ice absorb the last.
_CLOUD = np.array([1, 1, 1.02, 1.02, 0.8], np.float32)
_FOAM = np.array([1, 1.05, 1.05, 0.8, 0.15], np.float32)
_ICE = np.array([0.98, 1, 1.02, 0.9, 0.08], np.float32)


def open_sea(rng: np.random.Generator, side_px: int) -> Plane:
    colour = np.array([0.01, 0.025, 0.025, 0.004, 0.002]) * np.exp(rng.normal(-0.3, 0.8) + rng.normal(0, 0.3, 5))
    glint = np.exp(rng.uniform(-7, -2.8)) * (1 + rng.uniform(0.05, 0.4) * _noise(rng, side_px, rng.uniform(1, 5), 3))
    grain = rng.standard_normal((side_px, side_px, 5), np.float32) * np.float32(rng.uniform(0.0003, 0.002))
    return np.asarray(colour.astype(np.float32) + glint[..., None] + grain, np.float32)


def add_foam_or_ice(rng: np.random.Generator, crop: Plane) -> None:
    """Only on water."""
    side_px, kind = len(crop), rng.integers(3)
    if kind == 0:
        cover = (_noise(rng, side_px, rng.uniform(1, 2.5), 2) - rng.uniform(1.8, 3)) * rng.uniform(0.05, 0.4)
    elif kind == 1:
        crests = _noise(rng, side_px, rng.uniform(2, 4), 8) + _noise(rng, side_px, 30) * 0.7
        cover = (crests - rng.uniform(1.3, 2.6)).clip(0, 1) * rng.uniform(0.1, 0.7)
    else:
        cover = (_noise(rng, side_px, rng.uniform(4, 25), 2) + 0.3 * _noise(rng, side_px, 3) - rng.uniform(-1.5, 2)) * 4
    _blend(rng, crop, cover * (crop[..., 3] < 0.08), (_ICE if kind == 2 else _FOAM) * rng.uniform(0.3, 0.9))


def add_wake(rng: np.random.Generator, crop: Plane, stern: Floats, astern: Floats) -> None:
    """`astern` is a unit vector. The ports' ships lie still, and a ship at sea must not be measured with its wake."""
    cells = np.stack(np.meshgrid(*[np.arange(len(crop), dtype=np.float32) + 0.5] * 2), -1) - stern
    along, across = cells @ astern, cells @ (astern[1], -astern[0])
    width_px = rng.uniform(0.6, 1.4) + rng.uniform(0, 0.06) * np.abs(along)
    fading = np.exp(-np.abs(along) / rng.uniform(3, 25) - (across / width_px) ** 2 / 2) * (along > -1)
    _blend(rng, crop, fading * np.exp(rng.uniform(-3.5, -0.9)), _FOAM * np.float32(0.5))


def add_cloud(rng: np.random.Generator, crop: Plane) -> Plane:
    """Return how opaque it is."""
    side_px, size_px = len(crop), np.exp(rng.uniform(1.8, 3.6))
    billows = _noise(rng, side_px, size_px, 1.6) + rng.uniform(0.1, 0.4) * _noise(rng, side_px, max(size_px / 4, 2))
    cover = (billows - rng.uniform(0, 2.2)).clip(0) ** 1.5 * np.exp(rng.uniform(-2.5, 0))
    return _blend(rng, crop, cover, _CLOUD * rng.uniform(0.3, 1))


def _blend(rng: np.random.Generator, crop: Plane, cover: Plane | Floats, colour: Plane) -> Plane:
    opacity = cover.clip(0, 1).astype(np.float32)
    tinted = (colour * np.exp(rng.normal(0, [0.03, 0.03, 0.03, 0.06, 0.25]))).astype(np.float32)
    # The bands are taken moments apart, so what moves, or lies high, has coloured fringes.
    shift = rng.integers(-1, 2, 2)
    layers = [np.roll(opacity, tuple(shift * lag), (0, 1)) if lag else opacity for lag in (1, 0, -1, 0, 1)]
    crop += (np.dstack(layers) if rng.random() < 0.4 else opacity[..., None]) * (tinted - crop)
    return opacity


def _noise(rng: np.random.Generator, side_px: int, size_px: float, most_stretch: float = 1) -> Plane:
    """Return smooth noise with a deviation near 1, in bumps of this size that may be drawn out one way."""
    cells = int(1.5 * side_px / size_px) + 4
    matrix = np.asarray(cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1 / size_px), float)
    matrix[0] /= rng.uniform(1, most_stretch)
    matrix[:, 2] = cells / 2 - matrix[:, :2].sum(1) * side_px / 2
    coarse = rng.standard_normal((cells, cells), np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(coarse, matrix, (side_px,) * 2, flags=flags), np.float32)
