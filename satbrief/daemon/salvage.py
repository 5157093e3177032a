"""Rebuilds a damaged database from the rows that can still be read."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from satbrief.database import Database
from satbrief.files import sync
from satbrief.proto import link_pb2 as wire

SALVAGED = "salvaged"
"""The note that stays in a rebuilt database until its loss has been reported."""

# More than the write-ahead log can have held. An id that the ground already has would hide the new item.
_ID_JUMP = 100_000
_DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError)


def salvage(path: Path, opened: Callable[[Path], Database]) -> None:
    """Replace the database at `path`. The damaged one is kept beside it, in place of any earlier one."""
    aside, rebuilt = path.with_suffix(".damaged.db"), path.with_suffix(".rebuilt.db")
    for ending in ("", "-wal", "-shm"):
        for stale in (aside, rebuilt):
            Path(f"{stale}{ending}").unlink(missing_ok=True)
    for ending in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}{ending}", f"{aside}{ending}")

    with closing(opened(rebuilt)) as new, closing(sqlite3.connect(aside)) as old, new.transaction():
        old.execute("PRAGMA writable_schema=ON")  # Makes SQLite read a file that is shorter than its header says.
        for (table,) in new.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            for row in _readable_rows(old, table):
                with suppress(sqlite3.Error):
                    new.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
        new.write_note(SALVAGED, aside.name)
        for name in (f"last_id/{wire.Kind.Name(kind).lower()}" for kind in wire.Kind.values()):
            new.execute(
                "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", (name, _ID_JUMP)
            )
        # The uplink counter may have gone back. A new low byte in the store's id voids all that was signed before.
        new.execute("UPDATE totals SET value = value + 1 WHERE name = 'store'")
    for ending in ("-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)
    rebuilt.replace(path)
    sync(path.parent)


def _readable_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[object, ...]]:
    """Read in order of rowid. After a damaged page, try ever further ahead."""
    after, stride = 0, 1
    while stride < 1 << 32:
        try:
            for rowid, *row in connection.execute(
                f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid", (after,)
            ):
                if rowid <= after:
                    raise sqlite3.DatabaseError("rows out of order")
                after, stride = rowid, 1
                yield tuple(row)
        except _DAMAGE:
            after, stride = after + 1 + stride // 16, stride + 1 + stride // 16
        else:
            return
