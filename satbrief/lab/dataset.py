"""Labelled tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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

    @classmethod
    def of(cls, path: Path, boxes: Sequence[tuple[Sequence[float], int, bool]]) -> "LabelledTile":
        """Take each box's corners, label and crowd flag."""
        corners, labels, crowd = zip(*boxes, strict=True) if boxes else ((), (), ())
        return cls(
            path, np.array(corners, np.float32).reshape(-1, 4), np.array(labels, np.int64), np.array(crowd, bool)
        )

    def __getitem__(self, rows: NDArray[np.bool_]) -> "LabelledTile":
        return LabelledTile(self.path, self.corners[rows], self.labels[rows], self.crowd[rows])


@dataclass(frozen=True, slots=True)
class Dataset:
    classes: tuple[str, ...]
    tiles: tuple[LabelledTile, ...]

    @property
    def objects(self) -> int:
        return sum(int((~tile.crowd).sum()) for tile in self.tiles)

    def sample(self, count: int) -> "Dataset":
        """Return at most `count` tiles, evenly spread."""
        count = min(count, len(self.tiles))
        return Dataset(self.classes, tuple(self.tiles[i * len(self.tiles) // count] for i in range(count)))

    def only(self, names: Mapping[str, str]) -> "Dataset":
        """Keep the classes in `names`, each under its new name. Classes that get one name are merged."""
        if unknown := [name for name in names if name not in self.classes]:
            raise SatbriefError(f"The labels have no class {unknown[0]!r}. They have {', '.join(self.classes)}.")
        classes = tuple(dict.fromkeys(names.values()))
        labels = np.array([classes.index(names[name]) if name in names else IGNORED for name in self.classes])
        renamed = (replace(tile, labels=labels[tile.labels]) for tile in self.tiles)
        return Dataset(classes, tuple(tile[tile.labels != IGNORED] for tile in renamed))

    def split(self) -> tuple["Dataset", "Dataset"]:
        """Return the tiles to train on, and a slice for judging checkpoints.

        The slice is taken in runs, because neighbouring files come from one scene.
        """
        count = len(self.tiles)
        wanted = max(int(count * _HELD_OUT_SHARE), count > 1)
        runs = min(wanted, _HELD_OUT_RUNS)
        held = {(2 * i + 1) * count // (2 * runs) + j for i in range(runs) for j in range(wanted // runs)}
        return (
            Dataset(self.classes, tuple(tile for i, tile in enumerate(self.tiles) if i not in held)),
            Dataset(self.classes, tuple(self.tiles[i] for i in sorted(held))),
        )
