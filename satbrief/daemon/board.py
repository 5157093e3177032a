"""What the daemon's tasks share."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from satbrief.daemon.controls import Controls, controls_at_start
from satbrief.daemon.health import Bell, Health
from satbrief.daemon.mission import Mission
from satbrief.daemon.ports import Ports
from satbrief.daemon.state import LOW_DISK_BYTES, StateFolder, is_disk_full
from satbrief.daemon.tiles import TileStore
from satbrief.daemon.timekeeper import Timekeeper
from satbrief.database import Database
from satbrief.downlink.outbox import Outbox, Tier
from satbrief.proto import link_pb2 as wire
from satbrief.text import printable

log = logging.getLogger("satbrief")

_ALERT_EVERY_S = 600
_MAX_ALERT_CHARS = 400
_MAKING_ROOM = "Finished tiles are being deleted to make room. Queued ones are kept."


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
        self.controls: Controls = controls_at_start(database, mission, self.time.moment(), self.time.trusted)
        self.safe_mode: str | None = None
        """Why no model can run, while none can."""
        self.since_start: Counter[str] = Counter()
        """Counts that must not cost a write."""
        self.work_bell = Bell()
        self.outbox_bell = Bell()
        self.controls_bell = Bell()
        self._alerted_s: dict[str, float] = {}
        self._unsaved_counts: Counter[str] = Counter()
        self._unsaved_alerts: dict[str, wire.Alert] = {}

    def adopt(self, controls: Controls) -> None:
        """Call once they are committed."""
        self.controls = controls
        self.controls_bell.ring()
        self.work_bell.ring()

    def count(self, name: str, amount: int = 1) -> None:
        self._unsaved_counts[name] += amount
        self.catch_up()

    def alert(self, topic: str, text: str, every_s: float = _ALERT_EVERY_S) -> None:
        """Log a warning and tell the ground, once in `every_s` for each topic. Housekeeping has the full counts."""
        if anyio.current_time() < self._alerted_s.get(topic, float("-inf")) + every_s:
            return
        self._alerted_s[topic] = anyio.current_time()
        text = printable(text)[:_MAX_ALERT_CHARS]
        log.warning("%s", text)
        self._unsaved_alerts[topic] = wire.Alert(time_s=self.time.now(), topic=topic, text=text)
        self.catch_up()

    def catch_up(self) -> None:
        """Store the counts and alerts that are not stored yet. A full disk delays them."""
        if not (self._unsaved_counts or self._unsaved_alerts):
            return
        with self.unless_disk_full():
            with self.db.transaction():
                for name, amount in self._unsaved_counts.items():
                    self.db.add(name, amount)
                for alert in self._unsaved_alerts.values():
                    self.outbox.add(wire.ALERT, Tier.NOTICE, alert.SerializeToString())
            if self._unsaved_alerts:
                self.outbox_bell.ring()
            self._unsaved_counts.clear()
            self._unsaved_alerts.clear()

    def watch_disk(self) -> None:
        """Leave the camera room to write, for as long as there are finished tiles to give up."""
        if (free := self.state.free_bytes()) < LOW_DISK_BYTES:
            self.tiles.make_room(LOW_DISK_BYTES - free)
            self.alert("disk", f"The disk is nearly full, with {free:,} bytes free. {_MAKING_ROOM}")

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
            with suppress(sqlite3.OperationalError):
                self.db.rewind_log()
            self.tiles.make_room(LOW_DISK_BYTES)
            self.alert("disk", f"A write failed: {error}. {_MAKING_ROOM}")
