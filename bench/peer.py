"""The peer's network, a six-channel YOLOv8n in static INT8, on each runtime."""

import sys
import sysconfig
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bench.detect_timing import interleaved
from bench.peer_setup import ENVIRONMENT, MODELS
from satbrief.detect.runtime import onnxruntime

Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def networks(threads: int, tiles_at_once: int = 1) -> dict[str, Network]:
    """By runtime. Each takes 1 x 6 x 640 x 640 floats, and shares `threads` among `tiles_at_once` callers."""
    if not (MODELS / "yolov8n-6.int8.xml").exists():
        sys.exit("The peer's models are missing. Make them with: python -m bench.peer_setup")
    return {"onnxruntime": _on_onnxruntime(threads // tiles_at_once), "OpenVINO": _on_openvino(threads, tiles_at_once)}


def yardstick() -> tuple[str, Callable[[], object]]:
    """Return the runtime that is faster here, and a call that runs the network alone, once, on one thread."""
    tile = np.random.default_rng(0).random((1, 6, 640, 640), np.float32)
    runs = {name: partial(network, tile) for name, network in networks(1).items()}
    times = interleaved(runs, rounds=5)
    faster = min(times, key=lambda name: times[name].wall_s)
    return faster, runs[faster]


def _on_onnxruntime(threads: int) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads may spin within a run, which is faster, but not on into the next contestant's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(MODELS / "yolov8n-6.int8.onnx", options)
    return lambda tile: session.run(None, {"images": tile})[0]


def _on_openvino(threads: int, streams: int) -> Network:
    # Last on the path, the peer's environment gives only what this one lacks.
    sys.path.append(sysconfig.get_path("platlib", vars={"platbase": ENVIRONMENT}))
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
    model = openvino.Core().compile_model(MODELS / "yolov8n-6.int8.xml", "CPU", settings)
    idle = [model.create_infer_request() for _ in range(streams)]

    def run(tile: NDArray[np.float32]) -> NDArray[np.float32]:
        request = idle.pop()
        try:
            return request.infer(tile, share_inputs=True)[0]
        finally:
            idle.append(request)

    return run
