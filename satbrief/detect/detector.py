"""From a file to a finding: read, screen, detect, verify."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2

from satbrief.detect.model import Model
from satbrief.detect.parallel import in_order
from satbrief.detect.plausible import plausible
from satbrief.detect.seams import across_seams, cores
from satbrief.imagery.findings import Detections, Finding, Look
from satbrief.imagery.read import open_scene
from satbrief.imagery.scene import Region, Scene
from satbrief.imagery.sensors import nominal_pixel_m
from satbrief.imagery.sidecar import Corners
from satbrief.imagery.survey import Screened, Survey
from satbrief.proto import link_pb2 as wire
from satbrief.settings import ANY_SENSOR, Sensor

# Each tile has one thread. OpenCV's own pool would only fight the other tiles for the cores.
cv2.setNumThreads(1)

_PIXEL_SIZE_SLACK = 2.0
_MAX_WINDOWS = 3
"""One thread reads them all, so more at once would only take memory."""

_Window = tuple[Model, Screened, Region, Region]


def look(
    path: Path,
    models: Sequence[Model],
    threshold: float | None = None,
    corners: Corners | None = None,
    sensor: Sensor = ANY_SENSOR,
    starting: Callable[[int], None] = lambda pixels: None,
    timer: Callable[[], float] = time.perf_counter,
    threads: int = 1,
) -> Look:
    """`corners` overrides the file's own georeference. `starting` hears of each step, with its size in pixels.

    The times of the stages hold only with one thread.
    """
    stage_s = dict.fromkeys(("read", "screen", "detect"), 0.0)
    last = timer()

    def finished(stage: str) -> None:
        nonlocal last
        before, last = last, timer()
        stage_s[stage] += last - before

    def screened_windows() -> Iterator[_Window]:
        for core in cores(scene.extent):
            window = core.grown(model.manifest.context_px if model else 0, scene.extent)
            # The first window of a row decodes the whole row.
            rows = scene.height if scene.decodes_whole and not core.y else window.height
            starting(window.width * window.height if core.x else scene.width * rows)
            pixels = scene.read(window)
            finished("read")
            screened = survey.add(pixels, window, core)
            finished("screen")
            if model and screened.worth_a_look:
                yield model, screened, window, core
                finished("detect")

    def found_in(each: _Window) -> Detections:
        model, screened, window, core = each
        return plausible(model.detect(screened.pixels, window, core, scene.extent, threshold), screened, window)

    survey = Survey()
    with open_scene(path, sensor, threads) as scene:
        georeference = corners.georeference(scene.width, scene.height) if corners else scene.georeference
        pixel_m = max(georeference.pixel_sides_m) if georeference else nominal_pixel_m(sensor, scene)
        model = _suited(models, scene, pixel_m)
        at_once = min(threads, _MAX_WINDOWS)
        parts = list(in_order(found_in, screened_windows(), at_once, ahead=at_once))
    shares, looked = survey.shares, model if parts else None
    outcome = wire.LOOKED if looked else wire.NO_DATA if not shares.valid else wire.OVERCAST if model else wire.NO_MODEL
    detections = across_seams(parts, looked.manifest.nms_iou) if looked else Detections()
    synthetic = bool(looked and looked.manifest.synthetic_bands)
    finding = Finding(outcome, scene.width, scene.height, georeference, shares, detections, survey.fires, synthetic)
    return Look(finding, looked.digest if looked else None, stage_s)


def _suited(models: Sequence[Model], scene: Scene, pixel_m: float | None) -> Model | None:
    """Of the models whose bands the scene has and whose pixel size is near, return the first with the most bands."""

    def suits(model: Model) -> bool:
        finest, coarsest = model.manifest.pixel_size_m
        near = pixel_m is None or finest / _PIXEL_SIZE_SLACK <= pixel_m <= coarsest * _PIXEL_SIZE_SLACK
        return near and set(model.manifest.bands) <= set(scene.bands)

    return max(filter(suits, models), key=lambda model: len(model.manifest.bands), default=None)
