"""Moves tiles forward: from the camera to the queue, through the worker, and to their briefs."""

import anyio

from satbrief.daemon.board import Board, log
from satbrief.daemon.briefing import Briefing, Verdict
from satbrief.daemon.health import Bell
from satbrief.daemon.jobs import LookAt
from satbrief.daemon.metrics import Timings
from satbrief.daemon.ports import WorkerLostError
from satbrief.daemon.scrubber import Scrubber
from satbrief.daemon.supervisor import NoWorkerError, Supervisor
from satbrief.daemon.tiles import Tile
from satbrief.detect.bundle import BundleError
from satbrief.detect.golden import UnrepairableError
from satbrief.errors import SatbriefError
from satbrief.imagery.findings import Finding
from satbrief.imagery.scene import UnreadableError
from satbrief.imagery.sidecar import parse_sidecar
from satbrief.proto import link_pb2 as wire
from satbrief.text import printable

_CAMERA_WAIT_S = 600
_GATHER_S = 0.05
"""Verdicts that come within this time share one commit."""
_GATHER_IN_BACKLOG_S = 0.15
_MAX_UNCOMMITTED = 128
_BACKLOG_A_LANE = 2
_TIDY_AGAIN_S = 2
_NOT_THE_TILE = (UnrepairableError, BundleError, NoWorkerError)


class Pipeline:
    def __init__(
        self, board: Board, supervisor: Supervisor, scrubber: Scrubber, briefing: Briefing, timings: Timings
    ) -> None:
        self._board = board
        self._supervisor = supervisor
        self._scrubber = scrubber
        self._briefing = briefing
        self._timings = timings
        self._claimed: set[int] = set()
        self._verdicts: list[Verdict] = []
        self._verdict_bell = Bell()

    async def take_in(self) -> None:
        board = self._board
        while True:
            board.watch_disk()
            board.catch_up()
            board.tiles.before_arrivals()
            self._shed()
            if board.db.total("queue_tiles"):
                board.work_bell.ring()
            board.health.expect(_CAMERA_WAIT_S)
            arrivals = await board.ports.camera.arrivals(_CAMERA_WAIT_S)
            board.health.expect(0)
            for stray in (each for each in arrivals if not each.is_tile):
                board.tiles.set_aside(stray)
                board.alert("inbox", f"{stray.path.name!r} in the inbox was not used: {stray.problem}.", every_s=60)
            if tiles := [each for each in arrivals if each.is_tile]:
                board.tiles.accept(tiles, board.time.age_s())

    async def look(self, lane: int, place: int) -> None:
        """Any place but a lane's first is used only in a backlog. Otherwise a tile might wait while a lane is free."""
        board = self._board
        spare_tiles = place * _BACKLOG_A_LANE * board.ports.threads
        while True:
            halted = board.controls.paused or board.safe_mode or len(self._verdicts) >= _MAX_UNCOMMITTED
            unclaimed = board.db.total("queue_tiles") - len(self._claimed)
            if halted or unclaimed <= spare_tiles or not (tile := board.tiles.oldest(but=self._claimed)):
                await board.health.rest(bell=board.work_bell)
                continue
            self._claimed.add(tile.id)
            try:
                verdict = await self._judge(lane, place, tile)
            except BaseException as error:  # The tile keeps its place.
                self._claimed.remove(tile.id)
                if not isinstance(error, _NOT_THE_TILE):
                    raise
                self._scrubber.model_failed(error)
                await board.health.rest(_GATHER_S)
            else:
                self._verdicts.append(verdict)
                self._verdict_bell.ring()

    async def commit(self) -> None:
        board = self._board
        while True:
            # The quarantine needs room that a full disk may not have, and briefs must not wait for that.
            tidied = False
            with board.unless_disk_full():
                board.tiles.tidy()
                tidied = True
            if not self._verdicts:
                await board.health.rest(_CAMERA_WAIT_S if tidied else _TIDY_AGAIN_S, self._verdict_bell)
            if not self._verdicts:
                continue
            await board.health.rest(
                _GATHER_IN_BACKLOG_S if board.db.total("queue_tiles") > _MAX_UNCOMMITTED else _GATHER_S
            )
            self._briefing.commit(self._verdicts)
            committed, self._verdicts = self._verdicts, []
            self._claimed -= {verdict.tile.id for verdict in committed}
            board.work_bell.ring()
            for verdict in (each for each in committed if each.reason):
                tile = verdict.tile
                log.warning("Tile %d, %r, is quarantined: %s.", tile.id, tile.name, printable(verdict.reason))

    def _shed(self) -> None:
        """Over the quota, the oldest waiting tiles go: the newest pictures are the ones still worth acting on."""
        board, shed = self._board, 0
        if not board.tiles.over_quota:
            return
        with board.db.transaction():
            while board.tiles.over_quota and (tile := board.tiles.next_to_shed(but=self._claimed)):
                self._briefing.commit([Verdict(tile, Finding(wire.SHED))])
                shed += 1
        if shed:
            board.tiles.tidy()
            board.alert(
                "shed", "The capture queue is full. Its oldest tiles are being shed, each with a brief that says so."
            )

    async def _judge(self, lane: int, place: int, tile: Tile) -> Verdict:
        controls, supervisor, began_s = self._board.controls, self._supervisor, anyio.current_time()
        try:
            if tile.problem:
                raise UnreadableError(tile.problem)
            corners = parse_sidecar(tile.sidecar).corners if tile.sidecar is not None else None
            job = LookAt(tile.path, controls.models, controls.threshold, corners, self._board.settings.sensor)
            try:
                result = await supervisor.run(lane, job, supervisor.patience_s(), place=place)
                # A busy daemon sees late that a job's turn has come, so the worker's own timing is the floor.
                took_s = max(result.took_s, sum(result.value.stage_s.values()))
            except WorkerLostError:
                result = await supervisor.run(lane, job, supervisor.patience_s(), alone=True)
                took_s = anyio.current_time() - began_s
        except WorkerLostError as error:
            return Verdict(tile, Finding(wire.FAILED), reason=f"two workers were lost on it. Of the second: {error}")
        except _NOT_THE_TILE:
            raise
        except SatbriefError as error:
            return Verdict(tile, Finding(wire.UNREADABLE), reason=str(error))
        finding = result.value.finding
        self._timings.observe_tile(took_s, result.value.stage_s)
        late = took_s > supervisor.deadline_s(finding.width * finding.height)
        return Verdict(tile, finding, result.value.digest, late)
