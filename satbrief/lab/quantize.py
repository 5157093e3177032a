"""Turns a float checkpoint into an INT8 bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from zlib_ng.zlib_ng import crc32

from satbrief.detect.bundle import Bundle, Manifest, Tensor, TensorKind, output_names
from satbrief.detect.runtime import Session
from satbrief.errors import SatbriefError
from satbrief.imagery.bands import RGB
from satbrief.imagery.read import read_whole
from satbrief.lab.checkpoint import load_weights
from satbrief.lab.dataset import Dataset
from satbrief.lab.evaluate import Score, detections_of, score
from satbrief.lab.integer_graph import integer_graph
from satbrief.lab.network import STRIDES, centred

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
    graph, kinds = integer_graph(network, (_calibration_input(tile.path) for tile in chosen))
    model, tensors = _laid_out(graph, kinds)

    def bundle_at(threshold: float) -> Bundle:
        manifest = Manifest(
            format_version=1,
            name=name,
            version=version,
            classes=classes,
            bands=RGB,
            pixel_size_m=pixel_size_m,
            threshold=threshold,
            nms_iou=_NMS_IOU,
            strides=STRIDES,
            context_px=_CONTEXT_PX,
            known_answer=Session(model, {}, output_names(STRIDES, hulls=False)).probe(len(RGB)).tobytes(),
            model_crc32=crc32(model),
            tensors=tensors,
        )
        return Bundle(manifest, model, manifest.model_dump_json().encode() + b"\n")

    found = list(detections_of(bundle_at(0.5), held_out))
    threshold = score(held_out, found, 0.5).best_f1_threshold
    return Quantized(bundle_at(threshold), score(held_out, found, threshold))


def _calibration_input(path: Path) -> torch.Tensor:
    pixels = read_whole(path).true_colour()[:_CALIBRATION_PX, :_CALIBRATION_PX]
    padding = [(0, -side % 32) for side in pixels.shape[:2]] + [(0, 0)]
    return centred(torch.from_numpy(np.pad(pixels, padding, constant_values=128))[None])


def _laid_out(graph: onnx.ModelProto, kinds: Mapping[str, TensorKind]) -> tuple[bytes, tuple[Tensor, ...]]:
    """Serialise the model so that each tensor can be used where it lies, and say where that is."""

    def offset_of(tensor: onnx.TensorProto, model: bytes) -> int:
        named = onnx.TensorProto(name=tensor.name, raw_data=tensor.raw_data).SerializeToString()
        return model.index(named) + len(named) - len(tensor.raw_data)

    initializers = list(graph.graph.initializer)
    entries: list[onnx.NodeProto | onnx.TensorProto] = [graph.graph.node[-1], *initializers]
    for before, tensor in zip(entries, initializers, strict=False):
        # Floats must start on a multiple of 4. Spaces in the comment of the entry before move them there.
        while offset_of(tensor, graph.SerializeToString()) % numpy_helper.to_array(tensor).itemsize:
            before.doc_string += " "
    model = graph.SerializeToString()
    return model, tuple(
        Tensor.model_validate(
            {
                "name": tensor.name,
                "kind": kinds[tensor.name],
                "dtype": numpy_helper.to_array(tensor).dtype.name,
                "shape": tuple(tensor.dims),
                "offset": offset_of(tensor, model),
                "crc32": crc32(tensor.raw_data),
            }
        )
        for tensor in initializers
    )
