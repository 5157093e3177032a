"""The state folder: its layout, its lock and its database."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from satbrief.daemon.salvage import salvage
from satbrief.database import Database
from satbrief.downlink import outbox
from satbrief.errors import SatbriefError

FORMAT_VERSION = 1
LOW_DISK_BYTES = 8 << 20
_RESERVE_BYTES = 4 << 20
_DATABASE_RESERVE_BYTES = 2 << 20
_NOT_DAMAGE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY)

_SCHEMA = f"""
{outbox.SCHEMA}
CREATE TABLE tiles (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL, size INTEGER NOT NULL, sidecar BLOB, problem TEXT NOT NULL,
    accepted_s REAL NOT NULL, stage TEXT NOT NULL, brief BLOB, picture_rank REAL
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
            self._lay_out()
            try:
                yield
            finally:
                self._take_reserve(min(_RESERVE_BYTES, self.free_bytes()))
        finally:
            os.close(descriptor)

    def open_database(self, random: Random, *, durable: bool = True) -> Database:
        """Open the database, salvaging it if it is damaged. `random` names a new store."""

        def opened(path: Path) -> Database:
            return Database(path, _SCHEMA, FORMAT_VERSION, durable=durable)

        self.release_reserve()
        try:
            if (database := _if_whole(self.database, opened)) is None:
                salvage(self.database, opened)
                database = opened(self.database)
            with database.transaction():
                database.add("starts")
                if not database.total("store"):
                    database.add("store", random.randrange(1, 1 << 24) << 8)
        except (sqlite3.Error, OSError) as error:
            raise SatbriefError(f"{self.database} cannot be written: {error}.") from None
        self.take_reserves(database)
        return database

    def free_bytes(self) -> int:
        disk = os.statvfs(self.root)
        return disk.f_bavail * disk.f_frsize

    def take_reserves(self, database: Database) -> None:
        """Hold space back, so that on a full disk tiles still finish and items still leave, which frees more.

        The database's share lasts while it is open. The file's share is for the next start, and for other files.
        """
        with suppress(sqlite3.OperationalError):
            database.hold_space(min(_DATABASE_RESERVE_BYTES, self.free_bytes() // 4))
        if self.free_bytes() > LOW_DISK_BYTES + _RESERVE_BYTES:
            self._take_reserve(_RESERVE_BYTES)

    def release_reserve(self) -> None:
        (self.root / "reserve").unlink(missing_ok=True)

    def _take_reserve(self, size: int) -> None:
        with suppress(OSError), (self.root / "reserve").open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, size)

    def _lay_out(self) -> None:
        for folder in (self.inbox, self.tiles, self.quarantine, self.golden):
            folder.mkdir(0o770 if folder == self.inbox else 0o750, exist_ok=True)  # The camera's user is in the group.
        for folder in (self.inbox, self.quarantine):
            try:  # Linux compares the mounts before it looks for the file.
                os.rename(self.tiles / "no such file", folder / "no such file")
            except OSError as error:
                if error.errno == errno.EXDEV:
                    raise SatbriefError(
                        f"{folder} and {self.tiles} are on different mounts, and tiles move between them by renaming. "
                        "Put the whole state folder on one."
                    ) from None


def _if_whole(path: Path, opened: Callable[[Path], Database]) -> Database | None:
    """Return the database, open, or None if it is damaged. One that merely cannot be used just now is an error."""
    try:
        with ExitStack() as stack:
            database = stack.enter_context(closing(opened(path)))
            if database.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
                stack.pop_all()
                return database
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if is_disk_full(error) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
            raise
    return None


def is_disk_full(error: BaseException) -> bool:
    """SQLite reports a full disk as an I/O error in some of its writes."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
