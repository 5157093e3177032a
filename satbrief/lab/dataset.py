"""Labelled tiles, from a COCO file."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from satbrief.errors import SatbriefError

IGNORED = -1
"""The label of a box that is neither a hit, a miss nor background (COCO's `iscrowd`)."""

_HELD_OUT_RUNS = 8
_HELD_OUT_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class LabelledTile:
    path: Path
    corners: NDArray[np.float32]
    """One row a box: left, top, right, bottom."""
    labels: NDArray[np.int64]
    crowd: NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Dataset:
    classes: tuple[str, ...]
    tiles: tuple[LabelledTile, ...]

    def split(self) -> tuple["Dataset", "Dataset"]:
        """Return the tiles to train on, and a slice for judging checkpoints.

        The slice is taken in runs, because neighbouring files come from one scene.
        """
        count = len(self.tiles)
        run = int(count * _HELD_OUT_SHARE / _HELD_OUT_RUNS)
        held = {(2 * i + 1) * count // (2 * _HELD_OUT_RUNS) + j for i in range(_HELD_OUT_RUNS) for j in range(run)}
        return (
            Dataset(self.classes, tuple(tile for i, tile in enumerate(self.tiles) if i not in held)),
            Dataset(self.classes, tuple(self.tiles[i] for i in sorted(held))),
        )


class _Image(BaseModel):
    id: int
    file_name: str


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def load_coco(path: Path) -> Dataset:
    """Read a COCO detection file whose `file_name`s are relative to it."""
    try:
        coco = _Coco.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise SatbriefError(f"{path} is not a COCO detection file: {place}: {first['msg']}.") from None
    categories = sorted(coco.categories, key=lambda category: category.id)
    label_of = {category.id: label for label, category in enumerate(categories)}
    by_image = defaultdict(list)
    for annotation in coco.annotations:
        if annotation.category_id not in label_of:
            raise SatbriefError(f"{path} uses category {annotation.category_id}, which `categories` does not list.")
        by_image[annotation.image_id].append(annotation)
    tiles = []
    for image in sorted(coco.images, key=lambda image: image.file_name):
        annotations = by_image[image.id]
        corners = np.array([a.bbox for a in annotations], np.float32).reshape(-1, 4)
        corners[:, 2:] += corners[:, :2]
        labels = np.array([label_of[a.category_id] for a in annotations], np.int64)
        crowd = np.array([a.iscrowd for a in annotations], np.bool_)
        tiles.append(LabelledTile(path.parent / image.file_name, corners, labels, crowd))
    if not any(len(tile.labels) for tile in tiles):
        raise SatbriefError(f"{path} has no labelled image.")
    return Dataset(tuple(category.name for category in categories), tuple(tiles))
