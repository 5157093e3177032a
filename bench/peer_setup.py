"""Makes the peer's own environment and models, in bench/.cache: `python -m bench.peer_setup [--tiles FOLDER]`.

Ultralytics is AGPL, so it is installed there and never beside satbrief. It takes about 6 GB and 3 minutes.
"""

import argparse
import os
import subprocess
import sys
from importlib.metadata import version

from bench.detect_tiles import CACHE, cut_tiles, tiles_argument

ENVIRONMENT = CACHE / "env"
MODELS = CACHE / "models"
_PACKAGES = ["torch==2.14.1", "torchvision==0.29.1", "ultralytics-opencv-headless==8.4.190", "onnxslim"]
_PACKAGES += ["openvino==2026.5.1", "nncf==3.5.0", *(f"{name}=={version(name)}" for name in ("onnx", "onnxruntime"))]
_NO_TELEMETRY = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "ORT_DISABLE_TELEMETRY": "1"}


def in_environment(*arguments: object) -> None:
    settings = _NO_TELEMETRY | {"YOLO_CONFIG_DIR": str(CACHE), "YOLO_VERBOSE": "0"}
    command = [ENVIRONMENT / "bin" / "python", *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ | settings, cwd=CACHE.parents[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tiles_argument(parser)
    tiles = cut_tiles(parser.parse_args().tiles, 32)
    subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    in_environment("-m", "pip", "install", "-q", "--no-compile", *_PACKAGES)
    # Without this package, OpenVINO and NNCF fall back to stubs that send nothing.
    in_environment("-m", "pip", "uninstall", "-qy", "openvino-telemetry")
    in_environment("-m", "bench.peer_export", MODELS, *tiles)
    print(f"The peer's models are in {MODELS}.")


if __name__ == "__main__":
    main()
