"""The verifier's file: what it holds, what it is bound to, and what it survives."""

import dataclasses
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import roe
from roe.errors import AuthenticationError, DataError, InvalidKeyError, LockedError, TemplateError

from support import KEY, VOICES, Signs, adapted, linux_only, population

NEW_KEY = KEY.derive("new")
CHILD = """
import os, sys, numpy as np, roe
folder, number = sys.argv[1:]
voices = np.load(f"{folder}/voices.npy")
key = roe.Key.from_seed(1)
users = roe.Verifier(key, roe.OperatingPoint.load(f"{folder}/point"), path=f"{folder}/users.db")
"""


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def templates_of(path, name):
    return [row[0] for row in sql(path, "SELECT template FROM templates WHERE name = ?", name)]


@pytest.fixture
def start(point, voices, tmp_path):
    """Return a function that runs code in another process, with the verifier open there."""
    point.save(tmp_path / "point")
    np.save(tmp_path / "voices.npy", voices)
    return lambda code, number=0: subprocess.Popen(
        [sys.executable, "-c", CHILD + code, tmp_path, str(number)]
    )


@linux_only
@pytest.mark.parametrize("state", ["new", "empty", "blank"])
def test_only_its_owner_can_read_it(state, point, path):
    if state != "new":
        path.touch(0o644)
    if state == "blank":
        sql(path, "VACUUM")
        assert path.stat().st_size > 0
    roe.Verifier(KEY, point, path=path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_it_holds_no_key_and_no_embedding(users, voices, path):
    users.verify("0", voices[0, 5])
    data = path.read_bytes()
    secrets = [KEY.to_bytes(), KEY.to_bytes().hex().encode()]
    secrets += [x[:4].astype(kind).tobytes() for x in voices[0] for kind in ("f2", "f4", "f8")]
    assert not any(secret in data for secret in secrets)
    assert [file.name for file in path.parent.iterdir()] == ["users.db"]


def test_another_key_encoder_or_scheme_is_refused_at_once(users, point, path):
    before = path.read_bytes()
    others = {
        "another key": (NEW_KEY, point),
        "not other/1": (KEY, dataclasses.replace(point, encoder="other/1")),
        "32 dimensions": (KEY, adapted(population(dim=32))),
        "BioHash": (KEY, adapted(population(), roe.BioHash())),
    }
    for cause, arguments in others.items():
        with pytest.raises(roe.RoeError, match=cause):
            roe.Verifier(*arguments, path=path)
    assert path.read_bytes() == before
    assert len(roe.Verifier(KEY, adapted(population(), fmr=0.01), path=path)) == 5


def test_averaged_templates_refuse_a_point_for_fewer_recordings(point, voices, path):
    single = roe.Verifier(KEY, point, path=path)
    single.enroll("one", voices[0, 0])
    triple = roe.Verifier(KEY, adapted(population(60), n_enroll=3), path=path)
    triple.enroll("three", voices[1, :3])
    assert triple.verify("one", voices[0, 5])
    calls = [
        lambda: roe.Verifier(KEY, point, path=path),
        lambda: single.verify("three", voices[1, 5]),
        lambda: single.find(voices[1, 5]),
    ]
    for call in calls:
        with pytest.raises(roe.RoeError, match="Calibrate with n_enroll=3"):
            call()


def test_a_schemes_secret_is_checked_and_not_stored(path):
    @dataclasses.dataclass(frozen=True)
    class Peppered(Signs):
        pepper: str = dataclasses.field(repr=False)

    data = population(8, 4)
    first, second = (adapted(data, Peppered(word), fmr=0.1) for word in ("hush", "other"))
    roe.Verifier(KEY, first, path=path)
    assert b"hush" not in path.read_bytes()
    with pytest.raises(roe.RoeError, match="different weights, secrets"):
        roe.Verifier(KEY, second, path=path)


def test_other_files_are_refused_and_left_alone(point, tmp_path):
    KEY.save(tmp_path / "key")
    sql(tmp_path / "shop", "CREATE TABLE users (name)")
    roe.Verifier(KEY, point, path=tmp_path / "later")
    sql(tmp_path / "later", "PRAGMA user_version = 3")
    causes = {"key": "not a database", "shop": "another program", "later": "later release"}
    for name, cause in causes.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(DataError, match=cause):
            roe.Verifier(KEY, point, path=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for path in (tmp_path, tmp_path / "no" / "users.db"):
        with pytest.raises(DataError, match="Cannot use"):
            roe.Verifier(KEY, point, path=path)


def test_any_file_name_will_do_and_a_change_of_folder_does_not_matter(point, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users = roe.Verifier(KEY, point, path="a b?mode=ro#%41é.db")
    roe.Verifier(KEY, point, path=":memory:")
    monkeypatch.chdir("/")
    assert len(users) == 0
    assert [file.name for file in tmp_path.iterdir()] == ["a b?mode=ro#%41é.db"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE templates SET template = substr(template, 1, 99) WHERE name = '1'",
        "UPDATE templates SET template = CAST(template AS TEXT) || 'x' WHERE name = '1'",
        "UPDATE templates SET template = 7 WHERE name = '1'",
        "UPDATE templates SET template = (SELECT template FROM templates) WHERE name = '1'",
        "UPDATE users SET enrolment = 'x' WHERE name = '1'",
    ],
)
def test_a_damaged_row_stops_only_its_own_user(damage, users, voices, path):
    assert users.verify("0", voices[0, 5])
    sql(path, damage)
    with pytest.warns(UserWarning, match="still under the old key.*\n  1$"):
        users.rekey(NEW_KEY)
    with pytest.raises(TemplateError, match="'1'.*replace=True"):
        users.verify("1", voices[1, 5])
    assert users.verify("0", voices[0, 5])
    assert (users.find(voices[2, 5]), users.find(voices[1, 5])) == (["2"], [])
    users.enroll("1", voices[1, 0], replace=True)
    assert users.verify("1", voices[1, 5])


def test_a_user_without_templates_is_damaged(users, voices, path):
    sql(path, "DELETE FROM templates WHERE name = '1'")
    with pytest.raises(TemplateError):
        users.verify("1", voices[1, 5])
    assert users.verify("0", voices[0, 5])


def test_a_revoked_template_does_not_open_again(users, voices, path):
    old = templates_of(path, "0")[0]
    users.enroll("0", voices[9, 0], replace=True)
    sql(path, "UPDATE templates SET template = ? WHERE name = '0'", old)
    with pytest.raises(AuthenticationError):
        users.verify("0", voices[0, 5])


def test_the_key_in_use_is_no_new_key(users, path):
    before = path.read_bytes()
    with pytest.raises(InvalidKeyError, match="nothing would be revoked"):
        users.rekey(roe.Key(KEY.to_bytes()))
    assert path.read_bytes() == before


def test_a_lock_holds_under_any_later_limit(point, voices, path):
    strict = roe.Verifier(KEY, point, path=path, max_failures=3)
    for name, failures in (("locked", 3), ("not yet", 2), ("later", 1)):
        strict.enroll(name, voices[0, 0])
        assert not any(strict.verify(name, -voices[0, 0]) for _ in range(failures))
    usual = roe.Verifier(KEY, point, path=path)
    assert not any(usual.verify(name, -voices[0, 0]) for name in ["not yet"] * 2 + ["later"] * 6)
    assert usual.find(voices[0, 0]) != []
    roe.Verifier(KEY, point, path=path, max_failures=7)
    for limit in (10, None):
        users = roe.Verifier(KEY, point, path=path, max_failures=limit)
        assert [name for name in users if users[name].is_locked] == ["later", "locked"]
        assert users.find(voices[0, 0]) == ["not yet"]
        with pytest.raises(LockedError, match="after 3 failures"):
            users.verify("locked", voices[0, 0])
    users.unlock("locked")
    assert users.verify("locked", voices[0, 0])


def test_a_success_on_the_last_attempt_leaves_no_lock(point, voices):
    users = roe.Verifier(KEY, point, max_failures=2)
    users.enroll("a", voices[0, 0])
    assert [bool(users.verify("a", sign * voices[0, 0])) for sign in (-1, 1, -1, 1)] == [0, 1, 0, 1]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_backup_restores_users_and_counts(in_file, point, voices, path, tmp_path):
    users = roe.Verifier(KEY, point, path=path if in_file else None, max_failures=1)
    users.enroll("a", voices[0, :2])
    users.enroll("b", voices[1, 0])
    users.verify("b", -voices[1, 0])
    copy = tmp_path / "a copy?é.db"
    copy.write_text("an older backup")
    copy.chmod(0o644)
    users.backup(copy)
    expected = {name: users[name] for name in users}, users.verify("a", voices[0, 5])
    users.remove("a")
    restored = roe.Verifier(KEY, point, path=copy)
    assert (
        {name: restored[name] for name in restored},
        restored.verify("a", voices[0, 5]),
    ) == expected
    assert sys.platform != "linux" or copy.stat().st_mode & 0o777 == 0o600


def test_a_backup_replaces_nothing_that_is_in_use(users, path, tmp_path):
    KEY.save(tmp_path / "key")
    (tmp_path / "link").symlink_to(path)
    (tmp_path / "crashed-journal").touch()
    causes = {"users.db": "own file", "link": "own file", "key": "key file", "crashed": "journal"}
    for name, cause in causes.items():
        with pytest.raises(roe.RoeError, match=cause):
            users.backup(tmp_path / name)
    assert (len(users), roe.Key.load(tmp_path / "key")) == (5, KEY)


def test_a_verifier_that_lost_its_file_cannot_destroy_its_backup(users, point, voices, tmp_path):
    names, copy = list(users), tmp_path / "copy"
    users.backup(copy)
    anew = roe.Verifier(KEY, point, path=tmp_path / "created anew")
    with pytest.raises(roe.RoeError, match="another verifier, with 5 user"):
        anew.backup(copy)
    assert list(roe.Verifier(KEY, point, path=copy)) == names
    users.remove(names[0])
    users.backup(copy)  # its own removals are no loss
    for name, own in zip(names[1:], voices, strict=False):
        anew.enroll(name, own[0])
    anew.backup(copy)  # and neither is a set-up that was run again
    assert list(roe.Verifier(KEY, point, path=copy)) == names[1:]


def test_a_backup_is_whole_while_another_process_writes(users, start, point, tmp_path):
    child = start("for i in range(60): users.enroll(str(i % 6), voices[i, :3], replace=True)")
    copies = set()
    while child.poll() is None:
        users.backup(tmp_path / "copy")
        copies.add((tmp_path / "copy").read_bytes())
        restored = roe.Verifier(KEY, point, path=tmp_path / "copy")
        assert all(restored[name].n_recordings in (2, 3) for name in restored)
    assert (child.returncode, len(copies) > 1) == (0, True)


def test_changes_reach_the_disk_with_their_folder(users, tmp_path, monkeypatch):
    with users._database.transaction(write=True) as tables:
        assert tables._execute("PRAGMA synchronous").fetchone() == (3,)  # EXTRA
    synced = []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))
    KEY.save(tmp_path / "key")
    assert synced == [(tmp_path / "key").stat().st_ino, tmp_path.stat().st_ino][: len(synced)]
    assert len(synced) == (2 if os.name == "posix" else 1)


