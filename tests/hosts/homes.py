"""A fresh home with a project in it, and the commands run there."""

import json
import os
import subprocess
import sys

from typer.testing import CliRunner

from headway._cli import app

USERS_POLICY = ".config/headway/headway.toml"


class Home:
    def __init__(self, folder, monkeypatch):
        self.path = folder / "home"
        self.project = self.path / "project"
        self.project.mkdir(parents=True)
        for name in list(os.environ):
            if name.startswith(
                ("XDG_", "CLAUDE_", "CODEX_", "COPILOT_", "PI_", "GEMINI_", "OPENCLAW_", "OPENCODE_", "HEADWAY_")
            ):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(self.path))
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setenv("PATH", str(folder / "no programs"))
        monkeypatch.chdir(self.project)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2) + "\n"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def trusted_policy(self, folder, text):
        path = self.write(f"{folder}/headway.toml", text)
        assert self.headway("trust", str(path)).exit_code == 0
        return path

    def files(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    def headway(self, *args):
        return CliRunner().invoke(app, args, catch_exceptions=False)

    def hook(self, given, args=("claude-code",)):
        """In a process of its own, as a host runs it."""
        given = given if isinstance(given, bytes) else json.dumps(given).encode()
        return subprocess.run([sys.executable, "-m", "headway", "hook", *args], input=given, capture_output=True)
