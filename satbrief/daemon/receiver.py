"""Takes the uplink: receipts, and commands, each of which runs once however often it is sent."""

import json
import logging
from collections import deque
from functools import partial

import anyio
import numpy as np

from satbrief.daemon.board import Board, log
from satbrief.daemon.commander import Commander
from satbrief.daemon.health import Bell
from satbrief.downlink.commands import MAX_PARTS, Answer, decompress_command
from satbrief.downlink.items import received
from satbrief.downlink.outbox import Tier
from satbrief.downlink.uplink import RefusedError, unseal
from satbrief.errors import SatbriefError
from satbrief.proto import link_pb2 as wire

_MAX_WAITING = 8
_REPLIES_KEPT = 10_000
_PROGRESS_EVERY_S = 4


class Receiver:
    def __init__(self, board: Board, commander: Commander) -> None:
        self._board = board
        self._db = board.db
        self._commander = commander
        self._counter = board.db.total("uplink_counter")
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._bell = Bell()
        self._progress_due_s = 0.0

    async def listen(self) -> None:
        board = self._board
        while True:
            with board.health.excused():
                datagram = await board.ports.radio.receive()
            try:
                if not (key := board.ports.radio.key):
                    raise RefusedError("the settings give no link.key_file")
                self._counter, message = unseal(key, self._db.total("store"), self._counter, datagram)
            except RefusedError as error:
                # Anyone can send these, so they cost no write, and ever fewer lines in the log.
                board.since_start["uplink/refused"] += 1
                level = logging.WARNING if board.since_start["uplink/refused"].bit_count() == 1 else logging.DEBUG
                log.log(level, "Refused uplink datagram number %d: %s.", board.since_start["uplink/refused"], error)
                continue
            board.since_start["uplink/accepted"] += 1
            with board.unless_disk_full(), self._db.transaction():
                self._db.raise_to("uplink_counter", self._counter)
                self._db.set_total("last_uplink_s", int(board.time.now()))
                if message.HasField("command"):
                    self._take(message.command)
                    board.outbox_bell.ring()
                else:
                    board.outbox.confirm(received(message.receipts))
            if self._db.total("queue_tiles"):  # In a backlog, pictures are made only as the link runs short of them.
                board.work_bell.ring()

    async def obey(self) -> None:
        """Apart from `listen`, so that a slow command holds up no receipt."""
        while True:
            while not self._waiting:
                await self._board.health.rest(bell=self._bell)
            command_id, body = self._waiting[0]
            try:
                command = decompress_command(body)
            except SatbriefError as error:
                with self._db.transaction():
                    self._reply(command_id, Answer.refusal(error))
            else:
                await self._commander.execute(command, partial(self._reply, command_id))
            self._waiting.popleft()
            self._board.outbox_bell.ring()

    def _take(self, part: wire.CommandPart) -> None:
        if part.command >> 63 or not part.index < part.count <= MAX_PARTS:
            return
        if row := self._db.execute("SELECT item, payload FROM replies WHERE command = ?", (part.command,)).fetchone():
            if not self._board.outbox.holds(wire.REPLY, row[0]):
                self._board.outbox.add(wire.REPLY, Tier.NOTICE, row[1], item=row[0])
        elif len(self._waiting) < _MAX_WAITING and part.command not in dict(self._waiting):
            body = part.data if part.count == 1 else self._assemble(part)
            if body is not None:
                self._waiting.append((part.command, body))
                self._bell.ring()

    def _assemble(self, part: wire.CommandPart) -> bytes | None:
        """Store a part, and return the whole once it is there. Two are kept, so one can overtake another."""
        if not self._db.execute("SELECT 1 FROM command_parts WHERE command = ?", (part.command,)).fetchone():
            latest = "SELECT command FROM command_parts ORDER BY rowid DESC LIMIT 1"
            self._db.execute(f"DELETE FROM command_parts WHERE command != ({latest})")
        self._db.execute("INSERT OR IGNORE INTO command_parts VALUES (?, ?, ?)", (part.command, part.index, part.data))
        mine = "FROM command_parts WHERE command = ? AND number < ? ORDER BY number", (part.command, part.count)
        if self._db.execute(f"SELECT count(*) {mine[0]}", mine[1]).fetchone()[0] == part.count:
            return b"".join(data for (data,) in self._db.execute(f"SELECT data {mine[0]}", mine[1]))
        if anyio.current_time() >= self._progress_due_s:
            self._progress_due_s = anyio.current_time() + min(
                _PROGRESS_EVERY_S, self._board.settings.link.resend_after_s / 2
            )
            have = np.zeros(part.count, bool)
            have[[number for (number,) in self._db.execute(f"SELECT number {mine[0]}", mine[1])]] = True
            progress = wire.Progress(command=part.command, parts=np.packbits(have, bitorder="little").tobytes())
            self._board.outbox.add(wire.PROGRESS, Tier.NOTICE, progress.SerializeToString())
            self._board.outbox.keep_newest(wire.PROGRESS, 4)
        return None

    def _reply(self, command_id: int, answer: Answer) -> None:
        """Within the transaction that holds the command's effect."""
        text = json.dumps(answer.result, separators=(",", ":"))
        payload = wire.Reply(command=command_id, ok=answer.ok, json=text).SerializeToString()
        item = self._board.outbox.add(wire.REPLY, Tier.NOTICE, payload)
        self._db.raise_to("uplink_counter", self._counter)
        self._db.execute("INSERT INTO replies VALUES (?, ?, ?)", (item, command_id, payload))
        self._db.execute("DELETE FROM replies WHERE item <= ?", (item - _REPLIES_KEPT,))
        self._db.execute("DELETE FROM command_parts WHERE command = ?", (command_id,))
