"""The studies of a model: latency, ablation, bit flips and threshold."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from satbrief.cli.extras import needs_extra
from satbrief.cli.model_options import LABELS, Renames, classes_option, model_option
from satbrief.cli.options import NumberRange
from satbrief.cli.study_output import out_option, show

if TYPE_CHECKING:
    from satbrief.detect.bundle import Bundle
    from satbrief.lab.dataset import Dataset


def _on_labels(tiles: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds `labels`, `classes`, `tiles` and `out`."""
    count = click.option(
        "--tiles", type=click.IntRange(1), default=tiles, show_default=True, help="At most this many, evenly spread."
    )
    return lambda command: click.argument("labels", type=LABELS)(classes_option(count(out_option(command))))


def _bundle(name: str) -> "Bundle":
    from satbrief.detect.bundle import Bundle, find_bundle

    return Bundle.load(find_bundle(name))


def _dataset(labels: Path, classes: Renames, tiles: int) -> "Dataset":
    from satbrief.lab.labels import load_labels

    dataset = load_labels(labels, "val", classes).sample(tiles)
    click.echo(f"Running on {len(dataset.tiles)} tiles.", err=True)
    return dataset


@click.command()
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@model_option
@click.option("--tiles", type=click.IntRange(1), default=200, show_default=True, help="Runs. Few images are repeated.")
@click.option("--deadline-ms", type=NumberRange(1), help="[default: the daemon's]")
@out_option
def latency(images: Path, name: str, tiles: int, deadline_ms: float | None, out: Path) -> None:
    """Time each stage on IMAGES, a file or a folder, with the float and dynamic forms beside static INT8.

    \b
    Example:
      satbrief study latency data/val
    """
    with needs_extra("lab"):
        from satbrief.imagery.formats import images_in
        from satbrief.lab.studies.latency import study_latency
        from satbrief.settings import DetectSettings

    paths = images_in(images)
    spread = paths[:: max(1, len(paths) // tiles)]
    show(study_latency(_bundle(name), spread, tiles, deadline_ms or DetectSettings().deadline_ms), out)


@click.command()
@_on_labels(tiles=200)
@click.option("--model", "names", multiple=True, default=["aerial"], show_default=True, help="Repeat it to compare.")
def ablation(labels: Path, classes: Renames, tiles: int, out: Path, names: tuple[str, ...]) -> None:
    """Score models on LABELS with each band, and both short-wave bands, zeroed.

    \b
    Example:
      satbrief study ablation data/val.json --model rgb-model --model six-band-model
    """
    with needs_extra("lab"):
        from satbrief.detect.batch import load_model
        from satbrief.lab.studies.ablation import study_ablation

    show(study_ablation([load_model(_bundle(name)) for name in names], _dataset(labels, classes, tiles)), out)


@click.command("bit-flips")
@_on_labels(tiles=50)
@model_option
@click.option("--trials", type=click.IntRange(1), default=3, show_default=True, help="Seeds for each case.")
@click.option(
    "--upset-rate", type=NumberRange(1e-15, 1), default=4.04e-7, show_default=True, help="Upsets a bit a day."
)
def bit_flips(labels: Path, classes: Renames, tiles: int, out: Path, name: str, trials: int, upset_rate: float) -> None:
    """Score a model on LABELS with bits flipped in its running tensors, with and without the scrub.

    \b
    Example:
      satbrief study bit-flips data/val.json --tiles 100
    """
    with needs_extra("lab"):
        from satbrief.lab.studies.bit_flips import study_bit_flips

    show(study_bit_flips(_bundle(name), _dataset(labels, classes, tiles), trials, upset_rate), out)


@click.command()
@_on_labels(tiles=200)
@model_option
def threshold(labels: Path, classes: Renames, tiles: int, out: Path, name: str) -> None:
    """Set recall, precision and bytes on LABELS against confidence, beside JPEG and lossless coding.

    \b
    Example:
      satbrief study threshold data/val.json
    """
    with needs_extra("lab"):
        from satbrief.detect.batch import load_model
        from satbrief.lab.studies.threshold import study_threshold

    show(study_threshold(load_model(_bundle(name)), _dataset(labels, classes, tiles)), out)
