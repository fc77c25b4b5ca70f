"""Asks Codex for what only it knows or can do, through a `codex app-server` that lives for one request."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Any

from headway._version import __version__


def listed_hooks(program: str, folder: Path) -> list[dict[str, Any]]:
    """The hooks that Codex would load in this folder. Approval is a hash of each, which only Codex can work out."""
    result = ask("hooks/list", {"cwds": [str(folder)]}, program=program)
    try:
        return [hook for entry in result["data"] for hook in entry["hooks"]]
    except (LookupError, TypeError):
        raise OSError(f"`{program} app-server` did not list its hooks") from None


def ask(
    method: str, params: object, *, program: str = "codex", env: Mapping[str, str] | None = None, seconds: float = 20
) -> dict[str, Any]:
    """The result of one request. Raises OSError if there is none. The program is looked for on the PATH of `env`."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "headway", "version": __version__}}},
        {"method": "initialized"},
        {"id": 2, "method": method, "params": params},
    ]
    pipe, command = subprocess.PIPE, [program, "app-server"]
    with subprocess.Popen(
        command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0, start_new_session=True
    ) as server:
        assert server.stdin and server.stdout
        deadline = Timer(seconds, _end, [server])
        deadline.start()
        try:
            server.stdin.write("".join(json.dumps(request) + "\n" for request in requests).encode())
            for line in server.stdout:
                with suppress(ValueError, LookupError, TypeError):
                    if (answer := json.loads(line))["id"] == 2:
                        if "error" in answer:
                            raise OSError(f"`{program} app-server` refused {method}: {answer['error']}")
                        return dict(answer["result"])
        finally:
            deadline.cancel()
            _end(server)
    raise OSError(f"`{program} app-server` did not answer {method}")


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):  # The whole group, as the command is a launcher for the real program.
        os.killpg(server.pid, signal.SIGKILL)
