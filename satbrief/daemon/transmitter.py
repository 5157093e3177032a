"""Sends frames during windows, never faster than the link's rate."""

from collections.abc import Callable, Mapping

import anyio

from satbrief.daemon.board import Board, log
from satbrief.daemon.model_store import ModelStore
from satbrief.daemon.schedule import Schedule
from satbrief.downlink.frames import FRAME_BYTES, Framer
from satbrief.downlink.outbox import Tier
from satbrief.downlink.sender import Sender
from satbrief.downlink.telemetry import encode_housekeeping
from satbrief.orbit.windows import Window
from satbrief.proto import link_pb2 as wire

_CLOCK_CHECK_S = 60
_BEACON_S = 4
"""With nothing to send, an idle frame this often tells the ground that it may transmit."""
_HOUSEKEEPING_S = 100
_HOUSEKEEPING_KEPT = 8
_RESERVE_S = 8
_COUNT_STRIDE = 0x9E3779B1
"""Each start begins its frame counts somewhere else, so that the ground sees a gap."""


class Transmitter:
    def __init__(self, board: Board, models: ModelStore, readings: Callable[[], Mapping[str, float]]) -> None:
        self._board = board
        self._models = models
        self._readings = readings
        self._link = board.settings.link
        self._frame_s = FRAME_BYTES * 8 / self._link.rate_bps
        self._schedule = Schedule(board)
        first_count = (board.db.total("starts") - 1) * _COUNT_STRIDE
        self._framer = Framer(self._link.spacecraft_id, board.db.total("store"), first_count)
        self.window: Window | None = None
        """The one that is open, or else the next."""
        self.is_open = False
        self.last_window: dict[str, float] = {}
        self.unrecorded_bytes = 0

    async def run(self) -> None:
        board = self._board
        await board.health.rest(self._frame_s)  # After a quick restart, the radio may still be sending a frame.
        while True:
            if not board.time.trusted:
                board.alert(
                    "clock", "Clock not trusted: it went back, or is impossible. Time is being counted on.", 3600
                )
            self.window = self._schedule.next_window()
            wait_s = self.window.opens.timestamp() - board.time.now() if self.window else _CLOCK_CHECK_S
            if self.window and wait_s <= 0:
                await self._serve(self.window)
            else:
                await board.health.rest(min(max(wait_s, 1e-3), _CLOCK_CHECK_S), board.controls_bell)

    async def _serve(self, window: Window) -> None:
        board = self._board
        # From here on the steady clock rules, so a jump of the other cannot stretch the window.
        closes_s = anyio.current_time() + window.closes.timestamp() - board.time.now()
        capacity = int(window.duration_s / self._frame_s)
        spending = self._schedule.open(window)
        spent = before = spending.frames
        sender = Sender(board.outbox, self._framer, spending.id, self._link.resend_after_s, self._link.repeats)
        simulated = " (simulated)" if board.ports.radio.simulated else ""
        log.info("Window over %s%s: open for %.0f s.", window.station, simulated, closes_s - anyio.current_time())
        board.ports.radio.begin(window, board.controls.elements)
        board.work_bell.ring()
        self.is_open, useful = True, 0
        slot_s = housekeeping_s = beacon_s = anyio.current_time()
        try:
            while spent < capacity and (now_s := anyio.current_time()) + self._frame_s <= closes_s:
                frame = None
                with board.unless_disk_full():
                    if now_s >= housekeeping_s:
                        housekeeping_s = now_s + _HOUSEKEEPING_S
                        self._queue_housekeeping(announce_models=spent == before)
                    frame = sender.next_frame(now_s)
                if frame is None and now_s < beacon_s:
                    wake_s = min(beacon_s, closes_s, sender.next_timeout_s())
                    await board.health.rest(max(wake_s - now_s, 1e-3), board.outbox_bell)
                    slot_s = anyio.current_time()
                    continue
                if spent >= spending.frames:
                    self._schedule.reserve(spending, int(_RESERVE_S / self._frame_s) + 1)
                    self._record_bytes()
                await board.ports.radio.send(frame or self._framer.idle_frame())
                spent, useful, beacon_s = spent + 1, useful + bool(frame), now_s + _BEACON_S
                self.unrecorded_bytes += FRAME_BYTES
                # A little lateness is made up, or timer jitter would cost link time. A long stall is not.
                slot_s = max(slot_s + self._frame_s, anyio.current_time())
                while (early_s := slot_s - anyio.current_time()) > 1e-6:
                    await board.health.rest(early_s)
                await board.health.rest(0)
        finally:
            self.is_open = False
        with board.unless_disk_full():
            sender.close()
        self._schedule.close(window, spending)
        self._record_bytes()
        self.last_window = {
            "last_window_bytes": (spent - before) * FRAME_BYTES,
            "last_window_use": useful / max(capacity, 1),
        }
        log.info("Window over %s closed: %d bytes sent.", window.station, (spent - before) * FRAME_BYTES)

    def _queue_housekeeping(self, announce_models: bool) -> None:
        board = self._board
        with board.db.transaction():
            # The newest goes first, ahead of any from a pass that nobody heard.
            payload = encode_housekeeping(board.time.now(), self._readings())
            board.outbox.add(wire.HOUSEKEEPING, Tier.HOUSEKEEPING, payload, rank=board.time.age_s())
            for digest in board.controls.models if announce_models else ():
                self._models.announce(digest)
            board.outbox.keep_newest(wire.HOUSEKEEPING, _HOUSEKEEPING_KEPT)

    def _record_bytes(self) -> None:
        with self._board.unless_disk_full():
            with self._board.db.transaction():
                self._board.db.add("wire_bytes", self.unrecorded_bytes)
            self.unrecorded_bytes = 0
