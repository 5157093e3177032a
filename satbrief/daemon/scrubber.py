"""Checks the models on a timer and on command, and decides when the daemon is in safe mode."""

from typing import Any

import anyio

from satbrief.daemon.board import Board, log
from satbrief.daemon.jobs import ScrubModels, ScrubReport
from satbrief.daemon.metrics import Timings
from satbrief.daemon.model_store import ModelStore
from satbrief.daemon.ports import WorkerLostError
from satbrief.daemon.supervisor import Supervisor
from satbrief.errors import SatbriefError

_SAFE_MODE_RETRY_S = 30
_PATIENCE_S = 20


class Scrubber:
    def __init__(self, board: Board, supervisor: Supervisor, models: ModelStore, timings: Timings) -> None:
        self._board = board
        self._supervisor = supervisor
        self._models = models
        self._timings = timings
        self._last_s = float("-inf")
        self.last_report: dict[str, Any] | None = None
        self.first_done = anyio.Event()

    async def run(self) -> None:
        while True:
            interval_s = min(
                self._board.controls.scrub_interval_s, _SAFE_MODE_RETRY_S if self._board.safe_mode else 1e9
            )
            if (wait_s := self._last_s + interval_s - anyio.current_time()) > 1e-3:
                await self._board.health.rest(wait_s, self._board.controls_bell)
            else:
                await self.scrub()
                self.first_done.set()

    def enter_safe_mode(self, error: SatbriefError) -> None:
        if not self._board.safe_mode:
            self._last_s = anyio.current_time()
            self._board.alert("safe-mode", f"Safe mode: detection has stopped, and tiles wait. {error}", every_s=60)
        self._board.safe_mode = str(error)
        self._board.controls_bell.ring()

    async def scrub(self) -> dict[str, Any]:
        """Return what was checked, found and repaired. Its `error` is None unless the daemon is left in safe mode."""
        board, began_s = self._board, anyio.current_time()
        if board.safe_mode:
            with board.unless_disk_full():
                self._models.install_configured()
        report, bits, tensors, replaced = ScrubReport(), 0, list[str](), False
        try:
            for last_try in (False, True):
                job = ScrubModels(board.controls.models, tuple(model.digest for model in self._models.stored()))
                try:
                    result = await self._supervisor.run(self._supervisor.side_lane, job, _PATIENCE_S)
                except WorkerLostError as error:
                    trouble = f"it was lost during a scrub: {error}"
                else:
                    report, bits, tensors = result.value, bits + result.repaired_bits, tensors + result.repaired_tensors
                    if report.known_answer_right:
                        break
                    trouble = (
                        "its CRCs are clean but its known answer is wrong, so briefs since the last scrub may be too"
                    )
                    await self._supervisor.replace("wrong_answer", trouble)
                replaced = True
                if last_try:
                    raise SatbriefError(f"A new worker failed as well: {trouble}.")
        except SatbriefError as error:
            self.enter_safe_mode(error)
        else:
            if board.safe_mode:
                board.safe_mode = None
                board.alert("recovered", "Safe mode has ended: the model is whole again.", every_s=60)
                board.work_bell.ring()

        self._last_s = anyio.current_time()
        self._timings.scrub.observe(self._last_s - began_s)
        self._record(report)
        self.last_report = {
            "checked": {"tensors": report.tensors, "stored_copies": report.stored_copies},
            "repaired": {"bits": bits, "tensors": len(set(tensors)), "stored_copies": report.damaged_copies},
            "damaged_tensors": sorted(set(tensors))[:10],
            "worker_replaced": replaced,
            "took_ms": round((self._last_s - began_s) * 1000, 1),
            "warnings": report.warnings,
            "error": board.safe_mode,
        }
        return self.last_report

    def _record(self, report: ScrubReport) -> None:
        board = self._board
        if report.damaged_copies:
            log.warning("Rewrote %d damaged copies of stored models.", report.damaged_copies)
        for warning in report.warnings:
            board.alert("model", warning)
        with board.unless_disk_full(), board.db.transaction():
            board.db.add("scrubs")
            board.db.add("golden_repairs", report.damaged_copies)
            board.db.add("last_scrub_s", int(board.time.now()) - board.db.total("last_scrub_s"))
            board.time.stamp()
        board.state.take_reserve()
