"""A session of an agent program, whose every call asks anew which guard applies."""

import os
import resource
import subprocess
import sys

from tests.stores.repeating import repeat

UNHINDERED = ["allow"] * 5
USERS, PROJECTS = ".config/headway/headway.toml", "project/headway.toml"


def trusted(home, content, name=PROJECTS):
    file = home.write(name, content)
    assert home.headway("trust", str(file)).exit_code == 0
    return file


def on_a_full_disk(*args, room=0):
    """The command can make a file, and write no further than byte `room` of any."""
    return subprocess.run(
        [sys.executable, "-B", "-m", "headway", *args],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )


class Session:
    def __init__(self, guards, folder, id="codex:one", agent=None, **environment):
        self._guards, self._folder, self._environment = guards, str(folder), environment
        self._id, self._agent = id, agent

    @property
    def live(self):
        return self._guards.get(self._folder, os.environ | self._environment, self._id)

    @property
    def chat(self):
        return self.live.guard.conversation(self._id, agent=self._agent, project=self._folder)

    def repeat(self, times=5, *call):
        return [action for _ in range(times) for action in repeat(self.chat, 1, *call)]

    def refusal(self, results=("1 failed", "1 failed")):
        """What the model is told at the third call of a new turn."""
        self.chat.start_turn()
        for result in results:
            self.repeat(1, "make test", result)
        return self.chat.check("exec", {"command": "make test"}).message
