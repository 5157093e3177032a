"""Cuts large labelled images into tiles, so that training never holds a whole scene in memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from satbrief.files import write_atomically
from satbrief.imagery.read import named_errors, open_scene
from satbrief.imagery.scene import Region
from satbrief.lab.dataset import Dataset, LabelledTile

_MIN_VISIBLE = 0.35
_LARGEST_PX = 1024
_TILE_PX = 768
_OVERLAP_PX = 128
_EMPTY_KEPT_ONE_IN = 10


def tiled(dataset: Dataset, folder: Path) -> Dataset:
    """Small images stay as they are. The tiles of large ones are written to `folder`, unless they are there."""
    return Dataset(dataset.classes, tuple(tile for image in dataset.tiles for tile in _tiles_of(image, folder)))


def _tiles_of(image: LabelledTile, folder: Path) -> Iterator[LabelledTile]:
    with named_errors(image.path), open_scene(image.path) as scene:
        if max(scene.width, scene.height) <= _LARGEST_PX:
            yield image
            return
        folder.mkdir(parents=True, exist_ok=True)
        source = hashlib.sha256(f"{image.path.resolve()} {image.path.stat().st_mtime_ns}".encode()).hexdigest()[:12]
        for index, (y, x) in enumerate(product(_starts(scene.height), _starts(scene.width))):
            region = Region(x, y, _TILE_PX, _TILE_PX).grown(0, scene.extent)
            tile = replace(_within(image, region), path=folder / f"{source}-{y}-{x}.jpg")
            if len(tile.labels) or index % _EMPTY_KEPT_ONE_IN == 0:
                if not tile.path.exists():
                    bgr = scene.read(region).true_colour()[..., ::-1]
                    write_atomically(tile.path, cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 97])[1].tobytes())
                yield tile


def _starts(side_px: int) -> list[int]:
    last = max(side_px - _TILE_PX, 0)
    return [*range(0, last, _TILE_PX - _OVERLAP_PX), last]


def _within(image: LabelledTile, region: Region) -> LabelledTile:
    cut, slivers = cut_to(image.corners - np.tile(region[:2], 2), region.width, region.height)
    return replace(image, corners=cut, crowd=image.crowd | slivers)[(cut[:, 2] > cut[:, 0]) & (cut[:, 3] > cut[:, 1])]


def cut_to(corners: NDArray[Any], width: int, height: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return boxes as a frame shows them, and which show too little of their object to be an example."""
    cut = corners.clip(0, [width, height] * 2).astype(np.float32)
    shown, whole = ((each[:, 2:] - each[:, :2]).prod(1) for each in (cut, corners))
    return cut, shown < _MIN_VISIBLE * whole
