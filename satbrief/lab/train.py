"""The training loop."""

import io
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from satbrief.errors import SatbriefError, UsageError
from satbrief.files import write_atomically
from satbrief.lab.checkpoint import load_weights, network_of, save_weights, synthetic_bands_of
from satbrief.lab.crops import CropSampler
from satbrief.lab.dataset import Dataset
from satbrief.lab.loss import detection_loss
from satbrief.lab.muon import muon_step
from satbrief.lab.network import ConvNorm, Network, centred, mixed_precision
from satbrief.lab.pretrained import start_from_imagenet
from satbrief.lab.tiling import tiled

WEIGHTS_FILE = "float.safetensors"
_STATE_FILE = "state.pt"
_SAVE_EVERY_STEPS = 200
_WARM_UP_STEPS = 200
_MUON_SHARE = 0.004
_ADAM_RATE = 2e-3


@dataclass(frozen=True, slots=True)
class Progress:
    step: int
    steps: int
    loss: float
    seconds_left: float


def train(
    dataset: Dataset,
    folder: Path,
    steps: int,
    seed: int,
    start: Path | None,
    report: Callable[[Progress], None],
    *,
    freeze_stem: bool = False,
) -> Path:
    """Train until `steps`, going on from whatever `folder` holds, and return the path of the averaged weights.

    `start` names weights to fine-tune. Without it a new run starts from ImageNet.
    """
    torch.manual_seed(seed)
    folder.mkdir(parents=True, exist_ok=True)
    state = _saved_state(folder / _STATE_FILE)
    if state and (state["seed"], state["classes"]) != (seed, dataset.classes):
        raise UsageError(f"{folder} holds a run with seed {state['seed']} and classes {state['classes']}. "
                         "Pass those to resume it, or choose another --out.")  # fmt: skip

    if state:
        network = network_of(state["network"], len(dataset.classes))
    else:
        network = _for_fine_tuning(start, dataset.classes) if start else Network(len(dataset.classes))
    tiles = tiled(dataset.split()[0], folder / "tiles")
    if not tiles.objects:
        raise SatbriefError("No object is left to train on, once a twentieth is held out. Give more labelled images.")
    sampler = CropSampler(tiles, seed, synthetic_bands_of(network))
    if not (state or start):
        start_from_imagenet(network, (sampler.batch(i, 8, 192, 1).pixels for i in range(min(steps, 400))))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = deepcopy(network)
    stem_learns = state["stem_learns"] if state else not freeze_stem
    network.stem.train(stem_learns).requires_grad_(stem_learns)
    learning = (m.conv for m in network.modules() if isinstance(m, ConvNorm) and m.training)
    dense = [conv.weight for conv in learning if conv.groups == 1]
    rest = [p for p in network.parameters() if not any(p is weight for weight in dense)]
    momenta = nn.ParameterList(nn.Parameter(torch.zeros_like(weight), requires_grad=False) for weight in dense)
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {
        "network": network,
        "average": average,
        "momenta": momenta,
        "adam": adam,
    }
    if state:
        for name, part in parts.items():
            part.load_state_dict(state[name])

    losses: list[float] = []
    began = time.monotonic()
    for step in range(state["step"] + 1 if state else 1, steps + 1):
        done = step / steps
        # Small mosaics teach objects cheaply. Large plain crops then teach harbors and context.
        count, side_px, mosaic_share = (8, 384, 0.5) if done < 0.55 else (6, 480, 0.3 if done < 0.9 else 0.0)
        batch = sampler.batch(step, count, side_px, mosaic_share)
        with mixed_precision():
            outputs = network(centred(batch.pixels))
        loss = detection_loss(outputs, batch)
        network.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 10.0, foreach=True)

        pace = min(step / _WARM_UP_STEPS, 1.01 - done)
        adam.param_groups[0]["lr"] = _ADAM_RATE * pace
        adam.step()
        muon_step(dense, momenta, _MUON_SHARE * pace)
        _blend(average, network, max(1 / 1000, min(1, 10 / step)))

        losses.append(loss.item())
        if step % _SAVE_EVERY_STEPS == 0 or step == steps:
            saved = io.BytesIO()
            run = {"step": step, "seed": seed, "classes": dataset.classes, "stem_learns": stem_learns}
            torch.save(run | {name: part.state_dict() for name, part in parts.items()}, saved)
            save_weights(folder / WEIGHTS_FILE, average, dataset.classes)
            write_atomically(folder / _STATE_FILE, saved.getvalue())
            step_s = (time.monotonic() - began) / len(losses)
            report(Progress(step, steps, sum(losses) / len(losses), step_s * (steps - step)))
            losses, began = [], time.monotonic()
    return folder / WEIGHTS_FILE


def _saved_state(path: Path) -> dict[str, Any] | None:
    try:
        return dict(torch.load(path)) if path.exists() else None
    except Exception as error:  # A damaged file fails in the zip reader, the unpickler or torch.
        raise SatbriefError(
            f"{path} is damaged ({type(error).__name__}). Start a new run with --from {path.with_name(WEIGHTS_FILE)}."
        ) from None


def _for_fine_tuning(path: Path, classes: tuple[str, ...]) -> Network:
    """Load a checkpoint. With other classes, only the class layers start afresh."""
    trained, trained_classes = load_weights(path)
    if trained_classes != classes:
        fresh = Network(len(classes))
        trained.head8.logits, trained.head16.logits = fresh.head8.logits, fresh.head16.logits
    return trained


def _blend(average: nn.Module, latest: nn.Module, share: float) -> None:
    for old, new in zip(average.state_dict().values(), latest.state_dict().values(), strict=True):
        if old.is_floating_point():
            old.lerp_(new, share)
