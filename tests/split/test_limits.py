import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import roe
from roe import split
from roe.errors import HolderError, ParameterError, TooManyAttemptsError
from roe.split.limiter import Limiter

from support import KEY, ROOT, linux_only, python
from support.parties import HOLDER_KEY, X, verify


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def refusal(stored, ask, context="a"):
    with pytest.raises(TooManyAttemptsError) as caught:
        verify(stored, ask, context=context)
    return caught.value.scope, caught.value.retry_after


def test_the_default_is_five_an_hour_and_twenty_a_day(stored, clock):
    ask = split.KeyHolder(HOLDER_KEY).answer
    for hour in range(4):
        assert [verify(stored, ask, (-1) ** i * X) for i in range(5)].count(True) == 3
        clock[0] += 100
        wait = 3500 if hour < 3 else 86_400 - 3 * 3601 - 100
        assert refusal(stored, ask) == ("context", pytest.approx(wait, abs=1))
        clock[0] += 3501
    _, wait = refusal(stored, ask)
    clock[0] += wait - 2
    assert refusal(stored, ask)[1] <= 2
    clock[0] += 3
    assert verify(stored, ask)


def test_the_default_total_is_a_thousand_an_hour(stored):
    holder = split.KeyHolder(HOLDER_KEY)
    assert not any(holder._limiter.count_attempt(b"%d" % i) for i in range(999))
    assert verify(stored, holder.answer)
    assert refusal(stored, holder.answer)[0] == "total"


def test_a_number_is_for_each_hour_and_new_templates_do_not_reset_it(stored, clock):
    ask = split.KeyHolder(KEY.derive("new"), [HOLDER_KEY], attempts=2).answer
    other = split.enroll(X, KEY, ask, context="b")
    assert [verify(stored, ask), verify(stored, ask, -X)] == [True, False]
    assert verify(other, ask, context="b")
    clock[0] += 3599
    moved = split.rekey(stored, KEY, ask, context="a", new_key=KEY.derive("service"))
    moved = split.rekey(moved, KEY.derive("service"), context="a", new_key=KEY)
    for template in (stored, moved, split.enroll(X, KEY, ask, context="a")):
        assert refusal(template, ask)[0] == "context"
    clock[0] += 2
    assert verify(stored, ask)


def test_a_refused_attempt_uses_up_no_other_limit(clock):
    alarms = []
    holder = split.KeyHolder(HOLDER_KEY, attempts="1/day", total=2, on_limit=alarms.append)
    a, b, c = (split.enroll(X, KEY, holder.answer, context=name) for name in "abc")
    assert verify(a, holder.answer)
    assert not alarms
    assert [refusal(a, holder.answer)[0] for _ in range(3)] == ["context"] * 3
    assert verify(b, holder.answer, context="b")
    assert refusal(c, holder.answer, "c") == ("total", pytest.approx(3600, abs=1))
    assert [error.scope for error in alarms] == ["context"] * 3 + ["total"]
    clock[0] += 3601
    assert verify(c, holder.answer, context="c")


def test_none_turns_off_every_limit(stored):
    with pytest.warns(UserWarning, match="total is ignored"):
        ask = split.KeyHolder(HOLDER_KEY, attempts=None, total=1).answer
    assert all(verify(stored, ask) for _ in range(7))
    limiter = Limiter(1, None, "memory://")
    assert not any(limiter.count_attempt(b"%d" % i) for i in range(1100))


def test_a_failing_alarm_is_logged_and_the_attempt_is_still_refused(stored, caplog):
    ask = split.KeyHolder(HOLDER_KEY, attempts=1, on_limit=lambda _: 1 / 0).answer
    assert verify(stored, ask)
    assert refusal(stored, ask)[0] == "context"
    assert "ZeroDivisionError" in caplog.text


def test_the_error_says_when_to_retry_also_in_another_process():
    error = pickle.loads(pickle.dumps(TooManyAttemptsError("total", 1200)))
    assert error.retry_after == 1200
    assert str(error).endswith("over all contexts. Retry in 1,200 seconds.")


@pytest.mark.parametrize("name", ["attempts", "total"])
@pytest.mark.parametrize("bad", [0, -1, 2.5, True, "", "20", "5/fortnight", "5/hour;0/day", [5]])
def test_a_bad_limit_is_refused(name, bad):
    with pytest.raises(ParameterError, match=name):
        split.KeyHolder(HOLDER_KEY, **{name: bad})


@pytest.mark.parametrize("text", ["2/hour", "2 per Hour, 9/day", "2/hour;2/hour", "2/30 minutes"])
def test_other_ways_to_write_a_limit(text):
    limiter = Limiter(text, None, "memory://")
    assert [limiter.count_attempt(b"a") is None for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    "storage",
    [
        *("", None, "reddis://:hunter2@localhost", "async+memory://"),
        *(f"redis://:hunter2@a?{option}" for option in ("b=1", "protocol=9", "encoding=zz")),
    ],
)
def test_a_bad_store_is_refused_without_showing_its_password(storage):
    with pytest.raises(ParameterError, match="storage must be") as caught:
        split.KeyHolder(HOLDER_KEY, storage=storage)
    assert "hunter2" not in str(caught.value)


