"""What the programs share: a fresh home, a project folder and a bare environment."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests import needs

BIN = Path(__file__).parents[3] / ".cache" / "hosts" / "bin"
PATIENCE_SECONDS = float(os.environ.get("E2E_PATIENCE_SECONDS", 300))


class Program:
    name: str
    """As given to `headway install`."""
    executable: str
    ends_turn = True

    def __init__(self, folder, model):
        if not (BIN / self.executable).exists():
            needs.missing(f"{self.executable} (run tests/e2e/install-hosts)")
        self.model = model
        self.home = folder / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        (folder / "tmp").mkdir()
        self.env = {
            "PATH": os.pathsep.join([str(BIN), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
        }
        self.configure()

    def configure(self):
        """Point the program at the model, with telemetry and update checks off."""
        raise NotImplementedError

    def arguments(self, prompt, resume):
        """For one headless turn, in a new conversation or in the latest."""
        raise NotImplementedError

    def shell(self, command):
        """The Call that runs a shell command."""
        raise NotImplementedError

    def shell_in(self, folder, command):
        """The Call that runs it in another folder, in the way that this program's models do."""
        return self.shell(f"cd {folder} && {command}")

    def in_background(self, command):
        """The Call that starts it and leaves it running."""
        return self.shell(f"{command} >/dev/null 2>&1 &")

    def wait(self):
        """The step in which a model gives the latest background command time."""
        return self.shell("sleep 1")

    def write_file(self, path, text):
        """The Call of the program's own tool for making a file in the project."""
        raise NotImplementedError

    def prepare_for_sub_agents(self):
        """Start whatever they need."""

    def delegate(self, *steps):
        """The parent's steps that have a sub-agent take these steps, and get its report."""
        raise NotImplementedError

    def interactive(self):
        """The arguments for its screen, with nothing left to ask at the start, and text that shows it is ready."""
        raise NotImplementedError

    def was_stopped(self, done):
        """Whether Headway stopped this headless run, told in the way that the program's page gives for scripts."""
        raise NotImplementedError

    def logged_stops(self, conversation=""):
        log = self.headway("log", "--json", "--conversation", conversation).stdout
        return [event for event in map(json.loads, log.splitlines()) if event["kind"] == "stop"]

    def add_hook(self, event, command):
        """One of the user's own, in a program that has `hooks_file`."""
        path = self.home / self.hooks_file
        settings = json.loads(path.read_text()) if path.exists() else {}
        hook = {"hooks": [{"type": "command", "command": command}]}
        settings.setdefault("hooks", {}).setdefault(event, []).append(hook)
        self.write(path, settings)

    def install(self, *options, python=sys.executable):
        """Set Headway up, as a user would."""
        done = self.headway("install", self.name, *options, python=python)
        assert done.returncode == 0, done.stdout + done.stderr

    def close(self):
        """End anything that was left running."""

    def turn(self, script, *, resume=False):
        done = self.run(BIN / self.executable, *self.arguments(script.prompt, resume))
        assert script.requests, f"the model was never asked:\n{done.stdout}\n{done.stderr}"
        return done

    def headway(self, *arguments, python=sys.executable):
        return self.run(python, "-m", "headway", *arguments)

    def scan(self):
        """The runs that `headway scan` finds by itself in this home."""
        done = self.headway("scan", "--json")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def write(self, path, content):
        """A file under the home folder. Anything but text is written as JSON."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def trusted_policy(self, text):
        path = self.write(self.project / "headway.toml", text)
        assert self.headway("trust", path).returncode == 0

    def start(self, *command, output=subprocess.PIPE):
        return subprocess.Popen(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )

    def run(self, *command):
        with self.start(*command) as process:
            try:
                stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                end(process)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def end(process):
    """End a process from `start`, with its children."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
