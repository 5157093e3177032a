"""The tiles on board: queued, then kept for a while or set aside.

A row is written before its file is moved, so the next start can finish any move that a crash cut short.
"""

import os
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from satbrief.daemon.ports import Arrival, Camera
from satbrief.daemon.quarantine import Quarantine
from satbrief.daemon.state import StateFolder
from satbrief.database import Database
from satbrief.files import remove
from satbrief.settings import StorageSettings

Fate = Literal["processed", "rejected", "shed"]

_COLUMNS = "id, name, size, sidecar, problem, may_grow, accepted_s, brief"
_BLOCK_BYTES = 4096
_MAX_NAME_BYTES = 230
_RELIEF_TILES = 64


@dataclass(frozen=True, slots=True)
class Tile:
    id: int
    name: str
    size: int
    sidecar: bytes | None
    problem: str
    may_grow: bool
    accepted_s: float
    brief: bytes | None
    path: Path


class TileStore:
    """captured = queued + processed + rejected + shed, because the totals change only with the rows."""

    def __init__(self, state: StateFolder, database: Database, camera: Camera, limits: StorageSettings) -> None:
        self._folder = state.tiles
        self._db = database
        self._camera = camera
        self._limits = limits
        self._quarantine = Quarantine(state.quarantine, int(limits.quarantine_mb * 1e6))
        self._unmoved: list[tuple[Path, Path]] = []

    def recover(self, trust_rows: bool) -> int:
        """Match files to rows after a stop of any kind. Return how many files went back to the camera's folder.

        A file without a row is finished with, unless rows may have been lost. Then it is captured again.
        """
        files = set(self._folder.iterdir())
        for tile in self._select("stage = 'queued'"):
            if tile.path not in files and os.path.lexists(self._camera.folder / tile.name):
                self._unmoved.append((self._camera.folder / tile.name, tile.path))
        self._move_in()
        strays = files - {tile.path for tile in self._select("1")}
        for stray in strays:
            if trust_rows:
                remove(stray)
            else:
                original = self._camera.folder / stray.name.partition("-")[2]
                stray.rename(self._camera.folder / stray.name if os.path.lexists(original) else original)
        return 0 if trust_rows else len(strays)

    def recount(self) -> None:
        """After a salvage, within a transaction: make the totals agree with the rows that are left."""
        queued, kept = self._select("stage = 'queued'"), self._select("stage = 'kept'")
        finished = sum(self._db.total(f"tiles/{fate}") for fate in ("processed", "rejected", "shed"))
        for name, value in {
            "queue_tiles": len(queued),
            "queue_bytes": sum(tile.size for tile in queued),
            "recent_bytes": sum(tile.size + _BLOCK_BYTES for tile in kept),
            "captured": finished + len(queued),
        }.items():
            self._db.add(name, value - self._db.total(name))

    def accept(self, arrivals: Sequence[Arrival], age_s: float) -> None:
        moves = []
        with self._db.transaction():
            for each in arrivals:
                tile, name = self._db.add("last_id/brief"), os.fsencode(each.path.name)
                self._db.execute(
                    "INSERT INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, 'queued', NULL, NULL)",
                    (tile, name, each.size, each.sidecar, each.problem, each.may_grow, age_s),
                )
                self._db.add("captured")
                self._db.add("queue_tiles")
                self._db.add("queue_bytes", each.size)
                moves.append((each.path, self._path(tile, name)))
        self._unmoved += moves
        self._move_in()

    def before_arrivals(self) -> None:
        """Finish moves that a full disk held up, or their files would be captured twice."""
        self._move_in()
        self._quarantine.return_grown(self._camera.folder)

    def set_aside(self, stray: Arrival) -> None:
        if stray.path.is_dir():
            return
        with self._db.transaction():
            key = f"stray-{self._db.add('strays')}"
        self._quarantine.add(key, stray.path, stray.path.name, None, stray.problem, None)

    def oldest(self, but: Collection[int] = ()) -> Tile | None:
        if self._unmoved:
            return None
        query = "SELECT id FROM tiles WHERE stage = 'queued' ORDER BY id LIMIT ?"
        free = [tile for (tile,) in self._db.execute(query, (len(but) + 1,)) if tile not in but]
        return self._select("id = ?", free[0])[0] if free else None

    def kept(self, tile: int) -> Tile | None:
        return next(iter(self._select("id = ? AND stage = 'kept'", tile)), None)

    def best_to_picture(self) -> Tile | None:
        return next(iter(self._select("picture_rank IS NOT NULL ORDER BY picture_rank DESC LIMIT 1")), None)

    def pictured(self, tile: Tile) -> None:
        self._db.execute("UPDATE tiles SET picture_rank = NULL, brief = NULL WHERE id = ?", (tile.id,))

    @property
    def over_quota(self) -> bool:
        return (
            self._db.total("queue_bytes") > self._limits.queue_mb * 1e6
            or self._db.total("queue_tiles") > self._limits.queue_tiles
        )

    def finish(self, tile: Tile, fate: Fate, reason: str, pictures: tuple[bytes, float] | None) -> None:
        """Within the transaction that queues its brief. `pictures` is that brief, and the rank of its pictures."""
        stage = {"processed": "kept", "rejected": "rejected", "shed": "shed"}[fate]
        self._db.execute(
            "UPDATE tiles SET stage = ?, problem = ?, brief = ?, picture_rank = ? WHERE id = ?",
            (stage, reason, *(pictures or (None, None)), tile.id),
        )
        self._db.add(f"tiles/{fate}")
        self._db.add("queue_tiles", -1)
        self._db.add("queue_bytes", -tile.size)
        if fate == "processed":
            self._db.add("recent_bytes", tile.size + _BLOCK_BYTES)

    def tidy(self) -> None:
        """Move rejected files to the quarantine, and delete shed ones and kept ones over the quota."""
        gone = self._select("stage IN ('rejected', 'shed')")
        for tile in self._select("stage = 'rejected'") if gone else ():
            watch_size = tile.size if tile.may_grow else None
            self._quarantine.add(str(tile.id), tile.path, tile.name, tile.sidecar, tile.problem, watch_size)
        excess_bytes = self._db.total("recent_bytes") - self._limits.recent_mb * 1e6
        # A tenth at a time, so that most tiles need no second commit.
        self._forget(gone + self._oldest_kept(excess_bytes + self._limits.recent_mb * 1e5 if excess_bytes > 0 else 0))

    def make_room(self) -> None:
        """On a full disk, give up kept tiles. Their briefs are safe."""
        with suppress(sqlite3.OperationalError):  # The files go first, so this helps even if the rows cannot.
            self._forget(self._select("stage = 'kept' ORDER BY id LIMIT ?", _RELIEF_TILES))

    def _oldest_kept(self, total_bytes: float) -> list[Tile]:
        chosen: list[Tile] = []
        while total_bytes > 0:
            tiles = self._select("stage = 'kept' AND id > ? ORDER BY id LIMIT 1", chosen[-1].id if chosen else 0)
            chosen += tiles
            total_bytes = total_bytes - tiles[0].size - _BLOCK_BYTES if tiles else 0
        return chosen

    def _forget(self, tiles: list[Tile]) -> None:
        if not tiles:
            return
        for tile in tiles:
            remove(tile.path)
        with self._db.transaction():
            for tile in tiles:
                [(stage,)] = self._db.execute("DELETE FROM tiles WHERE id = ? RETURNING stage", (tile.id,)).fetchall()
                if stage == "kept":
                    self._db.add("recent_bytes", -tile.size - _BLOCK_BYTES)
                    self._db.add("pictures_skipped", tile.brief is not None)

    def _move_in(self) -> None:
        if self._unmoved:
            self._camera.hand_over([move for move in self._unmoved if not os.path.lexists(move[1])])
            self._unmoved = []

    def _path(self, tile: int, name: bytes) -> Path:
        return self._folder / f"{tile}-{os.fsdecode(name[-_MAX_NAME_BYTES:])}"

    def _select(self, condition: str, *values: object) -> list[Tile]:
        return [
            Tile(
                tile,
                os.fsdecode(name),
                size,
                sidecar,
                problem,
                bool(may_grow),
                accepted_s,
                brief,
                self._path(tile, name),
            )
            for tile, name, size, sidecar, problem, may_grow, accepted_s, brief in self._db.execute(
                f"SELECT {_COLUMNS} FROM tiles WHERE {condition}", values
            )
        ]
