"""YOLO: a YAML file that names the classes and the images. Each image's labels lie in `labels`, beside `images`."""

from pathlib import Path
from typing import Literal

import numpy as np
import yaml  # type: ignore[import-untyped]
from pydantic import BaseModel, ConfigDict, ValidationError

from satbrief.errors import SatbriefError, problems_in
from satbrief.imagery.formats import images_in
from satbrief.imagery.read import named_errors, open_scene
from satbrief.lab.dataset import Dataset, LabelledTile
from satbrief.lab.labels.text import box_around, lines_of, numbers_in, text_of

Split = Literal["train", "val"]

_SLACK = 0.05
"""How far outside its image a labelling tool may leave a point."""


class _Description(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    path: str = ""
    train: str | list[str] = []
    val: str | list[str] = []
    names: list[str] | dict[int, str]


def read_yolo(path: Path, split: Split) -> Dataset:
    try:
        # Every value is read as text, or a class called `no` would be False.
        description = _Description.model_validate(yaml.load(text_of(path), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise SatbriefError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        raise SatbriefError(f"{path} is not a YOLO dataset file: {problems_in(error)[0]}.") from None
    names = description.names if isinstance(description.names, dict) else dict(enumerate(description.names))
    if sorted(names) != list(range(len(names))):
        raise SatbriefError(f"{path} must number its `names` from 0, with no gap.")
    if not (entries := getattr(description, split)):
        raise SatbriefError(f"{path} has no `{split}` images.")
    root = path.parent / description.path.replace("\\", "/")
    entries = [entries] if isinstance(entries, str) else entries
    images = sorted({image for entry in entries for image in _images_at(root, entry.replace("\\", "/"), path)})
    return Dataset(tuple(names[i] for i in sorted(names)), tuple(_labelled(image, len(names)) for image in images))


def _images_at(root: Path, entry: str, source: Path) -> list[Path]:
    """An entry is a folder, or a list of files. Roboflow's exports start theirs with a `../` too many."""
    place = root / entry if (root / entry).exists() else root / entry.removeprefix("../")
    if not place.exists():
        raise SatbriefError(f"{source} names {place}, which is not there. Its `path` is relative to the file itself.")
    if place.is_dir():
        return images_in(place)
    return [place.parent / line.strip().replace("\\", "/") for line in text_of(place).splitlines() if line.strip()]


def _labelled(image: Path, classes: int) -> LabelledTile:
    before, found, after = str(image.absolute()).rpartition("/images/")
    labels = Path(f"{before}/labels/{after}" if found else after).with_suffix(".txt")
    with named_errors(image), open_scene(image) as scene:
        size = np.tile((scene.width, scene.height), 2)
    boxes = []
    for place, words in lines_of(labels) if labels.is_file() else ():
        label, *points = numbers_in(words, place)
        if len(points) < 4 or len(points) % 2:
            raise SatbriefError(f"{place}: expected a class, then x, y, width and height, or a polygon's points.")
        if not (label.is_integer() and 0 <= label < classes):
            raise SatbriefError(f"{place}: class {words[0]} is not one of the {classes} in `names`.")
        if min(points) < -_SLACK or max(points) > 1 + _SLACK:
            raise SatbriefError(f"{place}: coordinates must be shares of the image's size, from 0 to 1.")
        if len(points) == 4:
            x, y, width, height = points
            points = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        boxes.append(((np.clip(box_around(points), 0, 1) * size).tolist(), int(label), False))
    return LabelledTile.of(image, boxes)
