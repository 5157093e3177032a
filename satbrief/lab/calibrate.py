"""Measures the range that each activation needs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

_SAMPLES_PER_TILE = 20_000
_CLIPPINGS = np.linspace(0.3, 1.0, 36)


def activation_ranges(graph: fx.GraphModule, tiles: Iterable[Tensor]) -> dict[str, tuple[float, float]]:
    """Return for each node the range that loses least, by squared error, when it is cut into 256 steps.

    Minimum to maximum would spend most of the steps on a few outliers.
    """
    samples: dict[str, list[Tensor]] = defaultdict(list)
    extremes: dict[str, list[float]] = defaultdict(lambda: [0.0])
    generator = torch.Generator().manual_seed(0)

    class Recorder(fx.Interpreter):
        def run_node(self, n: fx.Node) -> Any:
            value = super().run_node(n)
            if isinstance(value, Tensor):
                samples[n.name].append(
                    value.take(torch.randint(value.numel(), [_SAMPLES_PER_TILE], generator=generator))
                )
                extremes[n.name] += [value.min().item(), value.max().item()]
            return value

    with torch.no_grad():
        for tile in tiles:
            Recorder(graph).run(tile)
    return {
        name: _best_range(torch.cat(values), min(extremes[name]), max(extremes[name]))
        for name, values in samples.items()
    }


def _best_range(values: Tensor, low: float, high: float) -> tuple[float, float]:
    def error(share: float) -> float:
        clipped = (values - values.clamp(low * share, high * share)).square().mean().item()
        return clipped + ((high - low) * share / 255) ** 2 / 12 * nonzero

    nonzero = (values != 0).float().mean().item()
    share = float(min(_CLIPPINGS, key=error))
    return low * share, max(high * share, 1e-3)
