"""Takes the README's figures, in about three minutes on an idle machine: `python -m bench`.

It needs the data in ../shared/data. The first run also sets up the peer, as `python -m bench.peer_setup` does.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import upsets
from bench.detect import pipelines
from bench.detect_tiles import cut_tiles
from bench.detect_timing import interleaved, processor
from bench.peer_setup import MODELS
from satbrief.cli.output import print_table
from satbrief.detect.batch import load_model
from satbrief.detect.bundle import Bundle, find_bundle
from satbrief.detect.model import Model
from tests.running import satbrief
from tests.shared_data import DATA

_AERIAL = DATA / "aerial"
_ROUNDS = 7
_UPSETS = 10_000
_PEER_BRIEF_BYTES, _PEER_DETECTION_BYTES = 115, 36

Row = tuple[str, str, str]


def speed(model: Model, tiles: list[Path], threads: int) -> Row:
    times = interleaved(pipelines(model, tiles, threads), _ROUNDS)
    ms = {name: timing.wall_s * 1000 / len(tiles) for name, timing in times.items()}
    own, (peer, way) = ms.pop("satbrief"), min((each, name) for name, each in ms.items() if name != "satbrief")
    ours = f"{own:.1f} ms, {peer / own:.2f} times as fast"
    return f"A 640 px tile, threads: {threads}", ours, f"{peer:.1f} ms ({way.removeprefix('peer, ')})"


def accuracy() -> Row:
    score = json.loads(satbrief("model", "evaluate", _AERIAL / "val.json", "--json").stdout)
    return "mAP@0.5, on related but different tiles", f"{score['map50']:.3f}", "0.880, as published"


def briefs(out: Path) -> Row:
    satbrief("replay", "--imagery", _AERIAL / "val", "--out", out)
    summary = json.loads((out / "summary.json").read_text())
    tiles, found = summary["briefs"]["delivered"], summary["detections"]["delivered"]
    peer_bytes = tiles * _PEER_BRIEF_BYTES + found * _PEER_DETECTION_BYTES
    sizes = f"{summary['bytes']['briefs']:,} B", f"{peer_bytes:,} B, by its published sizes"
    return f"Briefs of {tiles} tiles, with {found:,} detections", *sizes


def radiation(folder: Path) -> Row:
    result = upsets.campaign(folder, _UPSETS, seed=0, guard=True)
    wrong = f"{result.wrong + result.not_looked_at} of {result.briefs:,}"
    return f"Wrong briefs under {result.upsets.total():,} upsets", wrong, "Its checksum covers only the file"


def main() -> None:
    if not _AERIAL.is_dir():
        sys.exit(f"{_AERIAL} is not there. docs/measurements.md says what it holds.")
    if not MODELS.is_dir():
        subprocess.run([sys.executable, "-m", "bench.peer_setup"], check=True)
    print(processor(), flush=True)
    bundle = Bundle.load(find_bundle("aerial"))
    model, tiles = load_model(bundle), cut_tiles(_AERIAL / "scenes", 32)
    size = "Model", f"{len(bundle.packed) / 1e6:.2f} MB", "3.69 MB, as published"
    with tempfile.TemporaryDirectory() as scratch:
        rows = [speed(model, tiles, 1), speed(model, tiles, 2), accuracy(), size, briefs(Path(scratch, "replay"))]
        rows.append(radiation(Path(scratch, "upsets")))
    print_table(["", "satbrief", "the peer"], rows)


if __name__ == "__main__":
    main()
