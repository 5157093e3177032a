"""A versioned SQLite file, with running totals that commit together with the rows they count."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from satbrief.errors import SatbriefError

_COMMON = """
CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""


class Database:
    """`durable=False` is for scratch files: a commit then neither flushes nor gives up its lock."""

    def __init__(self, path: Path, schema: str, version: int, *, durable: bool = True) -> None:
        self._connection = sqlite3.connect(path, isolation_level=None, timeout=20)
        self._durable = durable
        self._log_grown = False
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany
        try:
            (found,) = self.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise SatbriefError(f"{path} has format {found}, and this release reads {version}. Upgrade satbrief.")
            self.execute(f"PRAGMA synchronous={'FULL' if durable else 'OFF'}")
            if not durable:
                self.execute("PRAGMA locking_mode=EXCLUSIVE")
            if not found:
                self.execute("PRAGMA journal_mode=WAL")
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {_COMMON} {schema} PRAGMA user_version={version}; COMMIT;"
                )
            self.totals: Counter[str] = Counter(dict(self.execute("SELECT name, value FROM totals")))
            """As last committed."""
        except BaseException:
            self._connection.close()
            raise
        self._changes: Counter[str] = Counter()

    def close(self) -> None:
        self._connection.close()

    def hold_space(self, size: int) -> None:
        """Grow the free pages and the log to `size`. Unlike free space on the disk, no other writer can take them."""
        [(free,)] = self.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        if self._durable and (free < size // 2 or not self._log_grown):
            self.execute("INSERT OR REPLACE INTO notes VALUES ('ballast', zeroblob(?))", (size,))
            self.rewind_log()
            self.execute("DELETE FROM notes WHERE name = 'ballast'")
            self.rewind_log()
            self._log_grown = True

    def rewind_log(self) -> None:
        """Make the write-ahead log start over in the space that it already has."""
        self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another is part of the outer one. Never await inside it."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            changed = [(name, self.total(name)) for name, change in self._changes.items() if change]
            self.executemany("INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2", changed)
            self.execute("COMMIT")
            dict.update(self.totals, changed)  # A Counter's own update would add them.
        finally:
            self._changes.clear()
            self._connection.rollback()

    def total(self, name: str) -> int:
        return self.totals[name] + self._changes[name]

    def add(self, name: str, amount: int = 1) -> int:
        """Change a total, within a transaction, and return its new value."""
        assert self._connection.in_transaction
        self._changes[name] += amount
        return self.total(name)

    def set_total(self, name: str, value: int) -> None:
        self.add(name, value - self.total(name))

    def raise_to(self, name: str, value: int) -> None:
        self.set_total(name, max(value, self.total(name)))

    def note(self, name: str) -> str | None:
        row = self.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def write_note(self, name: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))
