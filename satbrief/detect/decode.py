"""The network's integer outputs to boxes."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from satbrief.detect.runtime import Outputs
from satbrief.imagery.findings import Detections
from satbrief.imagery.scene import Region


def candidates(
    outputs: Outputs,
    tensors: Mapping[str, NDArray[Any]],
    strides: tuple[int, ...],
    threshold: float,
    window: Region,
    core: Region,
    extent: Region,
) -> Detections:
    """Return a box, in the scene's pixels, for each cell in the `core` of a `window` that reaches the threshold."""
    levels = []
    for stride, logits, edges in zip(strides, outputs[0::2], outputs[1::2], strict=True):
        left, top = (core.x - window.x) // stride, (core.y - window.y) // stride
        cells = Region(left, top, -(-core.width // stride), -(-core.height // stride)).slices
        logits, edges = logits[cells], edges[cells]
        scale, zero = float(tensors[f"logits{stride}.scale"]), int(tensors[f"logits{stride}.zero"])
        # The threshold is applied to the integers, so only the few cells that pass are ever decoded.
        passing = np.flatnonzero(logits >= math.ceil(math.log(threshold / (1 - threshold)) / scale + zero))
        rows, columns, labels = np.unravel_index(passing, logits.shape)
        confidences = 1 / (1 + np.exp((zero - logits[rows, columns, labels].astype(float)) * scale))
        scale, zero = float(tensors[f"edges{stride}.scale"]), int(tensors[f"edges{stride}.zero"])
        reach = np.expm1((edges[rows, columns].astype(float) - zero) * scale) * stride
        centres = (np.stack([columns, rows], 1) + 0.5) * stride + (core.x, core.y)
        size = np.array([extent.width, extent.height])
        starts = np.rint(centres - reach[:, :2]).clip(0, size - 1).astype(np.int64)
        ends = np.rint(centres + reach[:, 2:]).clip(starts + 1, size).astype(np.int64)
        levels.append(Detections(np.hstack([starts, ends - starts]), labels, confidences))
    return Detections.joined(levels)


def survivors(found: Detections, iou: float) -> NDArray[np.int64]:
    """Return the rows that per-class non-maximum suppression keeps, best first. A ship in a harbor gives both."""
    kept = cv2.dnn.NMSBoxesBatched(found.boxes, found.confidences, found.labels, 0, iou)  # type: ignore[arg-type]
    return np.asarray(kept, np.int64)
