"""Runs the daemon, its surroundings and a scenario's timeline together."""

import itertools
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from typing import Any, BinaryIO

import anyio
import numpy as np

from satbrief.daemon.daemon import Daemon
from satbrief.daemon.health import Bell
from satbrief.daemon.mission import Mission
from satbrief.daemon.ports import Ports, Worker
from satbrief.daemon.state import StateFolder
from satbrief.files import size_of
from satbrief.ground.archive import Archive
from satbrief.orbit.elements import Elements
from satbrief.replay import scenario as events
from satbrief.replay.camera import ReplayCamera
from satbrief.replay.captures import Shot
from satbrief.replay.link import SimulatedLink
from satbrief.replay.radiation import upsets_in_day
from satbrief.replay.record import RecordingRadio, Sample, StorageUse
from satbrief.replay.scenario import Scenario
from satbrief.replay.worker import InlineWorker

_DEFAULT_THREADS = 2
_STORAGE_CHECKS = 24
_GIVE_UP_S = 3 * 86_400
"""A replay with no length ends when nothing has been captured or delivered for this long."""


class Flight:
    def __init__(
        self,
        scenario: Scenario,
        mission: Mission,
        elements: Elements,
        start_s: float,
        shots: list[Shot],
        scratch: Path,
        archive: Archive,
        recording: BinaryIO,
    ) -> None:
        self.scenario = scenario
        self.mission = mission
        self.elements = elements
        self.start_s = self.end_s = start_s
        self.archive = archive
        self.state = StateFolder(scratch / "state")
        self.camera = ReplayCamera(shots, scratch, scenario.camera.pixel_m, scenario.sensor, self.now)
        self._random = Random(scenario.seed)
        self._link = SimulatedLink(mission, archive, self.now, Random(f"channel {scenario.seed}"))
        self.radio = RecordingRadio(self._link, recording)
        self.daemon: Daemon | None = None
        """None during a power cut."""
        self.last_readings: dict[str, float] = {}
        self.storage: list[StorageUse] = []
        self.upsets: list[tuple[float, int]] = []
        self._worker: InlineWorker | None = None
        self._memory: dict[Hashable, Any] = {}
        self._clock_error_s = 0.0
        self._interruptions: Counter[str] = Counter()
        self._changed = Bell()

    def now(self) -> float:
        return self.start_s + anyio.current_time()

    async def fly(self, sampled: Callable[[Sample], None]) -> None:
        with self.state.locked():
            async with anyio.create_task_group() as group:
                group.start_soon(self._unless_interrupted, "power-cut", self._run_daemon)
                group.start_soon(self._unless_interrupted, "ground-restart", self._link.run_ground)
                group.start_soon(self._irradiate)
                for event in self.scenario.timeline:
                    group.start_soon(self._happen, event)
                await self._watch(sampled)
                self.end_s = self.now()
                group.cancel_scope.cancel()

    async def _watch(self, sampled: Callable[[Sample], None]) -> None:
        """Sample the daemon until the replay is over."""
        length_s = (self.scenario.hours or events.MAX_HOURS) * 3600
        # Prometheus joins samples that are up to five minutes apart.
        step_s = float(np.clip(length_s / 1440, 15, 240)) if self.scenario.hours else 30
        check_every = max(1, int(length_s / step_s / _STORAGE_CHECKS)) if self.scenario.hours else 60
        last_event_s = max((event.at_h * 3600 for event in self.scenario.timeline), default=0)
        progress, progressed_s = None, 0.0
        for step in itertools.count(1):
            await anyio.sleep_until(min(step * step_s, length_s))
            over = step * step_s >= length_s
            if self.daemon:
                readings = self.daemon.readings()
                sampled(Sample(self.now(), readings, self.daemon.metrics))
                marks = (
                    readings["captured"],
                    readings["delivered/brief"],
                    readings["delivered/picture"],
                    readings["queue_tiles"],
                )
                if marks != progress:
                    progress, progressed_s = marks, anyio.current_time()
                if not self.scenario.hours and self.camera.finished and anyio.current_time() > last_event_s:
                    over |= self._drained(self.daemon) or anyio.current_time() > progressed_s + _GIVE_UP_S
                if over or step % check_every == 0:
                    self.storage.append(self._storage_use(self.daemon))
            if over:
                return

    def _drained(self, daemon: Daemon) -> bool:
        board = daemon.board
        busy = board.db.total("queue_tiles") or board.outbox.queued() or board.tiles.best_to_picture()
        return not busy and not (self.archive.next_order() and not self.scenario.link.repeats)

    def _storage_use(self, daemon: Daemon) -> StorageUse:
        sizes = [size_of(path) for path in self.state.tiles.iterdir()]
        (outbox_bytes,) = daemon.board.db.execute("SELECT total(length(data)) FROM outbox").fetchone()
        return StorageUse(sum(sizes), max(sizes, default=0), int(outbox_bytes))

    async def _unless_interrupted(self, interruption: str, run: Callable[[], Coroutine[Any, Any, None]]) -> None:
        while True:
            while self._interruptions[interruption]:
                await self._changed.wait()
            async with anyio.create_task_group() as group:
                group.start_soon(run)
                while not self._interruptions[interruption]:
                    await self._changed.wait()
                group.cancel_scope.cancel()

    async def _run_daemon(self) -> None:
        async def start_worker(lanes: int) -> Worker:
            self._worker = InlineWorker(self.state.golden, self.scenario.board.tile_ms / 1000, self._memory)
            return self._worker

        threads = self.scenario.detect.threads or _DEFAULT_THREADS
        ports = Ports(self.camera, self.radio, start_worker, threads, lambda: self.now() + self._clock_error_s, dict)
        with closing(self.state.open_database(self._random, durable=False)) as database:
            self.daemon = daemon = Daemon(self.mission, self.state, database, ports)
            self._set_disk()
            try:
                await daemon.run()
            finally:
                self.daemon, self.last_readings = None, daemon.readings()

    def _set_disk(self) -> None:
        """On a full disk the database cannot grow. SQLite raises the limit to the size that it has."""
        if self.daemon:
            self.daemon.board.db.execute(
                f"PRAGMA max_page_count = {1 if self._interruptions['full-disk'] else 1 << 30}"
            )

    async def _irradiate(self) -> None:
        bits = sum(
            8 * (each.span.stop - each.offset) for bundle in self.mission.bundles for each in bundle.manifest.tensors
        )
        rng = np.random.default_rng([self.scenario.seed, 1 << 20])
        for day_s in itertools.count(0, 86_400):
            await anyio.sleep_until(day_s)
            for time_s, count in upsets_in_day(self.scenario.radiation, bits, self.elements, self.start_s + day_s, rng):
                await anyio.sleep_until(time_s - self.start_s)
                self._upset(count)

    def _upset(self, count: int) -> None:
        if (
            self.daemon
            and self._worker
            and self._worker.alive
            and (flipped := self._worker.upset(count, self._random.getrandbits(32)))
        ):
            self.upsets.append((self.now(), flipped))
            self.daemon.board.count("injected", flipped)

    async def _happen(self, event: events.Event) -> None:
        await anyio.sleep_until(event.at_h * 3600)
        match event:
            case events.Order():
                self.archive.queue(event.command, self.now())
            case events.Upsets():
                self._upset(event.count)
            case events.ClockJump():
                self._clock_error_s += event.by_s
                self.radio.clock_is_right = False
            case events.WorkerFault() if self._worker and event.event == "worker-hang":
                self._worker.hang()
            case events.WorkerFault() if self._worker:
                await self._worker.kill()
            case events.Outage():
                with _among(self._link.channel.outages, event.station):
                    await anyio.sleep(event.lasts_h * 3600)
            case events.DeadBand():
                with _among(self.camera.dead_bands, event.band):
                    await anyio.sleep(event.lasts_h * 3600)
            case events.Interruption():
                began_s = self.now()
                self._interrupt(event.event, 1)
                await anyio.sleep(event.lasts_h * 3600)
                if event.event == "power-cut":
                    self.camera.power_on(began_s)
                self._interrupt(event.event, -1)

    def _interrupt(self, name: str, change: int) -> None:
        self._interruptions[name] += change
        self._set_disk()
        self._changed.ring()


@contextmanager
def _among(members: list[Any], member: object) -> Iterator[None]:
    members.append(member)
    yield
    members.remove(member)
