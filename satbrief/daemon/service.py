"""The daemon as a process: real ports, metrics, the control socket, signals and systemd."""

import os
import shutil
import signal
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing, suppress
from pathlib import Path
from random import SystemRandom

import anyio
from anyio.abc import SocketListener

from satbrief.daemon import control_server, systemd
from satbrief.daemon.board import log
from satbrief.daemon.daemon import Daemon
from satbrief.daemon.inbox import Inbox
from satbrief.daemon.metrics import serving_metrics
from satbrief.daemon.mission import Mission
from satbrief.daemon.ports import Ports, Radio, Worker
from satbrief.daemon.state import StateFolder
from satbrief.daemon.udp_radio import udp_radio
from satbrief.daemon.worker_process import WorkerProcess
from satbrief.detect.cores import allowed_cores
from satbrief.errors import SatbriefError
from satbrief.imagery.sensors import bands_expected

SimulatedLink = Callable[[Mission, Path], AbstractAsyncContextManager[Radio]]


class Service:
    """`load` reads the settings, at the start and on SIGHUP."""

    def __init__(self, load: Callable[[], Mission], state: Path, simulated_link: SimulatedLink) -> None:
        self._load = load
        self._state = StateFolder(state.absolute())
        self._simulated_link = simulated_link
        self._worker: WorkerProcess | None = None

    async def run(self) -> None:
        mission: Mission | None = self._load()
        fallback = None
        with self._state.locked(), anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with await control_server.listen(self._state.root) as listener:
                while mission:
                    try:
                        mission, fallback = await self._serve(mission, listener, signals), mission
                    except SatbriefError as error:
                        if fallback is None:
                            raise
                        log.error("The new settings do not start, so the old ones stay. %s", error)
                        mission, fallback = fallback, None
        log.info("Stopped.")

    async def _serve(
        self, mission: Mission, listener: SocketListener, signals: AsyncIterator[signal.Signals]
    ) -> Mission | None:
        """Run on one set of settings. Return the next, or None to stop."""
        settings, state = mission.settings, self._state

        async def start_worker(lanes: int) -> Worker:
            self._worker = await WorkerProcess.start(state.golden, settings.detect.worker_memory_mb, lanes)
            return self._worker

        async with AsyncExitStack() as held:
            database = held.enter_context(closing(state.open_database(SystemRandom())))
            link = (
                udp_radio(settings.link, mission.key)
                if settings.link.kind == "udp"
                else self._simulated_link(mission, state.root)
            )
            radio = await held.enter_async_context(link)
            inbox = Inbox(
                state.inbox, state.tiles, settings.storage.incomplete_after_s, bands_expected(settings.sensor)
            )
            threads = settings.detect.threads or allowed_cores()
            daemon = Daemon(
                mission, state, database, Ports(inbox, radio, start_worker, threads, time.time, self._gauges)
            )
            loop = anyio.lowlevel.current_token()
            address = held.enter_context(
                serving_metrics(settings.metrics.listen, lambda: anyio.from_thread.run_sync(daemon.metrics, token=loop))
            )
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(systemd.feed_watchdog, daemon.board.health)
                    group.start_soon(control_server.serve, listener, daemon)
                    await group.start(daemon.run)
                    kind = "simulated: a ground station in this process takes the briefs" if radio.simulated else "UDP"
                    log.info(
                        "Ready. Inbox %s, %d threads, metrics on http://%s/metrics.", state.inbox, threads, address
                    )
                    log.info("The link is %s.", kind)
                    systemd.notify(f"READY=1\nSTATUS=Link: {'simulated' if radio.simulated else 'UDP'}")
                    following = await self._until_told(signals)
                    group.cancel_scope.cancel()
            except* sqlite3.DatabaseError as errors:
                raise SystemExit(
                    f"Error: {state.database} failed: {errors.exceptions[0]}. The next start salvages it."
                ) from None
            with daemon.board.unless_disk_full(), database.transaction():
                daemon.board.time.stamp()
        return following

    async def _until_told(self, signals: AsyncIterator[signal.Signals]) -> Mission | None:
        while await anext(signals) == signal.SIGHUP:
            systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                mission = self._load()
            except SatbriefError as error:
                log.error("The old settings stay. %s", error)
                systemd.notify("READY=1")
            else:
                log.info("Applying the new settings.")
                return mission
        systemd.notify("STOPPING=1")
        return None

    def _gauges(self) -> dict[str, float]:
        gauges: dict[str, float] = {"disk_free": shutil.disk_usage(self._state.root).free}
        for name, pid in (
            ("daemon", os.getpid()),
            ("worker", self._worker and self._worker.alive and self._worker.pid),
        ):
            with suppress(OSError):
                gauges[f"memory/{name}"] = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf(
                    "SC_PAGESIZE"
                )
        return gauges
