"""A bundle that is loaded, guarded and ready to run."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from satbrief.detect.bundle import Bundle, BundleError
from satbrief.detect.decode import candidates, survivors
from satbrief.detect.inputs import input_bytes, padded
from satbrief.detect.runtime import Session
from satbrief.detect.weights import LiveWeights
from satbrief.imagery.findings import Detections
from satbrief.imagery.pixels import Pixels
from satbrief.imagery.scene import Region

_MEAN_STEPS_OFF = 1.5
"""How far the known answer may be from the manifest's. Processors may round a sum differently."""


class Model:
    """`recover` takes a damaged copy of the packed bundle and returns a whole one."""

    def __init__(self, bundle: Bundle, recover: Callable[[bytes], bytes]) -> None:
        self.manifest = bundle.manifest
        self.digest = bundle.digest
        try:
            self.weights = LiveWeights(bundle, recover)
            self._session = Session(bundle.model, self.weights.tensors, self.manifest.outputs)
            self._answer = self._probe()
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BundleError(f"Model {self.manifest.name} does not run: {error}") from None
        expected = np.frombuffer(self.manifest.known_answer, np.uint8)
        if expected.shape != self._answer.shape or np.abs(expected - self._answer.astype(int)).mean() > _MEAN_STEPS_OFF:
            raise BundleError(f"Model {self.manifest.name} fails its self-test: the probe tile gives a wrong answer.")

    def answers_rightly(self) -> bool:
        """Run the probe tile. This finds damage that no CRC covers, such as in the runtime's own copy of the graph."""
        return np.array_equal(self._probe(), self._answer)

    def detect(self, seen: Pixels, window: Region, core: Region, extent: Region, threshold: float | None) -> Detections:
        """Return the objects in `core`, given what is `seen` in the `window` around it."""
        pixels = padded(input_bytes(seen, self.manifest.bands, self.manifest.encoding), self.manifest.encoding)
        threshold = threshold or self.manifest.threshold

        def compute() -> Detections:
            # Decoding reads the output scales, so it runs under the guard too. A damaged scale may overflow.
            with np.errstate(all="ignore"):
                outputs = self._session.run(pixels)
                return candidates(outputs, self.weights.tensors, self.manifest.strides, threshold, window, core, extent)

        found = self.weights.guarded(compute)
        return found[survivors(found, self.manifest.nms_iou)]

    def _probe(self) -> NDArray[np.uint8]:
        return self.weights.guarded(lambda: self._session.probe(len(self.manifest.bands)))
