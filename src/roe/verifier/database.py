"""The verifier's SQLite file, laid out in docs/template-format.md. Every later release opens it."""

from __future__ import annotations

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from roe.errors import DataError, ParameterError
from roe.verifier.locks import new_lock

APPLICATION_ID = int.from_bytes(b"ROEv", "big")
FORMAT = 2
WAIT_SECONDS = 120  # for another process's transaction, such as a change of key

SETTINGS = "CREATE TABLE settings (name TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL)"
SCHEMA = (
    """CREATE TABLE users (
        name TEXT PRIMARY KEY NOT NULL,
        enrolment BLOB NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        cleared INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE templates (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        template BLOB NOT NULL,
        recordings INTEGER NOT NULL DEFAULT 1
    )""",
    "CREATE INDEX templates_by_name ON templates (name)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
FROM_FORMAT_1 = (
    "DROP INDEX templates_by_name",
    "ALTER TABLE users RENAME TO users_1",
    "ALTER TABLE templates RENAME TO templates_1",
    *SCHEMA,
    "INSERT INTO users (name, enrolment, attempts, cleared) "
    "SELECT name, enrolment, attempts, cleared FROM users_1",
    "INSERT INTO templates (id, name, template) SELECT id, name, template FROM templates_1",
    "DROP TABLE users_1",
    "DROP TABLE templates_1",
)
# hex and CAST give even a damaged value the expected type, so that it fails for its own user alone.
_USERS = """
    SELECT CAST(name AS TEXT), hex(enrolment), id, CAST(template AS BLOB)
    FROM (SELECT name, enrolment FROM users {}) LEFT JOIN templates USING (name) ORDER BY id
"""


class User(NamedTuple):
    """A user's name, the random id of their enrolment, and their templates by row, oldest first."""

    name: str
    enrolment: str
    templates: dict[int, bytes]


@dataclass(frozen=True)
class UserStatus:
    """What ``users[name]`` tells of a `Verifier`'s user.

    Attributes
    ----------
    n_recordings : int
        The recordings that were enrolled or added.
    failures : int
        The attempts that have failed since the last one that was accepted, or since `unlock`.
    is_locked : bool
        Whether attempts are refused until `unlock`.
    """

    n_recordings: int
    failures: int
    is_locked: bool


class Tables:
    """The queries, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def is_blank(self) -> bool:
        """Tell whether the database has no tables yet."""
        return self._execute("SELECT 1 FROM sqlite_master").fetchone() is None

    def create(self, settings: dict[str, str]) -> None:
        """Make the tables."""
        for statement in (SETTINGS, *SCHEMA):
            self._execute(statement)
        self.set_settings(settings)

    def check_format(self) -> None:
        """Refuse another program's database, and a later format."""
        if self._execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if self._execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise sqlite3.DatabaseError("a later release of roe wrote it")

    def migrate(self) -> None:
        """Bring a file of an earlier format up to date."""
        if self._execute("PRAGMA user_version").fetchone()[0] == 1:
            for statement in FROM_FORMAT_1:
                self._execute(statement)

    def settings(self) -> dict[str, str]:
        """Return the stored settings, by name."""
        return dict(self._execute("SELECT name, CAST(value AS TEXT) FROM settings"))

    def set_settings(self, settings: dict[str, str]) -> None:
        """Write what the file is bound to."""
        for item in settings.items():
            self._execute("REPLACE INTO settings VALUES (?, ?)", item)

    def names(self) -> list[str]:
        """Return the users' names, sorted."""
        return [name for (name,) in self._execute("SELECT name FROM users ORDER BY name")]

    def count(self) -> int:
        """Return the number of users."""
        return int(self._execute("SELECT count(*) FROM users").fetchone()[0])

    def user(self, name: str) -> User | None:
        """Return the user of a name, if there is one."""
        return next(iter(self._users("WHERE name = ?", name)), None)

    def users(self) -> list[User]:
        """Return all the users."""
        return self._users("")

    def unlocked_users(self, max_failures: float) -> list[User]:
        """Return the users who have fewer failures in a row than a limit."""
        return self._users("WHERE attempts - cleared < ?", max_failures)

    def latest_users(self, count: int, besides: str) -> list[User]:
        """Return the users who enrolled last, other than one."""
        return self._users("WHERE name != ? ORDER BY rowid DESC LIMIT ?", besides, count)

    def status(self, user: User, max_failures: float) -> UserStatus:
        """Return a user's counts."""
        query = "SELECT total(recordings) FROM templates WHERE name = ?"
        recordings = int(self._execute(query, (user.name,)).fetchone()[0])
        query = "SELECT attempts - cleared FROM users WHERE name = ?"
        failures = int(self._execute(query, (user.name,)).fetchone()[0])
        return UserStatus(recordings, failures, failures >= max_failures)

    def most_recordings(self) -> int:
        """Return the largest number of recordings that one template averages."""
        query = "SELECT max(CAST(recordings AS INTEGER)) FROM templates"
        return int(self._execute(query).fetchone()[0] or 0)

    def add_user(self, user: User) -> None:
        """Add a user who has no templates yet."""
        values = user.name, bytes.fromhex(user.enrolment)
        self._execute("INSERT INTO users (name, enrolment) VALUES (?, ?)", values)

    def remove_user(self, name: str) -> None:
        """Delete a user, with their templates."""
        self._execute("DELETE FROM users WHERE name = ?", (name,))
        self._execute("DELETE FROM templates WHERE name = ?", (name,))

    def add_template(self, user: User, template: bytes, recordings: int) -> None:
        """Add a template that averages so many recordings."""
        values = user.name, template, recordings
        self._execute("INSERT INTO templates (name, template, recordings) VALUES (?, ?, ?)", values)

    def replace_template(self, row: int, template: bytes) -> None:
        """Replace the bytes of a template."""
        self._execute("UPDATE templates SET template = ? WHERE id = ?", (template, row))

    def count_attempt(self, name: str, max_failures: float) -> int | None:
        """Count an attempt as a failure, and return its number; None if the user is locked."""
        counted = self._execute(
            "UPDATE users SET attempts = attempts + 1 WHERE name = ? AND attempts - cleared < ?",
            (name, max_failures),
        )
        number = self._execute("SELECT attempts FROM users WHERE name = ?", (name,)).fetchone()[0]
        return int(number) if counted.rowcount else None

    def clear_failures(self, user: User, until: int | None = None) -> None:
        """Forget the failures up to an attempt's number, or all. Later ones still count."""
        self._execute(
            "UPDATE users SET cleared = coalesce(max(cleared, ?), attempts) "
            "WHERE name = ? AND hex(enrolment) = ?",
            (until, user.name, user.enrolment),
        )

    def _users(self, clause: str, *values: object) -> list[User]:
        users: dict[str, User] = {}
        for name, enrolment, row, template in self._execute(_USERS.format(clause), values):
            user = users.setdefault(name, User(name, enrolment, {}))
            if row is not None:
                user.templates[row] = template
        return list(users.values())


class Database:
    """A file, or a database in memory, that several threads and processes may share.

    A file gets a new connection for each transaction, because one must not be carried into a
    forked process.

    Attributes
    ----------
    lock : threading.RLock
        Held during each transaction. Hold it to keep this process's other threads out for longer.
    """

    def __init__(self, path: Path | None) -> None:
        self.lock = new_lock()
        self._is_closed = False
        self._name = str(path or "memory")
        self._memory = None if path else _connect(":memory:")
        if self._memory:
            weakref.finalize(self, self._memory.close)  # or Python 3.13 warns of an open database
        if path:
            with self._errors():
                path = Path(os.path.realpath(path))  # Path.resolve has its own error for a loop
                self._uri = f"{path.as_uri()}?mode=rw"
                with suppress(FileExistsError):
                    path.touch(0o600, exist_ok=False)
                if path.is_file() and path.stat().st_size == 0:  # such as a new temporary file
                    path.chmod(0o600)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tables]:
        """Yield the tables. Either all the changes are made, or none is."""
        with self.lock, self._errors():
            if self._is_closed:
                raise ParameterError("The verifier is closed. Open a new one.")
            connection = self._memory or _connect(self._uri)
            try:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield Tables(connection)
            finally:
                if connection is not self._memory:
                    connection.close()

    def close(self) -> None:
        """Refuse any further transaction, and free a database in memory."""
        with self.lock:
            self._is_closed = True
            if self._memory:
                self._memory.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot use {self} as a verifier's database: {cause}.") from error

    def __str__(self) -> str:
        return self._name


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.execute("PRAGMA secure_delete = ON")  # overwrite what is removed
    return connection
