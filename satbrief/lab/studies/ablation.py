"""What does each band add? Score a model with each one zeroed."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from matplotlib.figure import Figure

from satbrief.detect.model import Model
from satbrief.lab.dataset import Dataset
from satbrief.lab.evaluate import detections_by, score
from satbrief.lab.studies.result import Row, Study

_GROUPS = (("B11", "B12"), ("B8", "B11", "B12"))


def study_ablation(models: Sequence[Model], dataset: Dataset) -> Study:
    names = [f"{model.manifest.name}@{model.manifest.version}" for model in models]
    names = [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names, 1)]
    bands = dict.fromkeys(band for model in models for band in model.manifest.channels)
    groups = [(), *((band,) for band in bands), *(group for group in _GROUPS if bands.keys() >= set(group))]
    labels = [" + ".join(group) or "none" for group in groups]
    scores = {
        name: [_map50(model, dataset, group) for group in groups] for name, model in zip(names, models, strict=True)
    }
    rows: list[Row] = [{"zeroed": label, **{name: scores[name][i] for name in names}} for i, label in enumerate(labels)]

    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Bands zeroed", ylabel="mAP@0.5", ylim=(0, 1))
    width = 0.8 / len(models)
    for index, name in enumerate(names):
        places = np.arange(len(groups)) - 0.4 + (index + 0.5) * width
        axes.bar(places, np.array(scores[name], float), width, label=name)
    axes.set_xticks(range(len(labels)), [label.replace(" + ", "\n") for label in labels])
    axes.legend(ncols=len(models))

    verdict = [
        f"With every band, {name} scores {(scores[name][0] or 0) - (scores[names[0]][0] or 0):+.3f} against {names[0]}."
        for name in names[1:]
    ]
    verdict.append("A loss from zeroing shows that a network leans on a band, not that the band holds anything new.")
    return Study("ablation", {f"mAP@0.5 on {len(dataset.tiles)} tiles": rows}, figure, " ".join(verdict))


def _map50(model: Model, dataset: Dataset, zeroed: tuple[str, ...]) -> float | None:
    """Return None if the model lacks one of the bands. They are zeroed after any synthetic ones have been made."""
    if not set(zeroed) <= set(model.manifest.channels):
        return None
    kept = np.array([band not in zeroed for band in model.manifest.channels], np.uint8)
    blinded = copy(model)
    blinded.network = lambda pixels: model.network(pixels * kept)
    return score(dataset, detections_by(blinded, dataset), model.manifest.threshold).map50
