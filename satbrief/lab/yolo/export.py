"""Reads and checks a YOLOv8 or YOLO11 ONNX export."""

import ast
import math
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from pydantic import TypeAdapter

from satbrief.detect.bundle import MAX_BUNDLE_BYTES
from satbrief.errors import SatbriefError

_HOW = "Make one with: yolo export model=best.pt format=onnx"
_COARSEST_SCORE_STEP = 0.05


@dataclass(frozen=True, slots=True)
class Export:
    model: onnx.ModelProto
    channels: int
    input_px: tuple[int, int]
    """Width and height."""
    classes: tuple[str, ...]
    """Empty if the file does not name them."""


def read_export(path: Path) -> Export:
    if path.stat().st_size > MAX_BUNDLE_BYTES:
        raise SatbriefError(f"{path} is over the {MAX_BUNDLE_BYTES >> 20} MB limit for a model.")
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise SatbriefError(f"{path} is not an ONNX file, or is cut short. {_HOW}") from None
    graph, metadata = model.graph, {entry.key: entry.value for entry in model.metadata_props}
    if any(tensor.external_data for tensor in graph.initializer):
        raise SatbriefError(f"{path} keeps its weights in another file. Save it as one file.")
    if metadata.get("task", "detect") != "detect":
        raise SatbriefError(f"{path} is a model for the task {metadata['task']!r}, and only 'detect' can be imported.")
    if metadata.get("end2end") == "True" or any(node.op_type in ("NonMaxSuppression", "TopK") for node in graph.node):
        raise SatbriefError(f"{path} chooses its own boxes. Export it with nms=False, and end2end=False.")
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [each.type.tensor_type for each in graph.input if each.name not in constants]
    if len(inputs) != 1 or len(inputs[0].shape.dim) != 4 or len(graph.output) != 1:
        raise SatbriefError(f"{path} is not a YOLO detector, which takes one image and gives one output. {_HOW}")
    batch, channels, height, width = (side.dim_value for side in inputs[0].shape.dim)
    if inputs[0].elem_type != onnx.TensorProto.FLOAT or batch > 1 or channels not in (3, 6):
        raise SatbriefError(f"{path} must take one float32 image of 3 or 6 channels. Export with batch=1, half=False.")
    try:
        names = TypeAdapter(dict[int, str]).validate_python(ast.literal_eval(metadata.get("names", "{}")))
        if not (height and width):
            height, width = TypeAdapter(tuple[int, int]).validate_json(metadata.get("imgsz", "[640, 640]"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise SatbriefError(f"{path} has damaged metadata: `names` or `imgsz` cannot be read. {_HOW}") from None
    return Export(model, channels, (width, height), tuple(names[label] for label in sorted(names)))


def highest_score(export: Export, source: Path) -> float:
    """Follow the scores back from the output, and return the most that their INT8 ranges let through."""
    graph = export.model.graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    node, logits, highest = makers.get(graph.output[0].name), False, 1.0
    for _ in graph.node:
        if node is None or node.op_type.endswith("Conv"):
            break
        if node.op_type == "DequantizeLinear" and len(node.input) == 3 and constants.keys() >= set(node.input[1:]):
            scale, zero = (numpy_helper.to_array(constants[name]).ravel() for name in node.input[1:])
            top = float(scale[0]) * ((255 if zero.dtype.kind == "u" else 127) - int(zero[0]))
            if not logits and scale[0] > _COARSEST_SCORE_STEP:
                raise SatbriefError(
                    f"{source} fails the self-test: its scores share an INT8 scale with its boxes, in steps of "
                    f"{scale[0]:.2g}, so every score is lost. Import the float export, "
                    "and use `satbrief model quantize`."
                )
            highest = min(highest, 1 / (1 + math.exp(-top)) if logits else top)
        logits |= node.op_type.endswith("Sigmoid")
        node = makers.get(node.input[-1 if node.op_type == "Concat" else 0]) if node.input else None
    return highest
