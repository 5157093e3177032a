"""Puts the daemon together and runs its tasks."""

import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskStatus
from prometheus_client.core import Metric

from satbrief.daemon.board import Board
from satbrief.daemon.briefing import Briefing
from satbrief.daemon.commander import Commander
from satbrief.daemon.illustrator import Illustrator
from satbrief.daemon.metrics import Timings, families
from satbrief.daemon.mission import Mission
from satbrief.daemon.model_store import ModelStore
from satbrief.daemon.pipeline import Pipeline
from satbrief.daemon.ports import Ports
from satbrief.daemon.receiver import Receiver
from satbrief.daemon.salvage import SALVAGED
from satbrief.daemon.scrubber import Scrubber
from satbrief.daemon.state import StateFolder
from satbrief.daemon.status import readings_of, status_of
from satbrief.daemon.supervisor import Supervisor
from satbrief.daemon.transmitter import Transmitter
from satbrief.database import Database
from satbrief.errors import SatbriefError

_DISK_FULL_RETRY_S = 1


class Daemon:
    def __init__(self, mission: Mission, state: StateFolder, database: Database, ports: Ports) -> None:
        self.board = board = Board(mission, state, database, ports)
        self._timings = Timings()
        self._models = ModelStore(board)
        try:
            self._recover()
        except (sqlite3.Error, OSError) as error:
            raise SatbriefError(f"The state folder {state.root} cannot be put in order: {error}.") from None
        self._supervisor = Supervisor(board)
        self._scrubber = Scrubber(board, self._supervisor, self._models, self._timings)
        self._transmitter = Transmitter(board, self._models, self.readings)
        self.commander = Commander(board, self._supervisor, self._scrubber, self._models, self.status)

    def readings(self) -> dict[str, float]:
        return readings_of(self.board, self._transmitter)

    def metrics(self) -> list[Metric]:
        return families(self.readings(), self._timings)

    def status(self) -> dict[str, Any]:
        return status_of(self.board, self._transmitter, self._scrubber, self._models)

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Run until cancelled. It counts as started once the first scrub has ended, in safe mode or not."""
        board = self.board
        briefing = Briefing(board, self._models)
        pipeline = Pipeline(board, self._supervisor, self._scrubber, briefing, self._timings)
        receiver = Receiver(board, self.commander)
        tasks: dict[str, Callable[[], Awaitable[None]]] = {
            "scrubber": self._scrubber.run,
            "intake": pipeline.take_in,
            **{
                f"lane {lane}.{place}": partial(pipeline.look, lane, place)
                for place in range(board.ports.lane_depth)
                for lane in range(board.ports.threads)
            },
            "briefs": pipeline.commit,
            "ranking": briefing.rerank,
            "pictures": Illustrator(board, self._supervisor, self._models, lambda: self._transmitter.is_open).run,
            "downlink": self._transmitter.run,
            "uplink": receiver.listen,
            "commands": receiver.obey,
        }
        try:
            async with anyio.create_task_group() as group:
                for name, task in tasks.items():
                    group.start_soon(self._keep_running, name, task, name=name)
                await self._scrubber.first_done.wait()
                task_status.started()
        finally:
            await self._supervisor.stop()

    async def _keep_running(self, name: str, task: Callable[[], Awaitable[None]]) -> None:
        """A full disk makes a task start over. Any other error is a broken assumption, and stops the process."""
        self.board.health.enrol(name)
        while True:
            with self.board.unless_disk_full():
                await task()
            await self.board.health.rest(_DISK_FULL_RETRY_S)

    def _recover(self) -> None:
        board, db = self.board, self.board.db
        salvaged = db.note(SALVAGED)
        returned = board.tiles.recover(trust_rows=bool(db.total("ran_before")) and not salvaged)
        # Models are stored only after the first start is recorded, so they show that a database has gone missing.
        if salvaged or returned or (not db.total("ran_before") and any(board.state.golden.iterdir())):
            with db.transaction():
                board.tiles.recount()
                lost = board.outbox.recount()
                self._models.adopt_strays()
            loss = (
                f"{lost} queued briefs were lost"
                if db.total("ran_before")
                else "Its counts were lost, and maybe briefs"
            )
            board.alert(
                "database",
                f"The database was damaged, and has been rebuilt. {loss}; {returned} tiles will be looked at again.",
            )
        with db.transaction():
            db.execute("DELETE FROM notes WHERE name = ?", (SALVAGED,))
            db.raise_to("ran_before", 1)
            board.controls.save(db)
            board.time.stamp()
        self._models.install_configured()
        if board.mission.bundle_problem:
            board.alert("model", f"{board.mission.bundle_problem} The stored copies are used instead.")
