import json

import cv2
import numpy as np
import pytest

from tests.imagery.files import write_stack
from tests.shared_data import DATA, needs_data


def result_of(name, tmp_path):
    assert cv2.imread(str(tmp_path / "satbrief-studies" / f"{name}.png")).ndim == 3
    saved = json.loads((tmp_path / "satbrief-studies" / f"{name}.json").read_text())
    return list(saved["tables"].values()), saved["verdict"]


def test_latency_has_each_form(command, labels, tmp_path):
    command("study", "latency", labels.parent, "--tiles", 3)
    assert [row["form"] for row in result_of("latency", tmp_path)[0][1]] == ["static INT8", "float", "dynamic INT8"]


def test_ablation_zeroes_each_band(command, labels, tmp_path):
    command("study", "ablation", labels)
    [rows], _ = result_of("ablation", tmp_path)
    scores = dict(row.values() for row in rows)
    assert scores.keys() == {"none", "B2", "B3", "B4"}
    assert scores.pop("none") > max(scores.values())


def test_flips_wreck_the_model_unless_it_is_scrubbed(command, labels, tmp_path):
    command("study", "bit-flips", labels, "--tiles", 2, "--trials", 1)
    clean, *_, worst = result_of("bit-flips", tmp_path)[0][0]
    assert worst["mAP"] < 0.2 < worst["mAP, scrubbed"] == clean["mAP"]


def test_a_higher_threshold_costs_recall_and_saves_bytes(command, labels, tmp_path):
    command("study", "threshold", labels)
    (briefs, pixels), _ = result_of("threshold", tmp_path)
    assert briefs[0]["recall"] > briefs[-1]["recall"]
    assert briefs[0]["bytes a tile"] > briefs[-1]["bytes a tile"]
    assert pixels[0]["bytes a tile"] < min(row["bytes a tile"] for row in pixels[1:])


@pytest.mark.parametrize(("sources", "independent"), [(6, True), (3, False)])
def test_bands_that_are_mixtures_of_three_are_told_from_independent_ones(command, tmp_path, sources, independent):
    rng = np.random.default_rng(0)
    planes = np.tensordot(
        np.eye(6, sources) + rng.uniform(0, 0.2, (6, sources)), rng.uniform(500, 4000, (sources, 64, 64)), 1
    )
    command("study", "bands", write_stack(tmp_path / "tile.tif", planes.astype(np.uint16)))
    assert ("not independent" not in result_of("bands", tmp_path)[1]) == independent


@needs_data
def test_the_infrared_study_compares_four_sets_of_bands(command, tmp_path, monkeypatch):
    from satbrief.lab.studies import cover, infrared

    monkeypatch.setattr(infrared, "_RESAMPLES", 20)
    monkeypatch.setattr(cover, "_STEPS", 20)
    command("study", "infrared", DATA / "multispectral", "--steps", 2, "--seeds", 1)
    assert [len(rows) for rows in result_of("infrared", tmp_path)[0][:3]] == [4, 4, 4]
