"""Cuts a large scene into windows, and joins what was found in them.

The network is convolutional, so a cell with enough context around it answers as it would in the whole scene. Each
cell therefore belongs to one window's core, and the rest of the window is only context.
"""

import numpy as np

from satbrief.detect.decode import survivors
from satbrief.imagery.findings import Detections
from satbrief.imagery.scene import Region

CORE_PX = 1024


def cores(extent: Region) -> list[Region]:
    return [
        Region(x, y, CORE_PX, CORE_PX).grown(0, extent)
        for y in range(0, extent.height, CORE_PX)
        for x in range(0, extent.width, CORE_PX)
    ]


def across_seams(parts: list[Detections], iou: float) -> Detections:
    """Join the cores' detections, best first. An object on a seam has cells on both sides, and keeps one box."""
    found = Detections.joined(parts)
    if len(parts) > 1:
        seam_distance = np.abs((found.centres + CORE_PX / 2) % CORE_PX - CORE_PX / 2)
        near = (seam_distance < found.boxes[:, 2:] + 16).any(1)
        found = Detections.joined([found[~near], found[near][survivors(found[near], iou)]])
    return found[np.argsort(-found.confidences, kind="stable")]
