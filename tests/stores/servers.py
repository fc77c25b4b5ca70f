"""Real servers on loopback: one alone, a primary under Sentinel, or a Cluster. `install-servers` installs them.

HEADWAY_TEST_REDIS names another program to run in place of redis-server.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tests import needs

_held = []
atexit.register(lambda: [each.close() for each in _held])


def free_port():
    """The latest stay bound, so that no other test is given one. On Linux a server can still listen there."""
    _held.append(probe := socket.socket())
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
    if len(_held) > (100 if sys.platform == "linux" else 0):
        _held.pop(0).close()
    return port


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def valkey():
    return needs.program("valkey-server", str(Path(__file__).parents[2] / ".cache/valkey/bin/valkey-server"))


class RedisServer:
    def __init__(self, folder, *options, program=None, config=None):
        needs.module("redis")
        chosen = program or os.environ.get("HEADWAY_TEST_REDIS")
        program = needs.program(chosen) if chosen else needs.program("redis-server", "valkey-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        (folder := Path(folder, str(self.port))).mkdir(exist_ok=True)
        (folder / "server.conf").write_text(config or 'save ""\nrepl-diskless-sync-delay 0\n')
        self._command = [program, folder / "server.conf", *map(str, options)]
        self._command += ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder]

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            try:
                with socket.create_connection(("127.0.0.1", self.port)) as connection:
                    connection.sendall(b"PING\r\n")
                    if not connection.recv(100).startswith(b"-LOADING"):
                        return self
            except ConnectionError:
                pass
            time.sleep(0.01)
        raise RuntimeError(f"{self._command} exited with {self._process.returncode}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def ask(self, *command):
        with needs.module("redis").Redis("127.0.0.1", self.port, protocol=2) as client:
            return client.execute_command(*command)

    def primary_of(self, key):
        return self

    def primaries(self):
        return [self]

    def follow(self, primary):
        self.ask("REPLICAOF", "127.0.0.1", primary.port)
        until(lambda: self.ask("INFO", "replication")["master_link_status"] == "up")

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class _Group(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _add(self, *options, **keywords):
        return self.enter_context(RedisServer(self._folder, *options, **keywords))

    def primaries(self):
        return [node for node in self.nodes if node.ask("INFO", "replication")["role"] == "master"]

    def _url(self, scheme, servers):
        return f"{scheme}://{','.join(f'127.0.0.1:{server.port}' for server in servers)}"


class SentinelGroup(_Group):
    """A primary, its replica, and the sentinels."""

    def __init__(self, folder, sentinels=1, down_after_ms=30_000):
        super().__init__(folder)
        self._count, self._down_after_ms = sentinels, down_after_ms

    def _start(self):
        primary, replica = self.nodes = [self._add(), self._add()]
        replica.follow(primary)
        config = f"""
            sentinel monitor fleet 127.0.0.1 {primary.port} {self._count // 2 + 1}
            sentinel down-after-milliseconds fleet {self._down_after_ms}
            sentinel failover-timeout fleet 3000
        """
        self.sentinels = [self._add("--sentinel", config=config) for _ in range(self._count)]
        self.url = self._url("redis+sentinel", self.sentinels) + "/fleet"
        until(lambda: all(map(self._knows_the_rest, self.sentinels)))

    def _knows_the_rest(self, sentinel):
        watched = sentinel.ask("INFO", "sentinel")["master0"]
        return (watched["slaves"], watched["sentinels"]) == (1, self._count)

    def primary_of(self, key):
        return self.primaries()[0]


class ClusterGroup(_Group):
    """Three primaries, each with a replica if asked."""

    def __init__(self, folder, replicas=False, down_after_ms=30_000):
        super().__init__(folder)
        self._count, self._down_after_ms = 6 if replicas else 3, down_after_ms

    def _start(self):
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", self._down_after_ms, "--cluster-port"]
        buses, self.nodes = [], []
        for number in range(self._count):
            buses.append(free_port())
            self.nodes.append(node := self._add(*options, buses[-1]))
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < 3:
                node.ask("CLUSTER", "ADDSLOTSRANGE", number * 5462, min(number * 5462 + 5461, 16383))
            for other, bus in zip(self.nodes[:-1], buses, strict=False):
                node.ask("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        self._until_all_see(b"master", self._count)
        for primary, replica in zip(self.nodes, self.nodes[3:], strict=False):
            replica.ask("CLUSTER", "REPLICATE", primary.ask("CLUSTER", "MYID"))
        until(lambda: all(node.ask("INFO")["master_link_status"] == "up" for node in self.nodes[3:]))
        self._until_all_see(b"slave", self._count - 3)
        until(lambda: all(b"cluster_state:ok" in node.ask("CLUSTER", "INFO") for node in self.nodes))
        self.url = self._url("redis+cluster", self.nodes[:3])

    def _until_all_see(self, role, count):
        until(lambda: all(node.ask("CLUSTER", "NODES").count(role) == count for node in self.nodes))

    def primary_of(self, key):
        """Until a failover."""
        return self.nodes[self.nodes[0].ask("CLUSTER", "KEYSLOT", key) // 5462]
