"""Saves Ultralytics' own boxes. `bench.peer_import` runs this in the peer's environment: EXPORT OUT IMAGE..."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from ultralytics import YOLO


def main(export: str, out: str, *images: str) -> None:
    yolo = YOLO(export, task="detect")
    sources = (np.load(image) if image.endswith(".npy") else cv2.imread(image) for image in images)
    results = (yolo.predict(source, max_det=30_000, device="cpu")[0] for source in sources)
    Path(out).write_text(json.dumps([result.boxes.data.tolist() for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])
