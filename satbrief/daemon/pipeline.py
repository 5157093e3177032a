"""Moves tiles forward: from the camera to the queue, through the worker, and to their briefs."""

from satbrief.daemon.board import Board, log
from satbrief.daemon.briefing import Briefing, Verdict
from satbrief.daemon.health import Bell
from satbrief.daemon.jobs import LookAt
from satbrief.daemon.metrics import Timings
from satbrief.daemon.ports import WorkerLostError
from satbrief.daemon.scrubber import Scrubber
from satbrief.daemon.supervisor import Supervisor
from satbrief.daemon.tiles import Tile
from satbrief.errors import SatbriefError
from satbrief.imagery.findings import Finding
from satbrief.imagery.scene import UnreadableError
from satbrief.imagery.sidecar import parse_sidecar
from satbrief.proto import link_pb2 as wire

_CAMERA_WAIT_S = 600
_GATHER_S = 0.05
"""Verdicts that come within this time share one commit."""
_MAX_UNCOMMITTED = 64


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

    async def look(self, lane: int) -> None:
        board = self._board
        while True:
            halted = board.controls.paused or board.safe_mode or len(self._verdicts) >= _MAX_UNCOMMITTED
            if halted or not (tile := board.tiles.oldest(but=self._claimed)):
                await board.health.rest(bell=board.work_bell)
                continue
            self._claimed.add(tile.id)
            try:
                self._verdicts.append(await self._judge(lane, tile))
                self._verdict_bell.ring()
            except SatbriefError as error:  # The model's fault or the worker's. The tile keeps its place.
                self._claimed.remove(tile.id)
                self._scrubber.enter_safe_mode(error)

    async def commit(self) -> None:
        board = self._board
        while True:
            board.tiles.tidy()
            while not self._verdicts:
                await board.health.rest(bell=self._verdict_bell)
            await board.health.rest(_GATHER_S)
            self._briefing.commit(self._verdicts)
            committed, self._verdicts = self._verdicts, []
            self._claimed -= {verdict.tile.id for verdict in committed}
            board.work_bell.ring()
            for verdict in (each for each in committed if each.reason):
                log.warning("Tile %d, %r, is quarantined: %s.", verdict.tile.id, verdict.tile.name, verdict.reason)

    def _shed(self) -> None:
        """Over the quota, the oldest waiting tiles go: the newest pictures are the ones still worth acting on."""
        board, shed = self._board, 0
        if not board.tiles.over_quota:
            return
        with board.db.transaction():
            while board.tiles.over_quota and (tile := board.tiles.oldest(but=self._claimed)):
                self._briefing.commit([Verdict(tile, Finding(wire.SHED))])
                shed += 1
        if shed:
            board.tiles.tidy()
            board.alert(
                "shed", "The capture queue is full. Its oldest tiles are being shed, each with a brief that says so."
            )

    async def _judge(self, lane: int, tile: Tile) -> Verdict:
        controls = self._board.controls
        try:
            if tile.problem:
                raise UnreadableError(tile.problem)
            corners = parse_sidecar(tile.sidecar).corners
            job = LookAt(tile.path, controls.models, controls.threshold, corners, self._board.settings.sensor)
            try:
                result = await self._supervisor.run(lane, job, self._supervisor.patience_s())
            except WorkerLostError:
                result = await self._supervisor.run(lane, job, self._supervisor.patience_s(), alone=True)
        except UnreadableError as error:
            return Verdict(tile, Finding(wire.UNREADABLE), reason=str(error))
        except WorkerLostError as error:
            return Verdict(tile, Finding(wire.FAILED), reason=f"two workers were lost on it. Of the second: {error}")
        finding = result.value.finding
        self._timings.observe_tile(result.took_s, result.value.stage_s)
        late = result.took_s > self._supervisor.deadline_s(finding.width * finding.height)
        return Verdict(tile, finding, result.value.digest, late)
