"""The state folder: its layout, its lock and its database."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from satbrief.daemon.salvage import salvage
from satbrief.database import Database
from satbrief.downlink import outbox
from satbrief.errors import SatbriefError

FORMAT_VERSION = 1
_RESERVE_BYTES = 4 << 20

_SCHEMA = f"""
{outbox.SCHEMA}
CREATE TABLE tiles (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL, size INTEGER NOT NULL, sidecar BLOB, problem TEXT NOT NULL,
    may_grow INTEGER NOT NULL, accepted_s REAL NOT NULL, stage TEXT NOT NULL, brief BLOB, picture_rank REAL
);
CREATE INDEX tiles_by_stage ON tiles (stage, id);
CREATE INDEX tiles_to_picture ON tiles (picture_rank) WHERE picture_rank IS NOT NULL;
CREATE TABLE models (
    id INTEGER PRIMARY KEY, digest TEXT UNIQUE NOT NULL, notice BLOB NOT NULL, stored INTEGER NOT NULL
);
CREATE TABLE windows (
    id INTEGER PRIMARY KEY, opens_s REAL NOT NULL, closes_s REAL NOT NULL, frames INTEGER NOT NULL,
    over INTEGER NOT NULL
);
CREATE TABLE replies (item INTEGER PRIMARY KEY, command INTEGER UNIQUE NOT NULL, payload BLOB NOT NULL);
CREATE TABLE command_parts (
    command INTEGER NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (command, number)
);
"""


@dataclass(frozen=True, slots=True)
class StateFolder:
    root: Path

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def tiles(self) -> Path:
        return self.root / "tiles"

    @property
    def quarantine(self) -> Path:
        return self.root / "quarantine"

    @property
    def golden(self) -> Path:
        return self.root / "models"

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be, and hold it. The kernel lets go when the process ends, however it ends."""
        self.root.mkdir(0o750, parents=True, exist_ok=True)
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SatbriefError(f"Another daemon is using {self.root}. Stop it, or pass another --state.") from None
            for folder in (self.inbox, self.tiles, self.quarantine, self.golden):
                folder.mkdir(0o770, exist_ok=True)
            yield
        finally:
            os.close(descriptor)

    def open_database(self, random: Random, *, durable: bool = True) -> Database:
        """Open the database, salvaging it if it is damaged. `random` names a new store."""

        def opened(path: Path) -> Database:
            return Database(path, _SCHEMA, FORMAT_VERSION, durable=durable)

        self.release_reserve()
        try:
            with closing(opened(self.database)) as database:
                damaged = database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if is_disk_full(error):
                raise SatbriefError(f"{self.database} cannot be written: {error}.") from None
            damaged = True
        if damaged:
            salvage(self.database, opened)
        database = opened(self.database)
        with database.transaction():
            database.add("starts")
            if not database.total("store"):
                database.add("store", random.randrange(1, 1 << 24) << 8)
        self.take_reserve()
        return database

    def take_reserve(self) -> None:
        """Hold some space back. On a full disk it lets tiles finish and items leave, which frees more."""
        disk = os.statvfs(self.root)
        if disk.f_bavail * disk.f_frsize > 2 * _RESERVE_BYTES:
            with suppress(OSError), (self.root / "reserve").open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)

    def release_reserve(self) -> None:
        (self.root / "reserve").unlink(missing_ok=True)


def is_disk_full(error: BaseException) -> bool:
    """SQLite reports a full disk as an I/O error in some of its writes."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
