"""The spool's SQLite file, which must open on a full disk and after damage."""

from __future__ import annotations

import fcntl
import logging
import os
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from app.store.spool_salvage import PAGE, Salvage, log_is_damaged

log = logging.getLogger(__name__)

SPOOL_FILE = "spool.sqlite"
INSERT = "INSERT INTO batch (tasks, body) VALUES (?, ?)"
_LAST_ID = "SELECT coalesce(max(id), 0) FROM batch"
_BATCHES_PER_COMMIT = 500
_FORMAT = 1
# A larger number in the header is damage, not a later release.
_LAST_PLAUSIBLE_FORMAT = 20
_SUFFIXES = ("-wal", "-shm", "")


def is_damage(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SpoolFile:
    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.last_id = 0  # ids are never used twice in one process, even in a new file
        self._path = directory / SPOOL_FILE
        self._max_pages = max_bytes // PAGE
        self._sqlite: sqlite3.Connection | None = None  # None while no file could be made
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Whoever has the file open holds this lock shared, so that no other process replaces it.
        self._lock = os.open(directory, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        if damage := self._open():
            self.repair(damage)
        else:
            self._salvage()

    def close(self) -> None:
        self._disconnect()
        os.close(self._lock)

    def query(self, sql: str, values: Sequence[Any] = ()) -> Generator[Any, None, None]:
        if self._sqlite:
            with closing(self._sqlite.execute(sql, values)) as rows:
                yield from rows

    def change(self, sql: str, values: Sequence[Any]) -> sqlite3.Cursor:
        """Run one statement and commit it durably."""
        with self._writable() as sqlite:
            return sqlite.execute(sql, values)

    def shrink(self) -> None:
        self._writable().executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def start_afresh(self) -> bool:
        """Delete the file, unless another process has it open."""
        if not self._alone():
            return False
        self._disconnect()
        for suffix in _SUFFIXES:
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        with suppress(sqlite3.OperationalError):
            self._writable()
        return True

    def repair(self, damage: str) -> None:
        """Set the file aside, and copy what can be read of it into a new one."""
        if not self._alone():
            raise sqlite3.OperationalError("it is damaged, and another process has it open")
        aside = self._path.with_name(f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.sqlite")
        log.error("The spool is damaged (%s), and is set aside as %s", damage, aside)
        # Renamed before it is closed, since closing deletes the write-ahead log.
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                os.rename(f"{self._path}{suffix}", f"{aside}{suffix}")
        self._disconnect()
        self._salvage()

    def damage_reports(self) -> list[str]:
        return [
            _read_report(path) or f"{path.name} is damaged. Free some disk space and restart."
            for path in self._damaged_files()
        ]

    def _open(self) -> str | None:
        """Open the file if it holds a table, without writing. Says what is damaged, if anything."""
        if not self._path.exists():
            return None
        if log_is_damaged(self._path):
            return "its write-ahead log fails a checksum"
        try:
            try:
                return self._check(exclusive=False)
            except sqlite3.OperationalError as error:
                if _code(error) not in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL):
                    raise
                # Sharing the file takes a 32 KiB index on disk. Without sharing it is in memory.
                self._disconnect()
                return self._check(exclusive=True)
        except sqlite3.Error as error:
            if is_damage(error) or _code(error) == sqlite3.SQLITE_ERROR:
                return str(error)
            raise

    def _check(self, *, exclusive: bool) -> str | None:
        self._sqlite = sqlite = self._connect(exclusive=exclusive)
        version = sqlite.execute("PRAGMA user_version").fetchone()[0]
        if _FORMAT < version <= _LAST_PLAUSIBLE_FORMAT:
            raise sqlite3.DatabaseError("a newer release wrote it")
        if (verdict := sqlite.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            return " ".join(verdict.split())
        if not sqlite.execute("SELECT 1 FROM sqlite_master").fetchall():
            self._disconnect()
            return None
        self.last_id = sqlite.execute(_LAST_ID).fetchone()[0]
        sqlite.execute(f"PRAGMA max_page_count = {self._max_pages}")
        return None

    def _connect(self, *, exclusive: bool = False) -> sqlite3.Connection:
        self._sqlite = sqlite3.connect(self._path, check_same_thread=False)
        self._sqlite.executescript(f"""
            PRAGMA locking_mode = {"EXCLUSIVE" if exclusive else "NORMAL"};
            PRAGMA synchronous = FULL;
            PRAGMA temp_store = MEMORY;
            PRAGMA secure_delete = ON;  -- or salvage would find stored batches in free pages
            PRAGMA journal_size_limit = {2**23};
        """)
        return self._sqlite

    def _writable(self) -> sqlite3.Connection:
        if self._sqlite:
            return self._sqlite
        try:
            sqlite = self._connect()
            sqlite.executescript(f"""
                PRAGMA page_size = {PAGE};
                PRAGMA auto_vacuum = INCREMENTAL;
                PRAGMA journal_mode = WAL;
                PRAGMA max_page_count = {self._max_pages};
                BEGIN;
                PRAGMA user_version = {_FORMAT};
                CREATE TABLE IF NOT EXISTS batch (
                    id INTEGER PRIMARY KEY AUTOINCREMENT,
                    tasks INTEGER NOT NULL,
                    body BLOB NOT NULL);
                INSERT INTO sqlite_sequence SELECT 'batch', {self.last_id}
                    WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence);
                COMMIT;
                PRAGMA wal_checkpoint(TRUNCATE);
            """)
        except sqlite3.Error:
            self._disconnect()
            raise
        return sqlite

    def _salvage(self) -> None:
        """Make sure of a file, and copy into it from each damaged one that has no report yet."""
        try:
            sqlite = self._writable()
            for path in self._damaged_files():
                if not _read_report(path):
                    self._copy_from(path, sqlite)
        except (OSError, sqlite3.OperationalError) as error:
            if isinstance(error, sqlite3.Error) and _code(error) == sqlite3.SQLITE_CANTOPEN:
                raise
            log.error("The spool cannot be written, perhaps for lack of disk space: %s", error)

    def _copy_from(self, path: Path, sqlite: sqlite3.Connection) -> None:
        salvage = Salvage(path)
        sqlite.execute(f"PRAGMA max_page_count = {2**30}")  # these tasks were acknowledged
        try:
            batches, copied = salvage.batches(), _BATCHES_PER_COMMIT
            while copied == _BATCHES_PER_COMMIT:
                with sqlite:
                    copied = sqlite.executemany(INSERT, islice(batches, copied)).rowcount
                self.last_id = max(self.last_id, sqlite.execute(_LAST_ID).fetchone()[0])
        finally:
            sqlite.execute(f"PRAGMA max_page_count = {self._max_pages}")
        report = f"{path.name} was damaged. {salvage.report()}"
        log.error("%s", report)
        path.with_suffix(".txt").write_text(f"{report}\n")

    def _damaged_files(self) -> list[Path]:
        return sorted(self._path.parent.glob("damaged-*.sqlite"))

    def _alone(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            pass  # the file system has no such locks
        finally:
            with suppress(OSError):
                fcntl.flock(self._lock, fcntl.LOCK_SH)
        return True

    def _disconnect(self) -> None:
        if self._sqlite:
            self._sqlite.close()
            self._sqlite = None


def _read_report(damaged: Path) -> str:
    with suppress(FileNotFoundError):
        return damaged.with_suffix(".txt").read_text().strip()
    return ""


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
