"""Makes the pictures that spare link time carries, when the worker has time for them."""

from collections.abc import Callable

from satbrief.daemon.board import Board, log
from satbrief.daemon.jobs import EncodedPicture, MakePictures
from satbrief.daemon.model_store import ModelStore
from satbrief.daemon.ports import WorkerLostError
from satbrief.daemon.supervisor import Supervisor
from satbrief.daemon.tiles import Tile
from satbrief.downlink.briefs import decode_brief
from satbrief.downlink.outbox import Tier
from satbrief.errors import SatbriefError
from satbrief.proto import link_pb2 as wire

_LOW_STOCK = 100
"""With fewer pictures than this queued during a window, making more is worth a lane."""
_PATIENCE_S = 10
_PATIENCE_PER_DETECTION_S = 0.1


class Illustrator:
    def __init__(self, board: Board, supervisor: Supervisor, models: ModelStore, in_window: Callable[[], bool]) -> None:
        self._board = board
        self._supervisor = supervisor
        self._models = models
        self._in_window = in_window

    async def run(self) -> None:
        board = self._board
        while True:
            worker_idle = not board.db.total("queue_tiles") or board.controls.paused or board.safe_mode
            link_hungry = self._in_window() and board.outbox.queued(wire.PICTURE) < _LOW_STOCK
            if (worker_idle or link_hungry) and (tile := board.tiles.best_to_picture()):
                await self._illustrate(tile)
            else:
                await board.health.rest(bell=board.work_bell)

    async def _illustrate(self, tile: Tile) -> None:
        board = self._board
        ranked: list[tuple[EncodedPicture, float]] = []
        try:
            brief = decode_brief(tile.brief or b"")
            finding = brief.finding
            patience_s = self._supervisor.patience_s(finding.width * finding.height)
            patience_s += _PATIENCE_S + _PATIENCE_PER_DETECTION_S * len(finding.detections)
            job = MakePictures(tile.path, tile.id, finding.detections, board.settings.sensor)
            try:
                result = await self._supervisor.run(0, job, patience_s)
            except WorkerLostError:  # Another lane's job may have ended it.
                result = await self._supervisor.run(0, job, patience_s, alone=True)
            policy = board.controls.policy
            whole, each = policy.values(finding, self._models.classes_of(brief.model))
            for picture in result.value:
                value = each[list(picture.shows)].sum() if picture.shows else whole
                ranked.append((picture, policy.rank(value, len(picture.payload), tile.accepted_s)))
        except (SatbriefError, WorkerLostError) as error:
            log.warning("Tile %d gets no pictures: %s", tile.id, error)
        with board.db.transaction():
            board.tiles.pictured(tile)
            board.db.add("pictures_skipped", not ranked and board.tiles.kept(tile.id) is not None)
            for picture, rank in ranked:
                board.outbox.add(wire.PICTURE, Tier.PICTURE, picture.payload, rank=rank)
        board.outbox_bell.ring()
        await board.health.rest(0)
