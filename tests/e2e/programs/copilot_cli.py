import json

from tests.e2e.programs.base import BIN, Program
from tests.scripted import Call

_OPTIONS = "--allow-all --disable-client-telemetry --no-auto-update".split()


class CopilotCli(Program):
    name = "copilot-cli"
    executable = "copilot"

    def configure(self):
        self.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "m",
            "COPILOT_ALLOW_ALL": "true",  # It also trusts the project's hooks.
            "XDG_CACHE_HOME": str(BIN.parent / "copilot" / "unpacked"),  # Else it unpacks itself in each home.
        }

    def arguments(self, prompt, resume):
        return [*_OPTIONS, "--output-format", "json", *["--continue"] * resume, "-p", prompt]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def in_background(self, command):
        return Call("bash", {"command": command, "description": "Start it", "mode": "async"})

    def write_file(self, path, text):
        return Call("create", {"path": str(self.project / path), "file_text": text})

    def task(self, script):
        return Call(
            "task", {"description": "Help", "prompt": script.prompt, "agent_type": "general-purpose", "name": "a"}
        )

    def delegate(self, *steps):
        return [self.task(self.model.script(*steps))]

    def interactive(self):
        return _OPTIONS, "? help"

    def was_stopped(self, done):
        return bool(self.logged_stops(json.loads(done.stdout.splitlines()[-1])["sessionId"]))
