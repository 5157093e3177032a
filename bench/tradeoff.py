"""What speed costs in accuracy, when the aerial model sees each tile resized: `python -m bench.tradeoff`.

Scores are on the slice of the training set that training left out. Times are on one thread, beside the peer's best.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2

from bench.detect import pipelines
from bench.detect_tiles import cut_tiles
from bench.detect_timing import interleaved, processor
from satbrief.cli.output import print_table
from satbrief.detect.batch import load_models
from satbrief.detect.model import Model
from satbrief.imagery.findings import Detections
from satbrief.imagery.pixels import Photo
from satbrief.imagery.read import read_whole
from satbrief.imagery.scene import Region
from satbrief.lab.evaluate import LOWEST_CONFIDENCE, score
from satbrief.lab.labels import load_labels
from tests.shared_data import DATA

_SCALES = (0.7, 0.85, 1, 1.1)


def found_in(path: Path, model: Model, scale: float, threshold: float | None) -> Detections:
    rgb = read_whole(path).true_colour()
    rgb = rgb if scale == 1 else cv2.resize(rgb, None, fx=scale, fy=scale)
    extent = Region(0, 0, *rgb.shape[1::-1])
    found = model.detect(Photo(rgb), extent, extent, extent, threshold)
    return replace(found, boxes=found.boxes / scale)


def main() -> None:
    [model], tiles = load_models("aerial"), cut_tiles(DATA / "aerial" / "scenes", 32)
    held_out = load_labels(DATA / "aerial" / "train.json").split()[1]
    peers = {name: run for name, run in pipelines(model, tiles, 1).items() if name != "satbrief"}
    ours = {scale: partial(lambda x: [found_in(path, model, x, None) for path in tiles], scale) for scale in _SCALES}
    times = interleaved(peers | ours, rounds=3)
    peer_s, rows = min(times[name].wall_s for name in peers), []
    for scale in _SCALES:
        result = score(held_out, (found_in(tile.path, model, scale, LOWEST_CONFIDENCE) for tile in held_out.tiles), 0.5)
        rows.append((scale, f"{peer_s / times[scale].wall_s:.2f}", f"{result.map50:.3f}"))
    print(processor())
    print_table(["scale", "times the peer's speed", "mAP@0.5"], rows)


if __name__ == "__main__":
    main()
