"""A file's numbers, and what its tags say about them, before any sensor is taken into account."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satbrief.imagery.georeference import Georeference
from satbrief.imagery.scene import Region

MAX_BANDS = 64


@dataclass(frozen=True, slots=True)
class Layer:
    name: str = ""
    scale: float = 1.0
    offset: float = 0.0
    """Added after scaling, as GDAL has it."""
    no_data: float | None = None


@dataclass(frozen=True, slots=True)
class Raster:
    width: int
    height: int
    dtype: np.dtype[Any]
    layers: tuple[Layer, ...]
    georeference: Georeference | None
    read: Callable[[tuple[int, ...], Region], Sequence[NDArray[Any]]]
    """Takes layers by index, and gives a plane for each."""
    bits: int | None = None
    """How many of its type's bits a sample has, if the file says that it is fewer than all."""
