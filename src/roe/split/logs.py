"""Logs of the times of requests, in memory or in Redis.

The stores of the `limits` library do not serve here: they name a count after its limit, so that it
restarts when the limit changes, and the store in memory never frees a name.
"""

from __future__ import annotations

import heapq
import json
import secrets
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from roe._checks import import_extra
from roe._forks import new_lock
from roe.errors import HolderError, ParameterError

STORE_TIMEOUT = 2  # seconds
KEPT_IN_REDIS = 86_400  # seconds, at least, so that a limit may also be given a longer window
PREFIX = "{roe}"  # a hash tag: a cluster lets a script use several keys only if they share one

# The same as `MemoryLogs.add`. Redis runs a script as one step, so holders cannot race.
_ADD = """
local now, entry, limits = tonumber(ARGV[1]), ARGV[2], cjson.decode(ARGV[3])
local waits, is_refused = {}, false
for i, log in ipairs(KEYS) do
    local wait = 0
    for _, limit in ipairs(limits[i]) do
        local oldest = redis.call("ZREVRANGE", log, limit[1] - 1, limit[1] - 1, "WITHSCORES")[2]
        if oldest then wait = math.max(wait, oldest + limit[2] - now) end
    end
    waits[i] = tostring(wait)
    is_refused = is_refused or wait > 0
end
if is_refused then return waits end
for i, log in ipairs(KEYS) do
    local kept = tonumber(ARGV[4])
    for _, limit in ipairs(limits[i]) do kept = math.max(kept, limit[2]) end
    redis.call("ZREMRANGEBYSCORE", log, "-inf", now - kept)
    redis.call("ZADD", log, ARGV[1], entry)
    redis.call("EXPIRE", log, kept)
end
return waits
"""


class Limit(NamedTuple):
    """At most so many requests in any window of so many seconds."""

    amount: int
    seconds: int


class MemoryLogs:
    """The logs of one process. An entry is freed once no limit can see it."""

    def __init__(self) -> None:
        self._times: dict[str, deque[float]] = {}
        self._expiries: list[tuple[float, str]] = []  # a heap, with an item for each entry
        self._lock = new_lock()

    def add(self, limits: Mapping[str, Sequence[Limit]], now: float) -> list[float]:
        """Return the seconds until each log has room and, if all are 0, add the time to each."""
        with self._lock:
            self._forget(now)
            waits = [self._wait(self._times.get(log, ()), own, now) for log, own in limits.items()]
            if not any(waits):
                for log, own in limits.items():
                    self._times.setdefault(log, deque()).append(now)
                    heapq.heappush(self._expiries, (now + max(one.seconds for one in own), log))
            return waits

    def _forget(self, now: float) -> None:
        while self._expiries and self._expiries[0][0] <= now:
            _, log = heapq.heappop(self._expiries)
            self._times[log].popleft()
            if not self._times[log]:
                del self._times[log]

    @staticmethod
    def _wait(times: Sequence[float], limits: Sequence[Limit], now: float) -> float:
        reached = (limit for limit in limits if len(times) >= limit.amount)
        return max([0.0, *(times[-limit.amount] + limit.seconds - now for limit in reached)])


class RedisLogs:
    """The logs of all the holders that have, or once had, a key in common."""

    def __init__(self, address: str, key_ids: Sequence[str]) -> None:
        self._redis = import_extra("redis", "split")
        timeouts = {"socket_timeout": STORE_TIMEOUT, "socket_connect_timeout": STORE_TIMEOUT}
        self._client = self._redis.Redis.from_url(address, **timeouts)
        self._connect_to_cluster = partial(self._redis.RedisCluster.from_url, address, **timeouts)
        pool = self._client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # tries the options, without connecting
        self._add = self._client.register_script(_ADD)
        self._key_ids = key_ids

    def add(self, limits: Mapping[str, Sequence[Limit]], now: float) -> list[float]:
        """The same as `MemoryLogs.add`."""
        values = now, secrets.token_hex(8), json.dumps(list(limits.values())), KEPT_IN_REDIS
        try:
            holder = self._holder()
            logs = [f"{PREFIX}/{holder}/{log}" for log in limits]
            return list(map(float, self._add(logs, values, client=self._client)))
        except (self._redis.RedisError, self._redis.exceptions.RedisClusterException) as error:
            raise HolderError(
                f"The key holder refuses, because it cannot reach the store of its counts: {error}"
            ) from error

    def _holder(self) -> str:
        """Return the id of this holder's first key, and store a pointer to it for each key."""
        pointers = [f"{PREFIX}/key/{key_id}" for key_id in self._key_ids]
        try:
            found = self._client.mget(pointers)
        except self._redis.ResponseError as error:
            is_moved = isinstance(error, self._redis.exceptions.MovedError) or "MOVED" in str(error)
            if not is_moved:
                raise
            self._client = self._connect_to_cluster()  # another node of a cluster has the keys
            found = self._client.mget(pointers)
        first = next(filter(None, found), self._key_ids[0].encode())
        if set(found) != {first}:
            self._client.mset(dict.fromkeys(pointers, first))
        return first.decode() if isinstance(first, bytes) else str(first)


def open_logs(storage: str, key_ids: Sequence[str]) -> MemoryLogs | RedisLogs:
    """Return the logs at an address, for a holder with these keys, the oldest first."""
    if storage == "memory://":
        return MemoryLogs()
    redis = import_extra("redis", "split")
    try:
        return RedisLogs(storage, key_ids)
    except (ValueError, TypeError, AttributeError, LookupError, redis.RedisError) as error:
        # The address may hold a password, and the library's messages can repeat it.
        raise ParameterError(
            'storage must be "memory://" or an address such as "redis://localhost:6379", with no '
            f"option that redis-py lacks. This one gave {type(error).__name__}."
        ) from None
