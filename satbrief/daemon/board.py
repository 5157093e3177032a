"""What the daemon's tasks share."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from satbrief.daemon.controls import Controls, controls_at_start
from satbrief.daemon.health import Bell, Health
from satbrief.daemon.mission import Mission
from satbrief.daemon.ports import Ports
from satbrief.daemon.state import StateFolder, is_disk_full
from satbrief.daemon.tiles import TileStore
from satbrief.daemon.timekeeper import Timekeeper
from satbrief.database import Database
from satbrief.downlink.outbox import Outbox, Tier
from satbrief.proto import link_pb2 as wire

log = logging.getLogger("satbrief")

_ALERT_EVERY_S = 600
_MAX_ALERT_CHARS = 400


class Board:
    def __init__(self, mission: Mission, state: StateFolder, database: Database, ports: Ports) -> None:
        self.mission = mission
        self.settings = mission.settings
        self.state = state
        self.db = database
        self.ports = ports
        self.health = Health()
        self.time = Timekeeper(ports.clock, database)
        self.outbox = Outbox(database, int(self.settings.storage.outbox_mb * 1e6))
        self.tiles = TileStore(state, database, ports.camera, self.settings.storage)
        self.controls: Controls = controls_at_start(database, mission, self.time.moment())
        self.safe_mode: str | None = None
        """Why no model can run, while none can."""
        self.since_start: Counter[str] = Counter()
        """Counts that must not cost a write."""
        self.work_bell = Bell()
        self.outbox_bell = Bell()
        self.controls_bell = Bell()
        self._alerted_s: dict[str, float] = {}

    def adopt(self, controls: Controls) -> None:
        """Call once they are committed."""
        self.controls = controls
        self.controls_bell.ring()
        self.work_bell.ring()

    def count(self, name: str, amount: int = 1) -> None:
        with self.unless_disk_full(), self.db.transaction():
            self.db.add(name, amount)

    def alert(self, topic: str, text: str, every_s: float = _ALERT_EVERY_S) -> None:
        """Log a warning and tell the ground, once in `every_s` for each topic. Housekeeping has the full counts."""
        if anyio.current_time() < self._alerted_s.get(topic, float("-inf")) + every_s:
            return
        self._alerted_s[topic] = anyio.current_time()
        text = text.encode(errors="replace").decode()[:_MAX_ALERT_CHARS]
        log.warning("%s", text)
        with self.unless_disk_full():
            self.outbox.add(
                wire.ALERT, Tier.NOTICE, wire.Alert(time_s=self.time.now(), topic=topic, text=text).SerializeToString()
            )
        self.outbox_bell.ring()

    @contextmanager
    def unless_disk_full(self) -> Iterator[None]:
        """On a full disk, leave the block and free what can be freed. Not for use inside a transaction."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not is_disk_full(error):
                raise
            self.since_start["disk_full"] += 1
            self.state.release_reserve()
            self.tiles.make_room()
            self.alert(
                "disk", f"A write failed: {error}. Recent tiles are being dropped to make room; queued ones wait."
            )
