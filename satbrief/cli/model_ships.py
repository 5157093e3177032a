"""`satbrief model train-ships`."""

from pathlib import Path

import click

from satbrief.cli.extras import needs_extra
from satbrief.cli.options import EXISTING_FILE, FOLDER
from satbrief.cli.output import print_table, step_counter


@click.command("train-ships")
@click.argument("labels", type=EXISTING_FILE)
@click.argument("negatives", nargs=-1, type=EXISTING_FILE)
@click.option("--out", type=FOLDER, required=True, help="The bundle's folder.")
@click.option("--steps", type=click.IntRange(1), default=8000, show_default=True, help="For each of four networks.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--version", type=click.IntRange(1), default=1, show_default=True)
def train_ships(labels: Path, negatives: tuple[Path, ...], out: Path, steps: int, seed: int, version: int) -> None:
    """Train, score and quantise a ship model for 10 m pixels.

    LABELS is a COCO file with masks. NEGATIVES are scenes without ships. All need B2, B3, B4, B8 and B11, with tags.

    \b
    Example:
      satbrief model train-ships ships/ports.json clouds/sentinel2.tif --out my-ships
    """
    with needs_extra("lab"):
        from satbrief.lab.ships.build import FOLDS, build_ship_model
        from satbrief.lab.ships.ports import load_ports, load_scene
        from satbrief.lab.ships.score import Matches

    ports, others = load_ports(labels), [load_scene(path) for path in negatives]
    bundle, unseen = build_ship_model(ports, others, steps, seed, str(version), step_counter(steps * (FOLDS + 1)))
    bundle.save(out)
    scores = unseen | {"all": Matches.pooled(list(unseen.values()))}
    rows = [(name, each.ships, f"{each.average_precision:.3f}") for name, each in scores.items()]
    print_table(["port", "ships", "AP when left out"], rows)
    click.echo(f"Wrote {out}: {len(bundle.packed):,} bytes, with threshold {bundle.manifest.threshold}.")
