"""A program's interactive screen, in a tmux server of its own."""

import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests import needs
from tests.e2e.programs.base import BIN, PATIENCE_SECONDS


class Screen:
    """Wide enough that no line is wrapped."""

    def __init__(self, program):
        self._program = program
        self._tmux = needs.program("tmux")

    def __enter__(self):
        arguments, ready = self._program.interactive()
        self._folder = tempfile.mkdtemp()  # A socket's path must be short.
        command = shlex.join([str(BIN / self._program.executable), *arguments])
        self._run("new-session", "-d", "-x", "600", "-y", "150", "-c", self._program.project, command)
        self._run("pipe-pane", f"cat >{self._folder}/raw")
        try:
            self.wait_for(ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._run("kill-server")
        shutil.rmtree(self._folder)

    def raw(self):
        """All that the program has written, with its escape sequences."""
        return Path(self._folder, "raw").read_text(errors="replace")

    def lines(self, holding=""):
        lines = self._run("capture-pane", "-p", "-S", "-").splitlines()
        return [line.strip() for line in lines if line.strip() and holding in line]

    def wait_for(self, text, times=1):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self.lines(text)) < times:
            assert time.monotonic() < deadline, "\n".join([f"{text!r} never showed:", *self.lines()])
            time.sleep(0.2)

    def say(self, text):
        shown = len(self.lines(text[-12:]))
        self.type(text)
        self.wait_for(text[-12:], shown + 1)
        time.sleep(0.5)  # An Enter that follows at once is taken for part of a paste.
        self.press("Enter")

    def type(self, text):
        self._run("send-keys", "-l", text)

    def press(self, key):
        self._run("send-keys", key)

    def _run(self, *arguments):
        command = [self._tmux, "-u", "-f", "/dev/null", "-S", f"{self._folder}/socket", *arguments]
        env = self._program.env | {"TERM": "xterm-256color"}
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout
