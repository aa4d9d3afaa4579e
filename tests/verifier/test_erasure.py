"""After a removal, a new enrolment or a new key, no byte of what went is in the file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import roe

from support import KEY, adapted, normal, population

CHANGES = {
    "remove": lambda users, name: users.remove(name),
    "replace": lambda users, name: users.enroll(name, normal(64), replace=True),
    "rekey": lambda users, name: users.rekey(KEY.derive("new")),
}


def rows_of(path):
    """Return each name, and the part of each template that holds its salt and wrapped key."""
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT name, template FROM templates").fetchall()
    return {part for name, template in rows for part in (name.encode(), template[-336:][:48])}


def left_behind(path, before):
    gone = before - rows_of(path)
    assert gone
    data = b"".join(file.read_bytes() for file in path.parent.iterdir())
    return [part for part in gone if part in data]


@pytest.fixture(scope="module")
def crowded(point, tmp_path_factory):
    """A file whose rows another program has moved between pages, without zeroing anything."""
    path = tmp_path_factory.mktemp("crowded") / "users.db"
    users = roe.Verifier(KEY, point, path=path)
    for number, x in zip(np.random.default_rng(0).permutation(120), normal(120, 64), strict=True):
        users.enroll(f"<a user with a long name, number {number}>", x)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("CREATE TABLE copy AS SELECT * FROM templates")
        connection.execute("DROP TABLE copy")
    return path


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_left(change, mode, crowded, point, path):
    shutil.copy(crowded, path)
    with closing(sqlite3.connect(path)) as other:  # it stays open, so that a WAL file stays too
        other.execute(f"PRAGMA journal_mode = {mode}")
        other.execute("SELECT count(*) FROM users").fetchall()
        users = roe.Verifier(KEY, point, path=path)
        before = rows_of(path)
        name = list(users)[7]
        users.verify(name, normal(64))
        CHANGES[change](users, name)
        assert left_behind(path, before) == []
    assert len(users) == 120 - (change == "remove")


@pytest.mark.slow
def test_nothing_is_left_after_many_enrolments_and_removals(point, path):
    rng = np.random.default_rng(0)
    users = roe.Verifier(KEY, point, path=path)
    for number in rng.permutation(1000):
        users.enroll(f"<user {number:0{rng.integers(5, 60)}}>", rng.standard_normal(64))
        if number % 3 == 0 and len(users) > 1:
            before = rows_of(path)
            users.remove(rng.choice(list(users)))
            assert left_behind(path, before) == []
    before = rows_of(path)
    users.rekey(KEY.derive("new"))
    assert left_behind(path, before) == []


def test_a_reader_in_wal_mode_is_reported_and_the_change_stands(users, point, path, monkeypatch):
    monkeypatch.setattr("roe.verifier.database.WAIT_SECONDS", 0)
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("PRAGMA journal_mode = wal")
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM users").fetchall()
        with pytest.warns(UserWarning, match="The change is made, but another program"):
            users.rekey(KEY.derive("new"))
    assert len(users) == len(roe.Verifier(KEY.derive("new"), point, path=path)) == 5


def test_what_an_earlier_release_left_goes_when_its_file_is_opened(path):
    shutil.copy(Path(__file__).parents[1] / "released" / "verifier-1.db", path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("INSERT INTO templates VALUES (99, 'gone', ?)", (b"<gone>" * 9000,))
        connection.execute("DELETE FROM templates WHERE id = 99")
    assert b"<gone>" in path.read_bytes()
    data = population(dim=32)
    data.info["encoder"] = "test/1"
    assert len(roe.Verifier(roe.Key(bytes(range(32))), adapted(data), path=path)) == 3
    assert b"<gone>" not in path.read_bytes()