@dataclasses.dataclass
class Padded(roe.Scheme):
    """Its scores are the same under any key, and whatever its label or `note`."""

    label = "pad"

    def parameters(self, key, dim):
        return key.normal(self.label, dim) > 0

    def hash_with(self, x, pad):
        return (x > 0) ^ pad


@pytest.mark.parametrize("change", ["attribute", "label"])
def test_a_scheme_that_changes_while_the_file_is_open_writes_nothing(
    change, voices, path, monkeypatch
):
    scheme = Padded()
    scheme.note = "first"
    point = adapted(population(), scheme, fmr=0.01)
    users = roe.Verifier(KEY, point, path=path)
    users.enroll("a", voices[0, 0])
    before = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(*{"attribute": (scheme, "note"), "label": (Padded, "label")}[change], "other")
        calls = [
            lambda: users.rekey(NEW_KEY),
            lambda: users.enroll("b", voices[1, 0]),
            lambda: users.add("a", voices[0, 1], force=True),
            lambda: roe.Verifier(KEY, adapted(population(), scheme, fmr=0.01), path=path),
        ]
        for call in calls:
            with pytest.raises(roe.RoeError, match="different weights, secrets or code"):
                call()
    assert path.read_bytes() == before
    users.rekey(NEW_KEY)
    assert roe.Verifier(NEW_KEY, point, path=path).verify("a", voices[0, 0])


def test_a_scheme_that_draws_random_numbers_opens_every_time(voices, path):
    rng = np.random.default_rng(0)

    class Noisy(Padded):
        def hash_with(self, x, pad):
            return (x + 0.2 * rng.standard_normal(x.shape) > 0) ^ pad

    point = adapted(population(), Noisy(), fmr=0.01)
    for number in range(20):
        roe.Verifier(KEY, point, path=path).enroll(str(number), voices[number, 0])
    assert len(roe.Verifier(KEY, point, path=path)) == 20


@pytest.mark.filterwarnings("ignore:Damaged templates")
def test_a_flipped_bit_gives_roes_own_error_and_lets_no_stranger_in(users, point, voices, path):
    data = path.read_bytes()
    definitions = np.arange(data.index(b"CREATE INDEX"), data.rindex(b"NOT NULL"))
    places = np.r_[definitions[::9], np.flatnonzero(np.frombuffer(data, np.uint8))[::29]]
    errors = set()
    for number, place in enumerate(places):
        flipped = data[place] ^ (128 if number % 2 else 1 << number // 2 % 7)
        path.write_bytes(data[:place] + bytes([flipped]) + data[place + 1 :])
        try:
            damaged = roe.Verifier(KEY, point, path=path)
            assert not any(damaged.verify(name, -voices[:5, 0].sum(axis=0)) for name in damaged)
        except roe.RoeError as error:
            errors.add(type(error))
    assert {DataError, AuthenticationError} <= errors


def test_a_verifier_left_with_the_old_key_writes_nothing(users, point, voices, path):
    roe.Verifier(KEY, point, path=path).rekey(NEW_KEY)
    before = path.read_bytes()
    for call in (users.enroll, users.add, users.verify):
        with pytest.raises(InvalidKeyError, match="last rekey"):
            call("0", voices[0, 5])
    assert path.read_bytes() == before


@linux_only
@pytest.mark.parametrize(
    "call", ["users.enroll('0', voices[9, :4], replace=True)", "users.rekey(key.derive('new'))"]
)
def test_a_killed_process_loses_nothing(call, users, voices, start):
    code = f"""
from roe.verifier.tables import Tables
done = []
def until_killed(write):
    def wrapped(self, *arguments):
        self._execute("PRAGMA cache_size = 1")  # so that changes reach the file before the commit
        write(self, *arguments)
        done.append(1)
        if len(done) == 3:
            os.kill(os.getpid(), 9)
    return wrapped
Tables.add_template = until_killed(Tables.add_template)
Tables.replace_template = until_killed(Tables.replace_template)
{call}
"""
    assert start(code).wait() == -signal.SIGKILL
    assert [users.find(own[5]) for own in voices[:5]] == [[str(i)] for i in range(5)]


@pytest.mark.parametrize("in_file", [False, True])
def test_threads_share_it_and_get_ten_attempts_between_them(in_file, point, voices, path):
    users = roe.Verifier(KEY, point, path=path if in_file else None)

    def attempt(y):
        try:
            return users.verify("0", y).accepted
        except LockedError:
            return None

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(users.enroll, map(str, range(16)), voices[:16, 0]))
        assert all(pool.map(attempt, np.tile(voices[0, :1], (40, 1))))
        outcomes = list(pool.map(attempt, np.tile(-voices[0, :1], (40, 1))))
    assert (len(users), outcomes.count(False), outcomes.count(None)) == (16, 10, 30)


