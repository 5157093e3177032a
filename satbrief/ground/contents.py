"""The archive's items, decoded and joined up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

from google.protobuf.message import DecodeError

from satbrief.downlink.briefs import Brief, MalformedError, decode_brief
from satbrief.downlink.telemetry import decode_housekeeping
from satbrief.ground.archive import Archive, Item
from satbrief.proto import link_pb2 as wire

T = TypeVar("T")
TileKey = tuple[int, int]
"""Series and tile id."""


@dataclass(frozen=True, slots=True)
class ReceivedTile:
    item: Item
    brief: Brief
    model: wire.Model
    """Blank until the item that describes it has arrived. So is the label."""
    label: wire.Label


class Contents:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.malformed: set[tuple[int, int, int]] = set()
        """Items that are stored but do not decode, among those read so far."""

    @cached_property
    def tiles(self) -> dict[TileKey, ReceivedTile]:
        models = {(item.series, item.id): model for item, model in self._decoded(wire.MODEL, wire.Model.FromString)}
        labels = {(item.series, item.id): label for item, label in self._decoded(wire.LABEL, wire.Label.FromString)}
        no_model, no_label = wire.Model(), wire.Label()
        return {
            (item.series, item.id): ReceivedTile(
                item,
                brief,
                models.get((item.series, brief.model), no_model),
                labels.get((item.series, item.id), no_label),
            )
            for item, brief in self._decoded(wire.BRIEF, decode_brief)
        }

    @cached_property
    def losses(self) -> dict[TileKey, str]:
        """Why each brief that will never come was given up. One whose receipt was lost may have come all the same."""
        return {
            (item.series, tile): loss.reason
            for item, loss in self._decoded(wire.LOSS, wire.Loss.FromString)
            for tile in accumulate(loss.tiles)
            if (item.series, tile) not in self.tiles
        }

    def pictures(self) -> Iterator[tuple[Item, wire.Picture]]:
        return self._decoded(wire.PICTURE, wire.Picture.FromString)

    def alerts(self) -> list[tuple[Item, wire.Alert]]:
        return list(self._decoded(wire.ALERT, wire.Alert.FromString))

    def housekeeping(self) -> tuple[float, dict[str, float]] | None:
        """Return the time and the readings of the newest report."""
        recent = self._decoded(wire.HOUSEKEEPING, decode_housekeeping, self.archive.latest(wire.HOUSEKEEPING, 20))
        return max((report for _, report in recent), key=lambda report: report[0], default=None)

    def _decoded(
        self, kind: int, decode: Callable[[bytes], T], items: Iterable[Item] | None = None
    ) -> Iterator[tuple[Item, T]]:
        for item in self.archive.items(kind) if items is None else items:
            try:
                yield item, decode(item.payload)
            except (DecodeError, MalformedError):
                self.malformed.add((item.series, kind, item.id))


def iso_time(seconds: float | None) -> str | None:
    if seconds is None or not 0 <= seconds < 2**35:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
