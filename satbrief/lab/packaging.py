"""Wraps an integer graph as a bundle."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import numpy_helper
from zlib_ng.zlib_ng import crc32

from satbrief.detect.bundle import FORMAT_VERSION, Bundle, Manifest, Tensor, TensorKind
from satbrief.detect.runtime import Session


def bundle_of(graph: onnx.ModelProto, kinds: Mapping[str, TensorKind], **facts: Any) -> Bundle:
    """`facts` are the manifest's fields, but for those that follow from the graph."""
    model, tensors = _laid_out(graph, kinds)
    draft = Manifest(
        format_version=FORMAT_VERSION, known_answer=b"", model_crc32=crc32(model), tensors=tensors, **facts
    )
    answer = Session(model, {}, draft.outputs).probe(len(draft.bands)).tobytes()
    return revised(Bundle(draft, model, b""), known_answer=answer)


def revised(bundle: Bundle, **changes: Any) -> Bundle:
    manifest = bundle.manifest.model_copy(update=changes)
    return Bundle(manifest, bundle.model, manifest.model_dump_json().encode() + b"\n")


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
