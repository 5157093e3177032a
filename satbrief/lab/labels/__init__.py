"""Reads labels in the COCO, YOLO and DOTA formats."""

from collections.abc import Mapping
from pathlib import Path

from satbrief.errors import SatbriefError
from satbrief.lab.dataset import Dataset
from satbrief.lab.labels.coco import read_coco
from satbrief.lab.labels.dota import read_dota
from satbrief.lab.labels.yolo import Split, read_yolo

_MAX_CLASSES = 256


def load_labels(path: Path, split: Split = "train", classes: Mapping[str, str] | None = None) -> Dataset:
    """`split` chooses among a YOLO file's lists. `classes` keeps only those classes, under their new names."""
    if path.is_dir():
        dataset = read_dota(path)
    elif path.suffix.lower() in (".yaml", ".yml"):
        dataset = read_yolo(path, split)
    else:
        dataset = read_coco(path)
    if classes:
        dataset = dataset.only(classes)
    if not dataset.objects:
        raise SatbriefError(f"{path} has no labelled object.")
    if unclear := [name for name in dataset.classes if not (name and name.isprintable())]:
        raise SatbriefError(f"{path} has a class called {unclear[0]!r}. Give it a name that can be printed.")
    if len(set(dataset.classes)) < len(dataset.classes):
        raise SatbriefError(f"{path} gives two classes one name: {', '.join(dataset.classes)}.")
    if len(dataset.classes) > _MAX_CLASSES:
        raise SatbriefError(f"{path} has {len(dataset.classes)} classes. Choose up to {_MAX_CLASSES} with --classes.")
    return dataset
