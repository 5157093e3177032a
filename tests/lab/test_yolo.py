"""These use a tiny network with YOLO's interface. `bench.peer_import` checks real exports against Ultralytics."""

import cv2
import numpy as np
import pytest

from satbrief.detect.batch import load_model
from satbrief.detect.bundle import Bundle
from satbrief.detect.detector import look
from satbrief.errors import SatbriefError, UsageError
from satbrief.imagery.pixels import Photo
from satbrief.lab.yolo.int8 import quantised_yolo
from tests.daemon import rig
from tests.lab.samples import export
from tests.running import running_daemon


def picture(path, width, height, x, y, side):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[y : y + side, x : x + side, 2] = 255
    cv2.imwrite(str(path), pixels)
    return path


@pytest.mark.parametrize(
    ("width", "height", "box"),
    [(128, 128, [40, 16, 8, 8]), (256, 128, [80, 32, 16, 16]), (1280, 1088, [1024, 704, 8, 8])],
)
def test_boxes_are_in_the_files_own_pixels_whatever_its_size(command, tmp_path, width, height, box):
    command("model", "import", export("best.onnx"), "--out", "yolo")
    tile = picture(tmp_path / "tile.png", width, height, *box[:3])
    found = look(tile, [load_model(Bundle.load(tmp_path / "yolo"))]).finding.detections
    assert (found.boxes.tolist(), found.labels.tolist()) == ([box], [0])


def test_the_daemon_runs_an_import_under_the_same_guard(command, tmp_path):
    command("model", "import", export("best.onnx"), "--out", "yolo")
    with running_daemon(tmp_path, rig.settings(detect={"models": ["yolo"]})) as daemon:
        assert daemon.ask("inject", fault="flips", tensor="bias", bit=31, count=2).result == {"flipped_bits": 2}
        rig.put(daemon.inbox, "tile.png", picture(tmp_path / "tile.png", 128, 128, 40, 16, 8).read_bytes())
        rig.finished(daemon, 1)
        assert daemon.status()["upsets"] == {"injected": 2, "repaired": 2}
    assert rig.briefs(daemon.state)["tile.png"][0].finding.detections.boxes.tolist() == [[40, 16, 8, 8]]


def test_six_channels_are_never_guessed(command, tmp_path):
    command("model", "widen", export("best.onnx"), "--out", "six.onnx")
    with pytest.raises(UsageError, match="--synthetic-bands"):
        command("model", "import", "six.onnx", "--out", "yolo")
    command("model", "import", "six.onnx", "--synthetic-bands", "--out", "yolo")
    tile = picture(tmp_path / "tile.png", 128, 128, 40, 16, 8)
    assert look(tile, [load_model(Bundle.load(tmp_path / "yolo"))]).finding.synthetic_bands


def test_an_export_whose_boxes_and_scores_share_a_scale_is_refused(command):
    with pytest.raises(SatbriefError, match="share an INT8 scale"):
        command("model", "import", export("best.onnx", shared_scale=True), "--out", "yolo")


def test_calibration_on_tiles_with_low_scores_does_not_cap_the_scores(command, tmp_path):
    command("model", "import", export("best.onnx"), "--out", "yolo")
    greys = np.linspace(0, 255, 128 * 128 * 3).reshape(128, 128, 3).round().astype(np.uint8)
    in_int8 = quantised_yolo(Bundle.load(tmp_path / "yolo"), [Photo(greys)])
    found = look(picture(tmp_path / "tile.png", 128, 128, 40, 16, 8), [load_model(in_int8)]).finding.detections
    assert found.confidences.tolist() == [pytest.approx(0.95, abs=0.03)]
