"""A bundle that is loaded, guarded and ready to run."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from satbrief.detect.bundle import Bundle, BundleError
from satbrief.detect.decode import candidates, survivors
from satbrief.detect.inputs import input_bytes, padded
from satbrief.detect.probe import Network, coarse, probed
from satbrief.detect.runtime import Session
from satbrief.detect.weights import LiveWeights
from satbrief.detect.yolo import yolo_candidates, yolo_survivors
from satbrief.imagery.findings import Detections
from satbrief.imagery.pixels import Pixels
from satbrief.imagery.scene import Region

T = TypeVar("T", Detections, NDArray[Any])

_MEAN_STEPS_OFF = 1.5
"""How far the known answer may be from the manifest's. Processors may round a sum differently."""


class Model:
    """`recover` takes a damaged copy of the packed bundle and returns a whole one."""

    def __init__(self, bundle: Bundle, recover: Callable[[bytes], bytes]) -> None:
        self.manifest = bundle.manifest
        self.digest = bundle.digest
        try:
            self.weights = LiveWeights(bundle, recover)
            self.network: Network = Session(bundle.model, self.weights.tensors, self.manifest.outputs).run
            self._answer = self._probe()
            answer = coarse(self._answer, self.manifest).astype(int)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BundleError(f"Model {self.manifest.name} does not run: {error}") from None
        expected = np.frombuffer(self.manifest.known_answer, np.uint8)
        if expected.shape != answer.shape or np.abs(expected - answer).mean() > _MEAN_STEPS_OFF:
            raise BundleError(f"Model {self.manifest.name} fails its self-test: the probe tile gives a wrong answer.")

    def answers_rightly(self) -> bool:
        """Run the probe tile. This finds damage that no CRC covers, such as in the runtime's own copy of the graph."""
        return np.array_equal(self._probe(), self._answer)

    def detect(self, seen: Pixels, window: Region, core: Region, extent: Region, threshold: float | None) -> Detections:
        """Return the objects in `core`, given what is `seen` in the `window` around it."""
        manifest = self.manifest
        pixels = input_bytes(seen, manifest.bands, manifest.encoding, manifest.synthetic_bands)
        where = threshold or manifest.threshold, window, core, extent
        if manifest.yolo_px:
            rows = self._candidates(lambda: yolo_candidates(self.network, manifest, pixels, *where))
            return yolo_survivors(rows, manifest.nms_iou, extent)
        pixels = padded(pixels, manifest.encoding)
        found = self._candidates(
            lambda: candidates(self.network(pixels), self.weights.tensors, manifest.strides, *where)
        )
        return found[survivors(found, manifest.nms_iou)]

    def _candidates(self, compute: Callable[[], T]) -> T:
        """Decoding reads the output scales, so it runs under the guard too. A damaged scale may overflow."""
        with np.errstate(all="ignore"):
            return self.weights.guarded(compute)

    def _probe(self) -> NDArray[Any]:
        return self.weights.guarded(lambda: probed(self.network, self.manifest))
