"""COCO: one JSON file, whose `file_name`s are relative to it."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from satbrief.errors import SatbriefError, problems_in
from satbrief.lab.dataset import Dataset, LabelledTile
from satbrief.lab.labels.text import text_of

_Side = Annotated[FiniteFloat, Field(ge=0)]


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, _Side, _Side]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path) -> Dataset:
    try:
        coco = _Coco.model_validate_json(text_of(path))
    except ValidationError as error:
        raise SatbriefError(f"{path} is not a COCO detection file: {problems_in(error)[0]}.") from None
    categories = sorted(coco.categories, key=lambda category: category.id)
    label_of = {category.id: label for label, category in enumerate(categories)}
    boxes: dict[str, list[tuple[list[float], int, bool]]] = {str(image.id): [] for image in coco.images}
    if len(boxes) < len(coco.images) or len(label_of) < len(categories):
        raise SatbriefError(f"{path} gives one id to two images, or to two categories.")
    for each in coco.annotations:
        if each.category_id not in label_of:
            raise SatbriefError(f"{path} uses category {each.category_id}, which `categories` does not list.")
        if str(each.image_id) not in boxes:
            raise SatbriefError(f"{path} uses image {each.image_id}, which `images` does not list.")
        x, y, width, height = each.bbox
        boxes[str(each.image_id)].append(([x, y, x + width, y + height], label_of[each.category_id], each.iscrowd))
    images = sorted(coco.images, key=lambda image: image.file_name)
    tiles = (LabelledTile.of(path.parent / each.file_name.replace("\\", "/"), boxes[str(each.id)]) for each in images)
    return Dataset(tuple(category.name.strip() for category in categories), tuple(tiles))
