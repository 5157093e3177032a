"""Tests that say what a pixel shows, without a model."""

import cv2
import numpy as np
from numpy.typing import NDArray


def no_data_mask(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return 255 where every band is 0. A single band at 0 is only dark water."""
    return np.asarray(cv2.inRange(pixels, np.zeros(pixels.shape[2]), np.zeros(pixels.shape[2])))
