"""Pixels to the bytes that a network takes, the same in training and in flight."""

from collections.abc import Sequence

import numpy as np

from satbrief.detect.bundle import Encoding
from satbrief.imagery.pixels import Bytes, Pixels, square_roots

_GRID_PX = 32


def input_bytes(pixels: Pixels, bands: Sequence[str], encoding: Encoding) -> Bytes:
    """Return rows, columns and bands."""
    if encoding == "picture":
        return pixels.true_colour()
    return square_roots([pixels.plane(band) for band in bands], white=1)


def padded(pixels: Bytes, encoding: Encoding) -> Bytes:
    """Fill the sides up to multiples of 32, with what the network was taught lies outside an image."""
    below, right = (-side % _GRID_PX for side in pixels.shape[:2])
    if not (below or right):
        return pixels
    return np.pad(pixels, [(0, below), (0, right), (0, 0)], constant_values=128 if encoding == "picture" else 0)
