"""Infrared bands made up from red, green and blue, as some YOLO pipelines do. They measure nothing."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MIXES = {"B8": (0.25, 0.45, 0.30), "B11": (0.80, 0.30, -0.20), "B12": (0.70, 0.20, -0.10)}
"""Of red, green and blue."""
_COARSE = ("B11", "B12")


def synthetic_planes(
    rgb: NDArray[Any], bands: Sequence[str] = tuple(MIXES), *, clip: bool = True, resample: bool = True
) -> list[NDArray[Any]]:
    """Take rows, columns and colours, as floats from 0 to 1 or as bytes. Bytes are always clipped."""
    height, width = rgb.shape[:2]
    planes = []
    for band in bands:
        plane = np.asarray(cv2.transform(rgb, np.array([MIXES[band]])))
        if clip and plane.dtype.kind == "f":
            plane = plane.clip(0, 1)
        if resample and band in _COARSE:
            halved = cv2.resize(plane, (-(-width // 2), -(-height // 2)), interpolation=cv2.INTER_AREA)
            plane = np.asarray(cv2.resize(halved, (width, height)))
        planes.append(plane)
    return planes
