"""A real Redis or Valkey server on loopback. HEADWAY_TEST_REDIS names another program to run."""

import os
import signal
import socket
import subprocess
import time

from tests import needs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options):
        needs.module("redis")
        chosen = os.environ.get("HEADWAY_TEST_REDIS")
        program = needs.program(chosen) if chosen else needs.program("redis-server", "valkey-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder), "--save", ""]
        self._command += options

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

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
