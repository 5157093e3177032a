import json

import cv2
import numpy as np
import pytest

from satbrief.replay.drawing import draw_tile

CLASSES = ["ship", "airplane", "storage-tank", "harbor"]


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    """A COCO file of drawn tiles, labelled by the shipped model. It shows that commands work, and measures nothing."""
    from satbrief.detect.batch import load_model, look_at_files
    from satbrief.detect.bundle import Bundle, find_bundle

    folder, rng, paths = tmp_path_factory.mktemp("coco"), np.random.default_rng(5), []
    while len(paths) < 12:
        pixels, objects = draw_tile(rng)
        if len(objects) >= 3:
            x, y = (int(np.clip(each - 96, 0, 448)) for each in (objects[0].x, objects[0].y))
            paths.append(folder / f"{len(paths):02}.png")
            cv2.imwrite(str(paths[-1]), pixels[y : y + 192, x : x + 192, ::-1])
    results = look_at_files(paths, [load_model(Bundle.load(find_bundle("aerial")))], 0.2, 1)
    coco = {
        "images": [{"id": number, "file_name": path.name} for number, path in enumerate(paths)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES)],
        "annotations": [
            {"image_id": number, "category_id": label, "bbox": box}
            for number, found in enumerate(each.finding.detections for each in results)
            for label, box in zip(found.labels.tolist(), found.boxes.tolist(), strict=True)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(coco))
    return folder / "labels.json"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run the command in this process, so that torch is imported once."""
    from click.testing import CliRunner

    from satbrief.cli import satbrief

    def run(*arguments):
        result = CliRunner().invoke(satbrief, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    return run
