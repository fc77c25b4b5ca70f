"""`headway proxy` as a process."""

import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests import needs

PATIENT = "?timeout=30"
"""For a store's URL. On a busy machine the default wait runs out, and the guard lets the call run."""


@contextmanager
def reserved_port():
    """Nothing listens on it, and no other test is given it. A server that is told to use it can."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def installed(name):
    path = Path(__file__).parents[2] / ".cache" / "proxy" / name
    return path if path.exists() else needs.missing(f"{name} (run tests/proxy/install-clients)")


class Proxy:
    def __init__(self, upstream, *options, policy=None):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        if policy:
            (folder / "headway.toml").write_text(policy)
            options += ("--policy", str(folder / "headway.toml"))
        self._log = folder / "log"
        command = [sys.executable, "-m", "headway", "proxy", "--upstream", upstream, "--port", "0", *options]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        while not (found := re.search(r"listening on (\S+),", self.log)):
            assert self.process.poll() is None, self.log
            time.sleep(0.02)
        self.url = found[1]

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path) as response:
            return response.read().decode()

    def close(self):
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()
