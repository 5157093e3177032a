"""What a brief or a picture is worth, and so its place in the outbox."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from satbrief.downlink.areas import Area, AreaMap
from satbrief.imagery.findings import Finding
from satbrief.imagery.georeference import Floats

DEFAULT_WEIGHTS = {"airplane": 1.2, "ship": 1.0, "storage-tank": 0.5, "harbor": 0.3}
_OTHER_WEIGHT = 1.0
_TILE_VALUE = 0.02
"""Knowing that a tile was empty, or was not looked at, is worth a little too."""
_HEADER_BYTES = 8


class Policy:
    def __init__(self, weights: Mapping[str, float], areas: Sequence[Area], doubling_h: float) -> None:
        self._weights = DEFAULT_WEIGHTS | dict(weights)
        self._areas = AreaMap(areas)
        self._doubling_s = doubling_h * 3600

    def values(self, finding: Finding, classes: Sequence[str]) -> tuple[float, Floats]:
        """Return the value of a tile's brief, and each detection's part in it.

        The n-th object of a class counts 1/n: a marina says more than one boat, but not a hundred times more.
        """
        found = finding.detections
        interest = np.ones(len(found) + 1)
        if self._areas and finding.georeference:
            places = np.vstack([found.centres, (finding.width / 2, finding.height / 2)])
            interest = self._areas.weights(*finding.georeference.locate(*places.T))
        interest *= 1 - (finding.shares.cloud or 0) / 2
        weights = np.array([self._weights.get(name, _OTHER_WEIGHT) for name in classes] + [_OTHER_WEIGHT])
        each = weights[np.minimum(found.labels, len(classes))] * found.confidences * interest[:-1]
        order = np.lexsort((-each, found.labels))
        labels = found.labels[order]
        each[order] /= np.arange(len(found)) - np.searchsorted(labels, labels) + 1
        return float(each.sum() + _TILE_VALUE * interest[-1]), each

    def rank(self, value: float, payload_bytes: int, queued_s: float) -> float:
        """Return the logarithm of value per byte, where value doubles with age, so that nothing starves.

        All items age at one rate, so their order never changes and an index can hold it.
        """
        return math.log2(max(value, 1e-6) / (payload_bytes + _HEADER_BYTES)) - queued_s / self._doubling_s
