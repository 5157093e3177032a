"""Turns a float checkpoint into an INT8 bundle."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from satbrief.detect.bundle import Bundle, output_names
from satbrief.errors import SatbriefError
from satbrief.imagery.bands import RGB
from satbrief.imagery.read import read_whole
from satbrief.lab.checkpoint import load_weights
from satbrief.lab.dataset import Dataset
from satbrief.lab.evaluate import Score, detections_of, score
from satbrief.lab.integer_graph import integer_graph
from satbrief.lab.network import STRIDES, centred
from satbrief.lab.packaging import bundle_of, revised

_CALIBRATION_TILES = 128
_CALIBRATION_PX = 512
_NMS_IOU = 0.55
_CONTEXT_PX = 128


@dataclass(frozen=True, slots=True)
class Quantized:
    bundle: Bundle
    held_out: Score
    """On the slice of the training set that training left out."""


def quantize(
    checkpoint: Path, dataset: Dataset, name: str, version: str, pixel_size_m: tuple[float, float]
) -> Quantized:
    """Calibrate on the tiles that were trained on, and pick the threshold with the best F1 on the held-out slice."""
    network, classes = load_weights(checkpoint)
    trained, held_out = dataset.split()
    if not any((~tile.crowd).any() for tile in held_out.tiles):
        raise SatbriefError("The held-out slice of these labels has no object to pick a threshold by. Give more tiles.")
    chosen = trained.tiles[:: max(1, len(trained.tiles) // _CALIBRATION_TILES)]
    draft = bundle_of(
        *integer_graph(network, output_names(STRIDES, hulls=False), (_calibration_input(tile.path) for tile in chosen)),
        name=name,
        version=version,
        classes=classes,
        bands=RGB,
        pixel_size_m=pixel_size_m,
        threshold=0.5,
        nms_iou=_NMS_IOU,
        strides=STRIDES,
        context_px=_CONTEXT_PX,
    )
    found = list(detections_of(draft, held_out))
    threshold = score(held_out, found, 0.5).best_f1_threshold
    return Quantized(revised(draft, threshold=threshold), score(held_out, found, threshold))


def _calibration_input(path: Path) -> torch.Tensor:
    pixels = read_whole(path).true_colour()[:_CALIBRATION_PX, :_CALIBRATION_PX]
    padding = [(0, -side % 32) for side in pixels.shape[:2]] + [(0, 0)]
    return centred(torch.from_numpy(np.pad(pixels, padding, constant_values=128))[None])
