"""`satbrief model`."""

import json
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from satbrief.cli.extras import needs_extra
from satbrief.cli.options import EXISTING_FILE, FOLDER, json_option
from satbrief.cli.output import print_table, with_progress
from satbrief.detect.bundle import Bundle, find_bundle

if TYPE_CHECKING:
    from satbrief.lab.evaluate import Score


def _name(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if not 0 < len(value) <= 40 or not all(each.isalnum() or each in "._+-" for each in value):
        raise click.BadParameter("use up to 40 letters, digits and . _ + -")
    return value


@click.group()
def model() -> None:
    """Train, quantise, score and inspect models.

    \b
    Example:
      satbrief model show aerial
    """


@model.command()
@click.argument("labels", type=EXISTING_FILE)
@click.option("--out", type=FOLDER, required=True, help="The run's folder. A run that is there goes on.")
@click.option("--steps", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--from", "start", type=EXISTING_FILE, help="A float checkpoint to fine-tune.")
def train(labels: Path, out: Path, steps: int, seed: int, start: Path | None) -> None:
    """Train on the COCO file LABELS. A twentieth of it is held out.

    \b
    Example:
      satbrief model train data/train.json --out runs/first
    """
    with needs_extra("lab"):
        from satbrief.lab import train as training
        from satbrief.lab.dataset import load_coco

    def report(at: training.Progress) -> None:
        left = timedelta(seconds=round(at.seconds_left))
        click.echo(f"step {at.step:,} of {at.steps:,}  loss {at.loss:.3f}  {left} left", err=True)

    click.echo(training.train(load_coco(labels), out, steps, seed, start, report))


@model.command()
@click.argument("checkpoint", type=EXISTING_FILE)
@click.argument("labels", type=EXISTING_FILE)
@click.option("--out", type=FOLDER, required=True, help="The bundle's folder.")
@click.option("--name", default="aerial", show_default=True, callback=_name)
@click.option("--version", default="1", show_default=True, callback=_name)
@click.option("--pixel-size", type=(float, float), default=(0.1, 2.0), show_default=True, help="Its range, in metres.")
def quantize(
    checkpoint: Path, labels: Path, out: Path, name: str, version: str, pixel_size: tuple[float, float]
) -> None:
    """Make an INT8 bundle from CHECKPOINT, calibrated on LABELS, the file that it was trained on.

    \b
    Example:
      satbrief model quantize runs/first/float.safetensors data/train.json --out my-model
    """
    with needs_extra("lab"):
        from satbrief.lab import quantize as quantizing
        from satbrief.lab.dataset import load_coco

    click.echo("Calibrating, then scoring the held-out slice.", err=True)
    result = quantizing.quantize(checkpoint, load_coco(labels), name, version, pixel_size)
    result.bundle.save(out)
    _print_score(result.held_out)
    click.echo(f"Wrote {out}: {len(result.bundle.packed):,} bytes, from {checkpoint.stat().st_size:,}.")


@model.command()
@click.argument("labels", type=EXISTING_FILE)
@click.option("--model", "name", default="aerial", show_default=True, help="A bundle's folder, or a shipped name.")
@json_option
def evaluate(labels: Path, name: str, as_json: bool) -> None:
    """Score a bundle on the COCO file LABELS.

    \b
    Example:
      satbrief model evaluate data/val.json
    """
    with needs_extra("lab"):
        from satbrief.lab.dataset import load_coco
        from satbrief.lab.evaluate import detections_of, score

    bundle, dataset = Bundle.load(find_bundle(name)), load_coco(labels)
    result = score(
        dataset, with_progress(detections_of(bundle, dataset), len(dataset.tiles)), bundle.manifest.threshold
    )
    if as_json:
        click.echo(json.dumps(asdict(result)))
    else:
        _print_score(result)


@model.command()
@click.argument("name", default="aerial")
@json_option
def show(name: str, as_json: bool) -> None:
    """Check and describe a bundle: a folder, or a shipped NAME.

    \b
    Example:
      satbrief model show aerial
    """
    bundle = Bundle.load(find_bundle(name))
    facts = bundle.manifest.model_dump(include={"name", "version", "classes", "bands", "pixel_size_m", "threshold"})
    facts |= {"digest": bundle.digest, "tensors": len(bundle.manifest.tensors), "bytes": len(bundle.packed)}
    facts["folder"] = str(find_bundle(name))
    if as_json:
        click.echo(json.dumps(facts))
    else:
        rows = [
            (key, ", ".join(map(str, value)) if isinstance(value, tuple) else value) for key, value in facts.items()
        ]
        print_table(None, rows)


def _print_score(score: "Score") -> None:
    rows = [(each.name, each.objects, each.ap50, each.precision, each.recall) for each in score.classes]
    rows.append(("all", sum(each.objects for each in score.classes), score.map50, score.precision, score.recall))
    print_table(
        ["class", "objects", "AP@0.5", f"precision at {score.threshold}", "recall"],
        [(name, objects, *(f"{rate:.3f}" for rate in rates)) for name, objects, *rates in rows],
    )
    click.echo(f"{score.false_alarms_on_empty_tiles} false alarms on {score.empty_tiles} empty tiles.")
