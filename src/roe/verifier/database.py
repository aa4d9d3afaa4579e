"""The verifier's SQLite file: its connections, transactions, permissions and backups."""

from __future__ import annotations

import os
import sqlite3
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from roe._files import atomic_write
from roe._forks import new_lock
from roe.errors import DataError, ParameterError
from roe.verifier.tables import Tables

WAIT_SECONDS = 120  # for another process's transaction, such as a change of key
RETRY_SECONDS = 0.001
JOURNALS = ("-journal", "-wal")  # the endings of the files that SQLite keeps beside a database
OPTIONS = (
    "PRAGMA busy_timeout = 0",  # `_begin` does the waiting
    "PRAGMA secure_delete = ON",  # zero what is removed
    "PRAGMA temp_store = MEMORY",  # keep temporary copies off the disk
    "PRAGMA synchronous = EXTRA",  # sync the folder too, or a power cut could undo a commit
)


class Database:
    """A file, or a database in memory, that several threads and processes may share.

    A file is connected to only while it is in use, because a connection must not be carried into a
    forked process.
    """

    def __init__(self, path: Path | None) -> None:
        self._lock = new_lock()
        self._is_closed = False
        self._name = str(path or "memory")
        self._path = path and Path(os.path.realpath(path))  # Path.resolve raises on a loop of links
        self._connection = None if path else _connect(":memory:")
        if self._connection:
            weakref.finalize(self, self._connection.close)  # or Python 3.13 warns of it
        if self._path:
            with self._errors(), suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tables]:
        """Yield the tables. Either all the changes are made, or none is."""
        with self.reserved() as connection:
            _begin(connection, write)
            tables = Tables(connection)
            with connection:
                yield tables
            if tables.is_rewritten:
                self._empty_log(connection)

    def make_private(self) -> None:
        """Let only the owner read the file and its journals."""
        for ending in ("", *JOURNALS) if self._path else ():
            with suppress(FileNotFoundError):
                Path(f"{self._path}{ending}").chmod(0o600)

    def backup(self, path: Path) -> None:
        """Write a consistent snapshot that only its owner can read."""
        if self._path and path.exists() and path.samefile(self._path):
            raise ParameterError(f"{path} is the verifier's own file. Choose another name.")
        if any(Path(os.path.realpath(path) + ending).exists() for ending in JOURNALS):
            raise DataError(
                f"{path} has a journal beside it, which would damage the copy: it is a database "
                "that is in use, or was in a crash. Choose another name."
            )
        self._check_no_users_are_lost(path)
        with atomic_write(path, private=True) as file, self.reserved() as connection:
            _begin(connection, write=False)  # waits its turn
            connection.commit()
            connection.execute("VACUUM INTO ?", (Path(file.name).as_uri(),))

    def close(self) -> None:
        """Refuse any further transaction, and free a database in memory."""
        with self._lock:
            self._is_closed = True
            if self._connection:
                self._connection.close()

    @contextmanager
    def reserved(self) -> Iterator[sqlite3.Connection]:
        """Hold the lock and one connection across several transactions."""
        with self._lock, self._errors():
            if self._is_closed:
                raise ParameterError("The verifier is closed. Open a new one.")
            if self._connection:
                yield self._connection
            elif self._path:
                self._connection = _connect(f"{self._path.as_uri()}?mode=rw")
                try:
                    yield self._connection
                finally:
                    self._connection.close()
                    self._connection = None

    def _check_no_users_are_lost(self, path: Path) -> None:
        """Refuse to replace another verifier's backup, as one that lost its own file would."""
        uri = f"{Path(os.path.realpath(path)).as_uri()}?mode=ro"
        try:
            with closing(_connect(uri)) as connection:
                old = Tables(connection)
                old_id, names = old.setting("id"), set(old.names())
        except sqlite3.DatabaseError:  # no file, or not a verifier's
            return
        with self.transaction(write=False) as tables:
            lost = set() if tables.setting("id") == old_id else names - set(tables.names())
        if lost:
            raise DataError(
                f"{path} is a backup of another verifier, with {len(lost):,} user(s) whom this one "
                f"lacks. If {self._name} was lost and has been created anew, restore that backup. "
                "Otherwise choose another name."
            )

    def _empty_log(self, connection: sqlite3.Connection) -> None:
        """Overwrite the old pages, if another program has switched the file to WAL mode.

        The change is committed by now, so a failure here only warns.
        """
        with suppress(sqlite3.OperationalError):
            if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
        warnings.warn(
            f"The change is made, but another program is reading {self} in WAL mode, or the disk "
            "is full. What was removed stays in the file until that program closes it.",
            stacklevel=2,
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot use {self} as a verifier's database: {cause}.") from error
        except UnicodeDecodeError as error:  # SQLite's own message quotes a damaged definition
            raise DataError(f"{self} is damaged. Restore a backup.") from error

    def __str__(self) -> str:
        return self._name


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, isolation_level=None, check_same_thread=False, uri=True)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _begin(connection: sqlite3.Connection, write: bool) -> None:
    """Begin a transaction, trying at a steady pace while another process has the file.

    SQLite's own wait tries ever less often, so a process that has waited long loses to new ones.
    """
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            for statement in (*OPTIONS, "BEGIN IMMEDIATE" if write else "BEGIN"):
                connection.execute(statement)
            connection.execute("PRAGMA schema_version").fetchall()  # a read takes its lock here
            break
        except sqlite3.OperationalError as error:
            if str(error) != "database is locked" or time.monotonic() > deadline:
                raise
            connection.rollback()
            time.sleep(RETRY_SECONDS)
    connection.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")  # a commit waits for readers
