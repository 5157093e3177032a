"""Everything that the ground has received, each item once, and the commands that wait to go up."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from satbrief.database import Database
from satbrief.downlink.commands import Command, compress_command
from satbrief.downlink.frames import PACKET_HEADER
from satbrief.downlink.items import Piece
from satbrief.errors import SatbriefError
from satbrief.proto import link_pb2 as wire

FORMAT_VERSION = 1
_FILE = "archive.db"
_SCHEMA = """
CREATE TABLE items (
    series INTEGER NOT NULL, kind INTEGER NOT NULL, item INTEGER NOT NULL, received_s REAL, wire_bytes INTEGER NOT NULL,
    payload BLOB NOT NULL, UNIQUE (kind, series, item)
);
CREATE TABLE pieces (
    series INTEGER NOT NULL, kind INTEGER NOT NULL, item INTEGER NOT NULL, number INTEGER NOT NULL,
    wire_bytes INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (kind, series, item, number)
);
CREATE TABLE commands (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, body BLOB NOT NULL, parts_on_board BLOB NOT NULL DEFAULT x'',
    state TEXT NOT NULL DEFAULT 'queued', answer TEXT
);
"""
_ONE_ITEM = "series = ? AND kind = ? AND item = ?"
_COUNTER_BLOCK = 1000


@dataclass(frozen=True, slots=True)
class Item:
    series: int
    """Ids are unique within a series. A new state folder on board starts a new one."""
    id: int
    received_s: float | None
    """None when it came from a recording."""
    wire_bytes: int
    payload: bytes


@dataclass(frozen=True, slots=True)
class Order:
    id: int
    name: str
    state: str
    """queued, done, refused or cancelled."""
    answer: str | None


class Archive:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._counter = database.total("uplink_counter")

    def store(self, series: int, pieces: Iterable[tuple[Piece, bytes]], received_s: float | None) -> None:
        with self._db.transaction():
            for piece, data in pieces:
                key = series, piece.kind, piece.item
                wire_bytes = PACKET_HEADER.size + len(piece.prefix) + len(data)
                if piece.pieces == 1:
                    self._complete(key, received_s, wire_bytes, data)
                elif not self._db.execute(f"SELECT 1 FROM items WHERE {_ONE_ITEM}", key).fetchone():
                    self._db.execute(
                        "INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?, ?, ?)", (*key, piece.number, wire_bytes, data)
                    )
                    if (
                        self._db.execute(f"SELECT count(*) FROM pieces WHERE {_ONE_ITEM}", key).fetchone()[0]
                        == piece.pieces
                    ):
                        parts = self._db.execute(
                            f"DELETE FROM pieces WHERE {_ONE_ITEM} RETURNING number, wire_bytes, data", key
                        )
                        _, sizes, chunks = zip(*sorted(parts), strict=True)
                        self._complete(key, received_s, sum(sizes), b"".join(chunks))

    def items(self, kind: int) -> Iterator[Item]:
        """In order of id, within each series."""
        query = "SELECT series, item, received_s, wire_bytes, payload FROM items WHERE kind = ? ORDER BY series, item"
        return (Item(*row) for row in self._db.execute(query, (kind,)))

    def latest(self, kind: int, limit: int) -> list[Item]:
        query = (
            "SELECT series, item, received_s, wire_bytes, payload FROM items WHERE kind = ? ORDER BY rowid DESC LIMIT ?"
        )
        return [Item(*row) for row in self._db.execute(query, (kind, limit))]

    def tally(self, kind: int) -> tuple[int, int]:
        """Return how many items of a kind there are, and their bytes with packet headers."""
        count, size = self._db.execute(
            "SELECT count(*), total(wire_bytes) FROM items WHERE kind = ?", (kind,)
        ).fetchone()
        return count, int(size)

    def trim(self, quota_bytes: int) -> None:
        """Forget the oldest items until the file's used pages fit. Only a simulated station does this."""

        def pages(name: str) -> int:
            return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

        while (pages("page_count") - pages("freelist_count")) * pages("page_size") > quota_bytes:
            oldest = "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE kind != ? ORDER BY rowid LIMIT 200)"
            if not any(self._db.execute(oldest.format(table), (wire.MODEL,)).rowcount for table in ("items", "pieces")):
                return

    def queue(self, command: Command, now_s: float) -> int:
        """Return the command's id. Ids follow the clock, so a new archive does not repeat an old one's."""
        [(order,)] = self._db.execute(
            "INSERT INTO commands (id, name, body) "
            "VALUES (max(?, (SELECT ifnull(max(id), 0) + 1 FROM commands)), ?, ?) RETURNING id",
            (int(now_s * 1000), command.name, compress_command(command)),
        ).fetchall()
        return int(order)

    def cancel(self, order: int) -> None:
        if not self._db.execute(
            "UPDATE commands SET state = 'cancelled' WHERE id = ? AND state = 'queued'", (order,)
        ).rowcount:
            raise SatbriefError(f"No command {order} is queued. `satbrief ground commands` lists them.")

    def orders(self) -> list[Order]:
        return [Order(*row) for row in self._db.execute("SELECT id, name, state, answer FROM commands ORDER BY id")]

    def next_order(self) -> tuple[int, bytes] | None:
        """Return the id of the first command with no answer, and which of its parts are known to be on board."""
        row: tuple[int, bytes] | None = self._db.execute(
            "SELECT id, parts_on_board FROM commands WHERE state = 'queued' ORDER BY id LIMIT 1"
        ).fetchone()
        return row

    def body_of(self, order: int) -> bytes:
        return bytes(self._db.execute("SELECT body FROM commands WHERE id = ?", (order,)).fetchone()[0])

    def fresh_counter(self, now_s: float) -> int:
        """It never falls behind the clock's milliseconds, so it still rises if the archive is lost."""
        self._counter = max(self._counter + 1, int(now_s * 1000))
        if self._counter > self._db.total("uplink_counter"):
            with self._db.transaction():
                self._db.raise_to("uplink_counter", self._counter + _COUNTER_BLOCK)
        return self._counter

    def _complete(self, key: tuple[int, int, int], received_s: float | None, wire_bytes: int, payload: bytes) -> None:
        new = self._db.execute(
            "INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?, ?)", (*key, received_s, wire_bytes, payload)
        )
        with suppress(DecodeError, OverflowError):  # It is stored as it came, and answers no command.
            if new.rowcount and key[1] == wire.REPLY:
                reply = wire.Reply.FromString(payload)
                self._db.execute(
                    "UPDATE commands SET state = ?, answer = ?, body = x'' WHERE id = ?",
                    ("done" if reply.ok else "refused", reply.json, reply.command),
                )
            elif new.rowcount and key[1] == wire.PROGRESS:
                progress = wire.Progress.FromString(payload)
                self._db.execute(
                    "UPDATE commands SET parts_on_board = ? WHERE id = ?", (progress.parts, progress.command)
                )


@contextmanager
def open_archive(folder: Path, *, create: bool = True, durable: bool = True) -> Iterator[Archive]:
    if not create and not (folder / _FILE).exists():
        raise SatbriefError(f"{folder} holds no ground archive. Pass the --archive that `listen` or `decode` wrote to.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        database = Database(folder / _FILE, _SCHEMA, FORMAT_VERSION, durable=durable)
    except sqlite3.DatabaseError as error:
        raise SatbriefError(f"{folder / _FILE} cannot be opened: {error}.") from None
    with closing(database):
        yield Archive(database)
