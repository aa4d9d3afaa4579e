import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import redis

from roe import split

from support import KEY
from support.parties import HOLDER_KEY, X


@pytest.fixture
def ask():
    return split.KeyHolder(HOLDER_KEY, attempts=None).answer


@pytest.fixture
def stored(ask):
    return split.enroll(X, KEY, ask, context="a").to_bytes()


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


@contextmanager
def running_redis(folder, port, *options):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options]
    with subprocess.Popen(
        map(str, command), cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("Ready to accept connections" in line for line in process.stdout)
            yield process, f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def redis_server(tmp_path):
    """A real Redis of this test's own, as its process and its address."""
    with running_redis(tmp_path, *free_ports(1)) as server:
        yield server


@pytest.fixture
def redis_cluster(tmp_path):
    """The addresses of the two nodes of a real cluster, each of which has half of the slots."""
    ports = free_ports(4)
    with ExitStack() as stack:
        addresses = []
        for port, bus in (ports[:2], ports[2:]):
            options = "--cluster-enabled", "yes", "--cluster-port", bus
            options += "--cluster-config-file", f"{port}.conf"
            addresses.append(stack.enter_context(running_redis(tmp_path, port, *options))[1])
        nodes = [stack.enter_context(redis.Redis.from_url(address)) for address in addresses]
        for node, slots in zip(nodes, [(0, 8191), (8192, 16_383)], strict=True):
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        nodes[0].execute_command("CLUSTER", "MEET", "127.0.0.1", *ports[2:])
        deadline = time.monotonic() + 60
        while not all("state:ok" in str(one.execute_command("CLUSTER", "INFO")) for one in nodes):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield addresses