def test_processes_share_a_new_file(start, point, voices, path):
    code = """
for i in range(int(number), 30, 3):
    users.enroll(str(i), voices[i, 0])
    assert users.verify(str(i), voices[i, 0])
"""
    assert [child.wait() for child in [start(code, number) for number in range(3)]] == [0, 0, 0]
    assert sorted(map(int, roe.Verifier(KEY, point, path=path))) == list(range(30))


@linux_only
def test_a_fork_during_another_threads_transaction_leaves_the_child_working(start):
    code = """
import signal, threading, time
users.enroll("a", voices[0, 0])
begun = threading.Event()
def slow_transaction():
    with users._database.transaction(write=True):
        begun.set()
        time.sleep(0.3)
threading.Thread(target=slow_transaction).start()
begun.wait()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(not users.verify("a", voices[0, 0]))
sys.exit(os.wait()[1] != 0 or not users.verify("a", voices[0, 0]))
"""
    assert start(code).wait() == 0


@linux_only
def test_a_fork_during_another_threads_embedding_leaves_the_child_working(start):
    code = f"""
import signal, threading, time
begun = threading.Event()
class Slow:
    id, dim = "", 64
    def embed(self, wave):
        begun.set()
        time.sleep(0.3)
        return voices[0, 0]
users.enroll("a", voices[0, 0])
users = roe.Verifier(key, users._point, Slow(), f"{{folder}}/users.db")
wave = roe.preprocess({str(VOICES / "synthetic-john" / "1.opus")!r}, keep_speech=False)
threading.Thread(target=users.verify, args=("a", wave)).start()
begun.wait()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(not users.verify("a", wave))
sys.exit(os.wait()[1] != 0)
"""
    assert start(code).wait() == 0


def test_a_process_that_waits_keeps_trying_at_the_same_pace(users, voices, path, monkeypatch):
    pauses = []
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")

        def pause(seconds):
            pauses.append(seconds)
            if len(pauses) == 50:
                other.commit()

        monkeypatch.setattr("time.sleep", pause)
        assert users.verify("0", voices[0, 5])
        assert pauses == [0.001] * 50
        other.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr("roe.verifier.database.WAIT_SECONDS", 0)
        with pytest.raises(DataError, match="database is locked"):
            len(users)


@linux_only
def test_a_loop_of_links_is_a_clear_error(point, path):
    path.symlink_to(path)
    with pytest.raises(DataError, match="Cannot use"):
        roe.Verifier(KEY, point, path=path)
