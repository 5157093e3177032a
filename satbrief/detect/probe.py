"""The self-test: a fixed tile, and the answer that a network gives for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satbrief.detect.bundle import Manifest
from satbrief.detect.runtime import Outputs
from satbrief.imagery.pixels import Bytes

Network = Callable[[Bytes], Outputs]

_PROBE_PX = 96
_YOLO_CELLS = 256


def probed(network: Network, manifest: Manifest) -> NDArray[Any]:
    """Return the outputs, joined, for a tile of blocks and fine grain."""
    width, height = manifest.yolo_px or (_PROBE_PX, _PROBE_PX)
    y, x, band = np.ogrid[:height, :width, : len(manifest.channels)]
    tile = (y // 13 * 89 + x // 21 * 53 + y // 13 * (x // 21) * 31 + band * 17) % 200 + (x * 7 + y * y) % 41
    return np.concatenate([output.ravel() for output in network(tile.astype(np.uint8)).values()])


def coarse(answer: NDArray[Any], manifest: Manifest) -> Bytes:
    """Return an answer as the bytes that a manifest stores. Floats are cut to steps that processors agree on."""
    if not manifest.yolo_px:
        return answer
    cells = answer.reshape(4 + len(manifest.classes), -1)
    cells = cells[:, :: -(-cells.shape[1] // _YOLO_CELLS)]
    steps = np.vstack([cells[:4] / max(manifest.yolo_px), cells[4:].max(0).clip(0) ** 0.5]) * 255
    return np.asarray(np.nan_to_num(steps).clip(0, 255).round(), np.uint8).ravel()
