"""Scenes in reflectance, with a mask for each ship."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycocotools.mask

from satbrief.errors import SatbriefError
from satbrief.imagery.georeference import Floats
from satbrief.imagery.pixels import Plane, Reflectance
from satbrief.imagery.read import read_whole
from satbrief.lab.labels.text import text_of

BANDS = ("B4", "B3", "B2", "B8", "B11")


@dataclass(frozen=True, slots=True, eq=False)
class Port:
    name: str
    reflectance: Plane
    """Rows, columns and `BANDS`."""
    ships: tuple[Floats, ...]
    """For each, the x and y of the centres of its pixels."""


def load_ports(labels: Path) -> list[Port]:
    """Read a COCO file whose annotations have masks."""
    try:
        coco = json.loads(text_of(labels))
        ships: dict[int, list[Floats]] = {image["id"]: [] for image in coco["images"]}
        for annotation in coco["annotations"]:
            rows, columns = pycocotools.mask.decode(annotation["segmentation"]).nonzero()
            ships[annotation["image_id"]].append(np.column_stack([columns, rows]) + 0.5)
        files = [(labels.parent / image["file_name"], ships[image["id"]]) for image in coco["images"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise SatbriefError(f"{labels} is not a COCO file with a run-length mask for each ship: {error!r}.") from None
    return [load_scene(path, tuple(ship for ship in each if len(ship))) for path, each in files]


def load_scene(path: Path, ships: tuple[Floats, ...] = ()) -> Port:
    pixels = read_whole(path)
    if not isinstance(pixels, Reflectance) or (missing := set(BANDS) - pixels.planes.keys()):
        lacks = ", ".join(sorted(missing)) if isinstance(pixels, Reflectance) else "infrared"
        raise SatbriefError(f"{path} lacks {lacks}, and no band is ever filled in.")
    return Port(path.stem, np.dstack([pixels.plane(band) for band in BANDS]), ships)


def hull_of(ship: Floats) -> tuple[float, Floats]:
    """Return the length and direction of the bar with the mask's moments. Its extremes would add its ragged edge."""
    spread = ship - ship.mean(0)
    (xx, xy), (_, yy) = spread.T @ spread
    angle = np.arctan2(2 * xy, xx - yy) / 2
    direction = np.array([np.cos(angle), np.sin(angle)])
    return float(np.sqrt(12 * (ship @ direction).var() + 1)), direction


def corners_of(ship: Floats) -> Floats:
    return np.concatenate([ship.min(0) - 0.5, ship.max(0) + 0.5])
