"""What every image format is read into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from satbrief.errors import SatbriefError
from satbrief.imagery.georeference import Georeference
from satbrief.imagery.pixels import Pixels

MAX_SIDE_PX = 20_000


class UnreadableError(SatbriefError):
    """The file is at fault. Trying it again will not help."""


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def grown(self, margin: int, within: "Region") -> "Region":
        left, top = max(self.x - margin, within.x), max(self.y - margin, within.y)
        right = min(self.x + self.width + margin, within.x + within.width)
        bottom = min(self.y + self.height + margin, within.y + within.height)
        return Region(left, top, right - left, bottom - top)


@dataclass(frozen=True, slots=True)
class Scene:
    """An image whose header has been read. Pixels are read on demand, a region at a time, best from the top down."""

    width: int
    height: int
    bands: tuple[str, ...]
    """Those of the six that it has."""
    georeference: Georeference | None
    read: Callable[[Region], Pixels]
    decodes_whole: bool = False
    """The first read decodes all of it."""

    @property
    def extent(self) -> Region:
        return Region(0, 0, self.width, self.height)


def check_size(width: int, height: int, max_pixels: int = MAX_SIDE_PX**2) -> None:
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX and width * height <= max_pixels):
        raise UnreadableError(
            f"its header claims {width:,} x {height:,} px, and this format is limited to {MAX_SIDE_PX:,} px a side "
            f"and {max_pixels:,} px in all. Cut it into smaller scenes"
        )
