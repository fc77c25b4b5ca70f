"""Asks Codex about its hooks. Approval is a hash of each hook, worked out in a way that only Codex knows."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Any

from headway._version import __version__

_PATIENCE_SECONDS = 20


def listed_hooks(program: str, folder: Path) -> list[dict[str, Any]]:
    """The hooks that Codex would load in this folder. Raises OSError if it gives no answer."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "headway", "version": __version__}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(folder)]}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0, start_new_session=True
    ) as server:
        assert server.stdin and server.stdout
        deadline = Timer(_PATIENCE_SECONDS, _end, [server])
        deadline.start()
        try:
            server.stdin.write("".join(json.dumps(request) + "\n" for request in requests).encode())
            for line in server.stdout:
                with suppress(ValueError, LookupError, TypeError):
                    if (answer := json.loads(line))["id"] == 2:
                        return [hook for entry in answer["result"]["data"] for hook in entry["hooks"]]
        finally:
            deadline.cancel()
            _end(server)
    raise OSError(f"`{program} app-server` did not list its hooks")


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):  # The whole group, as the command is a launcher for the real program.
        os.killpg(server.pid, signal.SIGKILL)
