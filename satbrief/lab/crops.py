"""Augmented training crops. A batch depends only on the seed and the step, so a run resumes exactly."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from satbrief.detect.inputs import input_bytes
from satbrief.imagery.bands import RGB
from satbrief.imagery.pixels import Photo
from satbrief.imagery.read import read_whole
from satbrief.lab.dataset import IGNORED, Dataset, LabelledTile
from satbrief.lab.tiling import cut_to

_CACHE_BYTES = 3 << 30
_MIN_SIDE_PX = 5
_GREY = (128, 128, 128)

_Labelled = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.int64]]


@dataclass(frozen=True, slots=True)
class Batch:
    pixels: torch.Tensor
    corners: torch.Tensor
    labels: torch.Tensor
    owners: torch.Tensor
    """For each box, the index of its crop."""


class CropSampler:
    def __init__(self, dataset: Dataset, seed: int, synthetic_bands: tuple[str, ...] = ()) -> None:
        self._tiles = dataset.tiles
        self._seed = seed
        self._synthetic_bands = synthetic_bands
        self._cache: dict[Path, NDArray[np.uint8]] = {}
        self._room_bytes = _CACHE_BYTES
        holding = (
            [tile for tile in dataset.tiles if (tile.labels[~tile.crowd] == label).any()]
            for label in range(len(dataset.classes))
        )
        self._by_class = [(label, tiles) for label, tiles in enumerate(holding) if tiles]

    def batch(self, step: int, count: int, side_px: int, mosaic_share: float) -> Batch:
        rng = np.random.default_rng([self._seed, step])
        crops = [
            self._mosaic(rng, side_px) if rng.random() < mosaic_share else self._crop(rng, side_px, side_px)
            for _ in range(count)
        ]
        pixels, corners, labels = zip(*crops, strict=True)
        return Batch(
            torch.from_numpy(
                np.stack([input_bytes(Photo(each), RGB, "picture", self._synthetic_bands) for each in pixels])
            ),
            torch.from_numpy(np.concatenate(corners)),
            torch.from_numpy(np.concatenate(labels)),
            torch.from_numpy(np.repeat(np.arange(count), [len(each) for each in labels])),
        )

    def _pixels(self, path: Path) -> NDArray[np.uint8]:
        """Tiles are drawn at random, so keeping the first that fit does as well as any other rule."""
        if (pixels := self._cache.get(path)) is None:
            pixels = read_whole(path).true_colour()
            if pixels.nbytes <= self._room_bytes:
                self._cache[path] = pixels
                self._room_bytes -= pixels.nbytes
        return pixels

    def _mosaic(self, rng: np.random.Generator, side_px: int) -> _Labelled:
        x, y = (int(cut) for cut in rng.uniform(0.3, 0.7, 2) * side_px)
        pixels = np.empty((side_px, side_px, 3), np.uint8)
        corners, labels = [], []
        for left, right in ((0, x), (x, side_px)):
            for top, bottom in ((0, y), (y, side_px)):
                pixels[top:bottom, left:right], boxes, names = self._crop(rng, right - left, bottom - top)
                corners.append(boxes + np.array([left, top, left, top], np.float32))
                labels.append(names)
        return pixels, np.concatenate(corners), np.concatenate(labels)

    def _subject(self, rng: np.random.Generator) -> tuple[LabelledTile, NDArray[np.float32] | None]:
        """Pick a tile, and mostly an object in it. The class is drawn first, or ships would crowd out the rest."""
        if rng.random() < 0.4:
            return self._tiles[rng.integers(len(self._tiles))], None
        label, tiles = self._by_class[rng.integers(len(self._by_class))]
        tile = tiles[rng.integers(len(tiles))]
        return tile, tile.corners[rng.choice(np.flatnonzero((tile.labels == label) & ~tile.crowd))]

    def _crop(self, rng: np.random.Generator, width: int, height: int) -> _Labelled:
        tile, subject = self._subject(rng)
        source = self._pixels(tile.path)
        extent = np.array(source.shape[1::-1])
        turned = rng.random() < 0.5
        size = np.array([height, width] if turned else [width, height])
        zoom = np.exp(rng.triangular(-0.7, 0, 0.55) + rng.uniform(-0.08, 0.08, 2))
        reach = size / zoom / 2
        centre = rng.random(2) * extent
        if subject is not None:
            centre = (subject[:2] + subject[2:]) / 2 + rng.uniform(-0.7, 0.7, 2) * reach
        centre = np.clip(centre, np.minimum(reach, extent - reach), np.maximum(reach, extent - reach))

        linear = np.diag(zoom * rng.choice([-1, 1], 2))[:: -1 if turned else 1]
        shift = np.array([width, height]) / 2 - linear @ centre
        # OpenCV counts from pixel centres, and boxes from pixel corners.
        matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
        pixels = cv2.warpAffine(source, matrix, (width, height), borderValue=_GREY)

        moved = tile.corners.reshape(-1, 2, 2) @ linear.T + shift
        cut, slivers = cut_to(np.concatenate([moved.min(1), moved.max(1)], 1), width, height)
        sides = cut[:, 2:] - cut[:, :2]
        unsure = tile.crowd | slivers | (sides.min(1) < _MIN_SIDE_PX)
        present = sides.min(1) > 1
        return _recolour(rng, np.asarray(pixels)), cut[present], np.where(unsure, IGNORED, tile.labels)[present]


def _recolour(rng: np.random.Generator, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Vary saturation, white balance, exposure, haze and sharpness, as sensors do."""
    saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.6, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gain = np.exp(rng.uniform(-0.35, 0.3) + rng.uniform(-0.07, 0.07, (3, 1)))
    changed = cv2.transform(pixels, np.column_stack([mix * gain, np.full(3, rng.uniform(-20, 25))]))
    if rng.random() < 0.1:
        changed = cv2.GaussianBlur(changed, (5, 5), rng.uniform(0.5, 1.3))
    return np.asarray(changed, np.uint8)