def test_many_threads_share_a_holder_and_its_limit(stored):
    ask = split.KeyHolder(HOLDER_KEY, attempts=24).answer

    def attempt(sign):
        try:
            return verify(stored, ask, sign * X) == (sign > 0)
        except TooManyAttemptsError:
            return None

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(attempt, [1, -1] * 16))
    assert (outcomes.count(True), outcomes.count(None)) == (24, 8)


def test_redis_keeps_the_counts_across_processes_restarts_and_keys(stored, redis_server):
    _, address = redis_server
    script = f"""
from support.parties import *
ask = split.KeyHolder(HOLDER_KEY, storage={address!r}).answer
print(sum(verify({stored!r}, ask) for _ in range(4)))"""
    assert python("-c", script, cwd=ROOT / "tests") == "4\n"
    ask = split.KeyHolder(roe.Key.generate(), [HOLDER_KEY], storage=address).answer
    assert verify(stored, ask)
    assert refusal(stored, ask) == ("context", pytest.approx(3600, abs=300))


def test_holders_share_their_counts_through_any_node_of_a_cluster(redis_cluster):
    first, second = (Limiter(2, 3, address, ["old", "new"]) for address in redis_cluster)
    refusals = [one.count_attempt(label) for label in (b"a", b"b") for one in (first, second)]
    assert [refusal and refusal.scope for refusal in refusals] == [None, None, None, "total"]


def test_holders_that_race_in_redis_never_pass_a_limit(redis_server):
    limiters = [Limiter(10, 25, redis_server[1]) for _ in range(8)]
    requests = [(limiter, label) for label in (b"a", b"b", b"c") for limiter in limiters * 4]
    with ThreadPoolExecutor(8) as pool:
        errors = list(pool.map(lambda pair: pair[0].count_attempt(pair[1]), requests))
    allowed = [label for (_, label), error in zip(requests, errors, strict=True) if not error]
    assert len(allowed) == 25
    assert max(map(allowed.count, allowed)) <= 10


@linux_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP"])
def test_a_holder_that_cannot_reach_its_store_refuses(how, stored, redis_server, monkeypatch):
    monkeypatch.setattr("roe.split.logs.STORE_TIMEOUT", 1)
    process, address = redis_server
    ask = split.KeyHolder(KEY.derive("new"), [HOLDER_KEY], storage=address).answer
    assert verify(stored, ask)
    process.send_signal(getattr(signal, how))
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    with pytest.raises(HolderError, match="cannot reach the store"):
        verify(stored, ask)
    with pytest.raises(HolderError, match="cannot reach the store"):
        split.rekey(stored, KEY, ask, context="a")


@linux_only
def test_threads_do_not_queue_behind_a_store_that_hangs(redis_server, monkeypatch):
    process, address = redis_server
    limiter = Limiter(5, None, address)
    together = threading.Barrier(10, timeout=60)
    real = limiter._logs._holder
    monkeypatch.setattr(limiter._logs, "_holder", lambda: (together.wait(), real())[1])
    process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(10) as pool:
        errors = [pool.submit(limiter.count_attempt, b"a") for _ in range(10)]
    assert {type(one.exception()) for one in errors} == {HolderError}


@pytest.mark.parametrize("tighter", ["3/hour", "2/day", "3/2 hours"])
def test_a_count_stays_when_its_limit_changes(tighter, redis_server):
    loose = Limiter("5/hour", None, redis_server[1])
    assert not any(loose.count_attempt(b"a") for _ in range(3))
    assert Limiter(tighter, None, redis_server[1]).count_attempt(b"a").scope == "context"
    assert loose.count_attempt(b"a") is None


def test_holders_share_counts_only_if_their_keys_are_related(redis_server):
    def refusals(*keys):
        limiter = split.KeyHolder(keys[0], keys[1:], total=3, storage=redis_server[1])._limiter
        return [limiter.count_attempt(os.urandom(8)) is not None for _ in range(2)]

    first, second, third, other = (KEY.derive(str(number)) for number in range(4))
    assert refusals(first) == refusals(other) == [False, False]
    assert refusals(second, first) == [False, True]
    assert refusals(second) == refusals(third, second) == refusals(third) == [True, True]
    assert refusals(other) == [False, True]


def test_memory_follows_the_live_counts(clock):
    limiter = Limiter("5/hour;20/day", None, "memory://")
    for number in range(1000):
        clock[0] += 864
        limiter.count_attempt(b"%d" % number)
    assert len(limiter._logs._times) == len(limiter._logs._expiries) == pytest.approx(100, abs=1)
