"""Real pixels, cut into the 640 px JPEG tiles that the benchmarks run on."""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2

from satbrief.imagery.formats import images_in
from satbrief.imagery.pixels import Bytes
from satbrief.imagery.read import read_whole

SIDE_PX = 640
CACHE = Path(__file__).resolve().parent / ".cache"
_SCENES = CACHE.parents[2] / "shared" / "data" / "aerial" / "scenes"


def tiles_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tiles", type=Path, default=_SCENES, metavar="FOLDER", help=f"real images, each at least {SIDE_PX} px a side"
    )


def cut_tiles(folder: Path, count: int) -> list[Path]:
    if not folder.exists():
        sys.exit(f"{folder} is not there. Pass --tiles with a folder of real images.")
    (CACHE / "tiles").mkdir(parents=True, exist_ok=True)
    paths = []
    for number, tile in enumerate(islice(_tiles_in(folder), count)):
        paths.append(CACHE / "tiles" / f"{number:03}.jpg")
        cv2.imwrite(str(paths[-1]), tile[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
    if not paths:
        sys.exit(f"{folder} has no image that is at least {SIDE_PX} px a side.")
    return paths


def _tiles_in(folder: Path) -> Iterator[Bytes]:
    for path in images_in(folder):
        rgb = read_whole(path).true_colour()
        for y in range(0, rgb.shape[0] - SIDE_PX + 1, SIDE_PX):
            for x in range(0, rgb.shape[1] - SIDE_PX + 1, SIDE_PX):
                yield rgb[y : y + SIDE_PX, x : x + SIDE_PX]
