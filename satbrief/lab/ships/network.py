"""The ship network, and its loss. A 50 m ship is five pixels long, so it answers at stride 4."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from satbrief.imagery.georeference import Floats
from satbrief.lab.network import ConvNorm
from satbrief.lab.ships.ports import corners_of, hull_of

STRIDE = 4
CONTEXT_PX = 32


class ShipNetwork(nn.Module):
    """Gives logits and edges as the aerial network does, and each hull's length and axis."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.stage4 = nn.Sequential(ConvNorm(bands, 16, 3, 2), ConvNorm(16, 32, 3, 2))
        self.stage8 = nn.Sequential(ConvNorm(32, 64, 3, 2), ConvNorm(64, 64, 3), ConvNorm(64, 64, 3))
        self.narrow8 = ConvNorm(64, 32)
        self.hidden = nn.Sequential(ConvNorm(32, 32, 3), ConvNorm(32, 32, 3))
        self.logits, self.edges, self.hulls = (nn.Conv2d(32, outputs, 1) for outputs in (1, 4, 3))
        for layer, start in ((self.logits, [-4.5]), (self.edges, [1.0] * 4), (self.hulls, [2.7, 0, 0])):
            nn.init.normal_(layer.weight, std=0.02)
            layer.bias = nn.Parameter(torch.tensor(start))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.stage4(x)
        hidden = self.hidden(at4 + interpolate(self.narrow8(self.stage8(at4)), scale_factor=2.0))
        return self.logits(hidden), self.edges(hidden), self.hulls(hidden)


def targets_for(ships: Sequence[Floats], side_px: int) -> Floats:
    """Return, for each cell, how near it is to the middle of a hull, then that ship's four edges and hull code."""
    cells = (np.stack(np.meshgrid(*[np.arange(side_px // STRIDE)] * 2), -1) + 0.5) * STRIDE
    targets = np.zeros((*cells.shape[:2], 8))
    for ship in ships:
        middle = ship.mean(0)
        if np.abs(middle - side_px / 2).max() > side_px / 2 + STRIDE:
            continue
        length_px, (cosine, sine) = hull_of(ship)
        axes = np.array([[cosine, -sine], [sine, cosine]])
        heat = np.exp(-(((cells - middle) @ axes / (max(length_px / 6, 2), 2)) ** 2).sum(-1) / 2)
        heat = np.minimum(1, heat / max(heat.max(), 0.4) * 1.15)
        mine, corners = heat > np.maximum(targets[..., 0], 0.02), corners_of(ship)
        reach = np.hstack([cells[mine] - corners[:2], corners[2:] - cells[mine]])
        targets[mine, 0], targets[mine, 1:5] = heat[mine], np.log1p((reach / STRIDE).clip(-0.6))
        targets[mine, 5:] = np.log(length_px), cosine**2 - sine**2, 2 * sine * cosine
    return targets


def ship_loss(outputs: Sequence[Tensor], targets: Tensor) -> Tensor:
    answers = torch.cat([output.float() for output in outputs], 1).permute(0, 2, 3, 1)
    logits, heat = answers[..., 0], targets[..., 0]
    # Cells that are nearly right count for less, or open water would outvote the ships.
    finding = binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).abs()
    measuring = (answers[..., 1:] - targets[..., 1:]).abs().mean(-1) * heat
    return (finding.sum() + measuring.sum()) / heat.sum().clamp(min=len(heat))
