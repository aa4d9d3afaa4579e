"""The tables of the verifier's file, laid out in docs/template-format.md, and their queries."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

APPLICATION_ID = int.from_bytes(b"ROEv", "big")
FORMAT = 2

SETTINGS = "CREATE TABLE settings (name TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL)"
SCHEMA = (
    """CREATE TABLE users (
        name TEXT PRIMARY KEY NOT NULL,
        enrolment BLOB NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        cleared INTEGER NOT NULL DEFAULT 0,
        max_failures REAL NOT NULL DEFAULT 9e999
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
# Each user keeps the limit of their last attempt, so that no higher limit undoes a lock.
_IS_LOCKED = "(attempts - cleared >= min(max_failures, ?))"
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
        self.is_rewritten = False

    def is_blank(self) -> bool:
        """Tell whether the database has no tables yet."""
        return self._execute("SELECT 1 FROM sqlite_master").fetchone() is None

    def create(self, settings: dict[str, str]) -> None:
        """Make the tables."""
        for statement in (SETTINGS, *SCHEMA):
            self._execute(statement)
        self.set_settings(settings)

    def check(self) -> None:
        """Refuse another program's database, a later format, and a damaged file."""
        if self._execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if self._execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise sqlite3.DatabaseError("a later release of roe wrote it")
        if self._execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it is damaged. Restore a backup")

    def migrate(self) -> None:
        """Bring a file of an earlier format up to date."""
        if self._execute("PRAGMA user_version").fetchone()[0] == 1:
            for statement in FROM_FORMAT_1:
                self._execute(statement)
            self.rewrite()

    def rewrite(self) -> None:
        """Write all rows again on zeroed pages, so that no byte of a deleted row is left.

        `secure_delete` zeroes a row where it lies, but not the copies that were left when it moved
        between pages. VACUUM would remove those, but cannot be part of the same transaction.
        """
        self._execute("PRAGMA cache_size = -262144")  # in KiB, so that each page is written once
        tables = "settings", "users", "templates"
        for table in tables:
            self._execute(f"CREATE TEMP TABLE kept_{table} AS SELECT * FROM {table} ORDER BY rowid")
            self._execute(f"DELETE FROM {table}")
        # Another program may have freed pages without zeroing them. This row takes them all.
        self._execute(
            "INSERT INTO settings SELECT '', zeroblob(freelist_count * page_size) "
            "FROM pragma_freelist_count, pragma_page_size"
        )
        self._execute("DELETE FROM settings")
        for table in tables:
            self._execute(f"INSERT INTO {table} SELECT * FROM kept_{table}")
            self._execute(f"DROP TABLE kept_{table}")
        self.is_rewritten = True

    def setting(self, name: str) -> str | None:
        """Return a stored setting, if there is one."""
        query = "SELECT CAST(value AS TEXT) FROM settings WHERE name = ?"
        return next((value for (value,) in self._execute(query, (name,))), None)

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
        """Return the users who are not locked."""
        return self._users(f"WHERE NOT {_IS_LOCKED}", max_failures)

    def latest_users(self, count: int, besides: str) -> list[User]:
        """Return the users who enrolled last, except the user named `besides`."""
        return self._users("WHERE name != ? ORDER BY rowid DESC LIMIT ?", besides, count)

    def status(self, user: User, max_failures: float) -> UserStatus:
        """Return a user's counts."""
        query = "SELECT total(recordings) FROM templates WHERE name = ?"
        recordings = int(self._execute(query, (user.name,)).fetchone()[0])
        query = f"SELECT attempts - cleared, {_IS_LOCKED} FROM users WHERE name = ?"
        failures, is_locked = self._execute(query, (max_failures, user.name)).fetchone()
        return UserStatus(recordings, int(failures), bool(is_locked))

    def most_recordings(self) -> int:
        """Return the largest number of recordings that one template averages."""
        query = "SELECT max(CAST(recordings AS INTEGER)) FROM templates"
        return int(self._execute(query).fetchone()[0] or 0)

    def add_user(self, user: User) -> None:
        """Add a user who has no templates yet."""
        values = user.name, bytes.fromhex(user.enrolment)
        self._execute("INSERT INTO users (name, enrolment) VALUES (?, ?)", values)

    def remove_user(self, name: str) -> None:
        """Delete a user, with their templates. Call `rewrite` before the transaction ends."""
        self._execute("DELETE FROM users WHERE name = ?", (name,))
        self._execute("DELETE FROM templates WHERE name = ?", (name,))

    def add_template(self, user: User, template: bytes, recordings: int) -> None:
        """Add a template, with the number of recordings that it averages."""
        values = user.name, template, recordings
        self._execute("INSERT INTO templates (name, template, recordings) VALUES (?, ?, ?)", values)

    def replace_template(self, row: int, template: bytes) -> None:
        """Replace the bytes of a template."""
        self._execute("UPDATE templates SET template = ? WHERE id = ?", (template, row))

    def lock(self, max_failures: float) -> None:
        """Store the lock of every user who has reached `max_failures`."""
        self._execute(
            "UPDATE users SET max_failures = :limit "
            "WHERE attempts - cleared >= :limit AND max_failures > :limit",
            {"limit": max_failures},
        )

    def count_attempt(self, user: User, max_failures: float) -> int | None:
        """Count an attempt as a failure, and return its number; None if the user is locked."""
        counted = self._execute(
            "UPDATE users SET attempts = attempts + 1, max_failures = ? "
            f"WHERE name = ? AND NOT {_IS_LOCKED}",
            (max_failures, user.name, max_failures),
        )
        if not counted.rowcount:
            query = "UPDATE users SET max_failures = min(max_failures, ?) WHERE name = ?"
            self._execute(query, (max_failures, user.name))
            return None
        query = "SELECT attempts FROM users WHERE name = ?"
        return int(self._execute(query, (user.name,)).fetchone()[0])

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
