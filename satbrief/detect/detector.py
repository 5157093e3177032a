"""From a file to a finding: read, screen, detect, verify."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from satbrief.detect.model import Model
from satbrief.detect.seams import across_seams, cores
from satbrief.imagery.findings import Detections, Finding, Look, Shares
from satbrief.imagery.georeference import Georeference
from satbrief.imagery.read import open_scene
from satbrief.imagery.scene import Region, Scene
from satbrief.imagery.screening import no_data_mask
from satbrief.imagery.sidecar import Corners
from satbrief.proto import link_pb2 as wire

# Each tile has one thread. OpenCV's own pool would only fight the other tiles for the cores.
cv2.setNumThreads(1)

_PIXEL_SIZE_SLACK = 2.0


def look(
    path: Path,
    models: Sequence[Model],
    threshold: float | None = None,
    corners: Corners | None = None,
    starting: Callable[[int], None] = lambda pixels: None,
    timer: Callable[[], float] = time.perf_counter,
) -> Look:
    """`corners` overrides the file's own georeference. `starting` hears of each step, with its size in pixels."""
    stage_s = dict.fromkeys(("read", "screen", "detect"), 0.0)
    last = timer()

    def finished(stage: str) -> None:
        nonlocal last
        before, last = last, timer()
        stage_s[stage] += last - before

    with open_scene(path) as scene:
        georeference = corners.georeference(scene.width, scene.height) if corners else scene.georeference
        model = _suited(models, scene, georeference)
        parts, valid_px = [Detections()], 0
        for index, core in enumerate(cores(scene.extent)):
            window = core.grown(model.manifest.context_px if model else 0, scene.extent)
            # The first read of a JPEG or PNG decodes all of it.
            starting(window.width * window.height if index else scene.width * scene.height)
            pixels = scene.read(window)
            finished("read")
            blank = no_data_mask(pixels)
            inner = Region(core.x - window.x, core.y - window.y, core.width, core.height)
            blank_px = cv2.countNonZero(blank[inner.slices])
            valid_px += core.width * core.height - blank_px
            finished("screen")
            if model and blank_px < core.width * core.height:
                found = model.detect(pixels, window, core, scene.extent, threshold)
                parts.append(_on_data(found, blank, window) if blank_px else found)
                finished("detect")
    detections = across_seams(parts[1:] or parts, model.manifest.nms_iou) if model else parts[0]
    outcome = wire.NO_DATA if not valid_px else wire.LOOKED if model else wire.NO_MODEL
    shares = Shares(valid_px / (scene.width * scene.height))
    finding = Finding(outcome, scene.width, scene.height, georeference, shares, detections)
    return Look(finding, model.digest if model and valid_px else None, stage_s)


def _suited(models: Sequence[Model], scene: Scene, georeference: Georeference | None) -> Model | None:
    """Return the first model whose bands the scene has, and whose pixel size is near the scene's, if that is known."""
    pixel_m = max(georeference.pixel_sides_m) if georeference else None
    for model in models:
        finest, coarsest = model.manifest.pixel_size_m
        near = pixel_m is None or finest / _PIXEL_SIZE_SLACK <= pixel_m <= coarsest * _PIXEL_SIZE_SLACK
        if near and model.manifest.bands == scene.bands:
            return model
    return None


def _on_data(found: Detections, blank: np.ndarray, window: Region) -> Detections:
    """Drop the boxes that lie mostly on pixels without data."""
    boxes = (found.boxes - (window.x, window.y, 0, 0)).clip(0).tolist()
    return found[np.array([cv2.mean(blank[Region(*box).slices])[0] < 0.75 * 255 for box in boxes], bool)]
